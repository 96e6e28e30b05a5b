//! The optimisers' rules. Each pass also clears the gradients that it reads.

use rayon::prelude::*;
use trainmark_kernels::lamb::Moments;
use trainmark_kernels::vector::{self, TASK_ELEMENTS};
use trainmark_kernels::vectorized;

use super::tables::{update_rows, update_sharded_rows};
use super::weights::Cpu;
use crate::Result;
use crate::form::State;
use crate::optim::{AdamStep, NesterovStep, Scaling};

fn factor_of(cpu: &Cpu, scaling: Scaling) -> Result<f64> {
    scaling.total_factor(|| Ok(cpu.gradients().norm()))
}

pub(super) fn accumulate(cpu: &Cpu, sum: &mut State, scaling: Scaling) -> Result<()> {
    let factor = factor_of(cpu, scaling)?;
    // A step of SGD at a negative rate adds the gradients.
    vector::sgd_update(cpu.floats_of(sum)?, &mut cpu.gradients().dense, -factor as f32);
    Ok(())
}

pub(super) fn sgd_update(cpu: &mut Cpu, scaling: Scaling, rate: f64) -> Result<()> {
    let rate = (rate * factor_of(cpu, scaling)?) as f32;
    let ranks = cpu.ranks.clone();
    let (weights, gradients) = cpu.parts_mut();
    vector::sgd_update(&mut weights.trained, &mut gradients.dense, rate);
    for batch in gradients.sparse.drain(..) {
        if ranks.count() == 1 {
            update_rows(&mut weights.sparse, &batch, rate);
        } else {
            update_sharded_rows(&ranks, &mut weights.sparse, &batch, rate)?;
        }
    }
    Ok(())
}

pub(super) fn nesterov_update(cpu: &mut Cpu, scaling: Scaling, step: NesterovStep) -> Result<()> {
    let factor = factor_of(cpu, scaling)? as f32;
    let rate = step.rate as f32;
    let momentum = step.momentum as f32;
    let decay = step.weight_decay as f32;
    let velocities = cpu.floats_of(step.velocity)?;
    let (weights, gradients) = cpu.parts_mut();
    let tasks = (
        weights.trained.par_chunks_mut(TASK_ELEMENTS),
        gradients.dense.par_chunks_mut(TASK_ELEMENTS),
        velocities.par_chunks_mut(TASK_ELEMENTS),
    );
    tasks.into_par_iter().for_each(|(weights, gradients, velocities)| {
        vectorized(
            #[inline(always)]
            move || {
                let elements = weights.iter_mut().zip(gradients).zip(velocities);
                for ((weight, gradient), velocity) in elements {
                    let gradient = factor * std::mem::take(gradient) + decay * *weight;
                    *velocity = momentum * *velocity + gradient;
                    *weight -= rate * (gradient + momentum * *velocity);
                }
            },
        );
    });
    Ok(())
}

pub(super) fn adam_update(cpu: &mut Cpu, scaling: Scaling, step: AdamStep) -> Result<()> {
    let gradient_scale = factor_of(cpu, scaling)? as f32;
    let first_moments = cpu.floats_of(step.first_moment)?;
    let second_moments = cpu.floats_of(step.second_moment)?;
    let (weights, gradients) = cpu.parts_mut();
    for rule in step.rules {
        let moments = Moments {
            gradient_scale,
            betas: step.betas,
            corrections: step.corrections,
            epsilon: step.epsilon as f32,
            weight_decay: if rule.is_decayed { step.weight_decay as f32 } else { 0.0 },
        };
        let weights = weights.of_mut(rule.param);
        let first = &mut first_moments[rule.param.range()];
        let second = &mut second_moments[rule.param.range()];
        // The first pass replaces the gradient by the direction of the update.
        let direction = &mut gradients.dense[rule.param.range()];
        let [weights_norm, direction_norm] = moments.advance(weights, direction, first, second);
        let step_size = rule.step_size(step.rate, weights_norm, direction_norm);
        vector::sgd_update(weights, direction, step_size as f32);
    }
    Ok(())
}
