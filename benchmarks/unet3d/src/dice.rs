//! The Dice score, which is the benchmark's measure of quality.

use trainmark_nn::ops::DICE_SMOOTHING;

/// The Dice score of each class but the background, when each voxel is given its likeliest class.
///
/// `logits` is `[voxel, class]`. If any of them is not finite, every score is NaN.
pub fn scores(logits: &[f64], labels: &[u8]) -> Vec<f64> {
    let classes = logits.len() / labels.len();
    if !logits.iter().all(|logit| logit.is_finite()) {
        return vec![f64::NAN; classes - 1];
    }

    // For each class, the voxels that are both predicted and labelled as it, and the sum of the
    // numbers that are predicted and that are labelled.
    let mut intersections = vec![0.0; classes];
    let mut sizes = vec![0.0; classes];
    for (voxel_logits, &label) in logits.chunks_exact(classes).zip(labels) {
        let label = usize::from(label);
        let predicted = argmax(voxel_logits);
        if predicted == label {
            intersections[label] += 1.0;
        }
        sizes[label] += 1.0;
        sizes[predicted] += 1.0;
    }
    let score = |class: usize| {
        (2.0 * intersections[class] + DICE_SMOOTHING) / (sizes[class] + DICE_SMOOTHING)
    };
    (1..classes).map(score).collect()
}

/// The index of the largest value. Among equals it is the first.
fn argmax(values: &[f64]) -> usize {
    let mut best = 0;
    for (index, &value) in values.iter().enumerate() {
        if value > values[best] {
            best = index;
        }
    }
    best
}
