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

/// What is known of one row of logits after the forward pass.
struct RowLoss {
    loss: f32,
    /// The sum of the row's exponentials.
    denominator: f32,
}

/// The gradient of each row is its softmax, less the one-hot label. The forward pass leaves the
/// softmax's numerators, so that one more pass can both divide and weigh them.
pub(super) fn cross_entropy(logits: &Value, labels: &[u32]) -> Term {
    let classes = logits.width();
    let mut gradient = Buffer::uninit(logits.array.len());
    let row_loss = |(numerators, logits, &label): (&mut [f32], &[f32], &u32)| {
        vectorized(
            #[inline(always)]
            || {
                let largest = rows::maximum(logits);
                for (numerator, logit) in numerators.iter_mut().zip(logits) {
                    *numerator = rows::exp(logit - largest);
                }
                let denominator = rows::sum_of(numerators, numerators, |value, _| value);
                RowLoss { loss: largest + denominator.ln() - logits[label as usize], denominator }
            },
        )
    };
    let rows =
        (gradient.par_chunks_exact_mut(classes), logits.array.par_chunks_exact(classes), labels);
    let losses: Vec<RowLoss> =
        rows.into_par_iter().with_min_len(rows_per_task(classes)).map(row_loss).collect();
    let total: f64 = losses.iter().map(|row| f64::from(row.loss)).sum();

    let labels = labels.to_vec();
    Term::new(total.into(), &[logits], move |pass, weight| {
        let weight = weight as f32;
        let rows = (gradient.par_chunks_exact_mut(classes), &losses, &labels).into_par_iter();
        rows.with_min_len(rows_per_task(classes)).for_each(|(gradient, row, &label)| {
            let factor = weight / row.denominator;
            vectorized(
                #[inline(always)]
                || {
                    for value in gradient.iter_mut() {
                        *value *= factor;
                    }
                },
            );
            gradient[label as usize] -= weight;
        });
        pass.add(0, gradient)
    })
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
