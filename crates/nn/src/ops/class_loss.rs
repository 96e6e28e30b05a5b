//! Cross-entropy from logits.

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_kernels::vector::rows_per_task;
use trainmark_kernels::{Buffer, rows, vectorized};

use crate::error::bail;
use crate::fused::attach_loss;
use crate::params::Store;
use crate::{Activation, Objective, Params, Result, cuda};

/// The sum over the rows of `[row, class]` logits, divided by `divisor`.
pub fn cross_entropy(
    params: &Params,
    logits: &Activation,
    labels: &[u32],
    divisor: f64,
) -> Result<Objective> {
    let (count, classes) = logits.dims2()?;
    if labels.len() != count || labels.iter().any(|&label| label as usize >= classes) {
        bail!("{} labels do not fit the logits {:?}", labels.len(), logits.shape());
    }
    if let Store::Cuda(_) = params.store {
        return Ok(cuda::cross_entropy(logits.gpu()?, labels, divisor)?.into());
    }
    let Store::Fused(_) = params.store else {
        let logits = logits.plain()?;
        let shifted = logits.broadcast_sub(&logits.max_keepdim(1)?.detach())?;
        let chosen =
            shifted.gather(&Tensor::from_slice(labels, (count, 1), logits.device())?, 1)?;
        return Ok(((shifted.exp()?.sum_keepdim(1)?.log()? - chosen)?.sum_all()? / divisor)?.into());
    };
    // Softmax less the one-hot label is the gradient, so it is made here and only scaled later.
    let logits = logits.fused()?;
    let mut gradient = Buffer::stale(logits.array.len());
    let tasks = gradient
        .par_chunks_exact_mut(classes)
        .zip(logits.array.par_chunks_exact(classes))
        .zip(labels)
        .with_min_len(rows_per_task(classes));
    let losses: Vec<f32> = tasks
        .map(|((row, logits), &label)| {
            row.copy_from_slice(logits);
            let chosen = row[label as usize];
            let log_denominator = vectorized(
                #[inline(always)]
                || rows::softmax(row, 1.0),
            );
            row[label as usize] -= 1.0;
            log_denominator() - chosen
        })
        .collect();
    let total = losses.into_iter().map(f64::from).sum();
    Ok(attach_loss(&[logits], (total, divisor.recip()), vec![gradient], |_, _| {}))
}
