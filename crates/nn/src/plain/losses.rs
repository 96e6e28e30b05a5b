//! The losses on logits.

use candle_core::Tensor;
use candle_nn::ops::log_softmax;

use crate::Result;
use crate::ops::{DICE_SMOOTHING, SegmentationLabels};

pub(super) fn cross_entropy(logits: &Tensor, labels: &[u32]) -> Result<Tensor> {
    let mean = candle_nn::loss::cross_entropy(logits, &Tensor::new(labels, logits.device())?)?;
    Ok((mean * labels.len() as f64)?)
}

/// candle-nn's `binary_cross_entropy_with_logit` is NaN for a logit of 20.
pub(super) fn binary_cross_entropy(logits: &Tensor, labels: &[f32]) -> Result<Tensor> {
    let labels = Tensor::from_slice(labels, logits.shape(), logits.device())?;
    // candle gives both ReLU and |x| a slope of 1 at zero, which together make the right one.
    let tail = (logits.abs()?.neg()?.exp()? + 1.0)?.log()?;
    let softplus = (logits.relu()? + tail)?;
    Ok((softplus - (logits * labels.to_dtype(logits.dtype())?)?)?.sum_all()?)
}

pub(super) fn segmentation(logits: &Tensor, labels: &SegmentationLabels) -> Result<Tensor> {
    let SegmentationLabels { samples, voxels, classes, .. } = *labels;
    let logits = logits.reshape((samples, voxels, classes))?;
    let indices = Tensor::from_slice(&labels.labels, (samples, voxels), logits.device())?;
    let one_hot = candle_nn::encoding::one_hot(indices, classes, 1_f32, 0_f32)?;
    let one_hot = one_hot.to_dtype(logits.dtype())?;

    let log_probabilities = log_softmax(&logits, 2)?;
    let cross_entropy =
        ((&log_probabilities * &one_hot)?.sum_all()? / -((samples * voxels) as f64))?;

    // Both sums are [sample, class].
    let probabilities = log_probabilities.exp()?;
    let overlap = (&probabilities * &one_hot)?.sum(1)?;
    let size = (probabilities + one_hot)?.sum(1)?;
    let dice = (overlap.affine(2.0, DICE_SMOOTHING)? / (size + DICE_SMOOTHING)?)?;
    let dice_loss = (1.0 - dice.narrow(1, 1, classes - 1)?.mean_all()?)?;
    Ok(((cross_entropy + dice_loss)? * 0.5)?)
}
