//! Whether a set's logs agree with the description of their system.

use trainmark_compliance::Finding;
use trainmark_mllog::Value;
use trainmark_rules::{Code, Division};

use crate::System;
use crate::load::{LoadedRun, RunSet};
use crate::settings::simplified;

pub(super) fn check(set: &RunSet) -> Vec<Finding> {
    let Some(system) = &set.place.system else { return Vec::new() };
    division_mismatch(set, system).into_iter().chain(other_submitter(set, system)).collect()
}

fn division_mismatch(set: &RunSet, system: &System) -> Option<Finding> {
    let described = system.field("division")?;
    let logged = set.runs.iter().find_map(|run| run.report.run.division())?;
    if described.as_str() == Some(logged.name()) {
        return None;
    }
    let mut message =
        format!("the logs are {}, but the system's division is {described}", logged.name());
    let skips_checks = logged == Division::Closed && set.ruleset.checks_submission;
    if skips_checks {
        message += ", so the official tools skip the seed and RCP checks";
    }
    let meant = described.as_str().and_then(|name| Division::named(&simplified(name)));
    // Closed runs may be entered as open. Otherwise a spelling matters only if it skips a check.
    let claims_too_much = logged == Division::Open && meant == Some(Division::Closed);
    let is_error =
        claims_too_much || (set.ruleset.checks_submission && meant != Some(Division::Open));
    let finding = Finding::new(Code::DivisionMismatch, message).key("division").path(&system.path);
    Some(finding.warning_if(!is_error))
}

fn other_submitter(set: &RunSet, system: &System) -> Option<Finding> {
    let submitter = system.text("submitter")?;
    let described = simplified(submitter);
    set.runs.iter().filter(|run| !has_placeholder_name(run)).find_map(|run| {
        let logged = run.report.run.setting("submission_org")?;
        let name = simplified(logged.as_str()?);
        if name.contains(&described) || described.contains(&name) {
            return None;
        }
        let message =
            format!("the logs name {logged}, but the submitter is {}", Value::from(submitter));
        Some(Finding::new(Code::OtherSubmitter, message).key("submission_org"))
    })
}

/// Such a log has a finding of its own, which explains this one.
fn has_placeholder_name(run: &LoadedRun) -> bool {
    run.report.findings.iter().any(|finding| {
        finding.code == Code::Placeholder && finding.key.as_deref() == Some("submission_org")
    })
}
