//! 3×3×3 convolution of stride 1 with a quarter of the multiplications.
//!
//! It uses Winograd's F(4×4, 3×3) in planes, and the plain sum across them (Lavin and Gray, "Fast
//! Algorithms for Convolutional Neural Networks"). A *square* of 4×4 outputs depends on 6×6
//! inputs. Those inputs and the filters are each transformed to 36 *points*. At each point the
//! convolution is then a matrix product over the channels, and a last transform gives the square.

mod filters;
mod panels;
mod task;
mod tiling;
mod transforms;

use rayon::prelude::*;

use self::filters::{TAPS, Weights};
use self::task::{Input, Pass, Task};
use self::tiling::{Stack, Tiling};
use crate::Buffer;
use crate::conv::Grid;
use crate::shared::Shared;
use crate::simd::{Vectors, Write};

const POINTS: usize = 36;
/// With fewer squares, transforming the filters costs more than is saved.
const MIN_SQUARES: usize = 16;
/// Transformed filters beyond this size come from main memory, and need more squares to pay.
const CACHED_FILTER_ELEMENTS: usize = 1 << 21;
/// Of a square's 16 voxels, so many must lie inside the volume on average.
const MIN_VOXELS_PER_SQUARE: usize = 6;

/// One convolution that suits Winograd's algorithm.
pub(crate) struct Winograd {
    tiling: Tiling,
    vectors: Vectors,
    inputs: usize,
    outputs: usize,
}

impl Winograd {
    /// `None` where the direct way is better, or channels do not fill whole vectors.
    pub fn new(input: Grid, outputs: usize) -> Option<Self> {
        let inputs = input.channels;
        let vectors = Vectors::for_channels(&[inputs, outputs]);
        if !inputs.is_multiple_of(vectors.lanes()) || !outputs.is_multiple_of(vectors.lanes()) {
            return None;
        }
        let tiling = Tiling::best(input);
        let is_cached = 3 * POINTS * inputs * outputs <= CACHED_FILTER_ELEMENTS;
        let min_squares = if is_cached { MIN_SQUARES } else { 8 * MIN_SQUARES };
        let max_squares = input.voxels() / MIN_VOXELS_PER_SQUARE;
        if !(min_squares..=max_squares).contains(&tiling.squares()) {
            return None;
        }
        Some(Self { tiling, vectors, inputs, outputs })
    }

    /// Sets the output, `y`. `x` has a border.
    pub fn forward(&self, x: &[f32], weights: &[f32], y: &mut [f32]) {
        let weights = Weights {
            values: weights,
            input_stride: TAPS,
            output_stride: TAPS * self.inputs,
            is_flipped: false,
        };
        self.convolve(Input { values: x, border: 1 }, weights, y);
    }

    /// Sets the input gradient of the convolution in the other direction, whose outputs are this
    /// one's inputs. Its weights are `[input, all_outputs, tap]`, and `dy` has no border.
    pub fn backward(&self, dy: &[f32], weights: &[f32], all_outputs: usize, dx: &mut [f32]) {
        let weights = Weights {
            values: weights,
            input_stride: TAPS * all_outputs,
            output_stride: TAPS,
            is_flipped: true,
        };
        self.convolve(Input { values: dy, border: 0 }, weights, dx);
    }

    fn convolve(&self, input: Input, weights: Weights, y: &mut [f32]) {
        let filters = self.transform_filters(weights);
        let y = Shared::new(y);
        self.tiling.tasks().par_iter().for_each(|stacks| {
            let pass = Pass::Output { filters: &filters, y };
            self.vectors.dispatch(Task { winograd: self, input, stacks, pass });
        });
    }

    /// Adds to the gradient of the weights. `x` has a border.
    pub fn add_weight_gradient(&self, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        let input = Input { values: x, border: 1 };
        let sum_over = |tasks: &[Vec<Stack>]| {
            let mut sums = Buffer::uninit(self.filter_panels().len());
            for (index, stacks) in tasks.iter().enumerate() {
                let write = Write::Store.for_part(index);
                let pass = Pass::FilterGradient { dy, sums: &mut sums, write };
                self.vectors.dispatch(Task { winograd: self, input, stacks, pass });
            }
            sums
        };
        let tasks = self.tiling.tasks();
        let tasks_per_thread = tasks.len().div_ceil(rayon::current_num_threads());
        let thread_sums: Vec<Buffer> = tasks.par_chunks(tasks_per_thread).map(sum_over).collect();
        self.add_filter_gradients(&thread_sums, gradient);
    }
}
