//! The audit of a set: its runs must be different runs of one and the same thing.

use std::collections::BTreeMap;

use trainmark_compliance::Finding;
use trainmark_mllog::Value;
use trainmark_rules::{Code, Facts};

use crate::System;
use crate::files::name_of;
use crate::set::{Place, Set};

const HYPERPARAMETER_PREFIXES: [&str; 6] = ["opt_", "lars_", "sgd_", "lr_", "scheduler_", "lora_"];
const OTHER_HYPERPARAMETERS: [&str; 3] =
    ["global_batch_size", "num_warmup_steps", "start_warmup_step"];
const OTHER_SETTINGS: [&str; 4] =
    ["submission_division", "trainmark_preset", "trainmark_config", "trainmark_data"];

pub(crate) fn is_hyperparameter(key: &str) -> bool {
    OTHER_HYPERPARAMETERS.contains(&key)
        || HYPERPARAMETER_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

pub(crate) fn check(set: &Set, folder_name: &str, system: Option<&System>) -> Vec<Finding> {
    let mut findings = Vec::from_iter(wrong_folder(set, folder_name));
    if findings.is_empty() {
        findings.extend(differing_settings(set));
    }
    findings.extend(duplicate(set));
    if let Some(system) = system {
        findings.extend(
            [division_mismatch(set, system), other_submitter(set, system)].into_iter().flatten(),
        );
    }
    findings
}

fn wrong_folder(set: &Set, folder_name: &str) -> Option<Finding> {
    let names_a_benchmark = !matches!(set.place, Place::Loose) && Facts::of(folder_name).is_some();
    let expected = if names_a_benchmark { folder_name } else { set.benchmark };
    // A misspelt benchmark is that log's own fault, and an unknown folder the package's.
    Facts::of(expected)?;
    set.runs.iter().find_map(|(path, log)| {
        let logged = log
            .run
            .benchmark()
            .filter(|&logged| logged != expected && Facts::of(logged).is_some())?;
        let message =
            format!("{} is a {logged} log, in a folder of {expected} runs", name_of(path));
        Some(Finding::new(Code::WrongFolder, message).key("submission_benchmark"))
    })
}

fn differing_settings(set: &Set) -> Vec<Finding> {
    let is_compared = |key: &str| OTHER_SETTINGS.contains(&key) || is_hyperparameter(key);
    let (mut first_seen, mut findings) = (BTreeMap::new(), BTreeMap::new());
    // A run that has failed already is not held against the others.
    for (path, log) in set.runs.iter().filter(|(_, log)| log.failure().is_none()) {
        for (key, setting) in log.run.settings.iter().filter(|(key, _)| is_compared(key)) {
            let (first_path, first) = *first_seen.entry(key).or_insert((path, &setting.value));
            if !agree(first, &setting.value) {
                findings.entry(key).or_insert_with(|| {
                    let (here, there) = (&setting.value, name_of(first_path));
                    let message =
                        format!("`{key}` is {here} in {}, but {first} in {there}", name_of(path));
                    Finding::new(Code::SettingsDiffer, message)
                        .key(key)
                        .path(path)
                        .line(setting.line)
                });
            }
        }
    }
    findings.into_values().collect()
}

/// Allows for a value that went through a 32-bit float.
pub(crate) fn agree(a: &Value, b: &Value) -> bool {
    a == b
        || a.as_f64()
            .zip(b.as_f64())
            .is_some_and(|(a, b)| (a - b).abs() <= 2e-7 * a.abs() && a.fract() != 0.0)
}

fn duplicate(set: &Set) -> Option<Finding> {
    let mut seen = BTreeMap::new();
    set.runs.iter().find_map(|(path, log)| {
        let span = log.run.span?;
        let seeds: Vec<_> = log.run.seeds.iter().map(|seed| seed.value).collect();
        let first =
            seen.insert((span.start.ticks().to_bits(), span.stop.ticks().to_bits(), seeds), path)?;
        let message =
            format!("{} and {} start and stop at the same instants", name_of(first), name_of(path));
        Some(Finding::new(Code::RunDuplicated, message))
    })
}

fn division_mismatch(set: &Set, system: &System) -> Option<Finding> {
    let described = system.field("division")?;
    let logged = set.runs.iter().find_map(|(_, log)| log.run.division())?.name();
    (described.as_str() != Some(logged)).then(|| {
        let skips = if logged == "closed" {
            ", so the official tools skip the seed and RCP checks"
        } else {
            ""
        };
        let message =
            format!("the logs are {logged}, but the system's division is {described}{skips}");
        // Closed runs may be entered as open.
        Finding::new(Code::DivisionMismatch, message)
            .key("division")
            .path(&system.path)
            .warning_if(system.is_open())
    })
}

fn other_submitter(set: &Set, system: &System) -> Option<Finding> {
    let simplify = |name: &str| {
        name.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
    };
    let submitter = system.text("submitter")?;
    set.runs.iter().find_map(|(_, log)| {
        let logged = log.run.setting("submission_org")?;
        let (a, b) = (simplify(logged.as_str()?), simplify(submitter));
        let message =
            format!("the logs name {logged}, but the submitter is {}", Value::from(submitter));
        (!a.contains(&b) && !b.contains(&a))
            .then(|| Finding::new(Code::OtherSubmitter, message).key("submission_org"))
    })
}
