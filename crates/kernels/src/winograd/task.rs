//! One thread's stacks: their transforms, and the products at each of the 36 points.

use pulp::{Simd, WithSimd};

use super::panels::Panels;
use super::tiling::{Places, Stack};
use super::transforms::{self, Square, Transform, load_points, store_points, zeros};
use super::{POINTS, Winograd};
use crate::arithmetic::Fma;
use crate::contraction::{CheckedView, View, offsets};
use crate::memory::with_scratch;
use crate::shared::Shared;
use crate::simd::{LINE_FLOATS, Write, load, prefetch, store};

/// A batch of volumes to convolve.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    pub values: &'a [f32],
    pub border: usize,
}

/// What a task computes from its input.
pub(super) enum Pass<'a> {
    /// The output. No other task has these stacks of `y`.
    Output { filters: &'a [f32], y: Shared<'a> },
    /// These stacks' share of the gradient of the transformed filters.
    FilterGradient { dy: &'a [f32], sums: &'a mut [f32], write: Write },
}

pub(super) struct Task<'a> {
    pub winograd: &'a Winograd,
    pub input: Input<'a>,
    pub stacks: &'a [Stack],
    pub pass: Pass<'a>,
}

/// A task's stacks, and how their transforms are laid out in its scratch space.
///
/// The transformed input is `[point][stack][plane][input channel]`, with an extra plane at each
/// end of a stack. A square's row of the products is its three planes, which follow one another.
struct Stacks<'a> {
    winograd: &'a Winograd,
    stacks: &'a [Stack],
    /// Where each square's row starts in a point's transformed input.
    rows: Vec<usize>,
    /// The distance between points in the transformed input.
    input_stride: usize,
    /// The layout of the transformed output, or of its gradient.
    outputs: Panels,
}

/// One matrix for each point, and how they are laid out.
struct InPanels<Values> {
    values: Values,
    panels: Panels,
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let stacks = Stacks::new(self.winograd, self.stacks, S::F32_LANES);
        let inputs_len = POINTS * stacks.input_stride;
        with_scratch(
            inputs_len + stacks.outputs.len(),
            #[inline(always)]
            |scratch| {
                let (inputs, outputs) = scratch.split_at_mut(inputs_len);
                stacks.transform_input(simd, self.input, inputs);
                let terms = offsets(3 * self.winograd.inputs, 1);
                let filter_panels = self.winograd.filter_panels();
                match self.pass {
                    Pass::Output { filters, y } => {
                        // [square, plane and input] · [plane and input, output]
                        let left = View { values: inputs, rows: &stacks.rows, columns: &terms };
                        let right = InPanels { values: filters, panels: filter_panels };
                        let result = InPanels { values: &mut *outputs, panels: stacks.outputs };
                        stacks.multiply(simd, left, right, result, Write::Store);
                        stacks.write_output(simd, outputs, y);
                    }
                    Pass::FilterGradient { dy, sums, write } => {
                        stacks.transform_output_gradient(simd, dy, outputs);
                        // [plane and input, square] · [square, output]
                        let left = View { values: inputs, rows: &terms, columns: &stacks.rows };
                        let right = InPanels { values: &*outputs, panels: stacks.outputs };
                        let result = InPanels { values: sums, panels: filter_panels };
                        stacks.multiply(simd, left, right, result, write);
                    }
                }
            },
        );
    }
}

impl<'a> Stacks<'a> {
    fn new(winograd: &'a Winograd, stacks: &'a [Stack], lanes: usize) -> Self {
        let mut rows = Vec::new();
        let mut len = 0;
        for stack in stacks {
            rows.extend((0..stack.planes.len()).map(|plane| len + plane * winograd.inputs));
            len += (stack.planes.len() + 2) * winograd.inputs;
        }
        // An odd number of cache lines, so that the points share no cache sets.
        let input_stride = (len.div_ceil(LINE_FLOATS) | 1) * LINE_FLOATS;
        let outputs = Panels::new(rows.len(), winograd.outputs, lanes);
        Self { winograd, stacks, rows, input_stride, outputs }
    }

    #[inline(always)]
    fn transform_input<S: Simd>(&self, simd: S, input: Input, target: &mut [f32]) {
        let Winograd { tiling, inputs, .. } = *self.winograd;
        let mut row_start = 0;
        for stack in self.stacks {
            let places = tiling.places::<6>(stack, inputs, input.border);
            for padded_plane in stack.planes.start..stack.planes.end + 2 {
                let is_inside = (1..=tiling.planes()).contains(&padded_plane);
                for channel in (0..inputs).step_by(S::F32_LANES) {
                    let points = if is_inside {
                        let square =
                            load_square(simd, input.values, &places, padded_plane - 1, channel);
                        transforms::Input::square(simd, square)
                    } else {
                        zeros(simd)
                    };
                    store_points::<S>(
                        &mut target[row_start + channel..],
                        self.input_stride,
                        points,
                    );
                }
                row_start += inputs;
            }
        }
    }

    /// One product at each point. The left factor is that point's part of the transformed input,
    /// at the offsets of `left`.
    #[inline(always)]
    fn multiply<S: Simd>(
        &self,
        simd: S,
        left: View,
        right: InPanels<&[f32]>,
        result: InPanels<&mut [f32]>,
        write: Write,
    ) {
        let first_point =
            CheckedView::new(View { values: &left.values[..self.input_stride], ..left });
        for (point, values) in left.values.chunks_exact(self.input_stride).enumerate() {
            for panel in 0..self.outputs.count {
                let right = &right.values[right.panels.range(panel, point)];
                let result = &mut result.values[result.panels.range(panel, point)];
                first_point.with_values(values).multiply(Fma(simd), right, result, write);
            }
        }
    }

    #[inline(always)]
    fn write_output<S: Simd>(&self, simd: S, outputs: &[f32], y: Shared) {
        let channels = self.winograd.outputs;
        let mut row = 0;
        for stack in self.stacks {
            let places = self.winograd.tiling.places::<4>(stack, channels, 0);
            for plane in stack.planes.clone() {
                for channel in (0..channels).step_by(S::F32_LANES) {
                    let source = &outputs[self.outputs.offset(row, channel)..];
                    let points = load_points(simd, source, self.outputs.point_stride());
                    let square = transforms::Output::square(simd, points);
                    // SAFETY: the square is in one of this task's stacks, and stacks do not overlap.
                    unsafe { store_square::<S>(y, &places, plane, channel, square) };
                }
                row += 1;
            }
        }
    }

    #[inline(always)]
    fn transform_output_gradient<S: Simd>(&self, simd: S, dy: &[f32], d_outputs: &mut [f32]) {
        let channels = self.winograd.outputs;
        let mut row = 0;
        for stack in self.stacks {
            let places = self.winograd.tiling.places::<4>(stack, channels, 0);
            for plane in stack.planes.clone() {
                for channel in (0..channels).step_by(S::F32_LANES) {
                    let square = load_square(simd, dy, &places, plane, channel);
                    let points = transforms::OutputGradient::square(simd, square);
                    let target = &mut d_outputs[self.outputs.offset(row, channel)..];
                    store_points::<S>(target, self.outputs.point_stride(), points);
                }
                row += 1;
            }
        }
    }
}

/// One vector of channels of each voxel of a square. Zeros stand for voxels outside the volume.
#[inline(always)]
fn load_square<S: Simd, const SIDE: usize>(
    simd: S,
    values: &[f32],
    places: &Places<SIDE>,
    plane: usize,
    channel: usize,
) -> Square<S, SIDE> {
    let shift = plane * places.plane_stride + channel;
    let mut square = zeros(simd);
    for (value, offset) in square.as_flattened_mut().iter_mut().zip(places.offsets.as_flattened()) {
        if let Some(vector) = values.get(shift + offset..shift + offset + S::F32_LANES) {
            *value = load::<S>(vector);
            prefetch(vector.as_ptr().wrapping_add(places.plane_stride));
        }
    }
    square
}

/// Writes the voxels of a square that lie inside the volume.
///
/// # Safety
/// Nothing else may use those voxels of `y` meanwhile.
#[inline(always)]
unsafe fn store_square<S: Simd>(
    y: Shared,
    places: &Places<4>,
    plane: usize,
    channel: usize,
    square: Square<S, 4>,
) {
    let shift = plane * places.plane_stride + channel;
    for (&value, offset) in square.as_flattened().iter().zip(places.offsets.as_flattened()) {
        let start = shift + offset;
        if start < y.len() {
            y.prefetch(start + places.plane_stride);
            // SAFETY: the caller's promise.
            store::<S>(unsafe { y.slice(start..start + S::F32_LANES) }, value);
        }
    }
}
