//! What a run achieved, in the units of its benchmark: quality, work and throughput.

use trainmark_mllog::Value;
use trainmark_rules::About;

use crate::{CheckedRun, SetReport};

/// The RCP test reads a run's work to three decimals.
const WORK_ROUNDING: f64 = 1e-3;

/// Work over the whole time on the clock, evaluations included.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Throughput {
    /// How much was done in a second.
    pub per_second: f64,
    /// `samples` wherever they can be counted, and otherwise the unit of work.
    pub unit: String,
}

impl CheckedRun {
    /// The quality with which the run met its target, or else that of its last evaluation.
    pub fn quality(&self) -> Option<f64> {
        let evaluations = &self.curve.evaluations;
        // A run that is evaluated off the clock may have later evaluations than the one that counts.
        let at_target = evaluations.iter().rfind(|evaluation| match (evaluation.work, self.work) {
            (Some(logged), Some(counted)) => (logged - counted).abs() < WORK_ROUNDING,
            _ => false,
        });
        Some(at_target.or(evaluations.last())?.quality)
    }
}

impl SetReport {
    /// The set's benchmark in plain words.
    pub fn about(&self) -> About {
        self.ruleset.about(&self.benchmark)
    }

    /// What logs give as the work of a run that has done none. DLRM's count epochs from 1.
    pub fn work_at_start(&self) -> f64 {
        self.ruleset.facts(&self.benchmark).map_or(0.0, |facts| facts.work_at_start)
    }

    /// The work that a run did to reach its target, in [`About::work_unit`].
    pub fn work_done(&self, run: &CheckedRun) -> Option<f64> {
        let done = run.work? - self.work_at_start();
        (done > 0.0).then_some(done)
    }

    /// A run's throughput, if it converged and its work can be counted.
    pub fn throughput(&self, run: &CheckedRun) -> Option<Throughput> {
        let seconds = 60.0 * run.minutes.as_ref().ok()?;
        let in_samples = |per_second| Throughput { per_second, unit: "samples".to_owned() };
        let unit = self.about().work_unit?;
        let throughput = if unit != "epochs" {
            Throughput { per_second: self.work_done(run)? / seconds, unit }
        } else if run.settings.contains_key("trainmark_build") {
            // Other trainers log a `throughput` too, but of one block or one accelerator.
            in_samples(run.settings.get("throughput").and_then(Value::as_f64)?)
        } else {
            in_samples(self.work_done(run)? * self.samples_in_official_epoch()? / seconds)
        };
        throughput.per_second.is_normal().then_some(throughput)
    }

    fn samples_in_official_epoch(&self) -> Option<f64> {
        if !self.ruleset.is_mlperf() || self.non_mlperf_preset.is_some() {
            return None;
        }
        let facts = self.ruleset.facts(&self.benchmark)?;
        facts.samples_in_epoch(self.batch_size()? as f64).or(facts.train_samples)
    }
}
