//! The optimisers' rules. Each pass also clears the gradients that it reads.

use rayon::prelude::*;
use trainmark_kernels::lamb::{Moments, squared_norm};
use trainmark_kernels::vector::{self, TASK_ELEMENTS};
use trainmark_kernels::vectorized;

use super::weights::Cpu;
use crate::Result;
use crate::form::{Extent, State};
use crate::optim::{AdamStep, NesterovStep, Scaling};
use crate::profile::{Op, timed};
use crate::shard::Overlap;

fn factor_of(cpu: &Cpu, scaling: Scaling) -> Result<f64> {
    scaling.total_factor(|| Ok(cpu.gradients().norm()))
}

pub(super) fn accumulate(cpu: &Cpu, sum: &mut State, scaling: Scaling) -> Result<()> {
    let factor = factor_of(cpu, scaling)?;
    // A step of SGD at a negative rate adds the gradients.
    vector::sgd_update(
        cpu.floats_of(sum, Extent::All)?,
        &mut cpu.gradients().dense,
        -factor as f32,
    );
    Ok(())
}

pub(super) fn sgd_update(cpu: &mut Cpu, scaling: Scaling, rate: f64) -> Result<()> {
    let rate = (rate * factor_of(cpu, scaling)?) as f32;
    let ranks = cpu.ranks.clone();
    let (weights, gradients) = cpu.parts_mut();
    vector::sgd_update(weights.trained_mut(), &mut gradients.dense, rate);
    for batch in gradients.sparse.drain(..) {
        batch.update(&ranks, weights.sparse_mut(), rate)?;
    }
    Ok(())
}

pub(super) fn nesterov_update(cpu: &mut Cpu, scaling: Scaling, step: NesterovStep) -> Result<()> {
    let factor = factor_of(cpu, scaling)? as f32;
    let rate = step.rate as f32;
    let momentum = step.momentum as f32;
    let decay = step.weight_decay as f32;
    let velocities = cpu.floats_of(step.velocity, Extent::All)?;
    let (weights, gradients) = cpu.parts_mut();
    let tasks = (
        weights.trained_mut().par_chunks_mut(TASK_ELEMENTS),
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

/// Turns sums over this rank's shard into sums over the whole model.
fn sum_over_shards(cpu: &Cpu, sums: &mut [f64]) -> Result<()> {
    if cpu.shard.is_whole() {
        return Ok(());
    }
    let of_ranks = cpu.ranks.all_gather(sums)?;
    for (index, sum) in sums.iter_mut().enumerate() {
        *sum = of_ranks.iter().map(|terms| terms[index]).sum();
    }
    Ok(())
}

/// The global norm of gradients that have been summed over the ranks.
fn reduced_norm(cpu: &Cpu) -> Result<f64> {
    let mut sum = [squared_norm(&cpu.gradients().dense[cpu.shard.range()])];
    sum_over_shards(cpu, &mut sum)?;
    Ok(sum[0].sqrt())
}

pub(super) fn adam_update(cpu: &mut Cpu, scaling: Scaling, step: AdamStep) -> Result<()> {
    let gradient_scale = scaling.total_factor(|| reduced_norm(cpu))? as f32;
    let first_moments = cpu.floats_of(step.first_moment, Extent::OwnShard)?;
    let second_moments = cpu.floats_of(step.second_moment, Extent::OwnShard)?;
    let shard = cpu.shard;
    // Alone, a tensor is finished while it is in cache. Shards send all their norms at once.
    let tensors_at_once = if shard.is_whole() { 1 } else { step.rules.len() };
    for rules in step.rules.chunks(tensors_at_once) {
        // Of each tensor with a trust ratio: its weights', and its direction's.
        let mut squared_norms = vec![[0.0; 2]; rules.len()];
        let (weights, gradients) = cpu.parts_mut();
        for (rule, squared_norms) in rules.iter().zip(&mut squared_norms) {
            let Some(Overlap { in_buffer, in_shard }) = shard.overlap(rule.param.range()) else {
                continue;
            };
            let moments = Moments {
                gradient_scale,
                betas: step.betas,
                corrections: step.corrections,
                epsilon: step.epsilon as f32,
                weight_decay: if rule.is_decayed { step.weight_decay as f32 } else { 0.0 },
            };
            let weights = &mut weights.trained_mut()[in_buffer.clone()];
            let gradient = &mut gradients.dense[in_buffer];
            let first = &mut first_moments[in_shard.clone()];
            let second = &mut second_moments[in_shard];
            if rule.has_trust_ratio {
                // This replaces the gradient by the direction of the update.
                let norms = moments.advance(weights, gradient, first, second);
                *squared_norms = norms.map(|norm| norm * norm);
            } else {
                moments.advance_and_apply(weights, gradient, first, second, step.rate as f32);
            }
        }

        sum_over_shards(cpu, squared_norms.as_flattened_mut())?;
        let (weights, gradients) = cpu.parts_mut();
        for (rule, [of_weights, of_direction]) in rules.iter().zip(squared_norms) {
            if rule.has_trust_ratio
                && let Some(Overlap { in_buffer, .. }) = shard.overlap(rule.param.range())
            {
                let step_size = rule.step_size(step.rate, of_weights.sqrt(), of_direction.sqrt());
                let direction = &mut gradients.dense[in_buffer.clone()];
                vector::sgd_update(
                    &mut weights.trained_mut()[in_buffer],
                    direction,
                    step_size as f32,
                );
            }
        }
    }
    if !shard.is_whole() {
        let gather = || cpu.ranks.all_gather_in_place(cpu.weights.trained_mut());
        timed(Op::communication("gather_weights"), gather)?;
    }
    Ok(())
}
