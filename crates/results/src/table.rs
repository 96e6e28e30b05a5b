//! The result tables, with the official summarizer's columns.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::Path;

use trainmark_mllog::Value;
use trainmark_rcp::{Basis, trimmed_mean};
use trainmark_rules::Ruleset;

use crate::load::name_of;
use crate::official::column_name;
use crate::settings::as_text;
use crate::{RcpOutcome, RcpReport, SetReport};

/// One value of a table.
#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Cell {
    /// Text, which may come from a log or a description.
    Text(String),
    /// A whole number.
    Count(i128),
    /// Any other number.
    Number(f64),
    /// No value.
    Empty,
}

/// A table with one row for each system.
#[derive(Clone, Debug, Default)]
pub struct Table {
    /// The columns' names.
    pub columns: Vec<String>,
    /// The rows, each with a cell for every column.
    pub rows: Vec<Vec<Cell>>,
}

/// One of the official summarizer's tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// The minutes for each benchmark.
    Scores,
    /// Those, with the energy, the batch size and the RCP test.
    Detailed,
    /// HPC's weak-scaling results.
    WeakScaling,
}

/// Whose scores a table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    /// trainmark's, with its verdicts in the notes.
    Trainmark,
    /// The official summarizer's.
    Official,
}

const SYSTEM_COLUMNS: [&str; 12] = [
    "division",
    "availability",
    "submitter",
    "system",
    "number_of_nodes",
    "host_processor_model_name",
    "host_processors_count",
    "accelerator_model_name",
    "accelerators_count",
    "framework",
    "notes",
    "private_id",
];
const LINK_COLUMNS: [&str; 2] = ["details_url", "code_url"];

impl TableKind {
    /// What follows a benchmark's name in each of its columns.
    fn suffixes(self) -> &'static [&'static str] {
        match self {
            Self::Scores => &[""],
            Self::Detailed => &[
                ":time_to_train",
                ":Energy",
                ":GBS",
                ":samples_to_converge",
                ":RCP",
                ":rcp_scaling_factor",
            ],
            Self::WeakScaling => &[":number_of_models", ":instance_scale", ":time_to_train_all"],
        }
    }

    fn cells(self, set: Option<&SetReport>, whose: Whose) -> Vec<Cell> {
        let number = |value: Option<f64>| value.map_or(Cell::Empty, Cell::Number);
        let score = set.map(|set| &set.score);
        let minutes = score.and_then(|score| match whose {
            Whose::Trainmark => score.minutes,
            Whose::Official => score.official_minutes,
        });
        let rcp = set.and_then(|set| set.rcp.as_ref());
        let weak = score.and_then(|score| minutes.and(score.weak_scaling));
        match self {
            Self::Scores => vec![number(minutes)],
            Self::Detailed => vec![
                number(minutes),
                number(score.and_then(|score| score.joules)),
                number(rcp.and_then(|rcp| rcp.batch_size)),
                // The official column trims one run at each end, whatever the benchmark.
                number(rcp.and_then(|rcp| trimmed_mean(&rcp.work, 1))),
                Cell::Text(rcp.map_or("", rcp_label).to_owned()),
                number(score.map(|score| score.scaling_factor)),
            ],
            Self::WeakScaling => vec![
                number(weak.map(|weak| weak.models as f64)),
                number(weak.and_then(|weak| weak.instance_scale).map(|scale| scale as f64)),
                number(minutes),
            ],
        }
    }
}

fn rcp_label(rcp: &RcpReport) -> &'static str {
    if rcp.passes {
        return "Pass";
    }
    match &rcp.outcome {
        RcpOutcome::Compared { comparison, .. } => match comparison.basis {
            Basis::Exact => "Fail",
            Basis::Interpolated { .. } => "Interp. Fail",
            Basis::Smallest(_) => "Missing",
        },
        RcpOutcome::NoPoint => "Missing",
        RcpOutcome::Untestable(_) => "Unknown state",
    }
}

/// What the sets of one row have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum RowKey<'a> {
    Described { description: &'a Path },
    Undescribed { folder: &'a Path, benchmark: &'a str },
}

/// One row for each system. A set without a system description has a row of its own.
pub fn result_table(sets: &[&SetReport], kind: TableKind, whose: Whose) -> Table {
    let mut sets_by_row = BTreeMap::<RowKey, Vec<&SetReport>>::new();
    let mut benchmarks = Vec::new();
    for &set in sets {
        if set.score.weak_scaling.is_some() != (kind == TableKind::WeakScaling) {
            continue;
        }
        let key = match &set.system {
            Some(system) => RowKey::Described { description: &system.path },
            None => RowKey::Undescribed { folder: &set.path, benchmark: &set.benchmark },
        };
        sets_by_row.entry(key).or_default().push(set);
        let of_round = set.ruleset.benchmarks.iter().map(String::as_str);
        for benchmark in of_round.chain([column_name(&set.benchmark)]) {
            if !benchmarks.contains(&benchmark) {
                benchmarks.push(benchmark);
            }
        }
    }

    let mut table = Table::default();
    table.columns.extend(SYSTEM_COLUMNS.map(str::to_owned));
    for benchmark in &benchmarks {
        table.columns.extend(kind.suffixes().iter().map(|suffix| format!("{benchmark}{suffix}")));
    }
    table.columns.extend(LINK_COLUMNS.map(str::to_owned));
    for sets in sets_by_row.values() {
        let mut row = identifying_cells(sets[0]);
        row.push(Cell::Text(notes(sets, whose).join(";")));
        row.push(Cell::Text(sets[0].private_id().unwrap_or_default()));
        for &benchmark in &benchmarks {
            let set = sets.iter().find(|set| column_name(&set.benchmark) == benchmark);
            row.extend(kind.cells(set.copied(), whose));
        }
        row.extend(links(sets[0]).unwrap_or_default().map(Cell::Text));
        table.rows.push(row);
    }
    table.rows.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    table
}

fn field<'a>(set: &'a SetReport, name: &str) -> Option<&'a Value> {
    set.system.as_ref()?.field(name)
}

fn field_text(set: &SetReport, name: &str) -> String {
    field(set, name).map(as_text).unwrap_or_default()
}

/// The cells before the notes. Without a description, they have what the logs say.
pub(crate) fn identifying_cells(set: &SetReport) -> Vec<Cell> {
    let described_or = |name, logged: &str| field(set, name).map_or(logged.to_owned(), as_text);
    let count = |name| field(set, name)?.to_integer();
    let over_all_nodes = |name| count(name)?.checked_mul(count("number_of_nodes")?);
    let [organisation, platform] = &set.submitter;

    // The official table has these spellings for the TPUs of the early rounds.
    let mut system = described_or("system_name", platform);
    if system == "tpu-v3"
        && let Some(chips) = count("accelerators_per_node")
    {
        system = format!("TPUv3.{}", chips.saturating_mul(2));
    }
    let mut accelerator = field_text(set, "accelerator_model_name");
    if accelerator == "tpu-v3" {
        accelerator = "TPUv3".to_owned();
    }
    let mut framework = field_text(set, "framework");
    if framework.contains("TensorFlow")
        && let Some(start) = framework.find(" commit hash = ")
    {
        framework.truncate(start);
    }
    vec![
        Cell::Text(described_or("division", set.division.map_or("", |division| division.name()))),
        Cell::Text(field_text(set, "status")),
        Cell::Text(described_or("submitter", organisation)),
        Cell::Text(system),
        Cell::Text(field_text(set, "number_of_nodes")),
        Cell::Text(field_text(set, "host_processor_model_name")),
        over_all_nodes("host_processors_per_node").map_or(Cell::Empty, Cell::Count),
        Cell::Text(accelerator),
        over_all_nodes("accelerators_per_node").map_or(Cell::Empty, Cell::Count),
        Cell::Text(framework),
    ]
}

/// The description's notes, and whatever keeps a score from being quoted as it stands.
fn notes(sets: &[&SetReport], whose: Whose) -> Vec<String> {
    let mut notes = vec![field_text(sets[0], "hw_notes"), field_text(sets[0], "sw_notes")];
    if sets.iter().any(|set| set.ruleset.definition().is_some()) {
        notes.push("custom benchmark: not an MLPerf result".to_owned());
    } else if let Some(preset) = sets.iter().find_map(|set| set.non_mlperf_preset.as_ref()) {
        notes.push(format!("trainmark {preset} preset: not an MLPerf result"));
    }
    for set in sets {
        if let Some(caveat) = set.caveat() {
            notes.push(format!("{}: {caveat}", set.benchmark));
        }
        if whose == Whose::Trainmark {
            notes.extend(verdict_notes(set));
        }
    }
    notes.retain(|note| !note.is_empty());
    notes
}

fn verdict_notes(set: &SetReport) -> Vec<String> {
    let benchmark = &set.benchmark;
    let mut notes = Vec::new();
    if set.score.provisional {
        notes.push(format!("{benchmark} is provisional"));
    }
    if let Some(error) = set.first_error() {
        notes.push(format!("{benchmark} fails the check: {}", error.code.name()));
    }
    if set.is_nested {
        notes.push(format!("{benchmark} lies inside another run folder"));
    }
    if let Some(minutes) = set.score.normalised_minutes {
        notes.push(format!("{benchmark} would be published as {minutes:.3}"));
    }
    notes
}

/// The cells of [`LINK_COLUMNS`].
fn links(set: &SetReport) -> Option<[String; 2]> {
    if !set.ruleset.is_mlperf() {
        return None;
    }
    let system = set.system.as_ref()?;
    let submitter = system.text("submitter")?;
    let repository = results_repository(set.ruleset);
    Some([
        format!("{repository}/blob/main/{submitter}/systems/{}", name_of(&system.path)),
        format!("{repository}/blob/master/{submitter}/benchmarks"),
    ])
}

fn results_repository(ruleset: &Ruleset) -> String {
    let (usage, version) = ruleset.name.split_once('-').unwrap_or(("training", ruleset.name));
    let version = version.strip_suffix(".0").unwrap_or(version);
    format!("https://github.com/mlcommons/{usage}_results_v{version}")
}
