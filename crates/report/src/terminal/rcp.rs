//! Reference convergence points, and a set's verdict against them.

use trainmark_rcp::{Basis, Comparison, Reference, Summary};
use trainmark_results::{RcpReport, SetReport};

use super::lines::{Lines, row};
use crate::words::figure;

/// `at_start` is what the points give as the work of a run that has done none.
fn basis(comparison: &Comparison, at_start: f64) -> String {
    let points = match comparison.basis {
        Basis::Exact => "the point at this batch size".to_owned(),
        Basis::Interpolated { low, high } => format!("interpolated between {low} and {high}"),
        Basis::Smallest(size) => format!("the smallest point in use, at {size}"),
    };
    let mean = figure(comparison.mean - at_start);
    format!("{points}: mean {mean}, deviation {}", figure(comparison.deviation))
}

fn batch_sizes<'a>(points: impl Iterator<Item = &'a Summary>) -> String {
    let sizes: Vec<_> = points.map(|point| point.batch_size.to_string()).collect();
    if sizes.is_empty() { "none".to_owned() } else { sizes.join(", ") }
}

pub(super) fn verdict(lines: &mut Lines, report: &RcpReport) {
    let word = if report.passes { "passed" } else { "failed" };
    lines.push(format!("  convergence check {word}: {}", report.explanation()));
}

pub(super) fn basis_of_verdict(lines: &mut Lines, set: &SetReport, report: &RcpReport) {
    if let Some((comparison, _)) = report.comparison() {
        let basis = basis(&comparison, set.work_at_start());
        let factor = report.norm_factor();
        lines.push(format!("    reference runs (RCP), {basis}; normalisation factor {factor:.4}"));
        let in_use = batch_sizes(report.points.iter().filter(|point| !point.pruned));
        let pruned = batch_sizes(report.points.iter().filter(|point| point.pruned));
        lines.push(format!("    points in use: {in_use}; pruned: {pruned}"));
    }
}

/// A table of a benchmark's points, and the limit that a batch size would be held to.
pub fn reference(title: &str, reference: &Reference, batch_size: Option<u64>) -> String {
    let mut lines = Lines::default();
    lines.push(title);
    let mut rows = vec![row(["batch size", "runs", "mean", "deviation", "limit"])];
    for point in reference.points() {
        let limit = match reference.at(point.batch_size as f64) {
            Some(comparison) if !point.pruned => figure(comparison.limit),
            _ => "pruned".to_owned(),
        };
        rows.push(vec![
            point.batch_size.to_string(),
            point.runs.to_string(),
            figure(point.mean),
            figure(point.deviation),
            limit,
        ]);
    }
    lines.table(&rows, &[0, 1, 2, 3, 4]);
    if let Some(size) = batch_size {
        describe_limit(&mut lines, size, reference.at(size as f64));
    }
    lines.into_text()
}

fn describe_limit(lines: &mut Lines, size: u64, comparison: Option<Comparison>) {
    let Some(comparison) = comparison else {
        lines
            .push(format!("No RCP covers batch size {size}: a submission has to supply new ones."));
        return;
    };
    let Comparison { limit, mean, .. } = comparison;
    lines.push(format!("Batch size {size}, {}.", basis(&comparison, 0.0)));
    lines.push(format!("The limit is {}: a set whose trimmed mean is lower fails.", figure(limit)));
    lines.push(format!(
        "That leaves a margin of {:.2}%, in which the score is multiplied by a factor of up to {:.4}.",
        100.0 * (1.0 - limit / mean),
        comparison.norm_factor(limit)
    ));
}
