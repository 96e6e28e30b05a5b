//! Whether the logs of a set are of different runs.

use std::collections::{BTreeMap, BTreeSet};

use trainmark_compliance::{Finding, Trace};
use trainmark_rules::{Code, Level};

use super::seeds::seeds_of;
use crate::load::{LoadedRun, RunSet};
use crate::run::{Identity, NamedRun, TELLING_EVALUATIONS, has_telling_course};

pub(super) fn check(set: &RunSet) -> Option<Finding> {
    let runs: Vec<_> = set.runs.iter().collect();
    let copy = same_instants(&runs, set.place.is_weak_scaling);
    // A ledger knows that its attempts were separate, however alike they are.
    if set.campaign.is_some() { copy } else { copy.or_else(|| same_course(&runs)) }
}

/// The instances of a weak-scaling run share a clock, so there the results must be equal too.
pub(super) fn same_instants(runs: &[&LoadedRun], run_side_by_side: bool) -> Option<Finding> {
    let mut seen = BTreeMap::new();
    for &run in runs {
        let Some(mut identity) = Identity::of(&run.report.run) else { continue };
        if !run_side_by_side {
            identity.qualities = 0;
        }
        let seeds = seeds_of(&NamedRun::whole(run));
        if let Some(first) = seen.insert((identity, seeds), run) {
            let message =
                format!("{} and {} start and stop at the same instants", first.name(), run.name());
            return Some(Finding::new(Code::RunDuplicated, message));
        }
    }
    None
}

/// Finds a copy whose times were shifted or nudged, or whose seed was changed.
fn same_course(runs: &[&LoadedRun]) -> Option<Finding> {
    let mut by_course = BTreeMap::<(Trace, BTreeSet<i128>), &LoadedRun>::new();
    let mut by_results = BTreeMap::<u64, &LoadedRun>::new();
    let mut doubtful = None;
    for &run in runs {
        if run.report.minutes().is_none() {
            continue;
        }
        let trace = run.report.run.trace;
        let seeds = seeds_of(&NamedRun::whole(run));
        let is_certain = has_telling_course(&run.report.run) || !seeds.is_empty();
        if let Some(first) = by_course.insert((trace, seeds.clone()), run)
            && is_certain
        {
            let likeness = "the same results after the same milliseconds";
            return Some(copied(first, run, likeness).level(Level::Error));
        }
        // Equal seeds explain equal results, and have a finding of their own.
        if let Some(first) = by_results.insert(trace.qualities, run)
            && trace.evaluations >= TELLING_EVALUATIONS
            && (seeds.is_empty() || seeds != seeds_of(&NamedRun::whole(first)))
        {
            let likeness = "the same result in every evaluation";
            doubtful.get_or_insert_with(|| copied(first, run, likeness).level(Level::Warning));
        }
    }
    doubtful
}

fn copied(first: &LoadedRun, second: &LoadedRun, likeness: &str) -> Finding {
    let message =
        format!("{} and {} have {likeness}, as if one were a copy", first.name(), second.name());
    Finding::new(Code::RunDuplicated, message)
}
