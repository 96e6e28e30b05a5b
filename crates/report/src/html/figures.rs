//! The four charts of a set.

use maud::{Markup, html};
use trainmark_compliance::{Evaluation, UNCONVERGED};
use trainmark_results::{CheckedRun, RcpReport, SetReport, Standing};

use super::axis::Axis;
use super::chart::{Chart, Point};
use crate::units::{TimeUnit, amount};
use crate::words::standing_name;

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
    let unit = TimeUnit::fitting(set.runs.iter().filter_map(|run| run.minutes.clone().ok()));
    html! {
        (quality_against_time(set, unit))
        (quality_against_work(set))
        (times(set, unit))
        @if let Some(rcp) = &set.rcp {
            (convergence(set, rcp))
        }
    }
}

fn work_unit(set: &SetReport) -> String {
    set.about().work_unit.unwrap_or_else(|| "work, as logged".to_owned())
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
        let at_start = set.work_at_start();
        quality(set, caption, &work_unit(set), |_, it| Some(it.work? - at_start))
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
    let metric = set.about().metric;
    let points = || curves.iter().flat_map(|curve| &curve.points);
    let chart = Chart {
        x: Axis::over(axis_title, points().map(|point| point.x)),
        y: Axis::over(&metric, points().map(|point| point.y).chain(target)),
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
            Ok(minutes) => unit.show(*minutes),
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
        @if let Some(minutes) = mean {
            (chart.level("target", &format!("score {}", unit.show(minutes)), unit.per_minute * minutes))
        }
    };
    chart.figure("Time of each run, in order", "", marks)
}

fn convergence(set: &SetReport, rcp: &RcpReport) -> Markup {
    let caption = "Work beside the reference's (RCP)";
    let Some((reference, mean)) = rcp.comparison() else {
        return html! { figure { figcaption { (caption) } p { (rcp.explanation()) } } };
    };
    let unit = work_unit(set);
    let done = |work: f64| work - set.work_at_start();
    let expected = done(reference.mean);
    let limit = done(reference.limit);
    let band_bottom = expected - reference.deviation;
    let band_top = expected + reference.deviation;
    let converged = rcp.work.iter().copied().filter(|&work| work != UNCONVERGED);
    let work: Vec<_> = converged.map(done).collect();
    let in_view = [band_bottom, band_top, 1.02 * expected, 0.98 * limit];
    let chart = Chart {
        // The left part is kept free for the lines' names.
        x: Axis::over("", [-0.6, 1.0]),
        y: Axis::over(&unit, work.iter().copied().chain(in_view)),
    };
    let stripe = |class, name, bottom, top| {
        let bottom_left = Point { x: f64::NEG_INFINITY, y: bottom };
        chart.area(class, name, bottom_left, Point { x: f64::INFINITY, y: top })
    };
    let marks = html! {
        (stripe("band", "the reference's mean, plus and minus one deviation", band_bottom, band_top))
        (stripe("forbidden", "a set whose mean lies here fails", f64::NEG_INFINITY, limit))
        (chart.level("reference", &format!("reference {}", amount(expected)), expected))
        (chart.level("limit", "", limit))
        @for (index, &value) in work.iter().enumerate() {
            @let x = 0.8 * (index as f64 + 0.5) / work.len() as f64;
            (chart.dot("counted", &amount(value), Point { x, y: value }, 2.5))
        }
        @if let Some(mean) = mean.map(done) {
            @let name = format!("the set's mean: {}", amount(mean));
            (chart.dot("mean", &name, Point { x: 0.95, y: mean }, 5.0))
        }
    };
    let remark = format!(
        "The large dot is the mean of the set, which must stay out of the red: {}.",
        rcp.explanation()
    );
    chart.figure(caption, &remark, marks)
}
