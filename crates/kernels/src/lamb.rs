//! The passes of AdamW and LAMB over one tensor.

use rayon::prelude::*;

use crate::rows::sum_of;
use crate::vector::TASK_ELEMENTS;
use crate::vectorized;

/// Adds up the tasks' results in a fixed order, and in f64.
fn total(parts: Vec<f32>) -> f64 {
    parts.into_iter().map(f64::from).sum()
}

/// The sum of the squares of the values.
pub fn squared_norm(values: &[f32]) -> f64 {
    let of_part = |part: &[f32]| {
        vectorized(
            #[inline(always)]
            || sum_of(part, part, |a, b| a * b),
        )
    };
    total(values.par_chunks(TASK_ELEMENTS).map(of_part).collect())
}

/// The constants of one update of Adam's two moments.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    /// What each gradient is multiplied by first, as for clipping.
    pub gradient_scale: f32,
    /// The share of each moment that is kept.
    pub betas: [f64; 2],
    /// 1 − βᵏ for each moment, at update k.
    pub corrections: [f64; 2],
    /// What is added to the root of the second moment.
    pub epsilon: f32,
    /// The share of the weight that is added to the direction of the update.
    pub weight_decay: f32,
}

impl Moments {
    /// Returns the rule for one element. It is given the weight, the gradient and both moments,
    /// updates the moments, and returns the direction of the update.
    #[inline(always)]
    fn rule(self) -> impl Fn(f32, f32, &mut f32, &mut f32) -> f32 + Copy + Sync {
        let [keep_1, keep_2] = self.betas.map(|beta| beta as f32);
        let [take_1, take_2] = self.betas.map(|beta| (1.0 - beta) as f32);
        let [unbias_1, unbias_2] = self.corrections.map(|correction| correction.recip() as f32);
        #[inline(always)]
        move |weight, gradient, first, second| {
            let gradient = gradient * self.gradient_scale;
            *first = keep_1 * *first + take_1 * gradient;
            *second = keep_2 * *second + take_2 * gradient * gradient;
            *first * unbias_1 / ((*second * unbias_2).sqrt() + self.epsilon)
                + self.weight_decay * weight
        }
    }

    /// Updates both moments, and replaces the gradient by the direction of the update.
    /// Returns the norms of the weights and of that direction.
    pub fn advance(
        self,
        weights: &[f32],
        gradient: &mut [f32],
        first: &mut [f32],
        second: &mut [f32],
    ) -> [f64; 2] {
        let direction = self.rule();
        let tasks = (
            weights.par_chunks(TASK_ELEMENTS),
            gradient.par_chunks_mut(TASK_ELEMENTS),
            first.par_chunks_mut(TASK_ELEMENTS),
            second.par_chunks_mut(TASK_ELEMENTS),
        );
        let norms = tasks.into_par_iter().map(|(weights, gradient, first, second)| {
            vectorized(
                #[inline(always)]
                move || {
                    let moments = first.iter_mut().zip(second);
                    let elements = weights.iter().zip(&mut *gradient).zip(moments);
                    for ((&weight, slot), (first, second)) in elements {
                        *slot = direction(weight, *slot, first, second);
                    }
                    let of_weights = sum_of(weights, weights, |a, b| a * b);
                    (of_weights, sum_of(gradient, gradient, |a, b| a * b))
                },
            )
        });
        let (of_weights, of_direction) = norms.unzip();
        [total(of_weights).sqrt(), total(of_direction).sqrt()]
    }

    /// A whole update of AdamW, in one pass over memory. The gradient is left at zero.
    pub fn advance_and_apply(
        self,
        weights: &mut [f32],
        gradient: &mut [f32],
        first: &mut [f32],
        second: &mut [f32],
        rate: f32,
    ) {
        let direction = self.rule();
        let tasks = (
            weights.par_chunks_mut(TASK_ELEMENTS),
            gradient.par_chunks_mut(TASK_ELEMENTS),
            first.par_chunks_mut(TASK_ELEMENTS),
            second.par_chunks_mut(TASK_ELEMENTS),
        );
        tasks.into_par_iter().for_each(|(weights, gradient, first, second)| {
            vectorized(
                #[inline(always)]
                move || {
                    let moments = first.iter_mut().zip(second);
                    let elements = weights.iter_mut().zip(gradient).zip(moments);
                    for ((weight, slot), (first, second)) in elements {
                        *weight -= rate * direction(*weight, std::mem::take(slot), first, second);
                    }
                },
            );
        });
    }
}
