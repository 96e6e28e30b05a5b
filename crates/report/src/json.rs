//! The JSON of `check`, `summarize`, `compare` and `rcp`. Fields may be added, but never change.

use std::path::Path;

use serde_json::{Map, Value, json};
use trainmark_compliance::{Finding, Official};
use trainmark_rcp::{Basis, Comparison, Summary};
use trainmark_results::{
    BuiltPoint, Cell, CheckedRun, Difference, Judgement, RcpReport, SetComparison, SetReport,
    Standing, Table,
};

const FORMAT_VERSION: u32 = 1;

fn verdict(passes: bool) -> &'static str {
    if passes { "pass" } else { "fail" }
}

fn text(path: &Path) -> Value {
    path.to_string_lossy().into()
}

fn findings(findings: &[Finding]) -> Value {
    let one = |finding: &Finding| {
        json!({
            "code": finding.code.name(), "level": finding.level.name(), "line": finding.line, "key": finding.key,
            "message": crate::terminal::message_with_count(finding), "count": finding.count,
            "path": finding.path.as_deref().map(text), "record": finding.record, "remedy": finding.code.remedy(),
        })
    };
    findings.iter().map(one).collect()
}

pub fn check(judgement: &Judgement) -> Value {
    let log = |log: &CheckedRun| {
        json!({
            "path": text(&log.path), "ruleset": log.ruleset.name, "official": verdict(log.official == Official::Pass),
            "official_crashes": log.official == Official::Crash, "verdict": verdict(log.passes()),
            "findings": findings(&log.findings),
        })
    };
    let set = |set: &SetReport| {
        json!({
            "path": text(&set.path), "benchmark": set.benchmark, "ruleset": set.ruleset.name,
            "official": verdict(set.passes_officially), "verdict": verdict(set.passes()),
            "mlperf": set.non_mlperf_preset.is_none(), "irregularity": set.irregularity(),
            "findings": findings(&set.findings), "rcp": set.rcp.as_ref().map(rcp),
        })
    };
    let packages = judgement.packages.iter().map(|package| {
        json!({
            "path": text(&package.path), "ruleset": package.ruleset.name, "official": verdict(package.passes_officially),
            "verdict": verdict(package.passes()), "findings": findings(&package.findings),
        })
    });
    let systems = judgement.all_systems().map(|system| {
        json!({"path": text(&system.path), "official": verdict(system.official == Official::Pass), "findings": findings(&system.findings)})
    });
    json!({
        "version": FORMAT_VERSION,
        "verdict": verdict(judgement.passes()),
        "logs": Value::from_iter(judgement.all_logs().map(log)),
        "sets": Value::from_iter(judgement.all_sets().map(set)),
        "packages": Value::from_iter(packages),
        "systems": Value::from_iter(systems),
        "findings": findings(&judgement.findings),
    })
}

fn rcp(report: &RcpReport) -> Value {
    let mut json = reference(
        &report.points,
        report.batch_size,
        report.comparison().map(|(comparison, _)| comparison),
    );
    json["verdict"] = verdict(report.passes).into();
    json["norm_factor"] = report.norm_factor().into();
    json["submission_mean"] = report.comparison().and_then(|(_, mean)| mean).into();
    json["explanation"] = report.explanation().into();
    json
}

/// A benchmark's points, and what a batch size is compared with.
pub fn reference(
    points: &[Summary],
    batch_size: Option<f64>,
    comparison: Option<Comparison>,
) -> Value {
    let point = |point: &Summary| json!({"batch_size": point.batch_size, "runs": point.runs, "mean": point.mean, "stdev": point.deviation, "pruned": point.pruned});
    let basis = comparison.map(|comparison| match comparison.basis {
        Basis::Exact => "exact",
        Basis::Interpolated { .. } => "interpolated",
        Basis::Smallest(_) => "below_smallest",
    });
    json!({
        "batch_size": batch_size, "basis": basis, "min_mean": comparison.map(|comparison| comparison.limit),
        "rcp_mean": comparison.map(|comparison| comparison.mean), "rcp_stdev": comparison.map(|comparison| comparison.deviation),
        "points": Value::from_iter(points.iter().map(point)),
    })
}

pub fn summary(judgement: &Judgement) -> Value {
    let run = |(run, standing): (&CheckedRun, &Standing)| {
        json!({
            "path": text(&run.path), "minutes": run.minutes.as_ref().ok(), "failure": run.minutes.as_ref().err(),
            "standing": crate::terminal::standing_name(*standing), "work": run.work,
        })
    };
    let set = |set: &SetReport| {
        let score = &set.score;
        json!({
            "path": text(&set.path), "benchmark": set.benchmark, "ruleset": set.ruleset.name,
            "official_minutes": score.official_minutes, "minutes": score.minutes, "provisional": score.provisional,
            "mlperf": set.non_mlperf_preset.is_none(), "note": crate::terminal::preset_note(set),
            "irregularity": set.irregularity(),
            "scaling_factor": score.scaling_factor, "joules": score.joules,
            "spread": score.spread.map(|spread| json!({"fastest": spread.fastest, "slowest": spread.slowest, "variation": spread.variation})),
            "weak_scaling": score.weak_scaling.map(|weak| json!({"models": weak.models, "instance_scale": weak.instance_scale.map(|scale| scale as f64)})),
            "runs": Value::from_iter(set.runs.iter().zip(&score.standings).map(run)),
            "findings": findings(&set.findings),
        })
    };
    json!({"version": FORMAT_VERSION, "sets": Value::from_iter(judgement.all_sets().map(set))})
}

/// One object for each row, to ten decimals, as the official summarizer writes it.
pub fn records(tables: &[&Table]) -> Value {
    let cell = |cell: &Cell| match cell {
        Cell::Text(text) => json!(text),
        Cell::Count(count) => json!(i64::try_from(*count).ok()),
        Cell::Number(number) => json!(format!("{number:.10}").parse::<f64>().ok()),
        Cell::Empty => Value::Null,
    };
    let rows = tables.iter().flat_map(|table| {
        table.rows.iter().map(|row| table.columns.iter().cloned().zip(row.iter().map(cell)))
    });
    rows.map(|row| Value::Object(Map::from_iter(row))).collect()
}

pub fn comparisons(comparisons: &[SetComparison]) -> Value {
    let differences = |differences: &[Difference]| {
        let one = |Difference { key, values: [a, b], .. }: &Difference| json!({"key": key, "a": a, "b": b});
        Value::from_iter(differences.iter().map(one))
    };
    let one = |comparison: &SetComparison| {
        let SetComparison { sets, minutes, time, work, throughput, .. } = *comparison;
        json!({
            "benchmark": sets[0].benchmark, "paths": sets.map(|set| text(&set.path)), "minutes": minutes,
            "mlperf": sets.iter().all(|set| set.non_mlperf_preset.is_none()),
            "irregularities": sets.map(SetReport::irregularity),
            "time_ratio": time.value, "time_interval": time.interval,
            "work_ratio": work.map(|ratio| ratio.value), "work_interval": work.map(|ratio| ratio.interval),
            "throughput_ratio": throughput.map(|ratio| ratio.value),
            "throughput_interval": throughput.map(|ratio| ratio.interval),
            "same_task": comparison.is_same_task, "distinguishable": time.is_clear(), "conclusion": crate::terminal::conclusion(comparison),
            "hyperparameters": differences(&comparison.hyperparameters),
            "environment": differences(&comparison.environment),
        })
    };
    json!({"version": FORMAT_VERSION, "benchmarks": Value::from_iter(comparisons.iter().map(one))})
}

/// In the format of the official `--custom_rcps`.
pub fn rcp_file(points: &[BuiltPoint]) -> Value {
    /// The official checker reads these benchmarks' values under another name.
    const IN_SAMPLES: [&str; 2] = ["llama2_70b_lora", "flux1"];
    let record =
        |BuiltPoint { benchmark, batch_size, origin, hyperparameters, work, .. }: &BuiltPoint| {
            // What strict JSON lacks, such as Infinity, stays text.
            let strict = |text: String| serde_json::from_str(&text).unwrap_or(Value::String(text));
            let settings =
                hyperparameters.iter().map(|(key, value)| (key.clone(), strict(value.to_string())));
            let unit = if IN_SAMPLES.contains(&&**benchmark) {
                "samples to converge"
            } else {
                "Epochs to converge"
            };
            let record = json!({
                "Benchmark": benchmark, "Creator": origin[0], "Platform": origin[1], "BS": batch_size,
                "Hyperparams": Map::from_iter(settings), unit: work,
            });
            (format!("{benchmark}_ref_{batch_size}"), record)
        };
    Value::Object(points.iter().map(record).collect())
}
