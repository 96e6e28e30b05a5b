//! The loss of a segmentation: cross-entropy and Dice loss, from one softmax.

use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::rows::exp;
use trainmark_kernels::vector::rows_per_task;

use super::losses::with_gradient;
use super::weights::{Term, Value};
use crate::ops::{DICE_SMOOTHING, SegmentationLabels};

/// Sums over some voxels, for one class. `p` is its probability, and `y` is 1 at its label.
#[derive(Clone, Copy, Default)]
struct DiceSums {
    /// Σ p·y
    overlap: f64,
    /// Σ p + y
    size: f64,
}

struct TaskSums {
    cross_entropy: f64,
    /// For each class.
    dice: Vec<DiceSums>,
}

/// The derivative of the Dice loss with respect to one class's probability.
#[derive(Clone, Copy, Default)]
struct DiceSlopes {
    at_label: f32,
    elsewhere: f32,
}

pub(super) fn loss(logits: &Value, all: &SegmentationLabels) -> Term {
    let mut gradient = Buffer::copy_of(&logits.array);
    let samples =
        gradient.par_chunks_mut(all.voxels * all.classes).zip(all.labels.par_chunks(all.voxels));
    let losses: Vec<f64> = samples.map(|(rows, labels)| sample_loss(rows, labels, all)).collect();
    with_gradient(losses.iter().sum(), logits, gradient)
}

/// `rows` comes in as one sample's logits, holds its probabilities, and ends as its gradient.
fn sample_loss(rows: &mut [f32], labels: &[u8], all: &SegmentationLabels) -> f64 {
    let classes = all.classes;
    // A voxel's exponentials cost about eight times a plain pass over it.
    let task_voxels = rows_per_task(8 * classes);
    let tasks = rows.par_chunks_mut(task_voxels * classes).zip(labels.par_chunks(task_voxels));
    let task_sums: Vec<_> = tasks.map(|(rows, labels)| softmax(rows, labels, classes)).collect();

    let cross_entropy: f64 = task_sums.iter().map(|sums| sums.cross_entropy).sum();
    let mut loss = all.voxel_weight() * cross_entropy;
    let mut slopes = vec![DiceSlopes::default(); classes];
    for (class, slopes) in slopes.iter_mut().enumerate().skip(1) {
        let overlap: f64 = task_sums.iter().map(|sums| sums.dice[class].overlap).sum();
        let size: f64 = task_sums.iter().map(|sums| sums.dice[class].size).sum();
        let denominator = size + DICE_SMOOTHING;
        let dice = (2.0 * overlap + DICE_SMOOTHING) / denominator;
        loss += all.class_weight() * (1.0 - dice);
        slopes.at_label = (all.class_weight() * (dice - 2.0) / denominator) as f32;
        slopes.elsewhere = (all.class_weight() * dice / denominator) as f32;
    }

    let voxel_weight = all.voxel_weight() as f32;
    let voxels = rows.par_chunks_mut(classes).zip(labels).with_min_len(task_voxels);
    voxels.for_each(|(row, &label)| softmax_backward(row, label.into(), &slopes, voxel_weight));
    loss
}

/// Replaces logits by probabilities.
fn softmax(rows: &mut [f32], labels: &[u8], classes: usize) -> TaskSums {
    let mut cross_entropy = 0.0;
    let mut dice = vec![DiceSums::default(); classes];
    for (row, &label) in rows.chunks_exact_mut(classes).zip(labels) {
        let label = usize::from(label);
        let largest = row.iter().copied().fold(f32::MIN, f32::max);
        let chosen = row[label] - largest;
        for value in row.iter_mut() {
            *value = exp(*value - largest);
        }
        let total: f32 = row.iter().sum();
        for (value, sums) in row.iter_mut().zip(&mut dice) {
            *value /= total;
            sums.size += f64::from(*value);
        }
        cross_entropy += f64::from(total.ln() - chosen);
        dice[label].overlap += f64::from(row[label]);
        dice[label].size += 1.0;
    }
    TaskSums { cross_entropy, dice }
}

/// Replaces one voxel's probabilities by the gradient of its logits.
#[inline]
fn softmax_backward(row: &mut [f32], label: usize, slopes: &[DiceSlopes], voxel_weight: f32) {
    let slope = |class: usize| {
        let DiceSlopes { at_label, elsewhere } = slopes[class];
        std::hint::select_unpredictable(class == label, at_label, elsewhere)
    };
    let mean_slope: f32 =
        row.iter().enumerate().map(|(class, probability)| probability * slope(class)).sum();
    for (class, value) in row.iter_mut().enumerate() {
        *value *= slope(class) - mean_slope + voxel_weight;
    }
    row[label] -= voxel_weight;
}
