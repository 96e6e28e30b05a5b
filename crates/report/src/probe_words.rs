//! The phrases about probes that the terminal and the page share.

use serde_json::Value;
use trainmark_speed::{Bound, Machine, Phase, Probe, ProbeComparison, Reason, Reduction};

use crate::units::{bytes, count, digits, flops_per_second, percent, time};

/// The columns of a table with a row for each probe.
pub(crate) const OVERVIEW_COLUMNS: [&str; 8] = [
    "benchmark",
    "samples/s",
    "FLOP/s",
    "of peak",
    "memory",
    "projected time",
    "beside published",
    "bound by",
];

pub(crate) fn overview_row(probe: &Probe) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let beside =
        probe.published.as_ref().map(|it| format!("{} {}", times(it.ratio), it.accelerator));
    vec![
        name(probe),
        rate_with_margin(probe),
        or_dash(probe.flops_per_second.map(flops_per_second)),
        or_dash(probe.peak_share.map(percent)),
        or_dash(probe.peak_gpu_memory_bytes.or(probe.peak_memory_bytes).map(bytes)),
        or_dash(probe.projection.as_ref().map(|projection| time(60.0 * projection.minutes))),
        or_dash(beside),
        or_dash(probe.bound.map(|bound| bound_name(bound).to_owned())),
    ]
}

/// The benchmark, with its place in a sweep.
pub(crate) fn name(probe: &Probe) -> String {
    match &probe.sweep {
        Some(point) => format!("{} {}={}", probe.benchmark, point.key, point.value),
        None => probe.benchmark.clone(),
    }
}

pub(crate) fn resources(probe: &Probe) -> String {
    let Probe { kernels, threads, ranks, .. } = probe;
    let each = if *ranks > 1 { format!(" in each of {ranks} ranks") } else { String::new() };
    format!("{kernels} kernels on {threads} threads{each}")
}

pub(crate) fn machine(machine: &Machine) -> String {
    let mut parts = vec![machine.cpu.clone(), format!("{} cores", machine.cores)];
    parts.extend(machine.memory_bytes.map(bytes));
    parts.extend(machine.gpu.clone());
    parts.join(", ")
}

fn rate_with_margin(probe: &Probe) -> String {
    let rate = count(probe.samples_per_second);
    match probe.samples_per_second_interval {
        Some([_, high]) => format!("{rate} ±{}", percent(high / probe.samples_per_second - 1.0)),
        None => rate,
    }
}

/// Such as `1/250 of one` or `3.20 × one`.
fn times(ratio: f64) -> String {
    if ratio < 0.1 {
        format!("1/{} of one", count(1.0 / ratio))
    } else {
        format!("{} × one", digits(ratio))
    }
}

fn bound_name(bound: Bound) -> &'static str {
    match bound {
        Bound::Arithmetic => "arithmetic",
        Bound::Memory => "memory traffic",
        Bound::Data => "data",
        Bound::Communication => "communication",
        Bound::Evaluation => "evaluation",
        _ => "unknown",
    }
}

fn bound_meaning(bound: Bound) -> &'static str {
    match bound {
        Bound::Arithmetic => "more or faster cores would help",
        Bound::Memory => {
            "most time goes to passes over memory, and to ops too small to fill the device"
        }
        Bound::Data => "the loaders do not keep up, so more cores on the host would help",
        Bound::Communication => "much time goes to the collectives, and to waiting for other ranks",
        Bound::Evaluation => "a whole run would spend most of its time evaluating",
        _ => "the GPU is far from its peak, and --profile says why",
    }
}

/// What a probe found, as a label and a phrase each.
pub(crate) fn facts(probe: &Probe) -> Vec<(&'static str, String)> {
    let mut facts = vec![("speed", speed(probe))];
    if let (Some(achieved), Some(peak)) = (probe.flops_per_second, probe.peak_flops_per_second) {
        let [share, achieved_text] = [percent(achieved / peak), flops_per_second(achieved)];
        let mut text =
            format!("{achieved_text}, {share} of the measured peak of {}", flops_per_second(peak));
        if achieved > peak {
            text += "; convolutions are counted the direct way, and computed with fewer";
        }
        facts.push(("arithmetic", text));
    }
    let wait_share = probe.data_wait_seconds / (probe.step_seconds + probe.data_wait_seconds);
    let wait =
        format!("{} an update, {} of the time", time(probe.data_wait_seconds), percent(wait_share));
    facts.push(("wait for data", wait));
    let mut memory = probe.peak_memory_bytes.map_or("unknown".to_owned(), bytes);
    if let Some(on_gpu) = probe.peak_gpu_memory_bytes {
        memory += &format!(", and {} on the GPU", bytes(on_gpu));
    }
    facts.push(("peak memory", memory));
    if let Some(bound) = probe.bound {
        facts.push(("bound by", format!("{}: {}", bound_name(bound), bound_meaning(bound))));
    }
    facts.extend(probe.reductions.iter().map(|reduction| ("reduced", reduced(reduction))));
    facts.extend(projected_facts(probe));
    facts
}

fn speed(probe: &Probe) -> String {
    let interval = match probe.samples_per_second_interval {
        Some([low, high]) => format!(" ({} to {})", count(low), count(high)),
        None => String::new(),
    };
    let rate = count(probe.samples_per_second);
    format!(
        "{rate} samples/s{interval}; {} an update, the median of {}",
        time(probe.step_seconds),
        probe.steps
    )
}

fn projected_facts(probe: &Probe) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    if let Some(slice) = probe.evaluation {
        let [own, whole] = [slice.seconds, slice.projected_seconds].map(time);
        facts.push(("evaluation", format!("{own} for a slice, so {whole} for the official set")));
    }
    if let Some(projection) = &probe.projection {
        let mut text = format!(
            "{} for the reference's mean of {} samples",
            time(60.0 * projection.minutes),
            count(projection.samples)
        );
        if let Some(minutes) = projection.evaluation_minutes {
            text += &format!(", {} of it evaluation", percent(minutes / projection.minutes));
        }
        facts.push(("projected time to train", text));
    }
    if let Some(published) = &probe.published {
        let text = format!(
            "{} {}, which took {} samples/s ({})",
            times(published.ratio),
            published.accelerator,
            count(published.samples_per_second),
            published.source
        );
        facts.push(("projected speed", text));
    }
    facts
}

fn reduced(Reduction { key, from, to, reason }: &Reduction) -> String {
    let reason = match reason {
        Reason::Memory => "to fit the memory",
        Reason::Time => "to fit the probe's time",
    };
    format!("{key} from {} to {}, {reason}", brief(from), brief(to))
}

/// A long list of numbers is given by its largest.
fn brief(value: &Value) -> String {
    const MAX_LISTED: usize = 4;
    if let Some(items) = value.as_array().filter(|items| items.len() > MAX_LISTED)
        && let Some(largest) = items.iter().filter_map(Value::as_f64).reduce(f64::max)
    {
        return format!("at most {}", count(largest));
    }
    value.to_string()
}

/// The sentences that go under any probes, each once.
pub(crate) fn caveats(probes: &[Probe]) -> Vec<&str> {
    let mut notes = Vec::new();
    for probe in probes {
        let of_projection = probe.projection.iter().map(|projection| projection.note.as_str());
        for note in [probe.note.as_str()].into_iter().chain(of_projection) {
            if !notes.contains(&note) {
                notes.push(note);
            }
        }
    }
    notes
}

/// The share of an update with its wait that so many seconds are.
pub(crate) fn share_of_update(probe: &Probe, seconds: f64) -> f64 {
    seconds / (probe.step_seconds + probe.data_wait_seconds)
}

/// The phases that the profile has, with their seconds.
pub(crate) fn phase_seconds(probe: &Probe) -> Vec<(Phase, f64)> {
    let mut phases = Vec::new();
    for phase in Phase::ALL {
        let rows = probe.profile.iter().filter(|row| row.phase == phase);
        phases.extend(rows.map(|row| row.seconds).reduce(|a, b| a + b).map(|sum| (phase, sum)));
    }
    phases
}

/// Such as `A is 12% slower than B`. Slower means that the same work takes so much longer.
pub(crate) fn difference(ratio: f64) -> String {
    let side = if ratio < 1.0 { "slower" } else { "faster" };
    match ratio.max(1.0 / ratio) {
        // From here on, the percentage would be printed as 100.0.
        factor if factor >= 1.9995 => format!("A is {} times {side} than B", digits(factor)),
        factor => format!("A is {:.1}% {side} than B", 100.0 * (factor - 1.0)),
    }
}

/// What a comparison of two probes shows, in a few sentences.
pub(crate) fn probe_conclusion(comparison: &ProbeComparison) -> String {
    let is_clear = comparison.interval.is_none_or(|[low, high]| low > 1.0 || high < 1.0);
    let mut sentences = Vec::new();
    if !comparison.is_same_work {
        let warning =
            "A and B are not the same model, so these figures do not compare two machines.";
        sentences.push(warning.to_owned());
    }
    if is_clear {
        sentences.push(format!("{}.", difference(comparison.ratio)));
    } else {
        sentences.push("These probes cannot tell A from B: the interval includes 1.".to_owned());
    }

    let mut named = Vec::new();
    for change in comparison.ops.iter().filter(|change| change.explains) {
        let [in_a, in_b] = change.seconds.map(time);
        named.push(format!("`{}` takes {in_a} a sample in A, and {in_b} in B", change.op));
    }
    if !named.is_empty() {
        sentences.push(format!("What stands out: {}.", named.join("; ")));
    } else if is_clear && comparison.ops.is_empty() {
        sentences.push("Probe both with --profile to see in which op.".to_owned());
    } else if is_clear {
        sentences.push("No op stands out from the others.".to_owned());
    }
    sentences.join(" ")
}
