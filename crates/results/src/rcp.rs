//! The RCP test of a set.

use std::path::PathBuf;

use trainmark_compliance::{Finding, Run, UNCONVERGED};
use trainmark_mllog::Value;
use trainmark_rcp::{
    Comparison, Pruning, Reference, Sampling, Summary, mini, official, trimmed_mean,
};
use trainmark_rules::{Code, Facts, Ruleset};

use crate::files::name_of;
use crate::set::Set;
use crate::{BertWork, Options};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum RcpOutcome {
    /// The trimmed mean is `None` if there are too few runs to take it.
    Compared { comparison: Comparison, submission_mean: Option<f64> },
    /// The batch size is above every point.
    NoPoint,
    /// The runs cannot be compared with anything, for this reason.
    Untestable(String),
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RcpReport {
    pub passes: bool,
    pub outcome: RcpOutcome,
    pub batch_size: Option<f64>,
    /// Each run's work, with 1e9 for one that did not converge.
    pub work: Vec<f64>,
    pub points: Vec<Summary>,
}

impl RcpReport {
    pub fn comparison(&self) -> Option<(Comparison, Option<f64>)> {
        match self.outcome {
            RcpOutcome::Compared { comparison, submission_mean } => {
                Some((comparison, submission_mean))
            }
            _ => None,
        }
    }

    pub fn norm_factor(&self) -> f64 {
        self.comparison()
            .and_then(|(comparison, mean)| Some(comparison.norm_factor(mean?)))
            .unwrap_or(1.0)
    }

    /// The factor that the official tools write to `scaling.json`, if they write one.
    pub fn scaling_factor(&self) -> Option<f64> {
        let (comparison, mean) = self.comparison()?;
        mean.filter(|&mean| comparison.accepts(mean) && mean < comparison.mean)
            .map(|_| self.norm_factor())
    }

    fn untestable(reason: String) -> Self {
        let outcome = RcpOutcome::Untestable(reason);
        Self { passes: false, outcome, batch_size: None, work: Vec::new(), points: Vec::new() }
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
                let (margin, side) =
                    (100.0 * (mean / comparison.limit - 1.0).abs(), comparison.accepts(*mean));
                format!(
                    "the runs converge at {mean:.4}, {margin:.2}% {} the limit of {:.4} for batch size {batch_size}",
                    if side { "above" } else { "below" },
                    comparison.limit
                )
            }
        }
    }
}

/// A benchmark's points, pruned or not as the options say. `None` if it has none.
pub fn rcp_reference(ruleset: &Ruleset, benchmark: &str, options: &Options) -> Option<Reference> {
    let facts = Facts::of(benchmark)?;
    // A mini preset is tuned for one batch size, and pruning would hold it to the point of another.
    let (points, pruning) = match &options.custom_rcps {
        Some(points) => (points.clone(), options.pruning),
        None if ruleset.is_mlperf() => (official(ruleset.name, benchmark), options.pruning),
        None => (mini(benchmark), Pruning::Full),
    };
    let sampling =
        Sampling { runs: facts.runs, trim: facts.dropped, allowance: facts.rcp_allowance };
    Some(Reference::new(&points, sampling, pruning))
        .filter(|reference| !reference.points().is_empty())
}

fn logs_no_progress<'a>(runs: impl IntoIterator<Item = &'a Run>) -> bool {
    let mut evaluated =
        runs.into_iter().filter(|run| run.settings.contains_key("eval_accuracy")).peekable();
    evaluated.peek().is_some()
        && evaluated
            .all(|run| run.benchmark() == Some("bert") && run.convergence.epoch_is_always_one)
}

pub(crate) fn reads_train_samples<'a>(
    runs: impl IntoIterator<Item = &'a Run>,
    options: &Options,
) -> bool {
    match options.bert_work {
        BertWork::Detect => logs_no_progress(runs),
        chosen => chosen == BertWork::TrainSamples,
    }
}

pub(crate) fn work(run: &Run, by_train_samples: bool) -> Result<Option<f64>, u64> {
    let convergence = &run.convergence;
    let is_bert = convergence.benchmark.as_deref() == Some("bert");
    if by_train_samples && is_bert { convergence.work_by_train_samples } else { convergence.work }
}

/// Tests the runs as they are, and says whether they also pass as the official tools see them.
pub(crate) fn check(set: &Set, bypass: bool, findings: &mut Vec<Finding>) -> (RcpReport, bool) {
    let whole: Vec<_> = set.runs.iter().map(|(path, log)| (path, &log.run)).collect();
    let official: Vec<_> =
        set.official_runs().map(|(path, log)| (path, log.official_run())).collect();
    let [mut report, official] =
        [&whole, &official].map(|runs| test(runs, set).unwrap_or_else(RcpReport::untestable));
    let is_excused =
        |report: &RcpReport| bypass && !matches!(report.outcome, RcpOutcome::Untestable(_));
    let passes_officially = official.passes || is_excused(&official);
    if !report.passes {
        let finding =
            Finding::new(Code::RcpFailed, format!("the RCP test fails: {}", report.explanation()));
        findings.push(finding.warning_if(is_excused(&report)));
        report.passes = is_excused(&report);
    } else if !passes_officially {
        let message = format!(
            "as the official tools see the logs, the RCP test fails: {}",
            official.explanation()
        );
        findings.push(Finding::new(Code::RcpFailed, message));
    }
    if set.options.bert_work != BertWork::TrainSamples
        && logs_no_progress(whole.iter().map(|&(_, run)| run))
    {
        let message = "`epoch_num` is always 1, so the work is in `train_samples`; the official tools need \
                       --rcp-bert-train-samples (package_checker) or --bert_train_samples (rcp_checker)";
        findings.push(Finding::new(Code::RcpNeedsFlag, message));
    }
    (report, passes_officially)
}

/// For a mini preset a miss is only a warning, since a test at 5% fails some honest sets.
pub(crate) fn advise(set: &Set, findings: &mut Vec<Finding>) -> Option<RcpReport> {
    let runs: Vec<_> = set.runs.iter().map(|(path, log)| (path, &log.run)).collect();
    let report = test(&runs, set).ok()?;
    let message = format!("the RCP test fails: {}", report.explanation());
    findings
        .extend((!report.passes).then(|| Finding::new(Code::RcpFailed, message).warning_if(true)));
    Some(report)
}

fn test(runs: &[(&PathBuf, &Run)], set: &Set) -> Result<RcpReport, String> {
    let (first_path, first) = runs.first().ok_or("there are no runs")?;
    let by_train_samples = reads_train_samples(runs.iter().map(|&(_, run)| run), set.options);
    let mut values = Vec::new();
    for &(path, run) in runs {
        let (name, other) = (name_of(path), name_of(first_path));
        values.push(
            work(run, by_train_samples)
                .map_err(|line| format!("{name} cannot be read at line {line}"))?,
        );
        if run.convergence.batch_size != first.convergence.batch_size {
            return Err(format!("{name} and {other} do not log the same batch size"));
        }
        if run.convergence.benchmark != first.convergence.benchmark {
            return Err(format!("{name} and {other} do not log the same benchmark"));
        }
    }
    let benchmark = first.convergence.benchmark.as_deref().ok_or("the logs name no benchmark")?;
    let reference = (rcp_reference(set.ruleset, benchmark, set.options)).ok_or_else(|| {
        format!("ruleset {} has no RCPs for {}", set.ruleset, Value::from(benchmark))
    })?;
    let batch_size = first.convergence.batch_size.as_ref().and_then(Value::as_f64);
    let batch_size =
        batch_size.filter(|&size| size != -1.0).ok_or("the logs give no batch size")?;
    let trim = Facts::of(benchmark).map_or(1, |facts| facts.dropped);
    let unconverged = values.iter().filter(|value| value.is_none()).count();
    if unconverged > trim {
        return Err(format!("{unconverged} runs did not converge; the rules tolerate {trim}"));
    }
    let work: Vec<_> = values.into_iter().map(|value| value.unwrap_or(UNCONVERGED)).collect();
    let submission_mean = trimmed_mean(&work, trim);
    let comparison = reference.at(batch_size);
    Ok(RcpReport {
        passes: comparison
            .zip(submission_mean)
            .is_some_and(|(comparison, mean)| comparison.accepts(mean)),
        outcome: comparison.map_or(RcpOutcome::NoPoint, |comparison| RcpOutcome::Compared {
            comparison,
            submission_mean,
        }),
        batch_size: Some(batch_size),
        work,
        points: reference.points().to_vec(),
    })
}
