//! Whether the logs of a set are of different runs.

use std::collections::{BTreeMap, BTreeSet};

use trainmark_compliance::{Finding, Trace};
use trainmark_rules::{Code, Level};

use super::seeds::seeds_of;
use crate::load::{LoadedRun, RunSet};
use crate::run::{Identity, NamedRun};

/// Two real runs can agree in their results and to the millisecond by chance, if they have fewer
/// evaluations than this or are as short as a test script.
const TELLING_EVALUATIONS: u64 = 3;
const TELLING_SECONDS: f64 = 10.0;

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

/// Finds a copy whose times were shifted, or whose seed was changed.
fn same_course(runs: &[&LoadedRun]) -> Option<Finding> {
    let mut by_course = BTreeMap::<Trace, &LoadedRun>::new();
    let mut by_course_and_seeds = BTreeMap::<(Trace, BTreeSet<i128>), &LoadedRun>::new();
    let mut doubtful = None;
    for &run in runs {
        let Some(minutes) = run.report.minutes() else { continue };
        let trace = run.report.run.trace;
        let seeds = seeds_of(&NamedRun::whole(run));
        let is_telling =
            trace.evaluations >= TELLING_EVALUATIONS && 60.0 * minutes >= TELLING_SECONDS;
        let is_certain = is_telling || !seeds.is_empty();
        if let Some(first) = by_course_and_seeds.insert((trace, seeds), run)
            && is_certain
        {
            return Some(copied(first, run, Level::Error));
        }
        if let Some(first) = by_course.insert(trace, run)
            && trace.evaluations >= TELLING_EVALUATIONS
        {
            doubtful.get_or_insert_with(|| copied(first, run, Level::Warning));
        }
    }
    doubtful
}

fn copied(first: &LoadedRun, second: &LoadedRun, level: Level) -> Finding {
    let message = format!(
        "{} and {} have the same results after the same milliseconds, as if one were a copy",
        first.name(),
        second.name()
    );
    Finding::new(Code::RunDuplicated, message).level(level)
}
