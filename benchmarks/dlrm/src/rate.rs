//! The learning rate: a linear warm-up, a plateau and a quadratic decay.

/// The exponent of the polynomial decay.
pub const DECAY_POWER: i32 = 2;

/// The rate below which the reference's decay does not go.
const MIN_RATE: f64 = 1e-7;

/// The learning rate as a function of the step.
#[derive(Clone, Copy, Debug)]
pub struct RateSchedule {
    /// The rate that the warm-up rises towards, and that the decay starts from.
    pub(crate) base: f64,
    /// The length of the warm-up.
    pub(crate) warmup_steps: f64,
    /// The step at which the decay begins.
    pub(crate) decay_start: f64,
    /// The length of the decay, or 0 for none.
    pub(crate) decay_steps: f64,
}

impl RateSchedule {
    /// The rate of an update, counted from 0.
    pub(crate) fn at(self, step: u64) -> f64 {
        let Self { base, warmup_steps, decay_start, decay_steps } = self;
        // The reference counts its updates from 1.
        let update = step as f64 + 1.0;
        if update < warmup_steps {
            base * update / warmup_steps
        } else if decay_steps == 0.0 {
            base
        } else if update < decay_start {
            self.plateau()
        } else {
            let remaining = (decay_start + decay_steps - update).max(1.0) / decay_steps;
            (base * remaining.powi(DECAY_POWER)).max(MIN_RATE)
        }
    }

    /// The rate between the warm-up and the decay. The reference holds the last rate of its
    /// warm-up, which is just short of the base.
    fn plateau(self) -> f64 {
        if self.warmup_steps > 1.0 {
            self.base * (self.warmup_steps - 1.0) / self.warmup_steps
        } else {
            self.base
        }
    }
}
