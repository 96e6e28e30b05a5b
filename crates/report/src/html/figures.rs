//! The four charts of a set.

use maud::{Markup, html};
use trainmark_compliance::{Evaluation, UNCONVERGED};
use trainmark_results::{CheckedRun, RcpReport, SetReport, Standing};

use super::chart::{Axis, Chart, Point};
use crate::words::{figure, standing_name};

/// Logs do not name their unit of work, but no benchmark takes this many epochs or steps.
const MAX_EPOCHS: f64 = 20_000.0;
/// Runs that are shorter than this are drawn in seconds.
const SHORT_MINUTES: f64 = 2.0;

#[derive(Clone, Copy)]
struct TimeUnit {
    name: &'static str,
    per_minute: f64,
}

impl TimeUnit {
    fn for_set(set: &SetReport) -> Self {
        if set.score.spread.is_some_and(|spread| spread.slowest < SHORT_MINUTES) {
            Self { name: "seconds", per_minute: 60.0 }
        } else {
            Self { name: "minutes", per_minute: 1.0 }
        }
    }
}

fn name(run: &CheckedRun, standing: Standing) -> String {
    format!("{}: {}", run.path.file_name().unwrap_or_default().display(), standing_name(standing))
}

fn runs(set: &SetReport) -> impl Iterator<Item = (&CheckedRun, Standing)> {
    set.runs.iter().zip(set.score.standings.iter().copied())
}

fn evaluations(set: &SetReport) -> impl Iterator<Item = &Evaluation> {
    set.runs.iter().flat_map(|run| &run.curve.evaluations)
}

pub(super) fn all(set: &SetReport) -> Markup {
    let unit = TimeUnit::for_set(set);
    html! {
        (quality_against_time(set, unit))
        (quality_against_work(set))
        (times(set, unit))
        @if let Some(rcp) = &set.rcp {
            (convergence(rcp, work_unit(set)))
        }
    }
}

fn work_unit(set: &SetReport) -> &str {
    if let Some(unit) = set.ruleset.definition().and_then(|definition| definition.work.as_ref()) {
        unit
    } else if evaluations(set).any(|evaluation| evaluation.work > Some(MAX_EPOCHS)) {
        "samples or tokens"
    } else {
        "work, as logged"
    }
}

fn quality_against_time(set: &SetReport, unit: TimeUnit) -> Markup {
    let mut title = unit.name.to_owned();
    if let Some(spread) = set.score.spread
        && evaluations(set).any(|evaluation| evaluation.minutes > 1.05 * spread.slowest)
    {
        title += ", evaluated after the clock stopped";
    }
    quality(set, "Quality against time", &title, |_, it| Some(unit.per_minute * it.minutes))
}

/// Some logs give every evaluation the same `epoch_num`. Theirs are numbered instead.
fn quality_against_work(set: &SetReport) -> Markup {
    let caption = "Quality against work";
    let mut pairs = set.runs.iter().flat_map(|run| run.curve.evaluations.windows(2)).peekable();
    if pairs.peek().is_some() && pairs.all(|pair| pair[0].work == pair[1].work) {
        quality(set, caption, "evaluation", |index, _| Some(index as f64 + 1.0))
    } else {
        quality(set, caption, work_unit(set), |_, evaluation| evaluation.work)
    }
}

struct Curve {
    name: String,
    standing: Standing,
    points: Vec<Point>,
}

/// `along` gives an evaluation's place on the horizontal axis, from its index and itself.
fn quality(
    set: &SetReport,
    caption: &str,
    axis_title: &str,
    along: impl Fn(usize, &Evaluation) -> Option<f64>,
) -> Markup {
    let mut curves = Vec::new();
    for (run, standing) in runs(set) {
        let mut points = Vec::new();
        for (index, evaluation) in run.curve.evaluations.iter().enumerate() {
            points.extend(along(index, evaluation).map(|x| Point { x, y: evaluation.quality }));
        }
        curves.push(Curve { name: name(run, standing), standing, points });
    }
    let target = set.typical_run().and_then(|run| run.curve.target);
    let metric = set.ruleset.definition().map_or("quality", |definition| &definition.metric);
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let chart = Chart {
        x: Axis::over(axis_title, points().map(|point| point.x)),
        y: Axis::over(metric, points().map(|point| point.y).chain(target)),
    };
    let marks = html! {
        @for curve in &curves {
            (chart.curve(standing_name(curve.standing), &curve.name, &curve.points))
        }
        @if let Some(target) = target {
            (chart.level("target", &format!("target {target}"), target))
        }
    };
    chart.figure(caption, "", marks)
}

fn times(set: &SetReport, unit: TimeUnit) -> Markup {
    let time_of = |run: &CheckedRun| Some(unit.per_minute * run.minutes.as_ref().ok()?);
    // The time to train all models of a weak-scaling set is no mean of these.
    let mean = if set.score.weak_scaling.is_none() { set.score.minutes } else { None };
    let score = mean.map(|minutes| unit.per_minute * minutes);
    let longest = set.runs.iter().filter_map(time_of).chain(score).fold(0.0, f64::max);
    let chart = Chart {
        x: Axis::over("", [0.0, set.runs.len() as f64]),
        y: Axis::over(unit.name, [0.0, 1.1 * longest]),
    };
    let bar = |index: usize, run: &CheckedRun, standing| {
        let outcome = match &run.minutes {
            Ok(minutes) => format!("{} {}", figure(unit.per_minute * minutes), unit.name),
            Err(failure) => failure.clone(),
        };
        let bottom_left = Point { x: index as f64 + 0.15, y: 0.0 };
        let top_right = Point { x: index as f64 + 0.85, y: time_of(run).unwrap_or(f64::INFINITY) };
        let title = format!("{}, {outcome}", name(run, standing));
        chart.area(standing_name(standing), &title, bottom_left, top_right)
    };
    let marks = html! {
        @for (index, (run, standing)) in runs(set).enumerate() {
            (bar(index, run, standing))
        }
        @if let Some(score) = score {
            (chart.level("target", &format!("score {}", figure(score)), score))
        }
    };
    chart.figure("Time of each run, in order", "", marks)
}

fn convergence(rcp: &RcpReport, unit: &str) -> Markup {
    let caption = "Convergence against the RCP";
    let Some((reference, mean)) = rcp.comparison() else {
        return html! { figure { figcaption { (caption) } p { (rcp.explanation()) } } };
    };
    let band_bottom = reference.mean - reference.deviation;
    let band_top = reference.mean + reference.deviation;
    let work: Vec<_> = rcp.work.iter().copied().filter(|&work| work != UNCONVERGED).collect();
    let in_view = [band_bottom, band_top, 1.02 * reference.mean, 0.98 * reference.limit];
    let chart = Chart {
        // The left part is kept free for the lines' names.
        x: Axis::over("", [-0.6, 1.0]),
        y: Axis::over(unit, work.iter().copied().chain(in_view)),
    };
    let stripe = |class, name, bottom, top| {
        let bottom_left = Point { x: f64::NEG_INFINITY, y: bottom };
        chart.area(class, name, bottom_left, Point { x: f64::INFINITY, y: top })
    };
    let marks = html! {
        (stripe("band", "the reference's mean, plus and minus one deviation", band_bottom, band_top))
        (stripe("forbidden", "a set whose mean lies here fails", f64::NEG_INFINITY, reference.limit))
        (chart.level("reference", &format!("RCP mean {}", figure(reference.mean)), reference.mean))
        (chart.level("limit", "", reference.limit))
        @for (index, &value) in work.iter().enumerate() {
            @let x = 0.8 * (index as f64 + 0.5) / work.len() as f64;
            (chart.dot("counted", &figure(value), Point { x, y: value }, 2.5))
        }
        @if let Some(mean) = mean {
            @let name = format!("the set's mean: {}", figure(mean));
            (chart.dot("mean", &name, Point { x: 0.95, y: mean }, 5.0))
        }
    };
    let remark = format!(
        "The large dot is the mean of the set, which must stay out of the red: {}.",
        rcp.explanation()
    );
    chart.figure(caption, &remark, marks)
}
