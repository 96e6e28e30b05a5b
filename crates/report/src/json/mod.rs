//! The JSON of `check`, `summarize`, `compare`, `rank`, `trials` and `rcp`.
//!
//! The types in this module are the contract: a field may be added, but none may change.

mod check;
mod compare;
mod probes;
mod rank;
mod rcp;
mod summary;
mod trials;

use std::borrow::Cow;
use std::path::Path;

use serde::Serialize;
use serde_json::{Map, Value};
use trainmark_compliance::Finding;
use trainmark_rcp::{Comparison, Summary};
use trainmark_results::{
    BuiltPoint, Cell, Judgement, PackageReport, Ranking, SetComparison, SetReport, Table,
};
use trainmark_speed::{MaxSlowdown, Probe, ProbeComparison};

pub(crate) use self::rank::Row as RankRow;
pub use self::trials::CampaignEnd;
use crate::checked::Checked;
use crate::terminal::is_unprintable;
use crate::words::message_with_count;

const FORMAT_VERSION: u32 = 1;

/// The output of `check --json`.
pub fn check(judgement: &Judgement) -> Value {
    to_value(check::Check::of(judgement))
}

/// The output of `summarize --json`.
pub fn summary(judgement: &Judgement) -> Value {
    to_value(summary::Summary::of(judgement))
}

/// The output of `rank --json`.
pub fn ranking(ranking: &Ranking) -> Value {
    to_value(rank::Rank::of(ranking))
}

/// The output of `trials --json`.
pub fn trials(campaigns: &[CampaignEnd], package: Option<&PackageReport>) -> Value {
    to_value(trials::Trials::of(campaigns, package))
}

/// The output of `compare --json`.
pub fn comparisons(comparisons: &[SetComparison]) -> Value {
    to_value(compare::Comparisons::of(comparisons))
}

/// The output of `compare --json` on probes.
pub fn probe_comparisons(comparisons: &[ProbeComparison]) -> Value {
    to_value(probes::Comparisons::of(comparisons))
}

/// Adds the answer of `--max-slowdown` to the output of `compare --json`.
pub fn add_verdict(output: &mut Value, verdict: trainmark_speed::Verdict, limit: MaxSlowdown) {
    output["verdict"] = to_value(verdict);
    output["max_slowdown"] = limit.share().into();
}

/// The output of `probe all --json`, and of a sweep. `failures` say what could not be probed.
pub fn probes(probes: &[Probe], failures: &[String]) -> Value {
    to_value(probes::Probes::of(probes, failures))
}

/// A benchmark's points, and what a batch size is compared with.
pub fn reference(
    points: &[Summary],
    batch_size: Option<f64>,
    comparison: Option<Comparison>,
) -> Value {
    to_value(rcp::Reference::of(points, batch_size, comparison))
}

/// Points in the format of the official `--custom_rcps`.
pub fn rcp_file(points: &[BuiltPoint]) -> Value {
    let mut file = Map::new();
    for point in points {
        let name = format!("{}_ref_{}", point.benchmark, point.batch_size);
        file.insert(name, to_value(rcp::StoredPoint::of(point)));
    }
    Value::Object(file)
}

/// One object for each row of the tables, as the official summarizer writes it.
pub fn records(tables: &[&Table]) -> Value {
    let mut records = Vec::new();
    for table in tables {
        for row in &table.rows {
            let cells = row.iter().map(cell_value);
            records.push(Value::Object(table.columns.iter().cloned().zip(cells).collect()));
        }
    }
    Value::Array(records)
}

/// The text of a value, indented, with escapes for whatever could steer a terminal.
pub fn to_text(json: &Value) -> String {
    let mut text = String::new();
    // Such a character can only stand inside a string, where serde_json has escaped the C0 controls.
    for character in format!("{json:#}\n").chars() {
        if character != '\n' && is_unprintable(character) {
            text += &format!("\\u{:04x}", u32::from(character));
        } else {
            text.push(character);
        }
    }
    text
}

/// The official summarizer rounds to ten decimals.
fn cell_value(cell: &Cell) -> Value {
    match cell {
        Cell::Text(text) => text.as_str().into(),
        Cell::Count(count) => i64::try_from(*count).ok().into(),
        Cell::Number(number) => format!("{number:.10}").parse::<f64>().ok().into(),
        Cell::Empty => Value::Null,
    }
}

fn to_value(output: impl Serialize) -> Value {
    serde_json::to_value(output).expect("every key is text")
}

/// serde refuses a path that is not UTF-8, which must not cost the whole output.
fn text_of(path: &Path) -> Cow<'_, str> {
    path.to_string_lossy()
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Pass,
    Fail,
}

impl Verdict {
    fn of(passes: bool) -> Self {
        if passes { Self::Pass } else { Self::Fail }
    }
}

/// Who made a set's runs, and on what.
#[derive(Serialize)]
struct Entrant<'a> {
    org: &'a str,
    system: &'a str,
    accelerator: Option<&'a str>,
    accelerators: Option<u64>,
    batch_size: Option<u64>,
    division: Option<&'static str>,
    round: String,
}

impl<'a> Entrant<'a> {
    fn of(set: &'a SetReport) -> Self {
        Self {
            org: set.organisation(),
            system: set.system_name(),
            accelerator: set.accelerator(),
            accelerators: set.accelerators(),
            batch_size: set.batch_size(),
            division: set.division_entered().map(|division| division.name()),
            round: set.ruleset.title(),
        }
    }
}

/// Why something fails, as one text. It is `None` if it passes.
fn reason_of(checked: &Checked) -> Option<String> {
    let reasons = checked.reasons.iter().map(|reason| reason.message_within(checked.path));
    (!checked.passes()).then(|| reasons.collect::<Vec<_>>().join("; "))
}

/// The mean seconds of a set's converged runs.
#[derive(Serialize)]
struct Phases {
    data: f64,
    training: f64,
    evaluation: f64,
    cpu: Option<f64>,
}

impl Phases {
    fn of(set: &SetReport) -> Option<Self> {
        let trainmark_results::Phases { data, training, evaluation, cpu, .. } = set.phases()?;
        Some(Self { data, training, evaluation, cpu })
    }
}

#[derive(Serialize)]
struct JsonFinding<'a> {
    code: &'static str,
    level: &'static str,
    line: Option<u64>,
    key: Option<&'a str>,
    message: String,
    count: u64,
    path: Option<Cow<'a, str>>,
    record: Option<&'a str>,
    remedy: &'static str,
}

impl<'a> JsonFinding<'a> {
    fn of(finding: &'a Finding) -> Self {
        Self {
            code: finding.code.name(),
            level: finding.level.name(),
            line: finding.line,
            key: finding.key.as_deref(),
            message: message_with_count(finding),
            count: finding.count,
            path: finding.path.as_deref().map(text_of),
            record: finding.record.as_deref(),
            remedy: finding.code.remedy(),
        }
    }

    fn of_all(findings: &'a [Finding]) -> Vec<Self> {
        findings.iter().map(Self::of).collect()
    }
}
