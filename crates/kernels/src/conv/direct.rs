//! The passes of a convolution as plain sums over its taps, each written as a contraction.

use std::ops::Range;

use rayon::prelude::*;

use super::{Convolution, Grid, Passes};
use crate::contraction::{Contraction, Target, View, offsets};
use crate::vector::rows_per_task;

/// The places in a cube of this side, in the order of a filter's taps.
fn cube(side: usize) -> impl Iterator<Item = [usize; 3]> {
    (0..side.pow(3)).map(move |index| [index / (side * side), index / side % side, index % side])
}

/// The input as a matrix of `[output voxel, tap and input channel]`.
struct Windows {
    /// Where each output voxel's window starts in the bordered input.
    starts: Vec<usize>,
    /// Where each channel of each tap lies from there.
    terms: Vec<usize>,
}

impl Windows {
    fn of(shape: Convolution) -> Self {
        let input = shape.input.bordered(shape.border());
        let mut terms = Vec::new();
        for tap in cube(shape.kernel) {
            terms.extend(input.offset(tap)..input.offset(tap) + input.channels);
        }
        Self { starts: input.offsets([0; 3], shape.stride, shape.output().sides), terms }
    }
}

impl Passes {
    /// `[voxel, tap and input] · [tap and input, output]`
    pub(super) fn direct_forward(self, x: &[f32], weights: &[f32], y: &mut [f32]) {
        let shape = self.shape;
        let windows = Windows::of(shape);
        let mut weight_rows = Vec::new();
        for tap in 0..shape.taps() {
            weight_rows.extend((0..shape.input.channels).map(|input| input * shape.taps() + tap));
        }
        let filters = offsets(shape.outputs, weight_rows.len());
        let product = Contraction {
            a: View { values: x, rows: &windows.starts, columns: &windows.terms },
            b: View { values: weights, rows: &weight_rows, columns: &filters },
            arithmetic: self.arithmetic,
        };
        product.store(Target { values: y, rows: &offsets(windows.starts.len(), shape.outputs) });
    }

    /// `[input voxel, tap and output] · [tap and output, input]`, for some channels of the input.
    /// `dy` has the same border as the input of the forward pass.
    ///
    /// Which taps reach a voxel depends on its *phase*, its place modulo the stride. So there is
    /// one product for each phase.
    pub(super) fn direct_input_gradient(
        self,
        dy: &[f32],
        weights: &[f32],
        channels: Range<usize>,
        dx: &mut [f32],
    ) {
        let shape = self.shape;
        let dy_grid = shape.output().bordered(shape.border());
        let dx_grid = Grid { channels: channels.len(), ..shape.input };
        let filter_len = shape.input.channels * shape.taps();
        let weight_columns: Vec<_> = channels.map(|channel| channel * shape.taps()).collect();

        for phase in cube(shape.stride) {
            let mut dy_terms = Vec::new();
            let mut weight_rows = Vec::new();
            for (tap_index, tap) in cube(shape.kernel).enumerate() {
                if let Some(voxel) = output_reached(shape, phase, tap) {
                    dy_terms.extend(dy_grid.offset(voxel)..dy_grid.offset(voxel) + shape.outputs);
                    weight_rows
                        .extend((0..shape.outputs).map(|output| output * filter_len + tap_index));
                }
            }
            let counts = [0, 1, 2].map(|axis| {
                shape.input.sides[axis].saturating_sub(phase[axis]).div_ceil(shape.stride)
            });
            let product = Contraction {
                a: View {
                    values: dy,
                    rows: &dy_grid.offsets([0; 3], 1, counts),
                    columns: &dy_terms,
                },
                b: View { values: weights, rows: &weight_rows, columns: &weight_columns },
                arithmetic: self.arithmetic,
            };
            product
                .store(Target { values: dx, rows: &dx_grid.offsets(phase, shape.stride, counts) });
        }
    }

    /// `[tap and input, voxel] · [voxel, output]`, added to the weights' own layout.
    pub(super) fn add_direct_weight_gradient(self, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        let shape = self.shape;
        let windows = Windows::of(shape);
        let voxels = offsets(windows.starts.len(), shape.outputs);
        let product = Contraction {
            a: View { values: x, rows: &windows.terms, columns: &windows.starts },
            b: View { values: dy, rows: &voxels, columns: &offsets(shape.outputs, 1) },
            arithmetic: self.arithmetic,
        };
        add_transposed(shape, gradient, &product.compute_deep());
    }
}

/// The voxel of the bordered output whose window has the input voxel at this tap, if there is one.
fn output_reached(shape: Convolution, input: [usize; 3], tap: [usize; 3]) -> Option<[usize; 3]> {
    let border = shape.border();
    let mut output = [0; 3];
    for axis in 0..3 {
        // A window starts at `stride * output` in the bordered input, and the output has a border too.
        let start = (input[axis] + border + border * shape.stride).checked_sub(tap[axis])?;
        if !start.is_multiple_of(shape.stride) {
            return None;
        }
        output[axis] = start / shape.stride;
    }
    Some(output)
}

/// Adds `sums`, which are `[tap, input, output]`, to `gradient`, which is `[output, input, tap]`.
fn add_transposed(shape: Convolution, gradient: &mut [f32], sums: &[f32]) {
    /// Output channels that share a cache line of the sums.
    const GROUP: usize = 16;
    let inputs = shape.input.channels;
    let taps = shape.taps();
    let group_len = GROUP * inputs * taps;
    let groups = gradient.par_chunks_mut(group_len).enumerate();
    groups.with_min_len(rows_per_task(group_len)).for_each(|(group, filters)| {
        for input in 0..inputs {
            for (output, filter) in (GROUP * group..).zip(filters.chunks_exact_mut(inputs * taps)) {
                for (tap, weight) in filter[input * taps..][..taps].iter_mut().enumerate() {
                    *weight += sums[(tap * inputs + input) * shape.outputs + output];
                }
            }
        }
    });
}
