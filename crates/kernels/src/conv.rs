//! Channels-last 3D convolution with both its gradients. Weights are `[outputs, inputs, taps]`.
//! A transposed convolution is the same three functions with the roles of the two sides swapped.

use std::ops::Range;

use rayon::prelude::*;

use crate::Buffer;
use crate::contraction::{View, contract, contract_deep};
use crate::vector::rows_per_task;
use crate::winograd::Winograd;

/// The sizes of a batch of volumes, laid out as `[sample, depth, height, width, channel]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    pub samples: usize,
    pub sides: [usize; 3],
    pub channels: usize,
}

impl Grid {
    pub fn voxels_per_sample(self) -> usize {
        self.sides.iter().product()
    }

    pub fn elements(self) -> usize {
        self.samples * self.voxels_per_sample() * self.channels
    }

    fn bordered(self, border: usize) -> Self {
        Self { sides: self.sides.map(|side| side + 2 * border), ..self }
    }

    fn offset(self, [z, y, x]: [usize; 3]) -> usize {
        ((z * self.sides[1] + y) * self.sides[2] + x) * self.channels
    }

    /// Of every `step`th voxel from `first` on, `counts` along each axis, in every sample.
    fn offsets(self, first: [usize; 3], step: usize, counts: [usize; 3]) -> Vec<usize> {
        let mut offsets = Vec::with_capacity(self.samples * counts.iter().product::<usize>());
        for sample in 0..self.samples {
            for [z, y, _] in cube([counts[0], counts[1], 1]) {
                let start = self.offset([
                    sample * self.sides[0] + first[0] + step * z,
                    first[1] + step * y,
                    first[2],
                ]);
                offsets.extend((0..counts[2]).map(|x| start + x * step * self.channels));
            }
        }
        offsets
    }
}

fn cube([depth, height, width]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> + Clone {
    (0..depth).flat_map(move |z| (0..height).flat_map(move |y| (0..width).map(move |x| [z, y, x])))
}

/// Joins the channels of `parts`, which make `grid`, and surrounds each volume with a voxel of zeros.
pub fn with_border(grid: Grid, parts: &[&[f32]]) -> Buffer {
    let [depth, height, width] = grid.sides;
    let mut result = Buffer::uninit(grid.bordered(1).elements());
    let line_len = (width + 2) * grid.channels;
    result.par_chunks_mut(line_len).enumerate().with_min_len(rows_per_task(line_len)).for_each(
        |(index, line)| {
            let (plane, y) = (index / (height + 2), index % (height + 2));
            let (sample, z) = (plane / (depth + 2), plane % (depth + 2));
            if z == 0 || z > depth || y == 0 || y > height {
                return line.fill(0.0);
            }
            line[..grid.channels].fill(0.0);
            line[line_len - grid.channels..].fill(0.0);
            let (first_voxel, mut start) =
                (((sample * depth + z - 1) * height + y - 1) * width, grid.channels);
            for part in parts {
                let channels = part.len() * grid.channels / grid.elements();
                let source = &part[first_voxel * channels..][..width * channels];
                if channels == grid.channels {
                    line[start..][..source.len()].copy_from_slice(source);
                } else {
                    line[start..]
                        .chunks_mut(grid.channels)
                        .zip(source.chunks_exact(channels))
                        .for_each(|(target, voxel)| target[..channels].copy_from_slice(voxel));
                }
                start += channels;
            }
        },
    );
    result
}

/// A kernel of 3 is padded by 1, and takes its input [`with_border`]. Kernels of 1 and 2 are not.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    pub input: Grid,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
}

impl Convolution {
    fn border(self) -> usize {
        (self.kernel - 1) / 2
    }

    pub fn output(self) -> Grid {
        let sides = self
            .input
            .bordered(self.border())
            .sides
            .map(|side| (side - self.kernel) / self.stride + 1);
        Grid { sides, channels: self.outputs, ..self.input }
    }

    /// Where each output voxel's window starts in the input, and where each tap and channel lies from there.
    fn windows(self) -> [Vec<usize>; 2] {
        let input = self.input.bordered(self.border());
        let within = cube([self.kernel; 3])
            .flat_map(|tap| (0..input.channels).map(move |channel| input.offset(tap) + channel));
        [input.offsets([0; 3], self.stride, self.output().sides), within.collect()]
    }

    fn output_rows(self) -> Vec<usize> {
        (0..self.output().elements()).step_by(self.outputs).collect()
    }

    fn winograd(self, input: Grid, outputs: usize) -> Option<Winograd> {
        Winograd::new(input, outputs).filter(|_| (self.kernel, self.stride) == (3, 1))
    }

    pub fn forward(self, x: &[f32], weights: &[f32], y: &mut [f32]) {
        if let Some(winograd) = self.winograd(self.input, self.outputs) {
            return winograd.forward(x, weights, y);
        }
        let ([starts, within], taps) = (self.windows(), self.kernel.pow(3));
        let rows = Vec::from_iter(
            (0..taps)
                .flat_map(|tap| (0..self.input.channels).map(move |channel| channel * taps + tap)),
        );
        let columns = Vec::from_iter((0..weights.len()).step_by(rows.len()));
        contract(
            View { values: x, rows: &starts, columns: &within },
            View { values: weights, rows: &rows, columns: &columns },
            y,
            &self.output_rows(),
        );
    }

    /// Sets the gradient of the input, cut by channels into `parts` of equal size. `dy` has no border.
    pub fn input_gradient(self, dy: &[f32], weights: &[f32], parts: &mut [&mut [f32]]) {
        let Some(channels) = self.input.channels.checked_div(parts.len()) else { return };
        let winograd = self.winograd(self.output(), channels);
        let bordered =
            (winograd.is_none() && self.border() > 0).then(|| with_border(self.output(), &[dy]));
        for (first, dx) in (0..).step_by(channels).zip(parts) {
            match &winograd {
                Some(winograd) => {
                    winograd.backward(dy, &weights[27 * first..], self.input.channels, dx)
                }
                None => self.direct_input_gradient(
                    bordered.as_deref().unwrap_or(dy),
                    weights,
                    first..first + channels,
                    dx,
                ),
            }
        }
    }

    /// Voxels at the same place modulo the stride share their taps.
    fn direct_input_gradient(
        self,
        dy: &[f32],
        weights: &[f32],
        channels: Range<usize>,
        dx: &mut [f32],
    ) {
        let (Self { kernel, stride, outputs, .. }, border, taps) =
            (self, self.border(), self.kernel.pow(3));
        let (source, target) =
            (self.output().bordered(border), Grid { channels: channels.len(), ..self.input });
        let columns = Vec::from_iter(channels.map(|channel| channel * taps));
        for phase in cube([stride; 3]) {
            let counts = [0, 1, 2].map(|axis| {
                (self.input.sides[axis] - phase[axis].min(self.input.sides[axis])).div_ceil(stride)
            });
            let (mut within, mut rows) = (Vec::new(), Vec::new());
            for (index, tap) in cube([kernel; 3]).enumerate() {
                let shifts = [0, 1, 2]
                    .map(|axis| (phase[axis] + border + border * stride).wrapping_sub(tap[axis]));
                if shifts.iter().all(|shift| shift.is_multiple_of(stride)) {
                    within.extend(
                        (0..outputs).map(|output| {
                            source.offset(shifts.map(|shift| shift / stride)) + output
                        }),
                    );
                    rows.extend(
                        (0..outputs).map(|output| output * self.input.channels * taps + index),
                    );
                }
            }
            let a = View { values: dy, rows: &source.offsets([0; 3], 1, counts), columns: &within };
            contract(
                a,
                View { values: weights, rows: &rows, columns: &columns },
                dx,
                &target.offsets(phase, stride, counts),
            );
        }
    }

    /// Unlike `x`, `dy` has no border.
    pub fn add_weight_gradient(self, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        /// Output channels that share a cache line of the sums.
        const GROUP: usize = 16;
        if let Some(winograd) = self.winograd(self.input, self.outputs) {
            return winograd.add_weight_gradient(x, dy, gradient);
        }
        let ([starts, within], taps, inputs) =
            (self.windows(), self.kernel.pow(3), self.input.channels);
        let b = View {
            values: dy,
            rows: &self.output_rows(),
            columns: &Vec::from_iter(0..self.outputs),
        };
        let sums = contract_deep(View { values: x, rows: &within, columns: &starts }, b);
        let groups = gradient.par_chunks_mut(GROUP * inputs * taps).enumerate();
        groups.with_min_len(rows_per_task(GROUP * inputs * taps)).for_each(|(group, filters)| {
            for input in 0..inputs {
                for (output, filter) in
                    (GROUP * group..).zip(filters.chunks_exact_mut(inputs * taps))
                {
                    for (tap, weight) in filter[input * taps..][..taps].iter_mut().enumerate() {
                        *weight += sums[(tap * inputs + input) * self.outputs + output];
                    }
                }
            }
        });
    }
}
