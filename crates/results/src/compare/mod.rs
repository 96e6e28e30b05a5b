//! Why one set is slower than another: time is work to converge over throughput.

mod bootstrap;
mod differences;

pub use bootstrap::Ratio;
pub use differences::Difference;
use trainmark_mllog::Value;

use self::bootstrap::{Ratios, Sample};
use crate::{CheckedRun, SetReport};

/// Set A beside set B.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetComparison<'a> {
    /// A and B.
    pub sets: [&'a SetReport; 2],
    /// The olympic means, before any scaling factor.
    pub minutes: [f64; 2],
    /// False if the sets differ in their target, division, preset or data, so that the ratios do
    /// not compare two systems.
    pub is_same_task: bool,
    /// In which of those they differ.
    pub task_differences: Vec<Difference>,
    /// How many runs of A have one of B with the same seed. The intervals take those as pairs.
    pub paired_runs: usize,
    /// The ratio of the times to train.
    pub time: Ratio,
    /// The ratio of the work to converge. `None` if a run that counts does not state its work.
    pub work: Option<Ratio>,
    /// The ratio of the work done in a minute. It is `None` when that of the work is.
    pub throughput: Option<Ratio>,
    /// The hyperparameters that differ.
    pub hyperparameters: Vec<Difference>,
    /// What differs in the systems, the builds and the data.
    pub environment: Vec<Difference>,
}

impl SetComparison<'_> {
    /// The interval of A's speed over B's, by which a limit is judged: that of the throughput, or
    /// else that of the time. Different tasks give none, nor does a set whose score is in doubt.
    pub fn interval_for_gate(&self) -> Option<[f64; 2]> {
        if !self.is_same_task || !self.sets.iter().all(|set| set.has_sound_score()) {
            return None;
        }
        let [shortest, longest] = self.time.interval;
        Some(self.throughput.map_or([1.0 / longest, 1.0 / shortest], |ratio| ratio.interval))
    }
}

/// Compares two sets. It is `None` if either has no score.
///
/// The same logs always give the same intervals.
pub fn compare<'a>(a: &'a SetReport, b: &'a SetReport) -> Option<SetComparison<'a>> {
    let ratios = Ratios::of(&sample_of(a)?, &sample_of(b)?)?;
    let task_differences = differences::in_task(a, b);
    Some(SetComparison {
        sets: [a, b],
        minutes: ratios.minutes,
        is_same_task: task_differences.is_empty(),
        task_differences,
        paired_runs: ratios.paired_runs,
        time: ratios.time,
        work: ratios.work,
        throughput: ratios.throughput,
        hyperparameters: differences::in_hyperparameters(a, b),
        environment: differences::in_environment(a, b),
    })
}

fn sample_of(set: &SetReport) -> Option<Sample> {
    set.score.minutes?;
    Some(Sample {
        minutes: set.runs.iter().map(|run| run.minutes.as_ref().ok().copied()).collect(),
        work: set.runs.iter().map(|run| comparable_work(set, run)).collect(),
        seeds: set.runs.iter().map(|run| run.seed).collect(),
        dropped: set.ruleset.facts(&set.benchmark)?.dropped,
    })
}

/// A run's work from its start. It is counted in samples where epochs can differ in size.
fn comparable_work(set: &SetReport, run: &CheckedRun) -> Option<f64> {
    let facts = set.ruleset.facts(&set.benchmark)?;
    let positive = |key| set.setting(key).and_then(Value::as_f64).filter(|&value| value > 0.0);
    let unit = match facts.samples_in_epoch(positive("global_batch_size").unwrap_or(1.0)) {
        Some(official) => positive("samples_per_epoch").unwrap_or(official),
        None => 1.0,
    };
    Some(unit * set.work_done(run)?)
}
