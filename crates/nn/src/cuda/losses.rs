//! The losses on logits.

use trainmark_cuda::Real;
use trainmark_cuda::Threads::{Each, Packs, Stripes, Warps};

use super::weights::{Term, Value};
use crate::ops::{DICE_SMOOTHING, SegmentationLabels};
use crate::{Loss, Result};

/// What one warp sums of a sample's Dice terms.
const VOXELS_PER_WARP: usize = 1024;

pub(super) fn sum(x: &Value) -> Result<Term> {
    let gpu = x.array.gpu();
    let len = x.array.len();
    let total = gpu.zeros::<f64>(1)?;
    gpu.launch("sum", Packs(len), &[&total, &x.array, &len])?;
    Ok(Term::new(Loss::on_gpu(&total)?, &[x], move |pass, weight| {
        let gpu = &pass.form.gpu;
        let gradient = gpu.uninit::<Real>(len)?;
        gpu.launch("fill", Each(len), &[&gradient, &len, &weight])?;
        pass.add(0, gradient)
    }))
}

pub(super) fn binary_cross_entropy(input: &Value, labels: &[f32]) -> Result<Term> {
    let gpu = input.array.gpu();
    let logits = input.array.clone();
    let count = labels.len();
    let labels = gpu.upload(labels)?;
    let total = gpu.zeros::<f64>(1)?;
    gpu.launch("binary_loss", Each(count), &[&total, &logits, &labels, &count])?;
    Ok(Term::new(Loss::on_gpu(&total)?, &[input], move |pass, weight| {
        let gpu = &pass.form.gpu;
        let gradient = gpu.uninit::<Real>(count)?;
        gpu.launch(
            "binary_loss_backward",
            Each(count),
            &[&gradient, &logits, &labels, &count, &weight],
        )?;
        pass.add(0, gradient)
    }))
}

pub(super) fn cross_entropy(input: &Value, labels: &[u32]) -> Result<Term> {
    let gpu = input.array.gpu();
    let logits = input.array.clone();
    let rows = input.rows();
    let width = input.width();
    let labels = gpu.upload(labels)?;
    let total = gpu.zeros::<f64>(1)?;
    let log_sums = gpu.uninit::<f32>(rows)?;
    gpu.launch("class_loss", Warps(rows), &[&total, &log_sums, &logits, &labels, &rows, &width])?;
    Ok(Term::new(Loss::on_gpu(&total)?, &[input], move |pass, weight| {
        let gpu = &pass.form.gpu;
        let gradient = gpu.uninit::<Real>(logits.len())?;
        gpu.launch(
            "class_loss_backward",
            Stripes { rows, width },
            &[&gradient, &logits, &log_sums, &labels, &rows, &width, &weight],
        )?;
        pass.add(0, gradient)
    }))
}

pub(super) fn segmentation_loss(input: &Value, labels: &SegmentationLabels) -> Result<Term> {
    let gpu = input.array.gpu();
    let logits = input.array.clone();
    let SegmentationLabels { samples, voxels, classes, .. } = *labels;
    let voxel_weight = labels.voxel_weight();
    let class_weight = labels.class_weight();
    let labels = gpu.upload(&labels.labels)?;

    // Each pair of a sample and a class has three sums, and then two slopes.
    let pairs = samples * classes;
    let sums = gpu.zeros::<f64>(3 * pairs)?;
    let warps = voxels.div_ceil(VOXELS_PER_WARP);
    gpu.launch(
        "dice_sums",
        Warps(pairs * warps),
        &[&sums, &logits, &labels, &samples, &voxels, &classes, &warps],
    )?;
    let total = gpu.zeros::<f64>(1)?;
    let slopes = gpu.uninit::<f32>(2 * pairs)?;
    gpu.launch(
        "dice_loss",
        Each(pairs),
        &[&total, &slopes, &sums, &pairs, &classes, &voxel_weight, &class_weight, &DICE_SMOOTHING],
    )?;

    Ok(Term::new(Loss::on_gpu(&total)?, &[input], move |pass, weight| {
        let gpu = &pass.form.gpu;
        let gradient = gpu.uninit::<Real>(logits.len())?;
        #[rustfmt::skip]
        gpu.launch("dice_loss_backward", Each(samples * voxels), &[
            &gradient, &logits, &labels, &slopes, &samples, &voxels, &classes, &voxel_weight,
            &weight,
        ])?;
        pass.add(0, gradient)
    }))
}
