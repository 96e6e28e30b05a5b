//! Judges a set by what its logs really show, and explains the official verdict on it.

mod convergence;
mod description;
mod duplicates;
mod failures;
mod ledger;
mod sameness;
mod score;
mod seeds;
mod shared_logs;

use trainmark_compliance::Finding;
use trainmark_rules::{Code, Division, Level};

pub(crate) use self::shared_logs::find_shared_logs;
use crate::load::{LoadedRun, Origin, RunSet};
use crate::{Options, RcpReport, Score, official};

pub(crate) struct Verdict {
    /// Errors first.
    pub findings: Vec<Finding>,
    pub rcp: Option<RcpReport>,
    pub score: Score,
}

pub(crate) fn judge(set: &RunSet, official: &official::Verdict, options: &Options) -> Verdict {
    let runs: Vec<_> = set.runs.iter().collect();
    let mut findings = failures::check(set, official, options);

    let rcp = if is_held_to_closed(set, official, options) {
        findings.extend(seeds::check_closed(set, official));
        convergence::check_closed(set, official, options, &mut findings)
    } else {
        findings.extend(seeds::check_open(&runs));
        convergence::advise(set, options, &mut findings)
    };

    match sameness::wrong_folder(set) {
        Some(finding) => findings.push(finding),
        None => findings.extend(sameness::check(&runs)),
    }
    findings.extend(duplicates::check(set));
    findings.extend(description::check(set));
    findings.extend(ledger::check(set));

    findings.extend(score::check(set, &official.score, rcp.as_ref()));
    let score = score::compute(set, &official.score, rcp.as_ref(), &findings);
    findings.extend(set.unreadable.clone());
    if set.place.origin == Origin::Nested {
        note_nesting(set, &mut findings);
    }
    findings.sort_by_key(|finding| finding.level);
    Verdict { findings, rcp, score }
}

/// Too few runs for a score, inside another run folder, are leftovers that claim nothing.
fn note_nesting(set: &RunSet, findings: &mut Vec<Finding>) {
    if set.runs.len() < set.facts().runs {
        for finding in findings.iter_mut() {
            finding.level = finding.level.max(Level::Warning);
        }
    }
    let message = "these runs lie inside another run folder, where the official tools do not look";
    findings.push(Finding::new(Code::NestedRuns, message));
}

/// Closed logs need their own seeds and the RCP test, however the description spells its division,
/// unless it enters them as open.
fn is_held_to_closed(set: &RunSet, official: &official::Verdict, options: &Options) -> bool {
    let is_entered_as_open = set.place.system.as_ref().is_some_and(|system| system.is_open());
    let has_closed_logs = set.division() == Some(Division::Closed);
    let is_closed = official.is_closed || (has_closed_logs && !is_entered_as_open);
    options.always_rcp || (set.ruleset.checks_submission && is_closed)
}

/// An error among a campaign's runs that no further run can mend.
pub(crate) fn lasting_fault(runs: &[&LoadedRun]) -> Option<Finding> {
    let ruleset = runs.first()?.report.ruleset;
    let division = runs.iter().find_map(|run| run.report.run.division());
    let mut findings = Vec::new();
    if ruleset.checks_submission && division == Some(Division::Closed) {
        findings.extend(seeds::faults(runs, runs));
    }
    findings.extend(sameness::check(runs));
    findings.extend(duplicates::same_instants(runs, false));
    findings.into_iter().find(|finding| finding.level == Level::Error)
}
