//! Stochastic gradient descent with Nesterov momentum.

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_cuda::Array;
use trainmark_kernels::vector::TASK_ELEMENTS;
use trainmark_kernels::{large_zeros, vectorized};

use crate::error::bail;
use crate::params::Store;
use crate::{Params, Result};

enum Velocity {
    Fused(Vec<f32>),
    Plain(Vec<Tensor>),
    Cuda(Array<f32>),
}

pub struct Nesterov {
    momentum: f64,
    weight_decay: f64,
    velocity: Velocity,
}

impl Nesterov {
    pub fn new(params: &Params, momentum: f64, weight_decay: f64) -> Result<Self> {
        params.require_dense()?;
        let velocity = match &params.store {
            Store::Fused(flat) => Velocity::Fused(large_zeros(flat.values().dense.len())),
            Store::Plain(plain) => Velocity::Plain(
                plain
                    .variables
                    .iter()
                    .map(|variable| variable.zeros_like())
                    .collect::<candle_core::Result<_>>()?,
            ),
            Store::Cuda(on) => Velocity::Cuda(on.gpu.zeros(params.layout.dense_len)?),
        };
        Ok(Self { momentum, weight_decay, velocity })
    }

    /// Applies the gradients gathered since the last update, in place.
    pub fn step(&mut self, params: &mut Params, rate: f64) -> Result<()> {
        match (&mut self.velocity, &mut params.store) {
            (Velocity::Plain(velocities), Store::Plain(plain)) => {
                for ((variable, gradient), velocity) in
                    plain.variables.iter().zip(&mut plain.gradients).zip(velocities)
                {
                    let weights = variable.as_detached_tensor();
                    let gradient = (gradient.take().map_or_else(|| weights.zeros_like(), Ok)?
                        + (&weights * self.weight_decay)?)?;
                    *velocity = ((&*velocity * self.momentum)? + &gradient)?;
                    variable
                        .set(&(weights - ((gradient + (&*velocity * self.momentum)?)? * rate)?)?)?;
                }
            }
            (Velocity::Fused(velocities), Store::Fused(flat)) => {
                let ([momentum, decay, rate], mut values, mut gradients) = (
                    [self.momentum, self.weight_decay, rate].map(|x| x as f32),
                    flat.values_mut(),
                    flat.gradients(),
                );
                params.layout.ranks.sum(&mut gradients.dense)?;
                let tasks = values
                    .dense
                    .par_chunks_mut(TASK_ELEMENTS)
                    .zip(gradients.dense.par_chunks_mut(TASK_ELEMENTS));
                tasks.zip(velocities.par_chunks_mut(TASK_ELEMENTS)).for_each(
                    |((weights, gradients), velocities)| {
                        vectorized(
                            #[inline(always)]
                            move || {
                                for ((weight, gradient), velocity) in
                                    weights.iter_mut().zip(gradients).zip(velocities)
                                {
                                    let gradient = std::mem::take(gradient) + decay * *weight;
                                    *velocity = momentum * *velocity + gradient;
                                    *weight -= rate * (gradient + momentum * *velocity);
                                }
                            },
                        );
                    },
                );
            }
            (Velocity::Cuda(velocity), Store::Cuda(on)) => {
                on.nesterov_step(velocity, [rate, self.momentum, self.weight_decay])?
            }
            _ => bail!("the optimiser was made for other parameters"),
        }
        Ok(())
    }
}
