//! Markdown for a pull request or a job's summary.

use trainmark_results::{Judgement, NothingToCheck};

use crate::checked::{Checked, Tally, conclusion, tolerated_note};
use crate::terminal::printable;

/// The conclusion, what fails and why, and how often each code was found.
pub fn markdown(judgement: &Judgement, refusals: &[NothingToCheck]) -> String {
    let all = Checked::all(judgement, refusals);
    let mut text = format!("## trainmark check\n\n**{}**\n", conclusion(&all, judgement));

    if !all.iter().all(Checked::passes) {
        text += "\n### Failures\n\n";
    }
    for checked in all.iter().filter(|checked| !checked.passes()) {
        text += &format!("- {}\n", literal(&checked.path.to_string_lossy()));
        for reason in &checked.reasons {
            let code = reason.code().map_or(String::new(), |it| format!("**{}** ", it.name()));
            text += &format!("  - {code}{}\n", literal(&reason.message_within(checked.path)));
        }
    }

    let tallies = Tally::of(&all);
    if !tallies.is_empty() {
        text +=
            "\n### Findings\n\n| Level | Code | Sets or packages | Meaning |\n|---|---|--:|---|\n";
    }
    for tally in &tallies {
        let Tally { weight, code, places } = tally;
        let meaning = tally.meaning();
        text += &format!("| {} | `{}` | {places} | {meaning} |\n", weight.name(), code.name());
    }
    if let Some(note) = tolerated_note(&all) {
        text += &format!("\n{note}\n");
    }
    text
}

/// A code span, in which no link, mention or tag takes effect. Its fence is longer than any run
/// of backticks in the text, and CommonMark strips the one space at each end.
fn literal(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {text} {fence}")
}
