//! Whether the same runs are entered for more than one system.

use std::collections::{BTreeMap, HashMap};

use trainmark_compliance::Finding;
use trainmark_rules::{Code, Level};

use crate::load::name_of;
use crate::run::Fingerprint;
use crate::settings::{as_text, simplified};
use crate::{SetReport, System};

/// A run is compared with this many of the sets that hold it, which keeps the search linear.
const MAX_HOLDERS: usize = 16;
/// The fields in which two descriptions of one machine cannot differ.
const SIZE_FIELDS: [&str; 2] = ["number_of_nodes", "accelerators_per_node"];
/// The fields in which they may, since a later round often spells a model another way.
const MODEL_FIELDS: [&str; 2] = ["accelerator_model_name", "host_processor_model_name"];

/// For each set, the most serious finding about runs that another system has too.
pub(crate) fn find_shared_logs(sets: &[&SetReport]) -> Vec<Option<Finding>> {
    let mut holders = HashMap::<Fingerprint, Vec<usize>>::new();
    for (index, set) in sets.iter().enumerate() {
        for fingerprint in fingerprints(set) {
            let known = holders.entry(fingerprint).or_default();
            if known.len() < MAX_HOLDERS && known.last() != Some(&index) {
                known.push(index);
            }
        }
    }
    let mut findings = Vec::new();
    for (index, set) in sets.iter().enumerate() {
        let mut shared_runs = BTreeMap::<usize, usize>::new();
        for fingerprint in fingerprints(set) {
            for &other in holders[&fingerprint].iter().filter(|&&other| other != index) {
                *shared_runs.entry(other).or_default() += 1;
            }
        }
        let all = shared_runs.iter().filter_map(|(&other, &runs)| describe(set, sets[other], runs));
        findings.push(all.min_by_key(|finding| finding.level));
    }
    findings
}

/// Without a description a set is entered for no system.
fn fingerprints(set: &SetReport) -> impl Iterator<Item = Fingerprint> {
    let runs = if set.system.is_some() { set.runs.as_slice() } else { &[] };
    runs.iter().filter_map(|run| run.fingerprint)
}

fn describe(set: &SetReport, other: &SetReport, shared_runs: usize) -> Option<Finding> {
    let here = set.system.as_deref()?;
    let there = other.system.as_deref()?;
    let other_size = first_difference(here, there, &SIZE_FIELDS);
    let other_model = first_difference(here, there, &MODEL_FIELDS);
    let is_same_entry = name_of(&here.path) == name_of(&there.path)
        && here.text("submitter") == there.text("submitter");

    let (level, explanation) = if let Some(difference) = other_size {
        (Level::Warning, difference)
    } else if set.ruleset != other.ruleset {
        (Level::Note, format!("of round {}, so the result was carried over", other.ruleset))
    } else if let Some(difference) = other_model {
        (Level::Warning, difference)
    } else if set.has_power_logs != other.has_power_logs || names_power(here) != names_power(there)
    {
        (Level::Note, "so one system is entered with and without power".to_owned())
    } else if is_same_entry {
        return None;
    } else {
        (Level::Warning, "which is entered as another system".to_owned())
    };
    let message = format!(
        "{shared_runs} of these {} runs are also in {}, {explanation}",
        set.runs.len(),
        other.path.display()
    );
    Some(Finding::new(Code::LogsShared, message).level(level))
}

/// A copy of a round may lack the power logs themselves, which are large.
fn names_power(system: &System) -> bool {
    name_of(&system.path).to_lowercase().contains("power")
}

fn first_difference(here: &System, there: &System, fields: &[&str]) -> Option<String> {
    fields.iter().find_map(|field| {
        let ours = as_text(here.field(field)?);
        let theirs = as_text(there.field(field)?);
        let differs = simplified(&ours) != simplified(&theirs);
        differs.then(|| format!("another machine, whose `{field}` is {theirs}, not {ours}"))
    })
}
