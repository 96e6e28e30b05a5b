//! The learning rate: a linear warm-up, and a linear decay that is measured from step 0.

/// The learning rate as a function of the step.
#[derive(Clone, Copy, Debug)]
pub struct RateSchedule {
    /// The rate that the warm-up rises towards, and that the decay starts from.
    pub base: f64,
    /// The step at which the decay reaches 0.
    pub total_steps: f64,
    /// The length of the warm-up.
    pub warmup_steps: f64,
    /// The step at which the warm-up begins. A negative one skips part of it.
    pub warmup_start: f64,
}

impl RateSchedule {
    /// The rate of an update, counted from 0.
    pub fn at(self, step: u64) -> f64 {
        let step = step as f64;
        let steps_into_warmup = step - self.warmup_start;
        let factor = if steps_into_warmup < self.warmup_steps {
            steps_into_warmup / self.warmup_steps
        } else {
            1.0 - (step / self.total_steps).min(1.0)
        };
        self.base * factor
    }
}

#[test]
fn a_negative_start_skips_part_of_the_warm_up() {
    let rates = RateSchedule { base: 2.0, total_steps: 8.0, warmup_steps: 4.0, warmup_start: -2.0 };
    assert_eq!([0, 1, 2, 8, 9].map(|step| rates.at(step)), [1.0, 1.5, 1.5, 0.0, 0.0]);
}
