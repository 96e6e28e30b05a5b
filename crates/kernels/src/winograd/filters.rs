//! Filters to and from the transformed domain.
//!
//! There they are one matrix for each point, of `[tap across the planes and input, output]`.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::Winograd;
use super::panels::Panels;
use super::transforms::{Filter, FilterGradient, Square, Transform, store_points, zeros};
use crate::Buffer;
use crate::simd::{load, store};
use crate::vector::rows_per_task;

/// The weights of a filter for one input and one output.
pub(super) const TAPS: usize = 27;
/// The lanes of the widest vector.
const MAX_LANES: usize = 16;

/// The filters of one input and one vector of outputs, as `[tap][output]`.
type FiltersByTap = [[f32; MAX_LANES]; TAPS];

/// Weights, and where the taps of an input and an output begin in them.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    pub values: &'a [f32],
    pub input_stride: usize,
    pub output_stride: usize,
    /// Whether the taps are taken in reverse, as for the gradient of the input.
    pub is_flipped: bool,
}

impl Winograd {
    pub(super) fn filter_panels(&self) -> Panels {
        Panels::new(3 * self.inputs, self.outputs, self.vectors.lanes())
    }

    /// The nine taps of a filter in each of its three planes, row by row.
    fn taps_by_plane(&self) -> [[usize; 9]; 3] {
        let [plane_stride, row_stride, column_stride] =
            self.tiling.axes.map(|axis| [9, 3, 1][axis]);
        [0, 1, 2].map(|plane| {
            std::array::from_fn(|index| {
                plane * plane_stride + index / 3 * row_stride + index % 3 * column_stride
            })
        })
    }

    pub(super) fn transform_filters(&self, weights: Weights) -> Buffer {
        let panels = self.filter_panels();
        let mut filters = Buffer::uninit(panels.len());
        let tasks = filters.par_chunks_mut(panels.panel_len()).enumerate();
        tasks.with_min_len(rows_per_task(panels.panel_len())).for_each(|(index, panel)| {
            let values = &weights.values[index * panels.width * weights.output_stride..];
            let weights = Weights { values, ..weights };
            self.vectors.dispatch(ToPanel { winograd: self, weights, panel });
        });
        filters
    }

    /// Adds up gradients of the transformed filters, and adds the result to `gradient`, which is
    /// `[output, input, tap]`.
    pub(super) fn add_filter_gradients(&self, transformed: &[Buffer], gradient: &mut [f32]) {
        let panels = self.filter_panels();
        let tasks = gradient.par_chunks_mut(panels.width * self.inputs * TAPS).enumerate();
        tasks.with_min_len(rows_per_task(panels.panel_len())).for_each(|(panel, gradient)| {
            self.vectors.dispatch(FromPanel { winograd: self, transformed, panel, gradient });
        });
    }
}

/// Transforms the filters of one panel's outputs.
struct ToPanel<'a> {
    winograd: &'a Winograd,
    /// From the panel's first output on.
    weights: Weights<'a>,
    panel: &'a mut [f32],
}

impl WithSimd for ToPanel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { winograd, weights, panel } = self;
        let panels = winograd.filter_panels();
        let mut taps_by_plane = winograd.taps_by_plane();
        if weights.is_flipped {
            taps_by_plane.as_flattened_mut().reverse();
        }
        let mut by_tap: FiltersByTap = [[0.0; MAX_LANES]; TAPS];
        for input in 0..winograd.inputs {
            for column in (0..panels.width).step_by(S::F32_LANES) {
                for lane in 0..S::F32_LANES {
                    let start =
                        input * weights.input_stride + (column + lane) * weights.output_stride;
                    for (tap, &weight) in by_tap.iter_mut().zip(&weights.values[start..][..TAPS]) {
                        tap[lane] = weight;
                    }
                }
                for (plane, taps) in taps_by_plane.iter().enumerate() {
                    let mut square = zeros(simd);
                    for (value, &tap) in square.as_flattened_mut().iter_mut().zip(taps) {
                        *value = load::<S>(&by_tap[tap]);
                    }
                    let target =
                        &mut panel[panels.offset(plane * winograd.inputs + input, column)..];
                    store_points::<S>(target, panels.point_stride(), Filter::square(simd, square));
                }
            }
        }
    }
}

/// Takes the gradients of one panel's transformed filters back to the weights.
struct FromPanel<'a> {
    winograd: &'a Winograd,
    /// The terms of the gradient, each with all panels.
    transformed: &'a [Buffer],
    panel: usize,
    /// Of the panel's outputs.
    gradient: &'a mut [f32],
}

impl WithSimd for FromPanel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { winograd, transformed, panel, gradient } = self;
        let panels = winograd.filter_panels();
        let taps_by_plane = winograd.taps_by_plane();
        let mut by_tap: FiltersByTap = [[0.0; MAX_LANES]; TAPS];
        for input in 0..winograd.inputs {
            for column in (0..panels.width).step_by(S::F32_LANES) {
                for (plane, taps) in taps_by_plane.iter().enumerate() {
                    let row = plane * winograd.inputs + input;
                    let start = panels.offset(row, panel * panels.width + column);
                    let points = sum_points(simd, transformed, start, panels.point_stride());
                    let square = FilterGradient::square(simd, points);
                    for (&value, &tap) in square.as_flattened().iter().zip(taps) {
                        store::<S>(&mut by_tap[tap], value);
                    }
                }
                for lane in 0..S::F32_LANES {
                    let start = ((column + lane) * winograd.inputs + input) * TAPS;
                    for (weight, tap) in gradient[start..][..TAPS].iter_mut().zip(&by_tap) {
                        *weight += tap[lane];
                    }
                }
            }
        }
    }
}

/// At each point, the sum of one vector from each of the terms.
#[inline(always)]
fn sum_points<S: Simd>(simd: S, terms: &[Buffer], start: usize, stride: usize) -> Square<S, 6> {
    let mut sums = zeros(simd);
    for term in terms {
        let term = &term[start..];
        for (point, sum) in sums.as_flattened_mut().iter_mut().enumerate() {
            *sum = simd.add_f32s(*sum, load::<S>(&term[point * stride..]));
        }
    }
    sums
}
