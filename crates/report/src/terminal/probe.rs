//! Probes: one in detail, and several at a glance.

use trainmark_speed::Probe;

use super::lines::{Lines, row};
use crate::probe_words::{
    OVERVIEW_COLUMNS, caveats, facts, machine, name, overview_row, phase_seconds, resources,
    share_of_update,
};
use crate::units::{count, flops_per_second, percent, time};

/// The characters of the longest bar.
const BAR_WIDTH: f64 = 40.0;

/// All that one probe found. `with_profile` adds its ops, if it has them.
pub fn probe(probe: &Probe, with_profile: bool) -> String {
    let mut lines = Lines::default();
    lines.push(format!("{} {}, {}", name(probe), probe.preset, resources(probe)));
    let rows: Vec<_> = facts(probe).iter().map(|(label, text)| row([label, text])).collect();
    lines.table(&rows, &[]);
    if with_profile && !probe.profile.is_empty() {
        lines.push("");
        profile(&mut lines, probe);
    }
    for warning in &probe.warnings {
        lines.push(format!("  warning: {warning}"));
    }
    lines.push("");
    lines.into_text()
}

fn profile(lines: &mut Lines, probe: &Probe) {
    let share = |seconds| percent(share_of_update(probe, seconds));
    let mut rows = vec![row(["op", "phase", "time", "share", "calls", "FLOP/s"])];
    for op in &probe.profile {
        let rate = op.flops.map(|flops| flops_per_second(flops / op.seconds)).unwrap_or_default();
        let calls = op.calls.to_string();
        rows.push(row([
            &op.op,
            op.phase.name(),
            &time(op.seconds),
            &share(op.seconds),
            &calls,
            &rate,
        ]));
    }
    lines.table(&rows, &[2, 3, 4, 5]);

    let phases = phase_seconds(probe);
    let parts: Vec<_> = phases
        .iter()
        .map(|(phase, seconds)| format!("{} {}", phase.name(), share(*seconds)))
        .collect();
    let all = share(phases.iter().map(|(_, seconds)| seconds).sum());
    lines.push(format!("  {}; together {all} of an update", parts.join(", ")));
}

/// What follows the last probe: a table of several, the curve of a sweep, and the caveats.
pub fn probes_at_a_glance(probes: &[Probe]) -> String {
    let mut lines = Lines::default();
    if let Some(detected) = probes.first().and_then(|probe| probe.machine.as_ref()) {
        lines.push(format!("on {}", machine(detected)));
    }
    if probes.len() > 1 {
        let mut rows = vec![row(OVERVIEW_COLUMNS)];
        rows.extend(probes.iter().map(overview_row));
        lines.table(&rows, &[1, 2, 3, 4, 5]);
        let disturbed: Vec<_> =
            probes.iter().filter(|it| !it.warnings.is_empty()).map(name).collect();
        if !disturbed.is_empty() {
            lines.push(format!(
                "  warning: the machine was not steady for {}",
                disturbed.join(", ")
            ));
        }
    }
    for points in probes.chunk_by(|a, b| a.benchmark == b.benchmark) {
        curve(&mut lines, points);
    }
    for caveat in caveats(probes) {
        lines.push(caveat);
    }
    lines.into_text()
}

fn curve(lines: &mut Lines, points: &[Probe]) {
    let first = &points[0];
    let Some(swept) = &first.sweep else { return };
    let fastest = points.iter().map(|probe| probe.samples_per_second).fold(0.0, f64::max);
    let mut rows = vec![row([&swept.key, "samples/s", "speed-up", &first.benchmark])];
    for probe in points {
        let rate = probe.samples_per_second;
        let bar = "█".repeat((BAR_WIDTH * rate / fastest).ceil() as usize);
        let value = probe.sweep.as_ref().map_or("", |point| &point.value);
        rows.push(row([
            value,
            &count(rate),
            &format!("{:.2}", rate / first.samples_per_second),
            &bar,
        ]));
    }
    lines.push("");
    lines.table(&rows, &[0, 1, 2]);
    lines.push("");
}
