//! The learning rate: a linear warm-up, and a linear decay that is measured from step 0.

#[derive(Clone, Copy, Debug)]
pub struct RateSchedule {
    pub base: f64,
    pub total_steps: f64,
    pub warmup_steps: f64,
    pub warmup_start: f64,
}

impl RateSchedule {
    pub fn at(self, step: u64) -> f64 {
        let (step, warmed) = (step as f64, step as f64 - self.warmup_start);
        self.base
            * if warmed < self.warmup_steps {
                warmed / self.warmup_steps
            } else {
                1.0 - (step / self.total_steps).min(1.0)
            }
    }
}

#[test]
fn a_negative_start_skips_part_of_the_warm_up() {
    let rates = RateSchedule { base: 2.0, total_steps: 8.0, warmup_steps: 4.0, warmup_start: -2.0 };
    assert_eq!([0, 1, 2, 8, 9].map(|step| rates.at(step)), [1.0, 1.5, 1.5, 0.0, 0.0]);
}
