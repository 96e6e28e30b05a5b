//! When a run evaluates and when it gives up.

use trainmark_mllog::Value;

/// What `epoch_num` means in a benchmark's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProgressUnit {
    /// One plus the epochs completed, so 1.5 is half way through the first.
    OnePlusEpochs,
    /// The epochs completed, as an integer.
    Epochs,
    /// The samples trained on. `train_samples` then gives that count too, at the end of the log.
    Samples,
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub unit: ProgressUnit,
    pub batch_size: u64,
    pub steps_per_epoch: u64,
    /// The last evaluation follows this step, whatever the interval.
    pub total_steps: u64,
    /// Evaluation k, from 0, follows the step that brings the nominal count of samples to
    /// `first_evaluation + k * evaluation_interval`.
    pub first_evaluation: u64,
    pub evaluation_interval: u64,
}

impl Schedule {
    /// After how many steps the first evaluation beyond `steps` is due.
    pub(crate) fn next_evaluation(&self, steps: u64) -> u64 {
        let (first, interval) =
            (u128::from(self.first_evaluation), u128::from(self.evaluation_interval));
        let samples = u128::from(steps) * u128::from(self.batch_size);
        let passed = samples.checked_sub(first).map_or(0, |beyond| beyond / interval + 1);
        (first + passed * interval).div_ceil(self.batch_size.into()).min(self.total_steps.into())
            as u64
    }

    pub(crate) fn epochs(&self, steps: u64) -> f64 {
        steps as f64 / self.steps_per_epoch as f64
    }

    /// The `epoch_num` of an evaluation after so many steps.
    pub(crate) fn progress(&self, steps: u64) -> Value {
        match self.unit {
            ProgressUnit::OnePlusEpochs => (1.0 + self.epochs(steps)).into(),
            ProgressUnit::Epochs => steps.div_ceil(self.steps_per_epoch).into(),
            ProgressUnit::Samples => (steps * self.batch_size).into(),
        }
    }
}

#[test]
fn evaluations_round_up_to_a_step_without_drifting() {
    let schedule = Schedule {
        unit: ProgressUnit::OnePlusEpochs,
        batch_size: 4,
        steps_per_epoch: 9,
        total_steps: 9,
        first_evaluation: 10,
        evaluation_interval: 10,
    };
    assert_eq!([0, 3, 5, 8].map(|steps| schedule.next_evaluation(steps)), [3, 5, 8, 9]);
}
