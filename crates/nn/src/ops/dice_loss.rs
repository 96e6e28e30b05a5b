//! The loss of a segmentation: the mean of cross-entropy and Dice loss.

use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::rows::exp;
use trainmark_kernels::vector::rows_per_task;

use crate::error::bail;
use crate::fused::attach_loss;
use crate::params::Store;
use crate::{Activation, Objective, Params, Result, cuda};

/// Added above and below the line of the Dice coefficient.
pub const DICE_SMOOTHING: f64 = 1e-6;

/// `logits` are `[sample, …, class]`. Dice is taken for each sample, and each class but the first.
pub fn dice_and_cross_entropy(
    params: &Params,
    logits: &Activation,
    labels: Vec<u8>,
) -> Result<Objective> {
    let &[samples, .., classes] = logits.shape().dims() else {
        bail!("{:?} has no samples and classes", logits.shape())
    };
    if classes < 2
        || labels.len() * classes != logits.shape().elem_count()
        || labels.iter().any(|&label| usize::from(label) >= classes)
    {
        bail!("{} labels do not fit the logits {:?}", labels.len(), logits.shape());
    }
    let voxels = labels.len() / samples;
    let weights = [0.5 / labels.len() as f64, 0.5 / (samples * (classes - 1)) as f64];
    if let Store::Cuda(_) = params.store {
        return Ok(cuda::dice_and_cross_entropy(logits.gpu()?, &labels, weights)?.into());
    }
    let Store::Fused(_) = params.store else {
        let logits = logits.plain()?.reshape((samples, voxels, classes))?;
        let one_hot = labels.iter().flat_map(|&label| {
            (0..classes).map(move |class| f32::from(class == usize::from(label)))
        });
        let (one_hot, shifted) = (
            params.input(one_hot.collect(), logits.shape())?.to_tensor()?,
            logits.broadcast_sub(&logits.max_keepdim(2)?.detach())?,
        );
        let logarithms = shifted.broadcast_sub(&shifted.exp()?.sum_keepdim(2)?.log()?)?;
        let probabilities = logarithms.exp()?;
        let dice = ((&probabilities * &one_hot)?.sum(1)?.affine(2.0, DICE_SMOOTHING)?
            / ((probabilities + &one_hot)?.sum(1)? + DICE_SMOOTHING)?)?;
        let cross_entropy = ((logarithms * one_hot)?.sum_all()? / -(labels.len() as f64))?;
        return Ok((cross_entropy - dice.narrow(1, 1, classes - 1)?.mean_all()?)?
            .affine(0.5, 0.5)?
            .into());
    };
    let logits = logits.fused()?;
    // It holds the probabilities first.
    let mut gradient = Buffer::copy_of(&logits.array);
    let of_samples = gradient.par_chunks_mut(voxels * classes).zip(labels.par_chunks(voxels));
    let losses: Vec<_> =
        of_samples.map(|(rows, labels)| sample_loss(rows, labels, weights)).collect();
    Ok(attach_loss(&[logits], (losses.iter().sum(), 1.0), vec![gradient], |_, _| {}))
}

/// Replaces one sample's logits by their gradient. The weights are those of a voxel's cross-entropy and a class's Dice loss.
fn sample_loss(rows: &mut [f32], labels: &[u8], [voxel_weight, class_weight]: [f64; 2]) -> f64 {
    let classes = rows.len() / labels.len();
    let task = rows_per_task(8 * classes);
    let partial: Vec<_> = rows
        .par_chunks_mut(task * classes)
        .zip(labels.par_chunks(task))
        .map(|(rows, labels)| softmax_and_sums(rows, labels))
        .collect();
    let mut loss =
        voxel_weight * partial.iter().map(|(cross_entropy, _)| cross_entropy).sum::<f64>();
    // The slope of the loss along each class's probability, away from its label and at it.
    let mut slopes = vec![[0.0; 2]; classes];
    for class in 1..classes {
        let [overlap, size] =
            [0, 1].map(|which| partial.iter().map(|(_, sums)| sums[class][which]).sum::<f64>());
        let (above, below) = (2.0 * overlap + DICE_SMOOTHING, size + DICE_SMOOTHING);
        loss += class_weight * (1.0 - above / below);
        slopes[class] = [0.0, 2.0]
            .map(|twice_label| (class_weight * (above / below - twice_label) / below) as f32);
    }
    rows.par_chunks_mut(classes).zip(labels).with_min_len(task).for_each(|(row, &label)| {
        let slope = |class: usize| slopes[class][usize::from(class == usize::from(label))];
        let mean: f32 =
            row.iter().enumerate().map(|(class, probability)| probability * slope(class)).sum();
        row.iter_mut()
            .enumerate()
            .for_each(|(class, value)| *value *= slope(class) - mean + voxel_weight as f32);
        row[usize::from(label)] -= voxel_weight as f32;
    });
    loss
}

/// The sum of the cross-entropies, and for each class the sums of p·y and of p + y.
fn softmax_and_sums(rows: &mut [f32], labels: &[u8]) -> (f64, Vec<[f64; 2]>) {
    let classes = rows.len() / labels.len();
    let (mut cross_entropy, mut sums) = (0.0, vec![[0.0; 2]; classes]);
    for (row, label) in
        rows.chunks_exact_mut(classes).zip(labels.iter().map(|&label| usize::from(label)))
    {
        let largest = row.iter().copied().fold(f32::MIN, f32::max);
        let chosen = row[label] - largest;
        row.iter_mut().for_each(|value| *value = exp(*value - largest));
        let total: f32 = row.iter().sum();
        for (value, sums) in row.iter_mut().zip(&mut sums) {
            *value /= total;
            sums[1] += f64::from(*value);
        }
        cross_entropy += f64::from(total.ln() - chosen);
        sums[label] = [sums[label][0] + f64::from(row[label]), sums[label][1] + 1.0];
    }
    (cross_entropy, sums)
}
