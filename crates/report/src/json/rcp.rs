//! Reference convergence points as JSON: as shown, as tested against, and as stored.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;
use trainmark_rcp::{Basis, Comparison, Summary};
use trainmark_results::{BuiltPoint, RcpReport};
use trainmark_rules::Facts;

use super::Verdict;

#[derive(Serialize)]
pub(super) struct Reference {
    batch_size: Option<f64>,
    basis: Option<&'static str>,
    min_mean: Option<f64>,
    rcp_mean: Option<f64>,
    rcp_stdev: Option<f64>,
    points: Vec<Point>,
}

#[derive(Serialize)]
struct Point {
    batch_size: u64,
    runs: usize,
    mean: f64,
    stdev: f64,
    pruned: bool,
}

impl Reference {
    pub fn of(points: &[Summary], batch_size: Option<f64>, comparison: Option<Comparison>) -> Self {
        let point = |point: &Summary| Point {
            batch_size: point.batch_size,
            runs: point.runs,
            mean: point.mean,
            stdev: point.deviation,
            pruned: point.pruned,
        };
        Self {
            batch_size,
            basis: comparison.map(|comparison| match comparison.basis {
                Basis::Exact => "exact",
                Basis::Interpolated { .. } => "interpolated",
                Basis::Smallest(_) => "below_smallest",
            }),
            min_mean: comparison.map(|comparison| comparison.limit),
            rcp_mean: comparison.map(|comparison| comparison.mean),
            rcp_stdev: comparison.map(|comparison| comparison.deviation),
            points: points.iter().map(point).collect(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct RcpTest {
    #[serde(flatten)]
    reference: Reference,
    verdict: Verdict,
    norm_factor: f64,
    submission_mean: Option<f64>,
    explanation: String,
}

impl RcpTest {
    pub fn of(report: &RcpReport) -> Self {
        let (comparison, submission_mean) = report.comparison().unzip();
        Self {
            reference: Reference::of(&report.points, report.batch_size, comparison),
            verdict: Verdict::of(report.passes),
            norm_factor: report.norm_factor(),
            submission_mean: submission_mean.flatten(),
            explanation: report.explanation(),
        }
    }
}

/// One entry of a file for the official `--custom_rcps`.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct StoredPoint<'a> {
    benchmark: &'a str,
    creator: &'a str,
    platform: &'a str,
    #[serde(rename = "BS")]
    batch_size: u64,
    hyperparams: BTreeMap<&'a str, Value>,
    /// Each run's work, under the name that the official checker reads for this benchmark.
    #[serde(flatten)]
    work: BTreeMap<String, &'a [f64]>,
}

impl<'a> StoredPoint<'a> {
    pub fn of(point: &'a BuiltPoint) -> Self {
        let [creator, platform] = &point.origin;
        let facts = Facts::of(&point.benchmark).cloned().unwrap_or_default();
        let settings = point.hyperparameters.iter();
        Self {
            benchmark: &point.benchmark,
            creator,
            platform,
            batch_size: point.batch_size,
            hyperparams: settings.map(|(key, value)| (key.as_str(), strict(value))).collect(),
            work: BTreeMap::from([(facts.rcp_values_name, point.work.as_slice())]),
        }
    }
}

/// What strict JSON lacks, such as Infinity, becomes text.
fn strict(value: &trainmark_mllog::Value) -> Value {
    let text = value.to_string();
    serde_json::from_str(&text).unwrap_or(Value::String(text))
}
