//! Makes reference convergence points from runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use trainmark_mllog::Value;
use trainmark_rules::Facts;

use crate::CheckedRun;
use crate::consistency::{agree, is_hyperparameter};

/// The runs at one batch size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BuiltPoint {
    pub benchmark: String,
    pub batch_size: u64,
    /// What the first run gives as organisation and platform.
    pub origin: [String; 2],
    pub hyperparameters: BTreeMap<String, Value>,
    /// In ascending order.
    pub work: Vec<f64>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RcpBuildError {
    #[error("no run converged")]
    NoRuns,
    #[error("{} does not state its benchmark, batch size and work", .0.display())]
    Unreadable(PathBuf),
    #[error("`{key}` is not the same in {} and {}", first.display(), second.display())]
    Mixed { key: String, first: PathBuf, second: PathBuf },
    #[error("{} repeats an earlier run, or its seed", .0.display())]
    Repeated(PathBuf),
    #[error("an RCP needs {needed} converged runs, but batch size {batch_size} has {found}")]
    TooFew { batch_size: u64, found: usize, needed: usize },
    #[error("{} is a run of a custom benchmark, and RCPs are only for those of a ruleset", .0.display())]
    Custom(PathBuf),
}

/// Runs that failed are left out. The others must be of one benchmark, with one setting for each batch size.
pub fn build_rcps<'a>(
    runs: impl IntoIterator<Item = &'a CheckedRun>,
) -> Result<Vec<BuiltPoint>, RcpBuildError> {
    let runs: Vec<_> = runs.into_iter().filter(|run| run.minutes.is_ok()).collect();
    let first = *runs.first().ok_or(RcpBuildError::NoRuns)?;
    if first.ruleset.definition().is_some() {
        return Err(RcpBuildError::Custom(first.path.clone()));
    }
    let text = |run: &CheckedRun, key: &str| {
        run.settings.get(key).and_then(Value::as_str).unwrap_or_default().to_owned()
    };
    let benchmark = text(first, "submission_benchmark");
    let facts =
        Facts::of(&benchmark).ok_or_else(|| RcpBuildError::Unreadable(first.path.clone()))?;

    let (mut groups, mut seen) = (BTreeMap::new(), BTreeSet::new());
    for run in runs {
        require_same(first, run, |key| {
            ["submission_benchmark", "trainmark_preset"].contains(&key)
        })?;
        let batch_size = run
            .settings
            .get("global_batch_size")
            .and_then(|size| u64::try_from(size.to_integer()?).ok());
        let (batch_size, work) = (batch_size.zip(run.work))
            .filter(|&(batch_size, work)| batch_size > 0 && work > 0.0)
            .ok_or_else(|| RcpBuildError::Unreadable(run.path.clone()))?;
        let (model, values) = groups.entry(batch_size).or_insert((run, Vec::new()));
        require_same(model, run, |key| {
            is_hyperparameter(key) || ["trainmark_config", "trainmark_data"].contains(&key)
        })?;
        // Runs without a seed are told apart by the instants of their evaluations.
        let instants =
            Vec::from_iter(run.curve.evaluations.iter().map(|point| point.minutes.to_bits()));
        if !seen.insert((batch_size, run.seed.ok_or(instants))) {
            return Err(RcpBuildError::Repeated(run.path.clone()));
        }
        values.push(work);
    }
    let point = |(batch_size, (run, mut work)): (u64, (&CheckedRun, Vec<f64>))| {
        if work.len() < 2 * facts.runs {
            return Err(RcpBuildError::TooFew {
                batch_size,
                found: work.len(),
                needed: 2 * facts.runs,
            });
        }
        work.sort_by(f64::total_cmp);
        let mut hyperparameters = run.settings.clone();
        hyperparameters.retain(|key, _| is_hyperparameter(key));
        let origin = ["submission_org", "submission_platform"].map(|key| text(run, key));
        Ok(BuiltPoint { benchmark: benchmark.clone(), batch_size, origin, hyperparameters, work })
    };
    groups.into_iter().map(point).collect()
}

fn require_same(
    first: &CheckedRun,
    second: &CheckedRun,
    is_compared: impl Fn(&str) -> bool,
) -> Result<(), RcpBuildError> {
    let differs = |key: &&String| {
        !first.settings.get(*key).zip(second.settings.get(*key)).is_some_and(|(a, b)| agree(a, b))
    };
    match first
        .settings
        .keys()
        .chain(second.settings.keys())
        .filter(|key| is_compared(key))
        .find(differs)
    {
        Some(key) => Err(RcpBuildError::Mixed {
            key: key.clone(),
            first: first.path.clone(),
            second: second.path.clone(),
        }),
        None => Ok(()),
    }
}
