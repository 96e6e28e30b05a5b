//! The pages of `compare`: what the ratios show, and how the two sides differ.

use maud::{Markup, html};
use trainmark_results::{Difference, Ratio, SetComparison, SetReport};
use trainmark_speed::{Phase, ProbeComparison};

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::paths::Paths;
use super::{document, tag, verdict};
use crate::probe_words::{name, probe_conclusion, resources};
use crate::units::{TimeUnit, rate, time};
use crate::words::{conclusion, hardware, preset_note, target_of, unscaled_note};

/// Each side's name, and the class that gives it its colour.
const SIDES: [(&str, &str); 2] = [("A", "colour-0"), ("B", "colour-1")];

/// One self-contained page about sets of runs. `notes` say what could not be compared, or give the
/// verdict of a limit.
pub fn comparison_page(comparisons: &[SetComparison], notes: &[String]) -> String {
    let paths = Paths::of(comparisons.iter().flat_map(|comparison| comparison.sets));
    let sections = html! { @for comparison in comparisons { (of_sets(comparison, &paths)) } };
    let footer = "Time to train is the work to converge divided by the throughput. \
                  An interval holds 95% of the ratios of resampled runs.";
    page("Time to train: A against B", notes, &paths, sections, footer)
}

/// As [`comparison_page`], about probes.
pub fn probe_comparison_page(comparisons: &[ProbeComparison], notes: &[String]) -> String {
    let paths = Paths::default();
    let sections = html! { @for comparison in comparisons { (of_probes(comparison, &paths)) } };
    let footer =
        "A probe is not an MLPerf result. Its interval knows only the noise within each probe.";
    page("Training speed: A against B", notes, &paths, sections, footer)
}

fn page(title: &str, notes: &[String], paths: &Paths, sections: Markup, footer: &str) -> String {
    let body = html! {
        h1 { (title) }
        @for note in notes { p.caveat { (paths.scrub(note)) } }
        (sections)
        footer { (footer) " Made by trainmark " (env!("CARGO_PKG_VERSION")) "." }
    };
    document(title, body)
}

fn of_sets(comparison: &SetComparison, paths: &Paths) -> Markup {
    let [a, b] = comparison.sets;
    let unit = TimeUnit::fitting(comparison.minutes);
    let measured = |name, ratio: Option<Ratio>| {
        Some(Measured { name, value: ratio?.value, interval: Some(ratio?.interval) })
    };
    let ratios = [
        measured("time to train", Some(comparison.time)),
        measured("work to converge", comparison.work),
        measured("throughput", comparison.throughput),
    ];
    html! {
        section.board {
            h2 { (a.benchmark) }
            p.headline { (conclusion(comparison)) }
            table {
                @for (index, (side, class)) in SIDES.into_iter().enumerate() {
                    tr {
                        th.legend { span class=(class) { (side) } }
                        td { (system(comparison.sets[index], paths)) }
                        td.number { (unit.show(comparison.minutes[index])) }
                        td.verdict { (verdict(comparison.sets[index].passes())) }
                    }
                }
            }
            div.figures {
                (ratio_chart(&Vec::from_iter(ratios.into_iter().flatten())))
                (run_times(comparison.sets, unit))
                @if a.about().metric == b.about().metric { (curves(comparison.sets, unit)) }
            }
            (differences("The task", &comparison.task_differences, paths))
            (differences("Hyperparameters", &comparison.hyperparameters, paths))
            (differences("Environment", &comparison.environment, paths))
        }
    }
}

fn system(set: &SetReport, paths: &Paths) -> Markup {
    html! {
        (set.organisation()) ", " (set.system_name())
        small {
            (hardware(set)) " · " (set.ruleset.title()) " · " (paths.short(&set.path))
            @if let Some(note) = unscaled_note(set) { (tag(&note)) }
            @if set.score.provisional { (tag("provisional")) }
            @if let Some(note) = preset_note(set) { (tag(&note)) }
        }
    }
}

/// A ratio of A to B.
struct Measured<'a> {
    name: &'a str,
    value: f64,
    interval: Option<[f64; 2]>,
}

fn ratio_chart(ratios: &[Measured]) -> Markup {
    let ends = ratios.iter().flat_map(|ratio| ratio.interval.unwrap_or([ratio.value; 2]));
    let chart = Chart {
        x: Axis::logarithmic("A divided by B", ends.chain([1.0])),
        y: Axis::over("", [0.0, ratios.len() as f64]),
    };
    let marks = html! {
        g.equal { (chart.whisker(Point { x: 1.0, y: 0.0 }, Point { x: 1.0, y: f64::INFINITY })) }
        @for (index, ratio) in ratios.iter().rev().enumerate() {
            @let y = index as f64 + 0.35;
            @let [low, high] = ratio.interval.unwrap_or([ratio.value; 2]);
            @let label = format!("{}: {:.3} ({low:.3} to {high:.3})", ratio.name, ratio.value);
            g.interval { (chart.whisker(Point { x: low, y }, Point { x: high, y })) }
            (chart.dot("mean", &label, Point { x: ratio.value, y }, 3.5))
            (chart.caption_above(&label, y))
        }
    };
    chart.figure(
        "Ratios, with their 95% intervals",
        "An interval that crosses 1 shows no difference.",
        marks,
    )
}

fn run_times(sets: [&SetReport; 2], unit: TimeUnit) -> Markup {
    let minutes = |set: &SetReport| {
        Vec::from_iter(set.runs.iter().filter_map(|run| run.minutes.clone().ok()))
    };
    let times = sets.map(minutes);
    let chart = Chart {
        x: Axis::over("", [0.0, 2.0]),
        y: Axis::over(
            unit.name,
            times.iter().flatten().map(|it| it * unit.per_minute).chain([0.0]),
        ),
    };
    let marks = html! {
        @for (side, ((name, class), times)) in SIDES.into_iter().zip(&times).enumerate() {
            @for (index, &time) in times.iter().enumerate() {
                @let x = side as f64 + 0.15 + 0.7 * (index as f64 + 0.5) / times.len() as f64;
                (chart.dot(class, &format!("{name}: {}", unit.show(time)), Point { x, y: time * unit.per_minute }, 3.0))
            }
        }
    };
    chart.figure("Time of each run that converged", "", marks)
}

fn curves(sets: [&SetReport; 2], unit: TimeUnit) -> Markup {
    let mut curves = Vec::new();
    for (side, set) in SIDES.into_iter().zip(sets) {
        for run in &set.runs {
            let evaluations = run.curve.evaluations.iter();
            let points =
                evaluations.map(|it| Point { x: it.minutes * unit.per_minute, y: it.quality });
            curves.push((side, Vec::from_iter(points)));
        }
    }
    let metric = sets[0].about().metric;
    let points = || curves.iter().flat_map(|(_, points)| points);
    let chart = Chart {
        x: Axis::over(unit.name, points().map(|point| point.x)),
        y: Axis::over(&metric, points().map(|point| point.y)),
    };
    let marks =
        html! { @for ((name, class), points) in &curves { (chart.curve(class, name, points)) } };
    chart.figure("Quality against time", &format!("A's target: {}.", target_of(sets[0])), marks)
}

fn differences(title: &str, differences: &[Difference], paths: &Paths) -> Markup {
    let rows: Vec<_> = differences.iter().map(|it| (it.key.as_str(), &it.values)).collect();
    table_of_differences(title, &rows, paths)
}

fn table_of_differences(
    title: &str,
    rows: &[(&str, &[Option<String>; 2])],
    paths: &Paths,
) -> Markup {
    html! {
        @if !rows.is_empty() {
            details open {
                summary { (title) ": " (rows.len()) " different" }
                table.differences.settings {
                    thead { tr { th {} th { "A" } th { "B" } } }
                    @for (key, values) in rows {
                        tr {
                            td { (key) }
                            @for value in *values { td { (paths.scrub(value.as_deref().unwrap_or("–"))) } }
                        }
                    }
                }
            }
        }
    }
}

fn of_probes(comparison: &ProbeComparison, paths: &Paths) -> Markup {
    let ratio =
        Measured { name: "throughput", value: comparison.ratio, interval: comparison.interval };
    let differences: Vec<_> =
        comparison.differences.iter().map(|(key, values)| (key.as_str(), values)).collect();
    html! {
        section.board {
            h2 { (name(comparison.probes[0])) }
            p.headline { (probe_conclusion(comparison)) }
            table {
                @for ((side, class), probe) in SIDES.into_iter().zip(comparison.probes) {
                    tr {
                        th.legend { span class=(class) { (side) } }
                        td {
                            (probe.preset) " preset, " (resources(probe))
                            @for warning in &probe.warnings { small.warning { (paths.scrub(warning)) } }
                        }
                        td.number { (rate(probe.throughput())) " samples/s" }
                    }
                }
            }
            div.figures { (ratio_chart(&[ratio])) }
            @if !comparison.ops.is_empty() { (profiles(comparison)) }
            (table_of_differences("Settings and machines", &differences, paths))
        }
    }
}

fn profiles(comparison: &ProbeComparison) -> Markup {
    let row = |name: &str, [a, b]: [f64; 2]| {
        html! {
            @if a + b > 0.0 {
                tr { td { (name) } @for seconds in [a, b, a - b] { td.number { (time(seconds)) } } }
            }
        }
    };
    html! {
        table.differences {
            thead { tr { th { "Time of a sample" } th.number { "A" } th.number { "B" } th.number { "A − B" } } }
            tbody { @for phase in Phase::ALL { (row(phase.name(), comparison.phase_seconds(phase))) } }
            thead { tr { th colspan="4" { "By op" } } }
            tbody { @for op in &comparison.ops { (row(&op.op, op.seconds)) } }
        }
    }
}
