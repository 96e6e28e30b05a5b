//! Reference convergence points, and a set's verdict against them.

use trainmark_rcp::{Basis, Comparison, Reference, Summary};
use trainmark_results::RcpReport;

use super::{Lines, figure};

fn basis(comparison: &Comparison) -> String {
    let points = match comparison.basis {
        Basis::Exact => "the point at this batch size".to_owned(),
        Basis::Interpolated { low, high } => format!("interpolated between {low} and {high}"),
        Basis::Smallest(size) => format!("the smallest point in use, at {size}"),
    };
    format!(
        "{points}: mean {}, deviation {}",
        figure(comparison.mean),
        figure(comparison.deviation)
    )
}

fn sizes(points: &[Summary], pruned: bool) -> String {
    let sizes: Vec<_> = points
        .iter()
        .filter(|point| point.pruned == pruned)
        .map(|point| point.batch_size.to_string())
        .collect();
    if sizes.is_empty() { "none".to_owned() } else { sizes.join(", ") }
}

pub(super) fn verdict(lines: &mut Lines, report: &RcpReport) {
    lines.push(format!(
        "  RCP {}: {}",
        if report.passes { "pass" } else { "fail" },
        report.explanation()
    ));
    if let Some((comparison, _)) = report.comparison() {
        lines.push(format!(
            "    {}; normalisation factor {:.4}",
            basis(&comparison),
            report.norm_factor()
        ));
        lines.push(format!(
            "    points in use: {}; pruned: {}",
            sizes(&report.points, false),
            sizes(&report.points, true)
        ));
    }
}

pub fn reference(title: &str, reference: &Reference, batch_size: Option<u64>) -> String {
    let mut lines = Lines::default();
    lines.push(title);
    let mut rows =
        vec![["batch size", "runs", "mean", "deviation", "limit"].map(str::to_owned).to_vec()];
    for point in reference.points() {
        let limit = reference.at(point.batch_size as f64).filter(|_| !point.pruned);
        let limit = limit.map_or("pruned".to_owned(), |comparison| figure(comparison.limit));
        rows.push(vec![
            point.batch_size.to_string(),
            point.runs.to_string(),
            figure(point.mean),
            figure(point.deviation),
            limit,
        ]);
    }
    lines.table(&rows, &[0, 1, 2, 3, 4]);
    match batch_size.map(|size| (size, reference.at(size as f64))) {
        None => {}
        Some((size, None)) => lines
            .push(format!("No RCP covers batch size {size}: a submission has to supply new ones.")),
        Some((size, Some(comparison))) => {
            let Comparison { limit, mean, .. } = comparison;
            lines.push(format!("Batch size {size}, {}.", basis(&comparison)));
            lines.push(format!(
                "The limit is {}: a set whose trimmed mean is lower fails.",
                figure(limit)
            ));
            lines.push(format!(
                "That leaves a margin of {:.2}%, in which the score is multiplied by a factor of up to {:.4}.",
                100.0 * (1.0 - limit / mean),
                comparison.norm_factor(limit)
            ));
        }
    }
    lines.0
}
