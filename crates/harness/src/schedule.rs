//! When a run evaluates and when it gives up.

use trainmark_mllog::Value;

/// How a log counts the work done so far.
///
/// A ruleset that counts in `samples_count` gets samples, whatever the unit.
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

/// The length of a run and the places of its evaluations.
///
/// An evaluation follows the first update that brings the count of samples to its place. Every
/// update counts as a whole batch.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// How the log counts work.
    pub unit: ProgressUnit,
    /// The samples of one update, over all ranks.
    pub batch_size: u64,
    /// The updates in one pass over the training set.
    pub steps_per_epoch: u64,
    /// The updates after which the run gives up. It evaluates once more then.
    pub total_steps: u64,
    /// The samples before the first evaluation.
    pub first_evaluation: u64,
    /// The samples from one evaluation to the next.
    pub evaluation_interval: u64,
}

impl Schedule {
    /// The name of a field that is 0 although it must not be.
    pub(crate) fn empty_field(&self) -> Option<&'static str> {
        let fields = [
            ("batch_size", self.batch_size),
            ("steps_per_epoch", self.steps_per_epoch),
            ("evaluation_interval", self.evaluation_interval),
        ];
        fields.into_iter().find(|&(_, value)| value == 0).map(|(name, _)| name)
    }

    /// After how many updates the first evaluation beyond `steps` is due.
    pub(crate) fn next_evaluation(&self, steps: u64) -> u64 {
        let first = u128::from(self.first_evaluation);
        let interval = u128::from(self.evaluation_interval);
        let batch_size = u128::from(self.batch_size);
        let samples = u128::from(steps) * batch_size;
        let evaluations_passed = if samples < first { 0 } else { (samples - first) / interval + 1 };
        let due = (first + evaluations_passed * interval).div_ceil(batch_size);
        due.min(self.total_steps.into()) as u64
    }

    pub(crate) fn epochs(&self, steps: u64) -> f64 {
        steps as f64 / self.steps_per_epoch as f64
    }

    pub(crate) fn samples(&self, steps: u64) -> u64 {
        steps * self.batch_size
    }

    /// The work of so many updates, in the schedule's unit.
    pub(crate) fn work(&self, steps: u64) -> Value {
        match self.unit {
            ProgressUnit::OnePlusEpochs => (1.0 + self.epochs(steps)).into(),
            ProgressUnit::Epochs => steps.div_ceil(self.steps_per_epoch).into(),
            ProgressUnit::Samples => self.samples(steps).into(),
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
