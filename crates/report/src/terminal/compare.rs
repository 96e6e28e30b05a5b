//! One set against another.

use trainmark_results::{Difference, Ratio, SetComparison, SetReport};

use super::lines::{Lines, row, shortened};
use super::speed::times_row;
use crate::words::{conclusion, duration, failure_note, preset_note, unscaled_note};

const MAX_VALUE_CHARS: usize = 48;

/// The ratios of two sets, what they show, and how the sets differ.
pub fn comparison(comparison: &SetComparison) -> String {
    let [a, b] = comparison.sets;
    let [minutes_of_a, minutes_of_b] = comparison.minutes;
    let mut lines = Lines::default();
    lines.push(&a.benchmark);
    lines.push(format!("  A: {}", side(a, minutes_of_a)));
    lines.push(format!("  B: {}", side(b, minutes_of_b)));
    let rows = [
        row(["", "A / B", "95% interval"]),
        ratio_row("time to train", Some(comparison.time)),
        ratio_row("work to converge", comparison.work),
        ratio_row("throughput", comparison.throughput),
    ];
    lines.table(&rows, &[1]);
    if comparison.paired_runs > 0 {
        lines.push(format!("  {} runs of each are paired by their seeds", comparison.paired_runs));
    }
    if let (Some(of_a), Some(of_b)) = (a.phases(), b.phases()) {
        let mut rows = vec![row(["mean time of a run", "A", "B", "A - B", "A / B"])];
        for ((name, in_a), (_, in_b)) in of_a.named().into_iter().zip(of_b.named()) {
            rows.extend(times_row(name, [in_a, in_b]));
        }
        lines.table(&rows, &[1, 2, 3, 4]);
    }
    lines.push(format!("  {}", conclusion(comparison)));
    if !comparison.is_same_task {
        differences(&mut lines, "task", &comparison.task_differences);
    }
    differences(&mut lines, "hyperparameters", &comparison.hyperparameters);
    differences(&mut lines, "environment", &comparison.environment);
    lines.push("");
    lines.into_text()
}

fn side(set: &SetReport, minutes: f64) -> String {
    let mut remarks = vec![duration(minutes)];
    if let Some(spread) = set.score.spread {
        remarks.push(format!("runs vary by {:.1}%", 100.0 * spread.variation));
    }
    remarks.extend(unscaled_note(set));
    if set.score.provisional {
        remarks.push("provisional".to_owned());
    }
    remarks.extend(failure_note(set));
    remarks.extend(preset_note(set));
    format!("{}: {}", set.path.display(), remarks.join("; "))
}

fn ratio_row(name: &str, ratio: Option<Ratio>) -> Vec<String> {
    match ratio {
        Some(Ratio { value, interval: [low, high], .. }) => {
            row([name, &format!("{value:.3}"), &format!("{low:.3} to {high:.3}")])
        }
        None => row([name, "-", "not logged"]),
    }
}

fn differences(lines: &mut Lines, title: &str, differences: &[Difference]) {
    if differences.is_empty() {
        lines.push(format!("  {title}: no difference"));
        return;
    }
    let mut rows = vec![row([title, "A", "B"])];
    for Difference { key, values: [a, b], .. } in differences {
        rows.push(vec![format!("  {key}"), brief(a.as_deref()), brief(b.as_deref())]);
    }
    lines.table(&rows, &[]);
}

pub(super) fn brief(value: Option<&str>) -> String {
    shortened(value.unwrap_or("-"), MAX_VALUE_CHARS)
}
