//! What the logs and descriptions of two sets state differently.

use std::collections::{BTreeMap, BTreeSet};

use trainmark_mllog::Value;

use super::comparable_work;
use crate::settings::{agree, as_text, is_hyperparameter};
use crate::{SYSTEM_FIELDS, SetReport};

const ENVIRONMENT_KEYS: [&str; 10] = [
    "submission_org",
    "submission_platform",
    "submission_division",
    "submission_status",
    "number_of_nodes",
    "accelerators_per_node",
    "trainmark_gpu",
    "trainmark_preset",
    "trainmark_data",
    "eval_samples",
];
const BUILD_PARTS: [&str; 6] = ["version", "profile", "target", "kernels", "threads", "ranks"];
const MACHINE_PARTS: [&str; 3] = ["cpu", "cores", "memory_bytes"];
/// Sizes of data that differ by less than this share are the same data, padded or trimmed.
const SIZE_SLACK: f64 = 0.05;

/// Something that two sets state differently.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    /// Its name.
    pub key: String,
    /// In A and in B; `None` where it is not stated.
    pub values: [Option<String>; 2],
}

type Stated = BTreeMap<String, Value>;

pub(super) fn in_hyperparameters(a: &SetReport, b: &SetReport) -> Vec<Difference> {
    differences(&hyperparameters(a), &hyperparameters(b))
}

pub(super) fn in_environment(a: &SetReport, b: &SetReport) -> Vec<Difference> {
    differences(&environment(a), &environment(b))
}

/// What makes the two sets different tasks. A size counts only if both state it.
pub(super) fn in_task(a: &SetReport, b: &SetReport) -> Vec<Difference> {
    let mut found = differences(&task(a), &task(b));
    let eval_samples = |set: &SetReport| set.setting("eval_samples")?.as_f64();
    if let (Some(in_a), Some(in_b)) = (eval_samples(a), eval_samples(b))
        && !is_near(in_a, in_b)
    {
        found.push(size_difference("eval_samples", in_a, in_b));
    }
    if let (Some(in_a), Some(in_b)) = (training_set_size(a), training_set_size(b))
        && !is_same_training_set(in_a, in_b)
    {
        found.push(size_difference("train_samples", in_a.logged, in_b.logged));
    }
    found
}

fn size_difference(key: &str, in_a: f64, in_b: f64) -> Difference {
    Difference { key: key.to_owned(), values: [Some(in_a.to_string()), Some(in_b.to_string())] }
}

fn is_near(a: f64, b: f64) -> bool {
    (a - b).abs() <= SIZE_SLACK * a.max(b)
}

#[derive(Clone, Copy)]
struct TrainingSetSize {
    logged: f64,
    batch_size: f64,
}

/// `train_samples`, unless the logs use that key for the samples that were trained on.
fn training_set_size(set: &SetReport) -> Option<TrainingSetSize> {
    let logged = set.setting("train_samples")?.as_f64()?;
    let counted = || set.runs.iter().filter(|run| run.minutes.is_ok());
    let is_constant =
        counted().all(|run| run.settings.get("train_samples") == set.setting("train_samples"));
    let is_work =
        counted().all(|run| comparable_work(set, run).is_some_and(|it| is_near(it, logged)));
    let batch_size = set.setting("global_batch_size").and_then(Value::as_f64).unwrap_or(1.0);
    (is_constant && !is_work).then_some(TrainingSetSize { logged, batch_size })
}

/// Some logs count the training set in batches.
fn is_same_training_set(a: TrainingSetSize, b: TrainingSetSize) -> bool {
    let readings = |size: TrainingSetSize| [size.logged, size.logged * size.batch_size];
    readings(a).into_iter().any(|a| readings(b).into_iter().any(|b| is_near(a, b)))
}

fn task(set: &SetReport) -> Stated {
    let mut stated = measure(set);
    let named = [
        ("division", set.division.map(|division| division.name())),
        ("preset", set.non_mlperf_preset.as_deref()),
        ("caveat", set.caveat()),
    ];
    for (key, name) in named {
        if let Some(name) = name {
            stated.insert(key.to_owned(), name.into());
        }
    }
    // The hash of the data says more than its size, but only beside another of trainmark's logs.
    if set.non_mlperf_preset.is_some() && set.caveat().is_some() {
        stated.extend(logged(set, |key| key == "trainmark_data"));
    }
    stated
}

/// The target, and what a user's own benchmark measures. Two definitions of one name may differ.
fn measure(set: &SetReport) -> Stated {
    let mut stated = Stated::new();
    if let Some(target) = set.typical_run().and_then(|run| run.curve.target) {
        stated.insert("target".to_owned(), target.into());
    }
    if let Some(definition) = set.ruleset.definition() {
        let better = if definition.goal.lower_is_better() { "lower" } else { "higher" };
        stated.insert("metric".to_owned(), definition.metric.as_str().into());
        stated.insert("better".to_owned(), better.into());
        if let Some(work) = &definition.work {
            stated.insert("work".to_owned(), work.as_str().into());
        }
    }
    stated
}

fn logged(set: &SetReport, is_wanted: impl Fn(&str) -> bool) -> Stated {
    let mut stated = set.typical_run().map(|run| run.settings.clone()).unwrap_or_default();
    stated.retain(|key, _| is_wanted(key));
    stated
}

fn hyperparameters(set: &SetReport) -> Stated {
    let mut stated = logged(set, |key| {
        is_hyperparameter(key)
            || key.starts_with("model_")
            || key.starts_with("data_")
            || key == "gradient_accumulation_steps"
    });
    let config = set.setting("trainmark_config").and_then(Value::as_str).unwrap_or_default();
    for (key, value) in config.lines().filter_map(|line| line.split_once(" = ")) {
        stated.insert(format!("config.{key}"), value.into());
    }
    stated
}

fn environment(set: &SetReport) -> Stated {
    let mut stated = logged(set, |key| ENVIRONMENT_KEYS.contains(&key));
    stated.extend(measure(set));
    stated.insert("ruleset".to_owned(), set.ruleset.name.into());
    for part in BUILD_PARTS {
        if let Some(value) = set.setting("trainmark_build").and_then(|build| build.get(part)) {
            stated.insert(format!("build.{part}"), value.clone());
        }
    }
    for part in MACHINE_PARTS {
        if let Some(value) = set.machine(part) {
            stated.insert(format!("machine.{part}"), value.clone());
        }
    }
    for field in SYSTEM_FIELDS {
        if let Some(value) = set.system.as_ref().and_then(|system| system.field(field)) {
            stated.insert(format!("system.{field}"), value.clone());
        }
    }
    stated
}

fn differences(a: &Stated, b: &Stated) -> Vec<Difference> {
    let keys: BTreeSet<_> = a.keys().chain(b.keys()).collect();
    let mut differences = Vec::new();
    for key in keys {
        let values = [a.get(key), b.get(key)];
        if !matches!(values, [Some(in_a), Some(in_b)] if agree(in_a, in_b)) {
            let values = values.map(|value| value.map(as_text));
            differences.push(Difference { key: key.clone(), values });
        }
    }
    differences
}
