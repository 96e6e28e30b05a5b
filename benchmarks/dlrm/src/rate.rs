//! The learning rate: linear warm-up, a plateau, quadratic decay.

pub const DECAY_POWER: i32 = 2;
const MIN_RATE: f64 = 1e-7;

#[derive(Clone, Copy, Debug)]
pub struct RateSchedule {
    pub(crate) base: f64,
    pub(crate) warmup_steps: f64,
    pub(crate) decay_start: f64,
    pub(crate) decay_steps: f64,
}

impl RateSchedule {
    /// The rate of an update, counted from 0.
    pub(crate) fn at(self, step: u64) -> f64 {
        let Self { base, warmup_steps, decay_start, decay_steps } = self;
        let update = step as f64 + 1.0;
        if update < warmup_steps {
            base * update / warmup_steps
        } else if decay_steps == 0.0 {
            base
        } else if update < decay_start {
            // The reference holds the last rate of its warm-up, just short of the base.
            if warmup_steps > 1.0 { base * (warmup_steps - 1.0) / warmup_steps } else { base }
        } else {
            let remaining = (decay_start + decay_steps - update).max(1.0) / decay_steps;
            (base * remaining.powi(DECAY_POWER)).max(MIN_RATE)
        }
    }
}
