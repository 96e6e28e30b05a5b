//! The losses, which end a model.

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Error, Objective, Params, Result};

/// What is added to the numerator and the denominator of the Dice coefficient.
pub const DICE_SMOOTHING: f64 = 1e-6;

/// The mean of all elements. After a [`custom`](super::custom) op, it makes a loss of your own.
pub fn mean(params: &Params, x: &Activation) -> Result<Objective> {
    let count = x.shape().elem_count();
    ensure_shape!(count > 0, "mean", "{:?} is empty", x.shape());
    timed(Op::forward("mean"), || params.form.sum(x))?.times((count as f64).recip())
}

/// The cross-entropy of `[row, class]` logits, summed over the rows and divided by `divisor`.
///
/// For the mean, the divisor is the number of rows.
pub fn cross_entropy(
    params: &Params,
    logits: &Activation,
    labels: &[u32],
    divisor: f64,
) -> Result<Objective> {
    let (rows, classes) = logits.matrix_sides("cross_entropy")?;
    ensure_shape!(
        labels.len() == rows,
        "cross_entropy",
        "{} labels do not fit the logits {:?}",
        labels.len(),
        logits.shape()
    );
    for &label in labels {
        let is_class = (label as usize) < classes;
        ensure_shape!(is_class, "cross_entropy", "{label} is not one of {classes} classes");
    }
    let sum = timed(Op::forward("cross_entropy"), || params.form.cross_entropy(logits, labels))?;
    sum.times(divisor.recip())
}

/// The mean binary cross-entropy, with one label of 0 or 1 for each logit.
///
/// It is computed as max(x, 0) − x·y + ln(1 + e^−|x|), which is finite for any logit.
pub fn binary_cross_entropy(
    params: &Params,
    logits: &Activation,
    labels: Vec<f32>,
) -> Result<Objective> {
    ensure_shape!(
        labels.len() == logits.shape().elem_count(),
        "binary_cross_entropy",
        "{} labels do not fit the logits {:?}",
        labels.len(),
        logits.shape()
    );
    let op = Op::forward("binary_cross_entropy");
    let sum = timed(op, || params.form.binary_cross_entropy(logits, &labels))?;
    sum.times((labels.len() as f64).recip())
}

/// The labels of a segmentation, with the sizes that its loss needs.
pub(crate) struct SegmentationLabels {
    /// `[sample, voxel]`
    pub labels: Vec<u8>,
    pub samples: usize,
    pub voxels: usize,
    pub classes: usize,
}

impl SegmentationLabels {
    /// The weight of one voxel's cross-entropy in the loss.
    pub fn voxel_weight(&self) -> f64 {
        0.5 / self.labels.len() as f64
    }

    /// The weight of the Dice loss of one class in one sample.
    pub fn class_weight(&self) -> f64 {
        0.5 / (self.samples * (self.classes - 1)) as f64
    }
}

/// The loss of a segmentation: half the mean cross-entropy, plus half the mean Dice loss.
///
/// `logits` are `[sample, …, class]`. Dice is taken for each sample and each class but the first,
/// which is the background.
pub fn dice_and_cross_entropy(
    params: &Params,
    logits: &Activation,
    labels: Vec<u8>,
) -> Result<Objective> {
    let &[samples @ (1..), .., classes @ (2..)] = logits.shape().dims() else {
        let cause = format!("{:?} has no samples, or fewer than two classes", logits.shape());
        return Err(Error::Shape { op: "dice_and_cross_entropy", cause });
    };
    ensure_shape!(
        labels.len() * classes == logits.shape().elem_count()
            && usize::from(labels.iter().copied().fold(0, u8::max)) < classes,
        "dice_and_cross_entropy",
        "{} labels do not fit the logits {:?}",
        labels.len(),
        logits.shape()
    );
    let voxels = labels.len() / samples;
    let labels = SegmentationLabels { labels, samples, voxels, classes };
    timed(Op::forward("segmentation_loss"), || params.form.segmentation_loss(logits, &labels))
}
