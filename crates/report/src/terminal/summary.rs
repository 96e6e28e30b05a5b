//! Each set's runs and its score.

use trainmark_compliance::Finding;
use trainmark_results::{CheckedRun, SetReport, Standing};
use trainmark_rules::{Code, Level};

use super::lines::{Lines, row};
use super::rcp;
use crate::words::{
    duration, failure_note, figure, machine_note, message_with_count, normalised_note, phases_note,
    preset_note, score_or_none, standing_name,
};

/// These warnings bear on the score itself, so a summary shows them too.
const WARNINGS_ABOUT_SCORE: [Code; 8] = [
    Code::SettingsDiffer,
    Code::RunDuplicated,
    Code::SeedReused,
    Code::SeedNotGiven,
    Code::Scaling,
    Code::LogsShared,
    Code::NestedRuns,
    Code::OfficialCrash,
];

/// Each set's runs and score, and for several sets a table of the scores.
pub fn summary<'a>(sets: impl Iterator<Item = &'a SetReport>) -> String {
    let sets: Vec<_> = sets.collect();
    let mut lines = Lines::default();
    for set in &sets {
        describe(&mut lines, set);
    }
    let mut text = lines.into_text();
    if sets.len() > 1 {
        text += &scores(sets.into_iter());
    }
    text
}

/// One line for each set.
pub fn scores<'a>(sets: impl Iterator<Item = &'a SetReport>) -> String {
    let mut rows = Vec::new();
    for set in sets {
        let mut remarks = Vec::new();
        if set.score.provisional {
            remarks.push("provisional".to_owned());
        }
        remarks.extend(failure_note(set));
        remarks.extend(normalised_note(set));
        remarks.extend(preset_note(set));
        let path = set.path.display().to_string();
        rows.push(vec![path, score_or_none(set.score.minutes), remarks.join(", ")]);
    }
    let mut lines = Lines::default();
    lines.push("Scores");
    lines.table(&rows, &[1]);
    lines.into_text()
}

fn describe(lines: &mut Lines, set: &SetReport) {
    describe_task(lines, set);
    let mut rows = vec![row(["run", "seed", "minutes", "seconds", "work to converge", ""])];
    for (run, &standing) in set.runs.iter().zip(&set.score.standings) {
        rows.push(run_row(run, standing));
    }
    lines.table(&rows, &[1, 2, 3, 4]);
    describe_score(lines, set);
    for note in [phases_note(set), machine_note(set)].into_iter().flatten() {
        lines.push(format!("  {note}"));
    }
    if let Some(report) = &set.rcp {
        rcp::verdict(lines, report);
        if !report.passes && set.non_mlperf_preset.is_some() {
            let reading = match set.irregularity() {
                Some(_) => "the points are those of the mini task, so this task is easier",
                None => "about one honest set in twenty misses too, so the score stands",
            };
            lines.push(format!("  warning[rcp-failed]: {reading}"));
        }
    }
    for finding in set.findings.iter().filter(|finding| is_news(finding, set)) {
        push_finding(lines, finding, "");
    }
    describe_doubtful_times(lines, set);
    lines.push("");
}

fn push_finding(lines: &mut Lines, finding: &Finding, prefix: &str) {
    let level = finding.level.name();
    let message = message_with_count(finding);
    lines.push(format!("  {level}[{}]: {prefix}{message}", finding.code.name()));
}

/// Whether a summary shows the finding, and has not said the same already.
fn is_news(finding: &Finding, set: &SetReport) -> bool {
    match finding.code {
        Code::RcpFailed => set.rcp.as_ref().is_none_or(|rcp| rcp.passes),
        Code::RunCount => !set.score.provisional,
        code => finding.level != Level::Warning || WARNINGS_ABOUT_SCORE.contains(&code),
    }
}

/// A run whose clock is in doubt still counts, so the first of each kind is named.
fn describe_doubtful_times(lines: &mut Lines, set: &SetReport) {
    for code in [Code::StartedLate, Code::StoppedEarly, Code::TimeAmbiguous] {
        let mut doubtful = set.runs.iter().filter(|run| run.minutes.is_ok()).filter_map(|run| {
            Some((run, run.findings.iter().find(|finding| finding.code == code)?))
        });
        if let Some((run, finding)) = doubtful.next() {
            let prefix = match doubtful.count() {
                0 => format!("{}: ", name_of(run)),
                others => format!("{} and {others} more: ", name_of(run)),
            };
            push_finding(lines, finding, &prefix);
        }
    }
}

fn describe_task(lines: &mut Lines, set: &SetReport) {
    let mut task = vec![set.benchmark.clone()];
    task.extend(set.division.map(|division| format!("{} division", division.name())));
    task.push(format!("ruleset {}", set.ruleset));
    lines.push(format!("{}: {}", set.path.display(), task.join(", ")));
    if let Some(definition) = set.ruleset.definition() {
        let side = if definition.goal.lower_is_better() { "at most" } else { "at least" };
        let threshold = definition.goal.threshold();
        lines.push(format!("  target: {} of {side} {threshold}", definition.metric));
    }
}

fn name_of(run: &CheckedRun) -> String {
    run.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn run_row(run: &CheckedRun, standing: Standing) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let minutes = run.minutes.as_ref().ok();
    let fate = match (&run.minutes, standing) {
        (Err(failure), _) => format!("dropped: {failure}"),
        (_, Standing::Counted) => String::new(),
        _ => format!("dropped: {}", standing_name(standing)),
    };
    vec![
        name_of(run),
        or_dash(run.seed.map(|seed| seed.to_string())),
        or_dash(minutes.map(|minutes| format!("{minutes:.4}"))),
        or_dash(minutes.map(|minutes| format!("{:.3}", minutes * 60.0))),
        or_dash(run.work.map(figure)),
        fate,
    ]
}

fn headline(set: &SetReport) -> String {
    let score = &set.score;
    let Some(minutes) = score.minutes.map(duration) else { return "no score".to_owned() };
    let counted = score.standings.iter().filter(|&&standing| standing == Standing::Counted).count();
    match score.weak_scaling {
        None => {
            format!("score: {minutes}, the olympic mean of {counted} of {} runs", set.runs.len())
        }
        Some(weak) => {
            let scale = weak.instance_scale.unwrap_or_default();
            format!("score: {minutes} for {counted} models on {scale} accelerators each")
        }
    }
}

fn describe_score(lines: &mut Lines, set: &SetReport) {
    let score = &set.score;
    let mut remarks = vec![headline(set)];
    if score.scaling_factor != 1.0 {
        remarks.push(format!("times {:.4} from scaling.json", score.scaling_factor));
    }
    if score.provisional {
        let needed = set.ruleset.facts(&set.benchmark).map_or(0, |facts| facts.runs);
        remarks.push(format!("provisional: the rules ask for {needed} runs"));
    }
    if score.minutes.is_some() && !(score.provisional && set.has_sound_score()) {
        remarks.extend(failure_note(set));
    }
    remarks.extend(preset_note(set));
    lines.push(format!("  {}", remarks.join("; ")));

    if let Some(note) = normalised_note(set) {
        lines.push(format!("  {note}, as the runs converge sooner than the reference's"));
    }
    if let Some(irregularity) = set.irregularity() {
        lines.push(format!("  warning[{}]: {irregularity}", Code::Irregular.name()));
    }
    if score.official_minutes != score.minutes && set.ruleset.definition().is_none() {
        let official = score_or_none(score.official_minutes);
        lines.push(format!("  the official summarizer gives {official}"));
    }
    if let Some(spread) = score.spread {
        lines.push(format!(
            "  spread: {} to {}; standard deviation {:.1}% of the mean",
            duration(spread.fastest),
            duration(spread.slowest),
            100.0 * spread.variation
        ));
    }
    if let Some(joules) = score.joules {
        lines.push(format!("  energy: {} kJ", figure(joules / 1000.0)));
    }
}
