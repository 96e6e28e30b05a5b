//! One probe against another, and the answer of a gate.

use trainmark_speed::{GateReport, MaxSlowdown, Pair, Phase, ProbeComparison, Verdict};

use super::compare::brief;
use super::lines::{Lines, row};
use crate::probe_words::{difference, name, probe_conclusion, resources};
use crate::units::{count, time};

/// The table of ops has those that add most to the difference.
const MAX_OPS: usize = 8;

/// The ratio of two probes, where it comes from, and how the probes differ.
pub fn probe_comparison(comparison: &ProbeComparison) -> String {
    let mut lines = Lines::default();
    lines.push(name(comparison.probes[0]));
    for (side, probe) in ["A", "B"].into_iter().zip(comparison.probes) {
        let rate = count(probe.throughput());
        lines.push(format!(
            "  {side}: {rate} samples/s; {} preset, {}",
            probe.preset,
            resources(probe)
        ));
        for warning in &probe.warnings {
            lines.push(format!("     warning: {warning}"));
        }
    }
    lines.push(format!("  throughput, A / B: {}", ratio(comparison.ratio, comparison.interval)));
    if !comparison.ops.is_empty() {
        let mut rows = vec![row(["time of a sample", "A", "B", "A - B", "A / B"])];
        for phase in Phase::ALL {
            rows.extend(times_row(phase.name(), comparison.phase_seconds(phase)));
        }
        rows.push(row(["by op"]));
        let shown =
            comparison.ops.iter().enumerate().filter(|(index, op)| op.explains || *index < MAX_OPS);
        rows.extend(shown.filter_map(|(_, op)| times_row(&op.op, op.seconds)));
        lines.table(&rows, &[1, 2, 3, 4]);
    }
    lines.push(format!("  {}", probe_conclusion(comparison)));
    if !comparison.differences.is_empty() {
        let mut rows = vec![row(["differences", "A", "B"])];
        for (key, [a, b]) in &comparison.differences {
            rows.push(vec![format!("  {key}"), brief(a.as_deref()), brief(b.as_deref())]);
        }
        lines.table(&rows, &[]);
    }
    lines.push(format!("  {}", comparison.probes[0].note));
    lines.push("");
    lines.into_text()
}

/// A row of two times with their difference and their ratio, unless both are 0.
pub(super) fn times_row(name: &str, [a, b]: [f64; 2]) -> Option<Vec<String>> {
    let ratio = if a > 0.0 && b > 0.0 { format!("{:.2}", a / b) } else { "-".to_owned() };
    (a + b > 0.0).then(|| vec![format!("  {name}"), time(a), time(b), time(a - b), ratio])
}

fn ratio(value: f64, interval: Option<[f64; 2]>) -> String {
    match interval {
        Some([low, high]) => format!("{value:.3} ({low:.3} to {high:.3})"),
        None => format!("{value:.3}"),
    }
}

/// One line with a verdict and what it means.
pub fn verdict(verdict: Verdict, limit: MaxSlowdown) -> String {
    match verdict {
        Verdict::Pass => format!("pass: A is at most {limit} slower than B\n"),
        Verdict::Slower => format!("slower: A is more than {limit} slower than B\n"),
        Verdict::Undecided => format!("undecided: A may or may not be within {limit} of B\n"),
    }
}

/// The progress of a gate, without a line's end. `index` counts from 0.
pub fn gate_pair(index: usize, Pair { a, b, .. }: Pair) -> String {
    format!("pair {}: A {}, B {} a second; A / B {:.3}", index + 1, count(a), count(b), a / b)
}

/// The answer of a gate, and what to do if there is none.
pub fn gate(report: &GateReport, limit: MaxSlowdown) -> String {
    let mut lines = Lines::default();
    let Some(value) = report.throughput_ratio else {
        lines.push(format!("  no pair was finished in {}", time(report.seconds)));
        lines.push(
            "  a verdict takes at least six pairs: raise --time-limit, or shorten the commands",
        );
        return verdict(report.verdict, limit) + &lines.into_text();
    };
    lines.push(format!(
        "  throughput, A / B: {}, from {} pairs in {}",
        ratio(value, report.throughput_interval),
        report.pairs,
        time(report.seconds)
    ));
    if report.unit == Some("runs") {
        lines.push("  the logs count no work, so runs of one seed are taken to do the same");
    }
    match (report.verdict, report.seconds_to_go) {
        (Verdict::Slower, _) => lines.push(format!("  best guess: {}", difference(value))),
        (Verdict::Pass, _) if value * limit.lowest_ratio() > 1.0 => lines.push(format!(
            "  best guess: {}; if B is the one to judge, swap --a and --b",
            difference(value)
        )),
        (Verdict::Pass, _) => {}
        (Verdict::Undecided, Some(seconds)) => {
            lines.push(format!("  a verdict would take about {} longer", time(seconds)));
        }
        (Verdict::Undecided, None) => {
            lines
                .push("  the pairs lie evenly round the limit, so a verdict would take far longer");
        }
    }
    verdict(report.verdict, limit) + &lines.into_text()
}
