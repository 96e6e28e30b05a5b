//! The result tables, with the official summarizer's columns.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::Path;

use trainmark_mllog::Value;
use trainmark_rcp::{Basis, trimmed_mean};
use trainmark_rules::Ruleset;

use crate::files::{name_of, read_small_text};
use crate::{RcpOutcome, RcpReport, SetReport};

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Cell {
    Text(String),
    Count(i128),
    Number(f64),
    Empty,
}

#[derive(Clone, Debug, Default)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    Scores,
    Detailed,
    WeakScaling,
}

/// Whose scores a table holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    Trainmark,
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

impl TableKind {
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
        let minutes = score.and_then(|score| {
            if whose == Whose::Official { score.official_minutes } else { score.minutes }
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
    match &rcp.outcome {
        _ if rcp.passes => "Pass",
        RcpOutcome::Compared { comparison, .. } => match comparison.basis {
            Basis::Exact => "Fail",
            Basis::Interpolated { .. } => "Interp. Fail",
            Basis::Smallest(_) => "Missing",
        },
        RcpOutcome::NoPoint => "Missing",
        RcpOutcome::Untestable(_) => "Unknown state",
    }
}

/// One row for each system. A set without a system description has a row of its own.
pub fn result_table(sets: &[&SetReport], kind: TableKind, whose: Whose) -> Table {
    let (mut systems, mut benchmarks) = (BTreeMap::<_, Vec<&SetReport>>::new(), Vec::new());
    for set in sets
        .iter()
        .copied()
        .filter(|set| set.score.weak_scaling.is_some() == (kind == TableKind::WeakScaling))
    {
        let identity =
            set.system.as_ref().map_or((&set.path, &*set.benchmark), |system| (&system.path, ""));
        systems.entry(identity).or_default().push(set);
        for benchmark in set.ruleset.benchmarks.iter().map(String::as_str).chain([column_of(set)]) {
            benchmarks.extend((!benchmarks.contains(&benchmark)).then_some(benchmark));
        }
    }
    let score_columns = benchmarks
        .iter()
        .flat_map(|name| kind.suffixes().iter().map(move |suffix| format!("{name}{suffix}")));
    let columns = (SYSTEM_COLUMNS.map(str::to_owned).into_iter().chain(score_columns))
        .chain(["details_url", "code_url"].map(str::to_owned));
    let row = |sets: &Vec<&SetReport>| {
        let set_of = |benchmark| sets.iter().copied().find(|set| column_of(set) == benchmark);
        let scores = benchmarks.iter().flat_map(|&benchmark| kind.cells(set_of(benchmark), whose));
        system_cells(sets, whose)
            .into_iter()
            .chain(scores)
            .chain(links(sets[0]).map(Cell::Text))
            .collect()
    };
    let mut rows: Vec<Vec<Cell>> = systems.values().map(row).collect();
    rows.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
    Table { columns: columns.collect(), rows }
}

fn column_of(set: &SetReport) -> &str {
    if set.benchmark == "mask" { "maskrcnn" } else { &set.benchmark }
}

fn system_cells(sets: &[&SetReport], whose: Whose) -> [Cell; SYSTEM_COLUMNS.len()] {
    let set = sets[0];
    let field = |name| set.system.as_ref().and_then(|system| system.field(name));
    let text_or = |name, logged: &str| {
        field(name).map_or(logged.to_owned(), |value| {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        })
    };
    let text = |name| text_or(name, "");
    let total =
        |name| field(name)?.to_integer()?.checked_mul(field("number_of_nodes")?.to_integer()?);
    let [organisation, platform] = &set.submitter;
    // The official table has these spellings for the TPUs of the early rounds.
    let system = match (
        text_or("system_name", platform),
        field("accelerators_per_node").and_then(Value::to_integer),
    ) {
        (name, Some(count)) if name == "tpu-v3" => format!("TPUv3.{}", count.saturating_mul(2)),
        (name, _) => name,
    };
    let mut framework = text("framework");
    if let Some(start) =
        framework.find(" commit hash = ").filter(|_| framework.contains("TensorFlow"))
    {
        framework.truncate(start);
    }
    let mut notes = vec![text("hw_notes"), text("sw_notes")];
    if sets.iter().any(|set| set.ruleset.definition().is_some()) {
        notes.push("custom benchmark: not an MLPerf result".to_owned());
    } else if let Some(preset) = sets.iter().find_map(|set| set.non_mlperf_preset.as_ref()) {
        notes.push(format!("trainmark {preset} preset: not an MLPerf result"));
    }
    for set in sets {
        notes.extend(set.caveat().map(|caveat| format!("{}: {caveat}", set.benchmark)));
    }
    let provisional = sets.iter().filter(|set| set.score.provisional && whose == Whose::Trainmark);
    notes.extend(provisional.map(|set| format!("{} is provisional", set.benchmark)));
    notes.retain(|note| !note.is_empty());
    [
        Cell::Text(text_or("division", set.division.map_or("", |division| division.name()))),
        Cell::Text(text("status")),
        Cell::Text(text_or("submitter", organisation)),
        Cell::Text(system),
        Cell::Text(text("number_of_nodes")),
        Cell::Text(text("host_processor_model_name")),
        total("host_processors_per_node").map_or(Cell::Empty, Cell::Count),
        Cell::Text(
            Some(text("accelerator_model_name"))
                .filter(|name| name != "tpu-v3")
                .unwrap_or("TPUv3".to_owned()),
        ),
        total("accelerators_per_node").map_or(Cell::Empty, Cell::Count),
        Cell::Text(framework),
        Cell::Text(notes.join(";")),
        Cell::Text(set.private_id().unwrap_or_default()),
    ]
}

fn links(set: &SetReport) -> [String; 2] {
    let described = set
        .system
        .as_ref()
        .and_then(|system| Some((system.text("submitter")?, name_of(&system.path))));
    let Some((submitter, file)) = described.filter(|_| set.ruleset.is_mlperf()) else {
        return Default::default();
    };
    let repository = results_repository(set.ruleset);
    [
        format!("{repository}/blob/main/{submitter}/systems/{file}"),
        format!("{repository}/blob/master/{submitter}/benchmarks"),
    ]
}

fn results_repository(ruleset: &Ruleset) -> String {
    let (usage, version) = ruleset.name.split_once('-').unwrap_or(("training", ruleset.name));
    format!(
        "https://github.com/mlcommons/{usage}_results_v{}",
        version.strip_suffix(".0").unwrap_or(version)
    )
}

impl SetReport {
    /// Where the system's private id is kept, if the set is part of a package.
    pub fn private_id_path(&self) -> Option<std::path::PathBuf> {
        let description = &self.system.as_ref()?.path;
        let package = description.parent().and_then(Path::parent)?;
        Some(package.join("results").join(description.file_stem()?).join("privateid.json"))
    }

    pub fn private_id(&self) -> Option<String> {
        let json = Value::parse(&read_small_text(&self.private_id_path()?).ok()?.0).ok()?;
        json.get("private_id")?.as_str().map(str::to_owned)
    }

    /// An id that follows from the system's description and names nothing in it.
    pub fn derive_private_id(&self) -> String {
        let identity = format!(
            "{:?}{:?}",
            &system_cells(&[self], Whose::Official)[..10],
            self.system.as_ref().map(|s| name_of(&s.path))
        );
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(identity.as_bytes()))
    }
}
