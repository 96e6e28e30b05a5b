//! Each set's runs and its score.

use trainmark_results::{SetReport, Standing};
use trainmark_rules::{Code, Level};

use super::{Lines, figure, message_with_count, rcp};

pub(crate) fn standing_name(standing: Standing) -> &'static str {
    match standing {
        Standing::Counted => "counted",
        Standing::Fastest => "fastest",
        Standing::Slowest => "slowest",
        Standing::Failed => "failed",
    }
}

/// What keeps a score from being quoted as it stands, if anything does.
pub(crate) fn preset_note(set: &SetReport) -> Option<String> {
    let mut notes = Vec::new();
    if set.ruleset.definition().is_some() {
        notes.push("custom benchmark: not an MLPerf result".to_owned());
    } else if let Some(preset) = &set.non_mlperf_preset {
        notes.push(format!("{preset} preset: not an MLPerf result"));
    }
    notes.extend(set.caveat().map(str::to_owned));
    if notes.is_empty() { None } else { Some(notes.join("; ")) }
}

pub(crate) fn duration(minutes: f64) -> String {
    let seconds =
        if minutes.abs() < 1.0 { format!(" ({:.3} s)", minutes * 60.0) } else { String::new() };
    format!("{} min{seconds}", figure(minutes))
}

pub fn summary<'a>(sets: impl Iterator<Item = &'a SetReport>) -> String {
    let (mut lines, sets) = (Lines::default(), Vec::from_iter(sets));
    sets.iter().for_each(|set| describe(&mut lines, set));
    if sets.len() > 1 { lines.0 + &scores(sets.into_iter()) } else { lines.0 }
}

/// One line for each set.
pub fn scores<'a>(sets: impl Iterator<Item = &'a SetReport>) -> String {
    let row = |set: &SetReport| {
        let score = set.score.minutes.map_or("no score".to_owned(), duration);
        let remarks = [
            set.score.provisional.then(|| "provisional".to_owned()),
            (!set.passes()).then(|| "fails `check`".to_owned()),
            preset_note(set),
        ];
        let remarks: Vec<_> = remarks.into_iter().flatten().collect();
        vec![set.path.display().to_string(), score, remarks.join(", ")]
    };
    let mut lines = Lines::default();
    lines.push("Scores");
    lines.table(&Vec::from_iter(sets.map(row)), &[1]);
    lines.0
}

fn describe(lines: &mut Lines, set: &SetReport) {
    let division =
        set.division.map_or(String::new(), |division| format!("{} division, ", division.name()));
    lines.push(format!(
        "{}: {}, {division}ruleset {}",
        set.path.display(),
        set.benchmark,
        set.ruleset
    ));
    if let Some(definition) = set.ruleset.definition() {
        let side = if definition.goal.lower_is_better() { "at most" } else { "at least" };
        let threshold = definition.goal.threshold();
        lines.push(format!("  target: {} of {side} {threshold}", definition.metric));
    }
    let mut rows = vec![
        ["run", "seed", "minutes", "seconds", "work to converge", ""].map(str::to_owned).to_vec(),
    ];
    for (run, &standing) in set.runs.iter().zip(&set.score.standings) {
        let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
        let minutes = run.minutes.as_ref().ok();
        rows.push(vec![
            run.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            or_dash(run.seed.map(|seed| seed.to_string())),
            or_dash(minutes.map(|minutes| format!("{minutes:.4}"))),
            or_dash(minutes.map(|minutes| format!("{:.3}", minutes * 60.0))),
            or_dash(run.work.map(figure)),
            match (&run.minutes, standing) {
                (Err(failure), _) => format!("dropped: {failure}"),
                (_, Standing::Counted) => String::new(),
                _ => format!("dropped: {}", standing_name(standing)),
            },
        ]);
    }
    lines.table(&rows, &[1, 2, 3, 4]);
    describe_score(lines, set);
    if let Some(report) = &set.rcp {
        rcp::verdict(lines, report);
        if !report.passes && set.non_mlperf_preset.is_some() {
            lines.push("  warning[rcp-failed]: about one honest set in twenty misses too, so the score stands");
        }
    }
    let is_news =
        |code| code != Code::RcpFailed && (code != Code::RunCount || !set.score.provisional);
    for finding in set
        .findings
        .iter()
        .filter(|finding| finding.level != Level::Warning && is_news(finding.code))
    {
        lines.push(format!(
            "  {}[{}]: {}",
            finding.level.name(),
            finding.code.name(),
            message_with_count(finding)
        ));
    }
    lines.push("");
}

fn describe_score(lines: &mut Lines, set: &SetReport) {
    let score = &set.score;
    let counted = score.standings.iter().filter(|&&standing| standing == Standing::Counted).count();
    let mut remarks = vec![match (score.minutes, score.weak_scaling) {
        (None, _) => "no score".to_owned(),
        (Some(minutes), None) => format!(
            "score: {}, the olympic mean of {counted} of {} runs",
            duration(minutes),
            set.runs.len()
        ),
        (Some(minutes), Some(weak)) => {
            let scale = weak.instance_scale.unwrap_or_default();
            format!(
                "score: {} for {counted} models on {scale} accelerators each",
                duration(minutes)
            )
        }
    }];
    if score.scaling_factor != 1.0 {
        remarks.push(format!("times {:.4} from scaling.json", score.scaling_factor));
    }
    if score.provisional {
        remarks.push(format!(
            "provisional: the rules ask for {} runs",
            set.ruleset.facts(&set.benchmark).map_or(0, |facts| facts.runs)
        ));
    }
    remarks.extend(preset_note(set));
    lines.push(format!("  {}", remarks.join("; ")));
    if let Some(irregularity) = set.irregularity() {
        lines.push(format!("  warning[{}]: {irregularity}", Code::Irregular.name()));
    }
    if score.official_minutes != score.minutes && set.ruleset.definition().is_none() {
        lines.push(format!(
            "  the official summarizer gives {}",
            score.official_minutes.map_or("no score".to_owned(), duration)
        ));
    }
    if let Some(spread) = score.spread {
        let (fastest, slowest) = (duration(spread.fastest), duration(spread.slowest));
        lines.push(format!(
            "  spread: {fastest} to {slowest}; standard deviation {:.1}% of the mean",
            100.0 * spread.variation
        ));
    }
    if let Some(joules) = score.joules {
        lines.push(format!("  energy: {} kJ", figure(joules / 1000.0)));
    }
}
