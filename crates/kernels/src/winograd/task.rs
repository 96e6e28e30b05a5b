//! One thread's stacks: their transforms, and the products at each of the 36 points.

use pulp::{Simd, WithSimd};

use super::tiling::{Places, Stack};
use super::transforms::{Input, Output, OutputGradient, Transform};
use super::{POINTS, Panels, Winograd};
use crate::buffer::with_scratch;
use crate::contraction::{Checked, View};
use crate::matmul::Shared;
use crate::simd::{load, prefetch, store};

const LINE: usize = 16;

pub(super) enum Sought<'a> {
    /// No other task has these stacks of it.
    Output {
        filters: &'a [f32],
        y: Shared<'a>,
    },
    FilterSums {
        dy: &'a [f32],
        sums: &'a mut [f32],
        are_stale: bool,
    },
}

pub(super) struct Task<'a> {
    pub of: &'a Winograd,
    pub x: &'a [f32],
    pub border: usize,
    pub stacks: &'a [Stack],
    pub sought: Sought<'a>,
}

/// Zeros stand for what lies outside.
#[inline(always)]
fn load_square<S: Simd, const SIDE: usize>(
    simd: S,
    values: &[f32],
    places: &Places<SIDE>,
    start: usize,
) -> [[S::f32s; SIDE]; SIDE] {
    let mut square = [[simd.splat_f32s(0.0); SIDE]; SIDE];
    for (value, offset) in square.as_flattened_mut().iter_mut().zip(places.offsets.as_flattened()) {
        if let Some(vector) = values.get(start + offset..start + offset + S::F32_LANES) {
            *value = load::<S>(vector);
            prefetch(vector.as_ptr().wrapping_add(places.plane_stride));
        }
    }
    square
}

#[inline(always)]
fn store_points<S: Simd>(target: &mut [f32], stride: usize, square: [[S::f32s; 6]; 6]) {
    for (point, &value) in square.as_flattened().iter().enumerate() {
        store::<S>(&mut target[point * stride..], value);
    }
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (inputs, mut rows, mut end) = (self.of.inputs, Vec::new(), 0);
        // A row of the products takes in three planes, which lie one after the other.
        for stack in self.stacks {
            rows.extend((0..stack.planes.len()).map(|plane| end + plane * inputs));
            end += (stack.planes.len() + 2) * inputs;
        }
        // An odd number of cache lines, so that the points do not evict each other.
        let (stride, panels) = (
            (end.div_ceil(LINE) | 1) * LINE,
            Panels::new(rows.len(), self.of.outputs, S::F32_LANES),
        );
        with_scratch(
            POINTS * stride + panels.len(),
            #[inline(always)]
            |scratch| {
                let (transformed, outputs) = scratch.split_at_mut(POINTS * stride);
                self.transform_input(simd, transformed, stride);
                self.finish(simd, transformed, &rows, outputs, panels);
            },
        );
    }
}

impl Task<'_> {
    #[inline(always)]
    fn transform_input<S: Simd>(&self, simd: S, target: &mut [f32], stride: usize) {
        let (&Winograd { tiling, inputs, .. }, mut start) = (self.of, 0);
        for stack in self.stacks {
            let places = tiling.places::<6>(stack, inputs, self.border);
            for plane in
                (stack.planes.start..stack.planes.end + 2).map(|plane| plane.wrapping_sub(1))
            {
                for channel in (0..inputs).step_by(S::F32_LANES) {
                    let square = if plane < tiling.planes() {
                        Input::square(
                            simd,
                            load_square(
                                simd,
                                self.x,
                                &places,
                                plane * places.plane_stride + channel,
                            ),
                        )
                    } else {
                        [[simd.splat_f32s(0.0); 6]; 6]
                    };
                    store_points::<S>(&mut target[start + channel..], stride, square);
                }
                start += inputs;
            }
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(
        self,
        simd: S,
        transformed: &[f32],
        rows: &[usize],
        outputs: &mut [f32],
        panels: Panels,
    ) {
        let (Self { of, stacks, sought, .. }, stride) = (self, transformed.len() / POINTS);
        let points = transformed.chunks_exact(stride);
        let (filter_panels, within) = (of.filter_panels(), Vec::from_iter(0..3 * of.inputs));
        match sought {
            Sought::Output { filters, y } => {
                let a =
                    Checked::new(View { values: &transformed[..stride], rows, columns: &within });
                for (point, values) in points.enumerate() {
                    for panel in 0..panels.count {
                        a.with_values(values).multiply(
                            simd,
                            &filters[filter_panels.range(panel, point)],
                            &mut outputs[panels.range(panel, point)],
                            false,
                        );
                    }
                }
                write_output(simd, of, stacks, (outputs, panels), y);
            }
            Sought::FilterSums { dy, sums, are_stale } => {
                transform_gradient(simd, of, stacks, dy, (outputs, panels));
                let a = Checked::new(View {
                    values: &transformed[..stride],
                    rows: &within,
                    columns: rows,
                });
                for (point, values) in points.enumerate() {
                    for panel in 0..panels.count {
                        a.with_values(values).multiply(
                            simd,
                            &outputs[panels.range(panel, point)],
                            &mut sums[filter_panels.range(panel, point)],
                            !are_stale,
                        );
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn write_output<S: Simd>(
    simd: S,
    of: &Winograd,
    stacks: &[Stack],
    (outputs, panels): (&[f32], Panels),
    y: Shared,
) {
    let mut row = 0;
    for stack in stacks {
        let places = of.tiling.places::<4>(stack, of.outputs, 0);
        for plane in stack.planes.clone() {
            for channel in (0..of.outputs).step_by(S::F32_LANES) {
                let (source, mut square) =
                    (&outputs[panels.place(row, channel)..], [[simd.splat_f32s(0.0); 6]; 6]);
                for (point, value) in square.as_flattened_mut().iter_mut().enumerate() {
                    *value = load::<S>(&source[point * panels.point_len()..]);
                }
                for (&value, offset) in Output::square(simd, square)
                    .as_flattened()
                    .iter()
                    .zip(places.offsets.as_flattened())
                {
                    let start = offset + plane * places.plane_stride + channel;
                    if start < y.len() {
                        y.prefetch(0, start + places.plane_stride);
                        // SAFETY: the voxel is in one of this task's stacks, and stacks do not overlap.
                        store::<S>(unsafe { y.row(0, start..start + S::F32_LANES) }, value);
                    }
                }
            }
            row += 1;
        }
    }
}

#[inline(always)]
fn transform_gradient<S: Simd>(
    simd: S,
    of: &Winograd,
    stacks: &[Stack],
    dy: &[f32],
    (outputs, panels): (&mut [f32], Panels),
) {
    let mut row = 0;
    for stack in stacks {
        let places = of.tiling.places::<4>(stack, of.outputs, 0);
        for plane in stack.planes.clone() {
            for channel in (0..of.outputs).step_by(S::F32_LANES) {
                let square = OutputGradient::square(
                    simd,
                    load_square(simd, dy, &places, plane * places.plane_stride + channel),
                );
                store_points::<S>(
                    &mut outputs[panels.place(row, channel)..],
                    panels.point_len(),
                    square,
                );
            }
            row += 1;
        }
    }
}
