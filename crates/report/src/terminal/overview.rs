//! Many sets at a glance: their failures, or one line for each score.

use std::collections::BTreeSet;

use trainmark_results::{Judgement, NothingToCheck, SetReport};
use trainmark_rules::Code;

use super::lines::{Lines, row, shortened};
use crate::checked::{Checked, Tally, conclusion, tolerated_note};
use crate::words::{failure_note, hardware, normalised_note, plural, preset_note, score_or_none};

/// A failure is given with so many of its reasons.
const MAX_REASONS: usize = 4;
const MAX_HARDWARE_CHARS: usize = 44;

/// What fails and why, and then how often each code was found.
pub fn check_at_a_glance(judgement: &Judgement, refusals: &[NothingToCheck]) -> String {
    let all = Checked::all(judgement, refusals);
    let mut lines = Lines::default();
    for checked in all.iter().filter(|checked| !checked.passes()) {
        describe_failure(&mut lines, checked);
    }

    let tallies = Tally::of(&all);
    if !tallies.is_empty() {
        lines.push("Findings, with the number of sets or packages that have each");
        let mut rows = Vec::new();
        for tally in &tallies {
            let places = tally.places.to_string();
            rows.push(row([tally.weight.name(), tally.code.name(), &places, tally.meaning()]));
        }
        lines.table(&rows, &[2]);
        if let Some(note) = tolerated_note(&all) {
            lines.push(note);
        }
        lines.push("--verbose shows every finding, and `trainmark explain CODE` says what to do.");
        lines.push("");
    }
    for message in choices_of_ruleset(&all) {
        lines.push(format!("note: {message}"));
    }
    lines.push(conclusion(&all, judgement));
    lines.into_text()
}

fn describe_failure(lines: &mut Lines, checked: &Checked) {
    lines.push(format!("FAIL {}", checked.path.display()));
    for reason in checked.reasons.iter().take(MAX_REASONS) {
        lines.push(format!("  {}", reason.line_within(checked.path)));
    }
    if checked.reasons.len() > MAX_REASONS {
        lines.push(format!("  and {} more", checked.reasons.len() - MAX_REASONS));
    }
    lines.push("");
}

/// Every verdict rests on the ruleset, so how it was chosen is said and not only counted.
fn choices_of_ruleset<'a>(all: &[Checked<'a>]) -> BTreeSet<&'a str> {
    let findings = all.iter().flat_map(|checked| &checked.remarks).map(|located| located.finding);
    let choices = findings.filter(|finding| finding.code == Code::RulesetInferred);
    choices.map(|finding| finding.message.as_str()).collect()
}

pub(super) fn one_line_each(sets: &[&SetReport]) -> String {
    let mut rows = vec![row(["check", "benchmark", "time to train", "accelerators", "folder"])];
    for set in sets {
        let mut remarks = Vec::new();
        if set.score.provisional {
            remarks.push("provisional".to_owned());
        }
        if let Some(weak) = set.score.weak_scaling {
            remarks.push(format!("weak scaling: the time of {}", plural(weak.models, "model")));
        }
        remarks.extend(failure_note(set));
        remarks.extend(normalised_note(set));
        remarks.extend(preset_note(set));
        let mut place = set.path.display().to_string();
        if !remarks.is_empty() {
            place += &format!(" ({})", remarks.join("; "));
        }
        rows.push(vec![
            if set.passes() { "PASS" } else { "FAIL" }.to_owned(),
            set.benchmark.clone(),
            score_or_none(set.score.minutes),
            shortened(&hardware(set), MAX_HARDWARE_CHARS),
            place,
        ]);
    }
    let mut lines = Lines::default();
    lines.table(&rows, &[2]);
    let scored = sets.iter().filter(|set| set.score.minutes.is_some()).count();
    let passing = sets.iter().filter(|set| set.passes()).count();
    lines.push(format!(
        "{}: {scored} with a score, {passing} passing the check. --verbose shows their runs.",
        plural(sets.len(), "set")
    ));
    lines.into_text()
}
