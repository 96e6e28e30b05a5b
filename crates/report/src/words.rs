//! The phrases and figures that several views share.

use trainmark_compliance::Finding;
use trainmark_results::{Ratio, SetComparison, SetReport, Standing};
use trainmark_rules::{About, Division};

use crate::units::{TimeUnit, amount, bytes, percent};

/// About five significant digits, without an exponent.
pub(crate) fn figure(value: f64) -> String {
    if value.fract() == 0.0 {
        return format!("{value:.0}");
    }
    let decimals = (4.0 - value.abs().log10().floor()).clamp(0.0, 8.0) as usize;
    format!("{value:.decimals$}")
}

/// A time to train, in the unit that fits.
pub(crate) fn duration(minutes: f64) -> String {
    TimeUnit::fitting([minutes]).show(minutes)
}

/// Such as `1 set` or `1,204 sets`.
pub(crate) fn plural(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{ending}", amount(number as f64))
}

/// What a run has to reach, and from which side.
pub(crate) fn target(about: &About, threshold: Option<f64>) -> String {
    let metric = &about.metric;
    let better = if about.lower_is_better { "lower" } else { "higher" };
    let side = if about.lower_is_better { "at most" } else { "at least" };
    match threshold {
        Some(threshold) => format!("{metric} of {side} {threshold} ({better} is better)"),
        None => format!("{metric} ({better} is better), with no bound in these rules"),
    }
}

/// What is trained on what. It is left unsaid where the logs say that they are of another task.
pub(crate) fn task_of(set: &SetReport) -> Option<String> {
    if set.irregularity().is_some() {
        return None;
    }
    let task = set.about().task?;
    let may_differ = set.ruleset.is_mlperf() && set.division == Some(Division::Open);
    Some(if may_differ {
        format!("{task}; in the open division the model may be another")
    } else {
        task
    })
}

pub(crate) fn target_of(set: &SetReport) -> String {
    target(&set.about(), set.typical_run().and_then(|run| run.curve.target))
}

/// Such as `8 × NVIDIA H100`.
pub(crate) fn hardware(set: &SetReport) -> String {
    match (set.accelerators(), set.accelerator()) {
        (Some(0), _) => "CPUs only".to_owned(),
        (Some(count), model) => {
            format!("{} × {}", amount(count as f64), model.unwrap_or("accelerator"))
        }
        (None, model) => model.unwrap_or("not stated").to_owned(),
    }
}

pub(crate) fn score_or_none(minutes: Option<f64>) -> String {
    minutes.map_or("no score".to_owned(), duration)
}

pub(crate) fn standing_name(standing: Standing) -> &'static str {
    match standing {
        Standing::Counted => "counted",
        Standing::Fastest => "fastest",
        Standing::Slowest => "slowest",
        Standing::Failed => "failed",
    }
}

pub(crate) fn message_with_count(finding: &Finding) -> String {
    match (finding.count, finding.line) {
        (2.., Some(line)) => {
            format!("{} ({} records, the first at line {line})", finding.message, finding.count)
        }
        _ => finding.message.clone(),
    }
}

/// Why a score is not that of an MLPerf benchmark, if it is not.
pub(crate) fn preset_note(set: &SetReport) -> Option<String> {
    let mut notes = Vec::new();
    if set.ruleset.definition().is_some() {
        notes.push("custom benchmark: not an MLPerf result".to_owned());
    } else if let Some(preset) = &set.non_mlperf_preset {
        notes.push(format!("{preset} preset: not an MLPerf result"));
    }
    notes.extend(set.caveat().map(str::to_owned));
    if notes.is_empty() { None } else { Some(notes.join("; ")) }
}

/// Where the runs spent their time, if their logs say.
pub(crate) fn phases_note(set: &SetReport) -> Option<String> {
    let phases = set.phases()?;
    let share = |(name, seconds)| format!("{name} {}", percent(seconds / phases.total()));
    let mut note = format!("phases: {}", phases.named().map(share).join(", "));
    if let Some(cpu_seconds) = phases.cpu {
        note += &format!("; {:.1} cores busy", cpu_seconds / phases.total());
    }
    Some(note)
}

/// The machine of the runs, if their logs say.
pub(crate) fn machine_note(set: &SetReport) -> Option<String> {
    let number = |field| set.machine(field)?.as_f64();
    let mut parts = vec![set.machine("cpu")?.as_str()?.to_owned()];
    parts.extend(number("cores").map(|cores| format!("{cores} cores")));
    parts.extend(number("memory_bytes").map(|memory| bytes(memory as u64)));
    parts.extend(set.setting("trainmark_gpu").and_then(|gpu| gpu.as_str()).map(str::to_owned));
    Some(format!("machine: {}", parts.join(", ")))
}

/// Says so if the set fails its check, and by which code.
pub(crate) fn failure_note(set: &SetReport) -> Option<String> {
    Some(format!("fails `check` [{}]", set.first_error()?.code.name()))
}

/// Says so if the rules would publish another figure than the score.
pub(crate) fn normalised_note(set: &SetReport) -> Option<String> {
    Some(format!("the rules would publish {}", duration(set.score.normalised_minutes?)))
}

/// A comparison takes the times as they were measured, so it says if the score is another.
pub(crate) fn unscaled_note(set: &SetReport) -> Option<String> {
    if set.score.scaling_factor == 1.0 {
        return None;
    }
    let score = set.score.minutes?;
    Some(format!("its score is {} with scaling.json, which is left out here", duration(score)))
}

/// What a comparison shows, in a sentence or two.
pub(crate) fn conclusion(comparison: &SetComparison) -> String {
    if !comparison.is_same_task {
        let differences = comparison.task_differences.iter();
        let keys: Vec<_> = differences.map(|difference| difference.key.as_str()).collect();
        return format!(
            "A and B are not the same task, so these ratios do not compare two systems. \
             They differ in: {}.",
            keys.join(", ")
        );
    }
    if !comparison.time.is_clear() {
        return conclusion_at_equal_times(comparison.throughput);
    }
    let is_slower = comparison.time.value > 1.0;
    let side = if is_slower { "slower" } else { "faster" };
    let mut causes = Vec::new();
    if is_clearly_above_one(comparison.work) == Some(is_slower) {
        let amount = if is_slower { "more" } else { "less" };
        causes.push(format!("it needs {amount} work to converge"));
    }
    if is_clearly_above_one(comparison.throughput) == Some(!is_slower) {
        let rate = if is_slower { "lower" } else { "higher" };
        causes.push(format!("its throughput is {rate}"));
    }
    if causes.is_empty() {
        causes.push("the logs do not show whether work or throughput is the cause".to_owned());
    }
    format!("A is {side} than B: {}.", causes.join(", and "))
}

/// `None` if the runs do not show on which side of 1 the ratio lies.
fn is_clearly_above_one(ratio: Option<Ratio>) -> Option<bool> {
    let ratio = ratio?;
    ratio.is_clear().then_some(ratio.value > 1.0)
}

/// The work to converge varies with the seed, and can hide a sure difference in throughput.
fn conclusion_at_equal_times(throughput: Option<Ratio>) -> String {
    match throughput {
        Some(ratio) if ratio.is_clear() => {
            let side = if ratio.value > 1.0 { "higher" } else { "lower" };
            format!(
                "A's throughput is {:.1}% {side} than B's. The times to train do not show it, \
                 as they also depend on the work that each run needs.",
                100.0 * (ratio.value - 1.0).abs()
            )
        }
        _ => {
            "These runs cannot tell A from B: the interval of the time ratio includes 1.".to_owned()
        }
    }
}
