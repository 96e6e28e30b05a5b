//! The losses on logits. Each computes its gradient along with its value, and only scales it later.

use rayon::prelude::*;
use trainmark_kernels::vector::{TASK_ELEMENTS, rows_per_task};
use trainmark_kernels::{Buffer, rows, vectorized};

use super::weights::{Term, Value};

/// A loss of one input, whose gradient at a weight of 1 is already known.
pub(super) fn with_gradient(total: f64, input: &Value, mut gradient: Buffer) -> Term {
    Term::new(total.into(), &[input], move |pass, weight| {
        scale(&mut gradient, weight as f32);
        pass.add(0, gradient)
    })
}

pub(super) fn scale(values: &mut [f32], factor: f32) {
    values.par_chunks_mut(TASK_ELEMENTS).for_each(|values| {
        for value in values {
            *value *= factor;
        }
    });
}

pub(super) fn sum(x: &Value) -> Term {
    let mut ones = Buffer::uninit(x.array.len());
    ones.fill(1.0);
    with_gradient(x.array.iter().copied().map(f64::from).sum(), x, ones)
}

/// The gradient of each row is its softmax, less the one-hot label.
pub(super) fn cross_entropy(logits: &Value, labels: &[u32]) -> Term {
    let classes = logits.width();
    let mut gradient = Buffer::uninit(logits.array.len());
    let row_loss = |(gradient, logits, &label): (&mut [f32], &[f32], &u32)| {
        gradient.copy_from_slice(logits);
        let log_denominator = vectorized(
            #[inline(always)]
            || rows::softmax(gradient, 1.0),
        );
        gradient[label as usize] -= 1.0;
        log_denominator() - logits[label as usize]
    };
    let rows =
        (gradient.par_chunks_exact_mut(classes), logits.array.par_chunks_exact(classes), labels);
    let losses: Vec<f32> =
        rows.into_par_iter().with_min_len(rows_per_task(classes)).map(row_loss).collect();
    with_gradient(losses.into_iter().map(f64::from).sum(), logits, gradient)
}

/// The gradient of each logit is its sigmoid, less the label.
pub(super) fn binary_cross_entropy(logits: &Value, labels: &[f32]) -> Term {
    let mut gradient = Buffer::uninit(labels.len());
    let mut total = 0.0;
    for ((&logit, label), gradient) in logits.array.iter().zip(labels).zip(gradient.iter_mut()) {
        // At most 1, so nothing overflows.
        let tail = (-logit.abs()).exp();
        total += f64::from(logit.max(0.0) - logit * label + tail.ln_1p());
        let numerator = if logit < 0.0 { tail } else { 1.0 };
        *gradient = numerator / (1.0 + tail) - label;
    }
    with_gradient(total, logits, gradient)
}
