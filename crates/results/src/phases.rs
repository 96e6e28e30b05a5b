//! Where the runs of a set spent their time, and on which machine, as trainmark's clock logs it.

use trainmark_mllog::Value;

use crate::SetReport;

/// The mean seconds of a set's converged runs, by what they were spent on.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Phases {
    /// Waiting for data.
    pub data: f64,
    /// Training.
    pub training: f64,
    /// Evaluating.
    pub evaluation: f64,
    /// The CPU time of the first rank, over all its threads.
    pub cpu: Option<f64>,
}

impl Phases {
    /// Each phase's name and seconds.
    pub fn named(self) -> [(&'static str, f64); 3] {
        [("data", self.data), ("training", self.training), ("evaluation", self.evaluation)]
    }

    /// The seconds of all three.
    pub fn total(self) -> f64 {
        self.data + self.training + self.evaluation
    }
}

impl SetReport {
    /// The phases, if every converged run logs them.
    pub fn phases(&self) -> Option<Phases> {
        let phases = Phases {
            data: self.mean_seconds("trainmark_seconds", "data")?,
            training: self.mean_seconds("trainmark_seconds", "training")?,
            evaluation: self.mean_seconds("trainmark_seconds", "evaluation")?,
            cpu: self.mean_seconds("trainmark_cpu_seconds", "process"),
        };
        phases.total().is_normal().then_some(phases)
    }

    /// A field of the typical run's `trainmark_machine`, such as `cpu` or `cores`.
    pub fn machine(&self, field: &str) -> Option<&Value> {
        self.setting("trainmark_machine")?.get(field)
    }

    fn mean_seconds(&self, key: &str, field: &str) -> Option<f64> {
        let mut sum = 0.0;
        let mut count = 0.0;
        for run in self.runs.iter().filter(|run| run.minutes.is_ok()) {
            sum += run.settings.get(key)?.get(field)?.as_f64().filter(|&it| it >= 0.0)?;
            count += 1.0;
        }
        Some(sum / count).filter(|mean| mean.is_finite())
    }
}
