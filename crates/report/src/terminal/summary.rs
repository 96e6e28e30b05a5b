//! Each set's runs and its score.

use trainmark_compliance::Finding;
use trainmark_results::{CheckedRun, SetReport, Standing};
use trainmark_rules::{Code, Level};

use super::lines::{Column, Lines};
use super::{overview, rcp};
use crate::units::{TimeUnit, amount, four_digits, percent, rate};
use crate::words::{
    duration, failure_note, figure, hardware, machine_note, message_with_count, normalised_note,
    phases_note, plural, preset_note, score_or_none, standing_name, target_of, task_of,
};

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Brief,
    Full,
}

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

/// Each set's runs and score in full, and for several sets a line for each at the end.
pub fn summary<'a>(sets: impl Iterator<Item = &'a SetReport>) -> String {
    let sets: Vec<_> = sets.collect();
    let mut lines = Lines::default();
    for set in &sets {
        describe(&mut lines, set, Detail::Full);
        lines.push("");
    }
    let mut text = lines.into_text();
    if sets.len() > 1 {
        text += &overview::one_line_each(&sets);
    }
    text
}

/// One set's runs and score without the detail, or for several sets one line each.
pub fn summary_at_a_glance<'a>(sets: impl Iterator<Item = &'a SetReport>) -> String {
    let sets: Vec<_> = sets.collect();
    let mut lines = Lines::default();
    match sets[..] {
        [] => {}
        [set] => describe(&mut lines, set, Detail::Brief),
        _ => return overview::one_line_each(&sets),
    }
    lines.into_text()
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

fn describe(lines: &mut Lines, set: &SetReport, detail: Detail) {
    describe_task(lines, set);
    describe_runs(lines, set, detail);
    describe_score(lines, set);
    if detail == Detail::Full {
        for note in [phases_note(set), machine_note(set)].into_iter().flatten() {
            lines.push(format!("  {note}"));
        }
    }
    describe_convergence(lines, set, detail);
    for finding in set.findings.iter().filter(|finding| is_news(finding, set)) {
        push_finding(lines, finding, "");
    }
    describe_doubtful_times(lines, set);
    lines.push(verdict(set));
}

/// No rule holds a mini preset to the test, so a pass is only a detail there.
fn describe_convergence(lines: &mut Lines, set: &SetReport, detail: Detail) {
    let Some(report) = &set.rcp else { return };
    let is_mini = set.non_mlperf_preset.is_some();
    if detail == Detail::Brief && is_mini && report.passes {
        return;
    }
    if is_mini && !report.passes {
        let reading = match set.irregularity() {
            Some(_) => "The figure is that of the mini task, so this task is easier.",
            None => "About one honest set in twenty is this lucky, so the score stands.",
        };
        lines.push(format!("  warning[rcp-failed]: {}. {reading}", report.explanation()));
    } else {
        rcp::verdict(lines, report);
    }
    if detail == Detail::Full {
        rcp::basis_of_verdict(lines, set, report);
    }
}

/// Whether it went well, in a sentence.
fn verdict(set: &SetReport) -> String {
    let all = set.runs.len();
    let converged = set.runs.iter().filter(|run| run.minutes.is_ok()).count();
    let runs = format!("{converged} of {} reached the target", plural(all, "run"));
    match set.first_error() {
        None => format!("PASS: {runs}, and the set follows the rules."),
        Some(_) if set.has_sound_score() && set.score.provisional => {
            format!("PROVISIONAL: {runs}, but the rules ask for more runs.")
        }
        Some(error) => format!(
            "FAIL: {runs}; the set has the error {}. `trainmark check` gives the details.",
            error.code.name()
        ),
    }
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
    if set.ruleset.is_mlperf() {
        task.extend(set.division.map(|division| format!("{} division", division.name())));
    }
    task.push(format!("ruleset {}", set.ruleset));
    lines.push(format!("{}: {}", set.path.display(), task.join(", ")));
    if let Some(task) = task_of(set) {
        lines.push(format!("  task: {task}"));
    }
    lines.push(format!("  target: {}", target_of(set)));
    if set.system.is_some() {
        let name = format!("{}, {}", set.organisation(), set.system_name());
        lines.push(format!("  system: {name}; {}", hardware(set)));
    }
}

fn name_of(run: &CheckedRun) -> String {
    run.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn describe_runs(lines: &mut Lines, set: &SetReport, detail: Detail) {
    let runs = &set.runs;
    let about = set.about();
    let unit = TimeUnit::fitting(runs.iter().filter_map(|run| run.minutes.clone().ok()));
    let work_unit = about.work_unit.as_deref().unwrap_or("work");
    let rate_unit = runs.iter().find_map(|run| Some(format!("{}/s", set.throughput(run)?.unit)));
    let mut columns = vec![
        Column::text("run", runs, |run| Some(name_of(run))),
        Column::number(unit.name, runs, |run| Some(unit.number(*run.minutes.as_ref().ok()?))),
        Column::number(&about.metric, runs, |run| run.quality().map(four_digits)),
        Column::number(work_unit, runs, |run| set.work_done(run).map(amount)),
        Column::number(&rate_unit.unwrap_or_default(), runs, |run| {
            Some(rate(set.throughput(run)?.per_second))
        }),
    ];
    if detail == Detail::Full {
        columns.push(Column::number("seed", runs, |run| Some(run.seed?.to_string())));
    }
    let standings: Vec<_> = runs.iter().zip(&set.score.standings).collect();
    columns.push(Column::text("", &standings, |(run, standing)| Some(fate(run, **standing))));
    lines.columns(columns, "-");
}

fn fate(run: &CheckedRun, standing: Standing) -> String {
    match (&run.minutes, standing) {
        (Err(failure), _) => format!("dropped: {failure}"),
        (_, Standing::Counted) => String::new(),
        _ => format!("dropped: {}", standing_name(standing)),
    }
}

fn headline(set: &SetReport) -> String {
    let score = &set.score;
    let Some(minutes) = score.minutes.map(duration) else { return "no score".to_owned() };
    let counted = score.standings.iter().filter(|&&standing| standing == Standing::Counted).count();
    match score.weak_scaling {
        None if counted == set.runs.len() => {
            format!("score: {minutes} to train, the mean of {}", plural(counted, "run"))
        }
        None => {
            let all = set.runs.len();
            format!("score: {minutes} to train, the mean of the middle {counted} of {all} runs")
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
    lines.push(format!("  {}", remarks.join("; ")));
    if let Some(note) = preset_note(set) {
        lines.push(format!("  {note}"));
    }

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
            "  spread: {} to {}; standard deviation {} of the mean",
            duration(spread.fastest),
            duration(spread.slowest),
            percent(spread.variation)
        ));
    }
    if let Some(joules) = score.joules {
        lines.push(format!("  energy: {} kJ", figure(joules / 1000.0)));
    }
}
