//! Whether a set has the right number of runs, and few enough that failed.

use trainmark_compliance::Finding;
use trainmark_rules::Code;

use crate::load::{LoadedRun, RunSet};
use crate::{Options, official};

pub(super) fn check(set: &RunSet, official: &official::Verdict, options: &Options) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(message) = &official.wrong_count {
        findings.push(Finding::new(Code::RunCount, message));
    }
    findings.extend(failed_runs(set, official, options));
    if let Some(run) = official.needless_crash {
        let message = format!("the official tools crash on {}", run.name());
        let finding = Finding::new(Code::OfficialCrash, message);
        findings.push(finding.warning_if(!set.place.is_in_package()));
    }
    findings.extend_from_slice(&official.power.findings);
    findings
}

/// Counts the runs that fail officially, and those that fail the audit.
fn failed_runs(set: &RunSet, official: &official::Verdict, options: &Options) -> Option<Finding> {
    let is_hidden = set.is_hidden_from_official_tools();
    let has_failed = |run: &&LoadedRun| {
        if is_hidden {
            run.report.minutes().is_none()
        } else {
            official.fails(run, options) || !run.report.passes()
        }
    };
    let failed: Vec<_> = set.runs.iter().filter(has_failed).collect();
    let first = failed.first()?.name();
    let others = if failed.len() > 1 { " and others" } else { "" };
    let tolerated = set.facts().dropped;
    let message = format!(
        "{} of {} runs failed ({first}{others}); the rules tolerate {tolerated}",
        failed.len(),
        set.runs.len()
    );
    Some(Finding::new(Code::TooManyFailures, message).warning_if(failed.len() <= tolerated))
}
