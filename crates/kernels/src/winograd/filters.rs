//! Filters to and from the transformed domain, where they are `[panel][point][tap along the stack, input][output in panel]`.

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

use super::transforms::{Filter, FilterGradient, Transform};
use super::{Panels, Winograd};
use crate::Buffer;
use crate::simd::{load, store};
use crate::vector::rows_per_task;

/// The widest vector.
const MAX_LANES: usize = 16;

/// Where the 27 taps of an input and an output begin in the weights.
#[derive(Clone, Copy)]
pub(super) struct Weights<'a> {
    pub values: &'a [f32],
    pub input_stride: usize,
    pub output_stride: usize,
    pub is_flipped: bool,
}

impl Winograd {
    pub(super) fn filter_panels(&self) -> Panels {
        Panels::new(3 * self.inputs, self.outputs, self.simd.lanes())
    }

    /// By their place along the stack and in the square.
    fn taps(&self) -> [[[usize; 3]; 3]; 3] {
        let [a, b, c] = self.tiling.axes.map(|axis| [9, 3, 1][axis]);
        [0, 1, 2].map(|i| [0, 1, 2].map(|j| [0, 1, 2].map(|k| a * i + b * j + c * k)))
    }

    pub(super) fn transform_filters(&self, weights: Weights) -> Buffer {
        let panels = self.filter_panels();
        let mut filters = Buffer::uninit(panels.len());
        let tasks = filters
            .par_chunks_mut(panels.panel_len())
            .enumerate()
            .with_min_len(rows_per_task(panels.panel_len()));
        tasks.for_each(|(index, panel)| {
            let values = &weights.values[index * panels.width * weights.output_stride..];
            self.simd.dispatch(ToPanel { of: self, weights: Weights { values, ..weights }, panel });
        });
        filters
    }

    /// `sums` are transformed filters, and `gradient` is `[output, input, tap]`.
    pub(super) fn add_filter_gradients(&self, sums: &[Buffer], gradient: &mut [f32]) {
        let panels = self.filter_panels();
        let tasks = gradient
            .par_chunks_mut(panels.width * 27 * self.inputs)
            .enumerate()
            .with_min_len(rows_per_task(panels.panel_len()));
        tasks.for_each(|(index, gradient)| {
            self.simd.dispatch(FromPanel {
                of: self,
                sums,
                start: index * panels.panel_len(),
                gradient,
            })
        });
    }
}

struct ToPanel<'a> {
    of: &'a Winograd,
    weights: Weights<'a>,
    panel: &'a mut [f32],
}

impl WithSimd for ToPanel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { of, weights, panel }, mut by_tap) = (self, [[0.0; MAX_LANES]; 27]);
        let (panels, taps) = (of.filter_panels(), of.taps());
        for input in 0..of.inputs {
            for column in (0..panels.width).step_by(S::F32_LANES) {
                for lane in 0..S::F32_LANES {
                    let filter = &weights.values
                        [input * weights.input_stride + (column + lane) * weights.output_stride..]
                        [..27];
                    by_tap.iter_mut().zip(filter).for_each(|(tap, &weight)| tap[lane] = weight);
                }
                for (along, taps) in taps.iter().enumerate() {
                    let mut square = [[simd.splat_f32s(0.0); 3]; 3];
                    for (value, &tap) in
                        square.as_flattened_mut().iter_mut().zip(taps.as_flattened())
                    {
                        *value =
                            load::<S>(&by_tap[if weights.is_flipped { 26 - tap } else { tap }]);
                    }
                    let start = (along * of.inputs + input) * panels.width + column;
                    for (point, &value) in
                        Filter::square(simd, square).as_flattened().iter().enumerate()
                    {
                        store::<S>(&mut panel[start + point * panels.point_len()..], value);
                    }
                }
            }
        }
    }
}

struct FromPanel<'a> {
    of: &'a Winograd,
    sums: &'a [Buffer],
    start: usize,
    gradient: &'a mut [f32],
}

impl WithSimd for FromPanel<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { of, sums, start, gradient }, mut by_tap) = (self, [[0.0; MAX_LANES]; 27]);
        let (panels, taps) = (of.filter_panels(), of.taps());
        for input in 0..of.inputs {
            for column in (0..panels.width).step_by(S::F32_LANES) {
                for (along, taps) in taps.iter().enumerate() {
                    let mut square = [[simd.splat_f32s(0.0); 6]; 6];
                    for sums in sums {
                        let sums =
                            &sums[start + (along * of.inputs + input) * panels.width + column..];
                        for (point, total) in square.as_flattened_mut().iter_mut().enumerate() {
                            *total = simd
                                .add_f32s(*total, load::<S>(&sums[point * panels.point_len()..]));
                        }
                    }
                    for (&value, &tap) in FilterGradient::square(simd, square)
                        .as_flattened()
                        .iter()
                        .zip(taps.as_flattened())
                    {
                        store::<S>(&mut by_tap[tap], value);
                    }
                }
                for lane in 0..S::F32_LANES {
                    let filter = &mut gradient[((column + lane) * of.inputs + input) * 27..][..27];
                    filter.iter_mut().zip(&by_tap).for_each(|(weight, tap)| *weight += tap[lane]);
                }
            }
        }
    }
}
