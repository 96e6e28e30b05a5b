//! The learning rate: a linear warm-up, and then half a cosine, as in NeMo's `CosineAnnealing`.

use std::f64::consts::PI;

/// The learning rate as a function of the step.
#[derive(Clone, Copy, Debug)]
pub struct RateSchedule {
    /// The rate at the end of the warm-up.
    pub base: f64,
    /// The rate from `end_step` on.
    pub end: f64,
    pub warmup_steps: f64,
    /// The step at which the decay ends. It lies beyond the warm-up.
    pub end_step: f64,
}

impl RateSchedule {
    /// The rate of an update, counted from 0.
    pub fn at(self, step: u64) -> f64 {
        let step = step as f64;
        if step < self.warmup_steps {
            return self.base * (step + 1.0) / (self.warmup_steps + 1.0);
        }
        let decayed = (step - self.warmup_steps) / (self.end_step - self.warmup_steps);
        self.end + (self.base - self.end) * (1.0 + (PI * decayed.min(1.0)).cos()) / 2.0
    }
}
