//! The RCP test: whether some runs converge no sooner than the reference convergence points allow.

use trainmark_compliance::{Run, UNCONVERGED};
use trainmark_mllog::Value;
use trainmark_rcp::{
    Comparison, Pruning, Reference, Sampling, Summary, mini, official, trimmed_mean,
};
use trainmark_rules::{Facts, Ruleset};

use crate::run::NamedRun;
use crate::{BertWork, Options};

/// The batch size with which the official checker starts, and so takes for none.
const NO_BATCH_SIZE: f64 = -1.0;

/// How far an RCP test got.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RcpOutcome {
    /// The runs were compared with the reference.
    Compared {
        /// What they were compared with.
        comparison: Comparison,
        /// The trimmed mean of their work. It is `None` if there are too few runs to take it.
        submission_mean: Option<f64>,
    },
    /// The batch size is above every point.
    NoPoint,
    /// The runs cannot be compared with anything, for this reason.
    Untestable(String),
}

/// The RCP test of one set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RcpReport {
    /// Whether the set passes, or its failure is bypassed.
    pub passes: bool,
    /// How far the test got.
    pub outcome: RcpOutcome,
    /// The runs' global batch size.
    pub batch_size: Option<f64>,
    /// Each run's work, with 1e9 for one that did not converge.
    pub work: Vec<f64>,
    /// The benchmark's points, pruned ones included.
    pub points: Vec<Summary>,
    /// The plural of what the work is counted in, if that is known.
    work_unit: Option<String>,
    /// What the logs and the points give as the work of a run that has done none.
    work_at_start: f64,
}

impl RcpReport {
    /// What the runs were compared with, and the trimmed mean of their work.
    pub fn comparison(&self) -> Option<(Comparison, Option<f64>)> {
        match self.outcome {
            RcpOutcome::Compared { comparison, submission_mean } => {
                Some((comparison, submission_mean))
            }
            _ => None,
        }
    }

    /// The reference's mean over the set's, or 1 if that is less.
    pub fn norm_factor(&self) -> f64 {
        match self.comparison() {
            Some((comparison, Some(mean))) => comparison.norm_factor(mean),
            _ => 1.0,
        }
    }

    /// The factor that the official tools write to `scaling.json`, if they write one.
    pub fn scaling_factor(&self) -> Option<f64> {
        let (comparison, mean) = self.comparison()?;
        let mean = mean?;
        (comparison.accepts(mean) && mean < comparison.mean).then(|| self.norm_factor())
    }

    /// A bypass excuses converging too soon and lacking a point, but not logs that cannot be read.
    pub(crate) fn can_be_bypassed(&self) -> bool {
        !matches!(self.outcome, RcpOutcome::Untestable(_))
    }

    /// The verdict in a sentence.
    pub fn explanation(&self) -> String {
        let batch_size = self.batch_size.unwrap_or(f64::NAN);
        match &self.outcome {
            RcpOutcome::Untestable(reason) => reason.clone(),
            RcpOutcome::NoPoint => {
                let largest = self.points.last().map_or(0, |point| point.batch_size);
                format!("no RCP covers batch size {batch_size}; the largest is {largest}")
            }
            RcpOutcome::Compared { submission_mean: None, .. } => {
                "there are too few runs to take a mean".to_owned()
            }
            RcpOutcome::Compared { comparison, submission_mean: Some(mean) } => {
                let done = mean - self.work_at_start;
                let least = comparison.limit - self.work_at_start;
                let decimals = decimals_to_tell_apart(done, least);
                let unit = self.work_unit.as_deref().unwrap_or("units of work");
                let but = if comparison.accepts(*mean) { "and" } else { "but" };
                format!(
                    "the runs needed {done:.decimals$} {unit} on average, {but} at batch size \
                     {batch_size} must need at least {least:.decimals$}"
                )
            }
        }
    }
}

/// Enough for three digits, and more where two values would otherwise look equal.
fn decimals_to_tell_apart(a: f64, b: f64) -> usize {
    const MAX_DECIMALS: usize = 6;
    let fewest = (2.0 - b.abs().log10().floor()).clamp(0.0, MAX_DECIMALS as f64) as usize;
    let differ = |&decimals: &usize| format!("{a:.decimals$}") != format!("{b:.decimals$}");
    (fewest..=MAX_DECIMALS).find(differ).unwrap_or(fewest)
}

/// A benchmark's points, pruned or not as the options say. `None` if it has none.
pub fn rcp_reference(ruleset: &Ruleset, benchmark: &str, options: &Options) -> Option<Reference> {
    let facts = Facts::of(benchmark)?;
    let sampling =
        Sampling { runs: facts.runs, trim: facts.dropped, allowance: facts.rcp_allowance };
    let reference = if let Some(points) = &options.custom_rcps {
        Reference::new(points, sampling, options.pruning)
    } else if ruleset.is_mlperf() {
        Reference::new(&official(ruleset.name, benchmark), sampling, options.pruning)
    } else {
        // A mini preset is tuned for one batch size, and pruning would hold it to another's point.
        Reference::new(&mini(benchmark), sampling, Pruning::Full)
    };
    if reference.points().is_empty() { None } else { Some(reference) }
}

fn may_count_train_samples(benchmark: Option<&str>) -> bool {
    benchmark.and_then(Facts::of).is_some_and(|facts| facts.work_may_be_train_samples)
}

/// Whether the runs give `epoch_num` as always 1, and so have their work in `train_samples`.
pub(crate) fn logs_no_progress(runs: &[NamedRun]) -> bool {
    let mut evaluated =
        runs.iter().filter(|named| named.run.setting("eval_accuracy").is_some()).peekable();
    evaluated.peek().is_some()
        && evaluated.all(|NamedRun { run, .. }| {
            run.convergence.epoch_is_always_one && may_count_train_samples(run.benchmark())
        })
}

pub(crate) fn reads_train_samples(runs: &[NamedRun], options: &Options) -> bool {
    match options.bert_work {
        BertWork::Detect => logs_no_progress(runs),
        BertWork::EpochNum => false,
        BertWork::TrainSamples => true,
    }
}

/// A run's work if it converged, or the line at which the official tool crashes.
pub(crate) fn work(run: &Run, by_train_samples: bool) -> Result<Option<f64>, u64> {
    let convergence = &run.convergence;
    if by_train_samples && may_count_train_samples(convergence.benchmark.as_deref()) {
        convergence.work_by_train_samples
    } else {
        convergence.work
    }
}

pub(crate) fn test(runs: &[NamedRun], ruleset: &Ruleset, options: &Options) -> RcpReport {
    compare(runs, ruleset, options).unwrap_or_else(|reason| RcpReport {
        passes: false,
        outcome: RcpOutcome::Untestable(reason),
        batch_size: None,
        work: Vec::new(),
        points: Vec::new(),
        work_unit: None,
        work_at_start: 0.0,
    })
}

/// An error says why the runs cannot be compared.
fn compare(runs: &[NamedRun], ruleset: &Ruleset, options: &Options) -> Result<RcpReport, String> {
    let first = &runs.first().ok_or("there are no runs")?.run.convergence;
    let work = work_of_each(runs, options)?;
    let benchmark = first.benchmark.as_deref().ok_or("the logs name no benchmark")?;
    let Some(reference) = rcp_reference(ruleset, benchmark, options) else {
        return Err(format!("ruleset {ruleset} has no RCPs for {}", Value::from(benchmark)));
    };
    let batch_size = first.batch_size.as_ref().and_then(Value::as_f64).unwrap_or(NO_BATCH_SIZE);
    if batch_size == NO_BATCH_SIZE {
        return Err("the logs give no batch size".to_owned());
    }
    let trim = Facts::of(benchmark).map_or(1, |facts| facts.dropped);
    let unconverged = work.iter().filter(|work| work.is_none()).count();
    if unconverged > trim {
        return Err(format!("{unconverged} runs did not converge; the rules tolerate {trim}"));
    }

    let work: Vec<_> = work.into_iter().map(|work| work.unwrap_or(UNCONVERGED)).collect();
    let submission_mean = trimmed_mean(&work, trim);
    let mut report = RcpReport {
        passes: false,
        outcome: RcpOutcome::NoPoint,
        batch_size: Some(batch_size),
        work,
        points: reference.points().to_vec(),
        work_unit: ruleset.about(benchmark).work_unit,
        work_at_start: Facts::of(benchmark).map_or(0.0, |facts| facts.work_at_start),
    };
    if let Some(comparison) = reference.at(batch_size) {
        report.passes = submission_mean.is_some_and(|mean| comparison.accepts(mean));
        report.outcome = RcpOutcome::Compared { comparison, submission_mean };
    }
    Ok(report)
}

/// The runs have to agree on their benchmark and batch size.
fn work_of_each(runs: &[NamedRun], options: &Options) -> Result<Vec<Option<f64>>, String> {
    let by_train_samples = reads_train_samples(runs, options);
    let mut values = Vec::new();
    for named in runs {
        let name = named.name();
        match work(named.run, by_train_samples) {
            Ok(work) => values.push(work),
            Err(line) => return Err(format!("{name} cannot be read at line {line}")),
        }
        let first = &runs[0];
        if named.run.convergence.batch_size != first.run.convergence.batch_size {
            return Err(format!("{name} and {} do not log the same batch size", first.name()));
        }
        if named.run.convergence.benchmark != first.run.convergence.benchmark {
            return Err(format!("{name} and {} do not log the same benchmark", first.name()));
        }
    }
    Ok(values)
}
