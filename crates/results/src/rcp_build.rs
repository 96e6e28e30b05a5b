//! Makes reference convergence points from runs.
//!
//! A point needs only each run's benchmark, batch size and work to the target. Reference logs often
//! have no times, or break a rule that came after them, and are used all the same.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use trainmark_compliance::Trace;
use trainmark_mllog::Value;
use trainmark_rules::{Code, Facts};

use crate::CheckedRun;
use crate::load::LoadedRun;
use crate::settings::{agree, is_hyperparameter};

/// With one of these findings a log is not that of one run that converged.
const UNUSABLE: [Code; 4] =
    [Code::SeveralRuns, Code::RunAborted, Code::Diverged, Code::TargetMissed];

/// The runs at one batch size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuiltPoint {
    /// The benchmark, as the rules spell it.
    pub benchmark: String,
    /// The global batch size.
    pub batch_size: u64,
    /// What the first run gives as organisation and platform.
    pub origin: [String; 2],
    /// The first run's hyperparameters, which no other run contradicts.
    pub hyperparameters: BTreeMap<String, Value>,
    /// Each run's work to the target, in ascending order.
    pub work: Vec<f64>,
}

/// Why some runs make no RCP.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RcpBuildError {
    /// None of them reaches the target.
    #[error("no run converged")]
    NoRuns,
    /// This one lacks what a point needs.
    #[error("{} does not state its benchmark, batch size and work", .0.display())]
    Unreadable(PathBuf),
    /// Two of them have different settings.
    #[error("`{key}` is not the same in {} and {}", first.display(), second.display())]
    Mixed {
        /// The setting.
        key: String,
        /// The earlier run.
        first: PathBuf,
        /// The later run.
        second: PathBuf,
    },
    /// This one is not independent of the others.
    #[error("{} repeats an earlier run, or its seed", .0.display())]
    Repeated(PathBuf),
    /// One batch size has too few of them.
    #[error("an RCP needs {needed} converged runs, but batch size {batch_size} has {found}")]
    TooFew {
        /// The batch size.
        batch_size: u64,
        /// Its runs.
        found: usize,
        /// Twice the runs of a score.
        needed: usize,
    },
    /// This one is of a user's own benchmark.
    #[error("{} is a run of a custom benchmark, and RCPs are only for those of a ruleset", .0.display())]
    Custom(PathBuf),
}

/// The work that a run gives an RCP. `official_work` is what the RCP test would read from it.
pub(crate) fn reference_work(
    loaded: &LoadedRun,
    official_work: Option<f64>,
) -> Result<f64, String> {
    let report = &loaded.report;
    let run = &report.run;
    if let Some(finding) = report.findings.iter().find(|finding| UNUSABLE.contains(&finding.code)) {
        return Err(finding.message.clone());
    }
    // For a name that it does not know, the official checker reads the wrong unit.
    let is_spelt_right = run.benchmark() == run.meant_benchmark().as_deref();
    let has_converged =
        report.minutes().is_some() || run.work_to_target.is_some() || run.curve.target.is_none();
    let work = match official_work {
        Some(work) if is_spelt_right && has_converged => Some(work),
        _ => run.work_to_target,
    };
    work.ok_or_else(|| loaded.minutes().err().unwrap_or_else(|| "it states no work".to_owned()))
}

/// The runs at one batch size, while they are collected.
struct Group<'a> {
    first: &'a CheckedRun,
    work: Vec<f64>,
    seeds: BTreeSet<i128>,
    /// Runs without a seed are told apart by their course.
    traces: BTreeSet<Trace>,
}

/// Makes a point for each batch size, from the runs that reach the target.
///
/// They must be of one benchmark, with one setting for each batch size.
pub fn build_rcps<'a>(
    runs: impl IntoIterator<Item = &'a CheckedRun>,
) -> Result<Vec<BuiltPoint>, RcpBuildError> {
    let runs: Vec<_> = runs.into_iter().collect();
    if let Some(custom) = runs.iter().find(|run| run.ruleset.definition().is_some()) {
        return Err(RcpBuildError::Custom(custom.path.clone()));
    }
    let mut converged = runs.into_iter().filter(|run| run.reference_work.is_ok()).peekable();
    let first = *converged.peek().ok_or(RcpBuildError::NoRuns)?;
    let benchmark = first.meant_benchmark.as_deref().unwrap_or_default();
    let facts =
        Facts::of(benchmark).ok_or_else(|| RcpBuildError::Unreadable(first.path.clone()))?;

    let mut groups = BTreeMap::new();
    for run in converged {
        if run.meant_benchmark != first.meant_benchmark {
            return Err(mixed("submission_benchmark", first, run));
        }
        if run.settings.get("trainmark_preset") != first.settings.get("trainmark_preset") {
            return Err(mixed("trainmark_preset", first, run));
        }
        let group = groups.entry(batch_size_of(run)?).or_insert_with(|| Group::beginning_with(run));
        group.add(run)?;
    }
    let mut points = Vec::new();
    for (batch_size, group) in groups {
        let needed = 2 * facts.runs;
        if group.work.len() < needed {
            return Err(RcpBuildError::TooFew { batch_size, found: group.work.len(), needed });
        }
        points.push(group.into_point(benchmark, batch_size));
    }
    Ok(points)
}

fn batch_size_of(run: &CheckedRun) -> Result<u64, RcpBuildError> {
    let logged = run.settings.get("global_batch_size").and_then(Value::to_integer);
    match logged.map(u64::try_from) {
        Some(Ok(batch_size)) if batch_size > 0 => Ok(batch_size),
        _ => Err(RcpBuildError::Unreadable(run.path.clone())),
    }
}

fn mixed(key: &str, first: &CheckedRun, second: &CheckedRun) -> RcpBuildError {
    RcpBuildError::Mixed {
        key: key.to_owned(),
        first: first.path.clone(),
        second: second.path.clone(),
    }
}

impl<'a> Group<'a> {
    fn beginning_with(first: &'a CheckedRun) -> Self {
        Self { first, work: Vec::new(), seeds: BTreeSet::new(), traces: BTreeSet::new() }
    }

    fn add(&mut self, run: &CheckedRun) -> Result<(), RcpBuildError> {
        let work = match run.reference_work {
            Ok(work) if work > 0.0 && work.is_finite() => work,
            _ => return Err(RcpBuildError::Unreadable(run.path.clone())),
        };
        for (key, value) in &run.settings {
            let is_compared =
                is_hyperparameter(key) || key == "trainmark_config" || key == "trainmark_data";
            if is_compared && self.first.settings.get(key).is_some_and(|known| !agree(known, value))
            {
                return Err(mixed(key, self.first, run));
            }
        }
        let is_new = match run.seed {
            Some(seed) => self.seeds.insert(seed),
            None => self.traces.insert(run.trace),
        };
        if !is_new {
            return Err(RcpBuildError::Repeated(run.path.clone()));
        }
        self.work.push(work);
        Ok(())
    }

    fn into_point(mut self, benchmark: &str, batch_size: u64) -> BuiltPoint {
        self.work.sort_by(f64::total_cmp);
        let settings = &self.first.settings;
        let text = |key| settings.get(key).and_then(Value::as_str).unwrap_or_default().to_owned();
        let mut hyperparameters = settings.clone();
        hyperparameters.retain(|key, _| is_hyperparameter(key));
        BuiltPoint {
            benchmark: benchmark.to_owned(),
            batch_size,
            origin: [text("submission_org"), text("submission_platform")],
            hyperparameters,
            work: self.work,
        }
    }
}
