//! 3×3×3 convolution of stride 1 with a quarter of the multiplications: Winograd's F(4×4, 3×3) in
//! planes, and the plain sum across them (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks").

mod filters;
mod task;
mod tiling;
mod transforms;

use std::ops::Range;

use rayon::prelude::*;

use self::filters::Weights;
use self::task::{Sought, Task};
use self::tiling::Tiling;
use crate::Buffer;
use crate::conv::Grid;
use crate::matmul::Shared;
use crate::simd::Vectors;

const POINTS: usize = 36;
/// With fewer squares, transforming the filters costs more than is saved.
const MIN_SQUARES: usize = 16;
/// Transformed filters beyond this size come from main memory, and need more squares to pay.
const CACHED_FILTER_ELEMENTS: usize = 1 << 21;

/// A matrix for each point, as `[panel][point][row][column in panel]`.
#[derive(Clone, Copy)]
struct Panels {
    rows: usize,
    /// One or two vectors, and so a power of two.
    width: usize,
    count: usize,
}

impl Panels {
    fn new(rows: usize, columns: usize, lanes: usize) -> Self {
        let width = if columns.is_multiple_of(2 * lanes) { 2 * lanes } else { lanes };
        Self { rows, width, count: columns / width }
    }

    /// An odd number of rows, so that the points do not evict each other.
    #[inline(always)]
    fn point_len(self) -> usize {
        (self.rows | 1) * self.width
    }

    #[inline(always)]
    fn panel_len(self) -> usize {
        POINTS * self.point_len()
    }

    fn len(self) -> usize {
        self.count * self.panel_len()
    }

    #[inline(always)]
    fn range(self, panel: usize, point: usize) -> Range<usize> {
        let start = panel * self.panel_len() + point * self.point_len();
        start..start + self.rows * self.width
    }

    /// At the first point.
    #[inline(always)]
    fn place(self, row: usize, column: usize) -> usize {
        (column >> self.width.trailing_zeros()) * self.panel_len()
            + row * self.width
            + (column & (self.width - 1))
    }
}

pub(crate) struct Winograd {
    tiling: Tiling,
    simd: Vectors,
    inputs: usize,
    outputs: usize,
}

impl Winograd {
    /// `None` where the direct way is better, or channels do not fill whole vectors.
    pub fn new(input: Grid, outputs: usize) -> Option<Self> {
        let (tiling, inputs) = (Tiling::best(input), input.channels);
        let is_cached = 3 * POINTS * inputs * outputs <= CACHED_FILTER_ELEMENTS;
        let pays = tiling.squares() >= if is_cached { MIN_SQUARES } else { 8 * MIN_SQUARES }
            && 6 * tiling.squares() <= input.samples * input.voxels_per_sample();
        let simd = Vectors::fitting(&[inputs, outputs]);
        (pays && inputs.is_multiple_of(simd.lanes()) && outputs.is_multiple_of(simd.lanes()))
            .then_some(Self { tiling, simd, inputs, outputs })
    }

    /// `x` has a border.
    pub fn forward(&self, x: &[f32], weights: &[f32], y: &mut [f32]) {
        let weights = Weights {
            values: weights,
            input_stride: 27,
            output_stride: 27 * self.inputs,
            is_flipped: false,
        };
        self.convolve(x, 1, weights, y);
    }

    /// For the convolution in the other direction, whose weights are `[input, all_outputs, tap]`. `dy` has no border.
    pub fn backward(&self, dy: &[f32], weights: &[f32], all_outputs: usize, dx: &mut [f32]) {
        let weights = Weights {
            values: weights,
            input_stride: 27 * all_outputs,
            output_stride: 27,
            is_flipped: true,
        };
        self.convolve(dy, 0, weights, dx);
    }

    fn convolve(&self, x: &[f32], border: usize, weights: Weights, y: &mut [f32]) {
        let (filters, y) = (self.transform_filters(weights), &Shared::flat(y));
        self.tiling.tasks().par_iter().for_each(|stacks| {
            self.simd.dispatch(Task {
                of: self,
                x,
                border,
                stacks,
                sought: Sought::Output { filters: &filters, y: *y },
            });
        });
    }

    /// `x` has a border.
    pub fn add_weight_gradient(&self, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        let tasks = self.tiling.tasks();
        let shares = tasks.par_chunks(tasks.len().div_ceil(rayon::current_num_threads()));
        let sum = |tasks: &[Vec<_>]| {
            let mut sums = Buffer::uninit(self.filter_panels().len());
            for (index, stacks) in tasks.iter().enumerate() {
                let sought = Sought::FilterSums { dy, sums: &mut sums, are_stale: index == 0 };
                self.simd.dispatch(Task { of: self, x, border: 1, stacks, sought });
            }
            sums
        };
        self.add_filter_gradients(&shares.map(sum).collect::<Vec<_>>(), gradient);
    }
}
