//! LAMB, in the variants of BERT and RNN-T.

use candle_core::{DType, Tensor};
use trainmark_kernels::lamb::{Moments, squared_norm};
use trainmark_kernels::large_zeros;
use trainmark_kernels::vector::descend;

use crate::cuda::LambState;
use crate::error::bail;
use crate::params::Store;
use crate::{Params, Result};

/// Which gradients are clipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clipping {
    EachMicroBatch,
    TheirMean,
}

#[derive(Clone, Copy, Debug)]
pub struct LambSettings {
    pub betas: [f64; 2],
    pub epsilon: f64,
    pub weight_decay: f64,
    /// The largest global norm of the gradients.
    pub clip_norm: f64,
    pub clipping: Clipping,
    /// Picks, by name, the tensors that get neither decay nor a trust ratio.
    pub is_exempt: fn(&str) -> bool,
}

/// The two moments, and the sum of the micro-batches set aside so far.
enum State {
    /// The sum stays empty as long as every update has a single micro-batch.
    Fused {
        moments: [Vec<f32>; 2],
        sum: Vec<f32>,
    },
    Plain(Vec<[Tensor; 3]>),
    Cuda(LambState),
}

pub struct Lamb {
    settings: LambSettings,
    state: State,
    updates: f64,
}

impl Lamb {
    pub fn new(params: &Params, settings: LambSettings) -> Result<Self> {
        params.require_dense()?;
        let state = match &params.store {
            Store::Fused(flat) => State::Fused {
                moments: [(); 2].map(|()| large_zeros(flat.values().dense.len())),
                sum: Vec::new(),
            },
            Store::Plain(plain) => {
                let zeros = plain.variables.iter().map(|variable| {
                    variable.zeros_like().map(|zeros| [(); 3].map(|()| zeros.clone()))
                });
                State::Plain(zeros.collect::<candle_core::Result<_>>()?)
            }
            Store::Cuda(on) => State::Cuda(LambState::new(on, &params.layout, settings)?),
        };
        Ok(Self { settings, state, updates: 0.0 })
    }

    /// The global norm of the gradients that have not been set aside or applied.
    pub fn gradient_norm(params: &Params) -> Result<f64> {
        Ok(match &params.store {
            Store::Cuda(on) => on.gradient_norm()?,
            Store::Fused(flat) => squared_norm(&flat.gradients().dense).sqrt(),
            Store::Plain(plain) => plain
                .gradients
                .iter()
                .flatten()
                .map(|gradient| Ok(norm(gradient)?.powi(2)))
                .sum::<Result<f64>>()?
                .sqrt(),
        })
    }

    /// The factor that clips gradients of this norm, if this is the stage to do so.
    fn clip(&self, stage: Clipping, norm: impl FnOnce() -> Result<f64>) -> Result<f64> {
        Ok(if stage == self.settings.clipping {
            (norm()? / self.settings.clip_norm).max(1.0).recip()
        } else {
            1.0
        })
    }

    fn norm_of_sum(&self) -> Result<f64> {
        Ok(match &self.state {
            State::Fused { sum, .. } => squared_norm(sum).sqrt(),
            State::Cuda(_) => bail!("the optimiser was made for other parameters"),
            State::Plain(state) => {
                state.iter().map(|[_, _, sum]| Ok(norm(sum)?.powi(2))).sum::<Result<f64>>()?.sqrt()
            }
        })
    }

    /// Sets aside the gradients of a micro-batch that is this share of the batch.
    pub fn accumulate(&mut self, params: &mut Params, share: f64) -> Result<()> {
        if let (State::Cuda(state), Store::Cuda(on)) = (&mut self.state, &params.store) {
            return state.accumulate(on, share).map(drop);
        }
        let scale = share * self.clip(Clipping::EachMicroBatch, || Self::gradient_norm(params))?;
        match (&mut self.state, &mut params.store) {
            (State::Fused { sum, .. }, Store::Fused(flat)) => {
                let gradients = &mut flat.gradients().dense;
                if sum.is_empty() {
                    *sum = large_zeros(gradients.len());
                }
                descend(sum, gradients, -scale as f32);
            }
            (State::Plain(state), Store::Plain(plain)) => {
                for ([_, _, sum], gradient) in state.iter_mut().zip(&mut plain.gradients) {
                    *sum = gradient
                        .take()
                        .map_or(Ok(sum.clone()), |gradient| &*sum + (gradient * scale)?)?;
                }
            }
            _ => bail!("the optimiser was made for other parameters"),
        }
        Ok(())
    }

    /// Takes in the last micro-batch, as [`accumulate`](Self::accumulate) does, and updates in place.
    pub fn step(&mut self, params: &mut Params, share: f64, rate: f64) -> Result<()> {
        self.updates += 1.0;
        let LambSettings { betas, epsilon, weight_decay, is_exempt, .. } = self.settings;
        let corrections = betas.map(|beta| 1.0 - beta.powf(self.updates));
        if let (State::Cuda(state), Store::Cuda(on)) = (&mut self.state, &params.store) {
            return state.step(on, share, rate, corrections);
        }
        let is_only_batch = params.ranks().count() == 1
            && matches!(&self.state, State::Fused { sum, .. } if sum.is_empty());
        let scale = if is_only_batch {
            let norm = || Self::gradient_norm(params);
            share
                * self.clip(Clipping::EachMicroBatch, norm)?
                * self.clip(Clipping::TheirMean, || Ok(share * norm()?))?
        } else {
            self.accumulate(params, share)?;
            if let State::Fused { sum, .. } = &mut self.state {
                params.ranks().sum(sum)?;
            }
            self.clip(Clipping::TheirMean, || self.norm_of_sum())?
        };
        for spec in &params.layout.specs {
            let (range, is_exempt) = (spec.param.range(), is_exempt(&spec.name));
            let decay = if is_exempt { 0.0 } else { weight_decay };
            let step_size = |[weights, direction]: [f64; 2]| {
                rate * if is_exempt || weights == 0.0 || direction == 0.0 {
                    1.0
                } else {
                    weights / direction
                }
            };
            match (&mut self.state, &params.store) {
                (State::Plain(state), Store::Plain(plain)) => {
                    let ([first, second, sum], variable) =
                        (&mut state[spec.param.index], &plain.variables[spec.param.index]);
                    let (weights, gradient) = (
                        variable.as_detached_tensor(),
                        (std::mem::replace(sum, variable.zeros_like()?) * scale)?,
                    );
                    *first = ((&*first * betas[0])? + (&gradient * (1.0 - betas[0]))?)?;
                    *second = ((&*second * betas[1])? + (gradient.sqr()? * (1.0 - betas[1]))?)?;
                    let adam = ((&*first / corrections[0])?
                        / ((&*second / corrections[1])?.sqrt()? + epsilon)?)?;
                    let direction = (adam + (&weights * decay)?)?;
                    variable.set(
                        &(&weights
                            - (&direction * step_size([norm(&weights)?, norm(&direction)?]))?)?,
                    )?;
                }
                (State::Fused { moments: [first, second], sum }, Store::Fused(flat)) => {
                    let (mut values, mut gradients) = (flat.values_mut(), flat.gradients());
                    let (weights, gradient) = (
                        values.of_mut(spec.param),
                        &mut (if is_only_batch { &mut gradients.dense } else { sum })
                            [range.clone()],
                    );
                    let moments = Moments {
                        gradient_scale: scale as f32,
                        betas,
                        corrections,
                        epsilon: epsilon as f32,
                        weight_decay: decay as f32,
                    };
                    let norms = moments.advance(
                        weights,
                        gradient,
                        &mut first[range.clone()],
                        &mut second[range],
                    );
                    descend(weights, gradient, step_size(norms) as f32);
                }
                _ => bail!("the optimiser was made for other parameters"),
            }
        }
        Ok(())
    }
}

fn norm(tensor: &Tensor) -> Result<f64> {
    Ok(tensor.to_dtype(DType::F64)?.sqr()?.sum_all()?.to_scalar::<f64>()?.sqrt())
}
