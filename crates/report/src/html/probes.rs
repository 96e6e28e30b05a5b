//! The page of `probe`: a machine, its figures side by side, and each benchmark in detail.

use maud::{Markup, html};
use trainmark_speed::{Probe, ProfileRow};

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::document;
use crate::probe_words::{
    OVERVIEW_COLUMNS, caveats, facts, machine, name, overview_row, phase_seconds, resources,
    share_of_update,
};
use crate::units::{count, flops_per_second, percent, time};

/// Ops with a smaller share of an update are folded away.
const SHOWN_SHARE: f64 = 0.01;

/// One self-contained page about probes of one machine. `failures` say what could not be probed.
pub fn probe_page(probes: &[Probe], failures: &[String]) -> String {
    let detected = probes.first().and_then(|probe| probe.machine.as_ref());
    let device = detected.map_or("this machine", |it| it.gpu.as_deref().unwrap_or(&it.cpu));
    let title = format!("Training speed of {device}");
    let body = html! {
        h1 { (title) }
        @if let (Some(detected), Some(first)) = (detected, probes.first()) {
            p { (machine(detected)) @if first.sweep.is_none() { "; " (resources(first)) } }
        }
        p.caveat { @for caveat in caveats(probes) { (sentence(caveat)) " " } }
        @for failure in failures { p.error { (failure) } }
        @for probe in probes {
            @for warning in &probe.warnings { p.warning { (name(probe)) ": " (warning) } }
        }
        (overview(probes))
        div.figures {
            @for points in probes.chunk_by(|a, b| a.benchmark == b.benchmark) { (curve(points)) }
        }
        @for probe in probes { (section(probe)) }
        footer {
            "Made by trainmark " (env!("CARGO_PKG_VERSION"))
            @if let Some(date) = probes.last().and_then(|probe| probe.date.as_ref()) { " at " (date) }
            ". "
            "Samples/s are those of the probed model, with a 95% interval and without the wait for "
            "data. FLOP/s count matrix products and convolutions. The peak was measured on the "
            "same devices. A published figure is that of a tuned submission, usually in 16 bits "
            "or fewer."
        }
    };
    document(&title, body)
}

fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let capital: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    format!("{capital}{}.", letters.as_str())
}

fn overview(probes: &[Probe]) -> Markup {
    html! {
        div.scroll {
            table #probes {
                thead { tr { @for column in OVERVIEW_COLUMNS { th { (column) } } } }
                tbody {
                    @for probe in probes {
                        tr { @for cell in overview_row(probe) { td.number { (cell) } } }
                    }
                }
            }
        }
    }
}

/// Values that are not numbers stand in their order.
fn curve(points: &[Probe]) -> Markup {
    let Some(swept) = &points[0].sweep else { return html! {} };
    let number = |probe: &Probe| probe.sweep.as_ref()?.value.parse::<f64>().ok();
    let numbers: Option<Vec<f64>> = points.iter().map(number).collect();
    let title = match numbers {
        Some(_) => swept.key.clone(),
        None => format!("{}: the values in their order", swept.key),
    };
    let places = numbers.unwrap_or_else(|| (1..=points.len()).map(|place| place as f64).collect());

    let mut marks = Vec::new();
    for (probe, &x) in points.iter().zip(&places) {
        let rate = probe.samples_per_second;
        let [low, high] = probe.samples_per_second_interval.unwrap_or([rate; 2]);
        marks.push((probe, Point { x, y: rate }, [low, high].map(|y| Point { x, y })));
    }
    marks.sort_by(|(_, a, _), (_, b, _)| a.x.total_cmp(&b.x));
    let highest = marks.iter().map(|(_, middle, [_, high])| high.y.min(1.5 * middle.y));
    let chart = Chart {
        x: Axis::over(&title, places),
        y: Axis::over("samples a second", highest.chain([0.0])),
    };
    let line: Vec<_> = marks.iter().map(|(_, middle, _)| *middle).collect();
    let drawn = html! {
        (chart.curve("counted", &points[0].benchmark, &line))
        @for (probe, middle, interval) in &marks {
            (chart.whisker(interval[0], interval[1]))
            (chart.dot("counted", &format!("{}: {}", name(probe), count(middle.y)), *middle, 3.5))
        }
    };
    chart.figure(&format!("{}: speed against {}", points[0].benchmark, swept.key), "", drawn)
}

fn section(probe: &Probe) -> Markup {
    html! {
        section.probe {
            h2 { (name(probe)) }
            p.faint { (probe.preset) " preset, " (count(probe.parameters as f64)) " parameters, " (resources(probe)) }
            div.halves {
                dl { @for (label, text) in facts(probe) { dt { (label) } dd { (text) } } }
                @if !probe.profile.is_empty() { div { (profile(probe)) } }
            }
        }
    }
}

fn profile(probe: &Probe) -> Markup {
    let (shown, folded): (Vec<_>, Vec<_>) =
        probe.profile.iter().partition(|op| share_of_update(probe, op.seconds) >= SHOWN_SHARE);
    html! {
        p.legend {
            @for (phase, seconds) in phase_seconds(probe) {
                span class=(phase.name()) { (phase.name()) " " (percent(share_of_update(probe, seconds))) } " "
            }
        }
        (ops(probe, &shown))
        @if !folded.is_empty() {
            details { summary { (folded.len()) " smaller ones" } (ops(probe, &folded)) }
        }
    }
}

fn ops(probe: &Probe, ops: &[&ProfileRow]) -> Markup {
    html! {
        table.ops {
            @for op in ops {
                @let share = share_of_update(probe, op.seconds);
                tr title=(op.phase.name()) {
                    td { (op.op) }
                    td.bar { span class=(op.phase.name()) style=(format!("width: {:.1}%", 100.0 * share.min(1.0))) {} }
                    td.number { (time(op.seconds)) }
                    td.number { @if let Some(flops) = op.flops { (flops_per_second(flops / op.seconds)) } }
                }
            }
        }
    }
}
