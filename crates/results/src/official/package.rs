//! What the official package checker makes of a package's layout and system descriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use trainmark_compliance::{Finding, Official};
use trainmark_rules::{Code, Ruleset, nearest};

use crate::System;
use crate::load::{Layout, RunFolder, name_of};

pub(crate) struct LayoutVerdict {
    pub passes: bool,
    pub findings: Vec<Finding>,
}

pub(crate) fn judge_layout(
    layout: &Layout,
    systems: &BTreeMap<PathBuf, Arc<System>>,
    ruleset: &Ruleset,
) -> LayoutVerdict {
    let mut verdict = LayoutVerdict { passes: true, findings: Vec::new() };
    // The earliest rounds do not check the descriptions' fields.
    let is_binding = ruleset.checks_submission;
    for system in systems.values() {
        verdict.passes &= system.official == Official::Pass || !is_binding;
        for finding in &system.findings {
            verdict.findings.push(finding.clone().warning_if(!is_binding));
        }
    }

    let mut faults = layout.unreadable.clone();
    let mut described = BTreeSet::new();
    for folder in &layout.run_folders {
        // Where the fields are checked, a faulty description has its findings already.
        let is_usable = systems.get(&folder.description).is_some_and(|system| {
            is_binding || (system.loads_officially && system.field("division").is_some())
        });
        if described.insert(&folder.description) && !is_usable {
            let system = name_of(&folder.system_folder);
            let message = format!("there is no usable description for the results of {system}");
            faults.push(Finding::new(Code::SystemInvalid, message).path(&folder.description));
        }
        if ruleset.is_hpc() && folder.scaling.is_none() && folder.has_subfolders {
            let finding = Finding::new(Code::PackageLayout, "expected `strong` or `weak` here");
            faults.push(finding.path(&folder.path));
        }
    }
    verdict.passes &= faults.is_empty();
    verdict.findings.extend(faults);
    verdict
}

/// Says so if the official tools do not look at the runs in this folder.
pub(crate) fn skipped(folder: &RunFolder, ruleset: &Ruleset) -> Option<Finding> {
    let name = name_of(&folder.path);
    if folder.scaling.is_some() == ruleset.is_hpc() && ruleset.lists(&name) {
        return None;
    }
    let mut message =
        format!("under ruleset {ruleset} the official tools skip the folder `{name}` here");
    if let Some(similar) = nearest(&name, ruleset.benchmarks.iter().map(String::as_str))
        && similar != name
    {
        message += &format!("; did you mean `{similar}`?");
    }
    Some(Finding::new(Code::PackageLayout, message).path(&folder.path))
}
