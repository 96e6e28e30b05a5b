//! The losses on logits.

use trainmark_cuda::Real;
use trainmark_cuda::Threads::{Each, Stripes, Warps};

use super::{Term, Value};
use crate::ops::DICE_SMOOTHING;
use crate::{Loss, Result};

/// What one warp sums of a sample's Dice terms.
const VOXELS_PER_WARP: usize = 1024;

pub(crate) fn binary_cross_entropy(input: &Value, labels: &[f32]) -> Result<Term> {
    let (gpu, logits, count) = (input.array.gpu(), input.array.clone(), labels.len());
    let (total, labels) = (gpu.zeros::<f64>(1)?, gpu.upload(labels)?);
    gpu.launch("binary_loss", Each(count), &[&total, &logits, &labels, &count])?;
    Ok(Term::new((count as f64).recip(), Loss::awaited(&total)?, &[input], move |on, weight| {
        let gradient = on.gpu.stale::<Real>(count)?;
        on.gpu.launch(
            "binary_loss_backward",
            Each(count),
            &[&gradient, &logits, &labels, &count, &weight],
        )?;
        Ok(vec![gradient])
    }))
}

pub(crate) fn cross_entropy(input: &Value, labels: &[u32], divisor: f64) -> Result<Term> {
    let (gpu, logits, (rows, width)) =
        (input.array.gpu(), input.array.clone(), input.rows_and_width());
    let (total, log_sums, labels) =
        (gpu.zeros::<f64>(1)?, gpu.stale::<f32>(rows)?, gpu.upload(labels)?);
    gpu.launch("class_loss", Warps(rows), &[&total, &log_sums, &logits, &labels, &rows, &width])?;
    Ok(Term::new(divisor.recip(), Loss::awaited(&total)?, &[input], move |on, weight| {
        let gradient = on.gpu.stale::<Real>(logits.len())?;
        on.gpu.launch(
            "class_loss_backward",
            Stripes { rows, width },
            &[&gradient, &logits, &log_sums, &labels, &rows, &width, &weight],
        )?;
        Ok(vec![gradient])
    }))
}

/// The weights are those of a voxel's cross-entropy and a class's Dice loss.
pub(crate) fn dice_and_cross_entropy(
    input: &Value,
    labels: &[u8],
    [voxel_weight, class_weight]: [f64; 2],
) -> Result<Term> {
    let (gpu, logits, (rows, classes)) =
        (input.array.gpu(), input.array.clone(), input.rows_and_width());
    let samples = input.shape.dims()[0];
    let (voxels, pairs, labels) = (rows / samples, samples * classes, gpu.upload(labels)?);
    let (sums, warps) = (gpu.zeros::<f64>(3 * pairs)?, voxels.div_ceil(VOXELS_PER_WARP));
    gpu.launch(
        "dice_sums",
        Warps(pairs * warps),
        &[&sums, &logits, &labels, &samples, &voxels, &classes, &warps],
    )?;
    let (total, slopes) = (gpu.zeros::<f64>(1)?, gpu.stale::<f32>(2 * pairs)?);
    gpu.launch(
        "dice_loss",
        Each(pairs),
        &[&total, &slopes, &sums, &pairs, &classes, &voxel_weight, &class_weight, &DICE_SMOOTHING],
    )?;
    Ok(Term::new(1.0, Loss::awaited(&total)?, &[input], move |on, weight| {
        let gradient = on.gpu.stale::<Real>(logits.len())?;
        on.gpu.launch(
            "dice_loss_backward",
            Each(rows),
            &[
                &gradient,
                &logits,
                &labels,
                &slopes,
                &samples,
                &voxels,
                &classes,
                &voxel_weight,
                &weight,
            ],
        )?;
        Ok(vec![gradient])
    }))
}
