//! Whether each run has a seed of its own.

use std::collections::{BTreeMap, BTreeSet};

use trainmark_compliance::Finding;
use trainmark_mllog::Value;

use crate::load::{LoadedRun, RunSet};
use crate::official;
use crate::official::seeds::{missing, reused, reused_at_one_site};
use crate::run::NamedRun;

pub(super) fn check_closed(set: &RunSet, official: &official::Verdict) -> Vec<Finding> {
    let mut findings = official.seeds_bypass.findings.clone();
    if !official.seeds_bypass.is_on {
        let runs: Vec<_> = set.runs.iter().collect();
        findings.extend(faults(&runs, &set.official_runs()));
    }
    findings
}

/// What the official check finds, and what it misses.
pub(super) fn faults(runs: &[&LoadedRun], official_runs: &[&LoadedRun]) -> Vec<Finding> {
    let whole: Vec<_> = runs.iter().copied().map(NamedRun::whole).collect();
    let mut faults = Vec::new();
    faults.extend(missing(&whole));
    faults.extend(reused_at_one_site(&whole).or_else(|| reused_anywhere(&whole)));
    if faults.is_empty() {
        // A flawed capture can hide a seed that the run did log.
        let seen: Vec<_> =
            official_runs.iter().copied().map(NamedRun::as_seen_officially).collect();
        faults.extend(missing(&seen));
    }
    faults
}

/// Outside the closed division a run need not log its seed, but runs that share one are not
/// independent.
pub(super) fn check_open(runs: &[&LoadedRun]) -> Option<Finding> {
    let whole: Vec<_> = runs.iter().copied().map(NamedRun::whole).collect();
    Some(reused_anywhere(&whole)?.warning_if(true))
}

/// Ranks may derive overlapping seeds by chance, so only runs with all the same seeds count.
fn reused_anywhere(runs: &[NamedRun]) -> Option<Finding> {
    let mut seen = BTreeMap::new();
    for named in runs {
        let seeds = seeds_of(named);
        let Some(&lowest) = seeds.first() else { continue };
        if let Some(earlier) = seen.insert(seeds, named) {
            return Some(reused(lowest, earlier, named));
        }
    }
    None
}

/// The seeds of a run, including one whose record lacks what the official check needs.
pub(super) fn seeds_of(named: &NamedRun) -> BTreeSet<i128> {
    let first = named.run.setting("seed").and_then(Value::to_integer);
    named.run.seeds.iter().map(|seed| seed.value).chain(first).collect()
}
