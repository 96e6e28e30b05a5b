//! The four charts of a set.

use maud::{Markup, html};
use trainmark_compliance::{Evaluation, UNCONVERGED};
use trainmark_results::{CheckedRun, RcpReport, SetReport, Standing};

use super::chart::{Axis, Chart};
use crate::terminal::{figure, standing_name};

/// Logs do not name their unit of work, but no benchmark takes this many epochs or steps.
const MAX_EPOCHS: f64 = 20_000.0;

fn name(run: &CheckedRun, standing: Standing) -> String {
    format!("{}: {}", run.path.file_name().unwrap_or_default().display(), standing_name(standing))
}

fn runs(set: &SetReport) -> impl Iterator<Item = (&CheckedRun, Standing)> {
    set.runs.iter().zip(set.score.standings.iter().copied())
}

pub(super) fn all(set: &SetReport) -> Markup {
    let is_short = set.score.spread.is_some_and(|spread| spread.slowest < 2.0);
    let (time_unit, per_minute) = if is_short { ("seconds", 60.0) } else { ("minutes", 1.0) };
    let evaluations = || set.runs.iter().flat_map(|run| &run.curve.evaluations);
    let counts_samples = evaluations().any(|point| point.work > Some(MAX_EPOCHS));
    let defined_unit = set.ruleset.definition().and_then(|definition| definition.work.as_deref());
    let work_unit = match defined_unit {
        Some(unit) => unit,
        None if counts_samples => "samples or tokens",
        None => "work, as logged",
    };
    let is_off_clock = set
        .score
        .spread
        .is_some_and(|spread| evaluations().any(|point| point.minutes > 1.05 * spread.slowest));
    let logged_time = if is_off_clock {
        format!("{time_unit}, evaluated after the clock stopped")
    } else {
        time_unit.to_owned()
    };
    // Some logs give every evaluation the same `epoch_num`.
    let mut pairs = set.runs.iter().flat_map(|run| run.curve.evaluations.windows(2)).peekable();
    let work_moves = pairs.peek().is_none() || pairs.any(|pair| pair[0].work != pair[1].work);
    html! {
        (quality(set, "Quality against time", &logged_time, |_, point| Some(per_minute * point.minutes)))
        @if work_moves {
            (quality(set, "Quality against work", work_unit, |_, point| point.work))
        } @else {
            (quality(set, "Quality against work", "evaluation", |index, _| Some(index as f64 + 1.0)))
        }
        (times(set, time_unit, per_minute))
        @if let Some(rcp) = &set.rcp { (convergence(rcp, work_unit)) }
    }
}

fn quality(
    set: &SetReport,
    caption: &str,
    unit: &str,
    along: impl Fn(usize, &Evaluation) -> Option<f64>,
) -> Markup {
    let points = |run: &CheckedRun| {
        let evaluations = run.curve.evaluations.iter().enumerate();
        Vec::from_iter(
            evaluations.filter_map(|(index, point)| Some([along(index, point)?, point.quality])),
        )
    };
    let curves: Vec<_> = runs(set).map(|(run, standing)| (run, standing, points(run))).collect();
    let target = set.typical_run().and_then(|run| run.curve.target);
    let values = |axis: usize| {
        curves.iter().flat_map(move |(_, _, points)| points.iter().map(move |point| point[axis]))
    };
    let metric = set.ruleset.definition().map_or("quality", |definition| &definition.metric);
    let chart = Chart([Axis::over(unit, values(0)), Axis::over(metric, values(1).chain(target))]);
    chart.figure(caption, "", html! {
        @for (run, standing, points) in &curves { (chart.curve(standing_name(*standing), &name(run, *standing), points)) }
        @if let Some(target) = target { (chart.level("target", &format!("target {target}"), target)) }
    })
}

fn times(set: &SetReport, unit: &str, per_minute: f64) -> Markup {
    let time = |run: &CheckedRun| run.minutes.as_ref().ok().map(|minutes| per_minute * minutes);
    let score = set
        .score
        .minutes
        .filter(|_| set.score.weak_scaling.is_none())
        .map(|minutes| per_minute * minutes);
    let longest = set.runs.iter().filter_map(time).chain(score).fold(0.0, f64::max);
    let chart = Chart([
        Axis::over("", [0.0, set.runs.len() as f64]),
        Axis::over(unit, [0.0, 1.1 * longest]),
    ]);
    chart.figure("Time of each run, in order", "", html! {
        @for (index, (run, standing)) in runs(set).enumerate() {
            @let outcome = run.minutes.as_ref().map_or_else(String::clone, |minutes| format!("{} {unit}", figure(per_minute * minutes)));
            @let corners = ([index as f64 + 0.15, 0.0], [index as f64 + 0.85, time(run).unwrap_or(f64::INFINITY)]);
            (chart.area(standing_name(standing), &format!("{}, {outcome}", name(run, standing)), corners.0, corners.1))
        }
        @if let Some(score) = score { (chart.level("target", &format!("score {}", figure(score)), score)) }
    })
}

fn convergence(rcp: &RcpReport, unit: &str) -> Markup {
    let Some((comparison, mean)) = rcp.comparison() else {
        return html! { figure { figcaption { "Convergence against the RCP" } p { (rcp.explanation()) } } };
    };
    let band = [comparison.mean - comparison.deviation, comparison.mean + comparison.deviation];
    let work: Vec<_> = rcp.work.iter().copied().filter(|&work| work != UNCONVERGED).collect();
    let reach =
        [band[0], band[1], comparison.limit, 1.02 * comparison.mean, 0.98 * comparison.limit];
    // The left part is kept free for the lines' names.
    let chart =
        Chart([Axis::over("", [-0.6, 1.0]), Axis::over(unit, work.iter().copied().chain(reach))]);
    let (far, near) = (f64::INFINITY, f64::NEG_INFINITY);
    let remark = format!(
        "The large dot is the mean of the set, which must stay out of the red: {}.",
        rcp.explanation()
    );
    chart.figure("Convergence against the RCP", &remark, html! {
        (chart.area("band", "the reference's mean, plus and minus one deviation", [near, band[0]], [far, band[1]]))
        (chart.area("forbidden", "a set whose mean lies here fails", [near, near], [far, comparison.limit]))
        (chart.level("reference", &format!("RCP mean {}", figure(comparison.mean)), comparison.mean))
        (chart.level("limit", "", comparison.limit))
        @for (index, &value) in work.iter().enumerate() {
            (chart.dot("counted", &figure(value), [0.8 * (index as f64 + 0.5) / work.len() as f64, value], 2.5))
        }
        @if let Some(mean) = mean { (chart.dot("mean", &format!("the set's mean: {}", figure(mean)), [0.95, mean], 5.0)) }
    })
}
