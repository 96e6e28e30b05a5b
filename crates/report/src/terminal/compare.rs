//! One set against another.

use trainmark_results::{Difference, Ratio, SetComparison};

use super::{Lines, duration, preset_note};

const MAX_VALUE_CHARS: usize = 48;

pub(crate) fn conclusion(comparison: &SetComparison) -> String {
    let SetComparison { time, work, throughput, .. } = *comparison;
    if !comparison.is_same_task {
        return "A and B have different targets, presets or data, so these ratios do not compare two systems.".to_owned();
    }
    if !time.is_clear() {
        return "These runs cannot tell A from B: the interval of the time ratio includes 1."
            .to_owned();
    }
    let is_slower = time.value > 1.0;
    let explains = |ratio: Option<Ratio>, above_one| {
        ratio.is_some_and(|ratio| ratio.is_clear() && (ratio.value > 1.0) == above_one)
    };
    let (side, amount, rate) =
        if is_slower { ("slower", "more", "lower") } else { ("faster", "less", "higher") };
    let cause = match (explains(work, is_slower), explains(throughput, !is_slower)) {
        (true, true) => format!("it needs {amount} work to converge, and its throughput is {rate}"),
        (true, false) => format!("it needs {amount} work to converge"),
        (false, true) => format!("its throughput is {rate}"),
        (false, false) => "the logs do not show whether work or throughput is the cause".to_owned(),
    };
    format!("A is {side} than B: {cause}.")
}

fn differences(lines: &mut Lines, title: &str, differences: &[Difference]) {
    if differences.is_empty() {
        return lines.push(format!("  {title}: no difference"));
    }
    let brief = |value: &Option<String>| match value
        .as_ref()
        .map(|text| (text, text.char_indices().nth(MAX_VALUE_CHARS)))
    {
        None => "-".to_owned(),
        Some((text, None)) => text.clone(),
        Some((text, Some((end, _)))) => format!("{}…", &text[..end]),
    };
    let row = |Difference { key, values, .. }: &Difference| {
        vec![format!("  {key}"), brief(&values[0]), brief(&values[1])]
    };
    let header = [title, "A", "B"].map(str::to_owned).to_vec();
    lines.table(&Vec::from_iter([header].into_iter().chain(differences.iter().map(row))), &[]);
}

pub fn comparison(comparison: &SetComparison) -> String {
    let mut lines = Lines::default();
    lines.push(&comparison.sets[0].benchmark);
    for ((name, set), minutes) in ["A", "B"].iter().zip(comparison.sets).zip(comparison.minutes) {
        let spread =
            set.score.spread.map(|spread| format!("runs vary by {:.1}%", 100.0 * spread.variation));
        let provisional = set.score.provisional.then(|| "provisional".to_owned());
        let remarks = [Some(duration(minutes)), spread, provisional, preset_note(set)];
        lines.push(format!(
            "  {name}: {}: {}",
            set.path.display(),
            Vec::from_iter(remarks.into_iter().flatten()).join("; ")
        ));
    }
    let row = |(name, ratio): (&str, Option<Ratio>)| match ratio {
        Some(Ratio { value, interval: [low, high], .. }) => {
            vec![name.to_owned(), format!("{value:.3}"), format!("{low:.3} to {high:.3}")]
        }
        None => vec![name.to_owned(), "-".to_owned(), "not logged".to_owned()],
    };
    let parts = [
        ("time to train", Some(comparison.time)),
        ("work to converge", comparison.work),
        ("throughput", comparison.throughput),
    ];
    let header = ["", "A / B", "95% interval"].map(str::to_owned).to_vec();
    lines.table(&Vec::from_iter([header].into_iter().chain(parts.map(row))), &[1]);
    lines.push(format!("  {}", conclusion(comparison)));
    differences(&mut lines, "hyperparameters", &comparison.hyperparameters);
    differences(&mut lines, "environment", &comparison.environment);
    lines.push("");
    lines.0
}
