//! Whether the runs of a set are runs of one and the same thing.

use std::collections::BTreeMap;

use trainmark_compliance::{Finding, Run, Setting};
use trainmark_mllog::Value;
use trainmark_rules::{Code, Facts, Level};

use crate::load::{LoadedRun, Origin, RunSet};
use crate::settings::{agree, is_hyperparameter};

/// Beside the hyperparameters, these make a run another experiment.
const TASK_KEYS: [&str; 4] =
    ["submission_division", "trainmark_preset", "trainmark_config", "trainmark_data"];
/// A difference in these suggests another system or data set, but may be only in the spelling.
const SYSTEM_KEYS: [&str; 11] = [
    "submission_org",
    "submission_platform",
    "submission_status",
    "train_samples",
    "eval_samples",
    "gradient_accumulation_steps",
    "number_of_ranks",
    "number_of_nodes",
    "accelerators_per_node",
    "world_size",
    "trainmark_build",
];
/// A message names this many values of a key, and this many runs with each.
const MAX_NAMED: usize = 5;
/// A message quotes this much of a value.
const MAX_VALUE_CHARS: usize = 200;

pub(super) fn wrong_folder(set: &RunSet) -> Option<Finding> {
    let is_named_after_benchmark =
        set.place.origin != Origin::Loose && Facts::of(&set.folder_name).is_some();
    let expected = if is_named_after_benchmark { &set.folder_name } else { set.benchmark() };
    // A misspelt benchmark is that log's own fault, and an unknown folder the package's.
    Facts::of(expected)?;
    set.runs.iter().find_map(|run| {
        let logged = run.report.run.benchmark()?;
        if logged == expected || Facts::of(logged).is_none() {
            return None;
        }
        let message = format!("{} is a {logged} log, in a folder of {expected} runs", run.name());
        Some(Finding::new(Code::WrongFolder, message).key("submission_benchmark"))
    })
}

/// The runs that log one value under a key.
struct Side<'a> {
    value: &'a Value,
    /// The line of that value in the first of the runs.
    line: u64,
    runs: Vec<&'a LoadedRun>,
}

/// One finding for each key whose value is not the same in all runs.
pub(super) fn check(runs: &[&LoadedRun]) -> Vec<Finding> {
    let mut sides_by_key = BTreeMap::<&str, Vec<Side>>::new();
    // A run that has failed already is not held against the others.
    for &run in runs.iter().filter(|run| run.report.failure().is_none()) {
        for (key, setting) in &run.report.run.settings {
            if level_of(key).is_none() || is_work_done(key, setting, &run.report.run) {
                continue;
            }
            let sides = sides_by_key.entry(key).or_default();
            if let Some(side) = sides.iter_mut().find(|side| agree(side.value, &setting.value)) {
                side.runs.push(run);
            } else if sides.len() < MAX_NAMED {
                sides.push(Side { value: &setting.value, line: setting.line, runs: vec![run] });
            }
        }
    }
    sides_by_key.into_iter().filter_map(|(key, sides)| difference(key, sides)).collect()
}

/// Once a run has evaluated, `train_samples` counts what it has trained on, not the size of the data.
fn is_work_done(key: &str, setting: &Setting, run: &Run) -> bool {
    key == "train_samples" && run.first_evaluation_line.is_some_and(|line| line < setting.line)
}

fn level_of(key: &str) -> Option<Level> {
    if is_hyperparameter(key) || TASK_KEYS.contains(&key) {
        Some(Level::Error)
    } else if SYSTEM_KEYS.contains(&key) {
        Some(Level::Warning)
    } else {
        None
    }
}

/// The finding points at the value that fewest runs have, and of several at the latest.
fn difference(key: &str, mut sides: Vec<Side>) -> Option<Finding> {
    sides.reverse();
    sides.sort_by_key(|side| side.runs.len());
    let [rarest, others @ ..] = &sides[..] else { return None };
    let compared_with = others.first()?.value;
    let others: Vec<_> = others.iter().map(|side| side.describe(rarest.value)).collect();
    let message =
        format!("`{key}` is {}, but {}", rarest.describe(compared_with), others.join(", and "));
    let finding = Finding::new(Code::SettingsDiffer, message).level(level_of(key)?);
    Some(finding.key(key).path(&rarest.runs[0].path).line(rarest.line))
}

impl Side<'_> {
    fn describe(&self, other: &Value) -> String {
        let mut names: Vec<_> = self.runs.iter().take(MAX_NAMED).map(|run| run.name()).collect();
        if self.runs.len() > MAX_NAMED {
            names.push(format!("{} more", self.runs.len() - MAX_NAMED));
        }
        let value = differing_part(self.value, other).to_string();
        let value: String = value.chars().take(MAX_VALUE_CHARS).collect();
        format!("{value} in {}", names.join(", "))
    }
}

/// Of an object or a text of many lines, only what the other value does not have.
fn differing_part(value: &Value, other: &Value) -> Value {
    match (value, other) {
        (Value::Object(members), Value::Object(_)) => {
            let differing = members.iter().filter(|(name, member)| other.get(name) != Some(member));
            Value::Object(differing.cloned().collect())
        }
        (Value::Text(text), Value::Text(other)) if text.contains('\n') => {
            let is_own = |line: &&str| other.lines().all(|known| known != *line);
            text.lines().filter(is_own).collect::<Vec<_>>().join("; ").into()
        }
        _ => value.clone(),
    }
}
