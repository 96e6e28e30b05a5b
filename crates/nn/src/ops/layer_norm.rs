//! Layer normalisation: a part that larger ops are built from.

use candle_core::{Result, Tensor};
use rayon::prelude::*;
use trainmark_kernels::vector::{add_scaled, multiply, rows_per_task};
use trainmark_kernels::{Buffer, rows, vectorized};

use crate::params::flat::{Gradients, Values};
use crate::params::plain::Plain;
use crate::{Init, Layout, Param};

#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerNorm {
    pub gain: Param,
    pub offset: Param,
    width: usize,
}

/// What the backward pass needs.
pub(crate) struct Normalised {
    rows: Buffer,
    scales: Vec<f32>,
}

impl LayerNorm {
    pub const EPSILON: f64 = 1e-12;

    pub fn new(layout: &mut Layout, owner: &str, width: usize) -> Self {
        let gain = layout.add(format!("{owner}.LayerNorm.weight"), &[width], Init::Constant(1.0));
        Self {
            gain,
            offset: layout.add(format!("{owner}.LayerNorm.bias"), &[width], Init::Constant(0.0)),
            width,
        }
    }

    pub fn plain(&self, plain: &Plain, x: &Tensor) -> Result<Tensor> {
        let centred = x.broadcast_sub(&x.mean_keepdim(1)?)?;
        let deviation = (centred.sqr()?.mean_keepdim(1)? + Self::EPSILON)?.sqrt()?;
        centred
            .broadcast_div(&deviation)?
            .broadcast_mul(plain.tensor(self.gain))?
            .broadcast_add(plain.tensor(self.offset))
    }

    pub fn apply(&self, values: &Values, mut x: Buffer, y: &mut [f32]) -> Normalised {
        let (gain, offset, width) = (values.of(self.gain), values.of(self.offset), self.width);
        let (mut scales, task) = (vec![0.0; x.len() / width], rows_per_task(width));
        (x.par_chunks_mut(task * width)
            .zip(y.par_chunks_mut(task * width))
            .zip(scales.par_chunks_mut(task)))
        .for_each(|((x, y), scales)| {
            vectorized(
                #[inline(always)]
                || {
                    for ((x, y), scale) in
                        x.chunks_exact_mut(width).zip(y.chunks_exact_mut(width)).zip(scales)
                    {
                        *scale = rows::normalise(x, Self::EPSILON as f32);
                        for ((y, x), (gain, offset)) in
                            y.iter_mut().zip(x).zip(gain.iter().zip(offset))
                        {
                            *y = *x * gain + offset;
                        }
                    }
                },
            );
        });
        Normalised { rows: x, scales }
    }

    /// Turns the output's gradient into the input's, in place.
    pub fn backward(
        &self,
        values: &Values,
        gradients: &mut Gradients,
        saved: Normalised,
        dy: &mut [f32],
    ) {
        let (gain, width, task) = (values.of(self.gain), self.width, rows_per_task(self.width));
        let tasks = dy
            .par_chunks_mut(task * width)
            .zip(saved.rows.par_chunks(task * width))
            .zip(saved.scales.par_chunks(task));
        let partial: Vec<_> = tasks
            .map(|((dy, normalised), scales)| {
                let (mut gain_sum, mut offset_sum) = (vec![0.0; width], vec![0.0; width]);
                vectorized(
                    #[inline(always)]
                    || {
                        for ((dy, normalised), &scale) in dy
                            .chunks_exact_mut(width)
                            .zip(normalised.chunks_exact(width))
                            .zip(scales)
                        {
                            for ((sum, dy), x) in gain_sum.iter_mut().zip(&*dy).zip(normalised) {
                                *sum += dy * x;
                            }
                            add_scaled(&mut offset_sum, 1.0, dy);
                            multiply(dy, gain);
                            rows::normalise_backward(dy, normalised, scale);
                        }
                    },
                );
                (gain_sum, offset_sum)
            })
            .collect();
        let [gain, offset] = gradients.of([self.gain, self.offset]);
        for (gain_sum, offset_sum) in partial {
            add_scaled(gain, 1.0, &gain_sum);
            add_scaled(offset, 1.0, &offset_sum);
        }
    }
}
