//! The workflow commands that GitHub Actions turns into annotations.

use std::path::Path;

use trainmark_results::{Judgement, NothingToCheck};
use trainmark_rules::Level;

use crate::checked::{Checked, Located, Reason, conclusion};
use crate::terminal::printable;
use crate::words::message_with_count;

/// An error for each reason to fail, a warning for each other finding but notes, and the conclusion.
pub fn github(judgement: &Judgement, refusals: &[NothingToCheck]) -> String {
    let all = Checked::all(judgement, refusals);
    let mut text = String::new();
    for checked in &all {
        for reason in &checked.reasons {
            text += &match reason {
                Reason::Finding(located) => annotation("error", located),
                Reason::Other(message) => {
                    format!("::error {}::{}\n", file(checked.path), escaped(message))
                }
            };
        }
    }
    for located in all.iter().flat_map(|checked| &checked.remarks) {
        if located.finding.level != Level::Note {
            text += &annotation("warning", located);
        }
    }
    text + &format!("::notice title=trainmark check::{}\n", escaped(&conclusion(&all, judgement)))
}

fn annotation(command: &str, located: &Located) -> String {
    let finding = located.finding;
    let mut properties = file(located.file());
    if let Some(line) = finding.line {
        properties += &format!(",line={line}");
    }
    let mut message = message_with_count(finding);
    if located.other_logs > 0 {
        message += &format!(" (and in {} more of this folder's logs)", located.other_logs);
    }
    format!("::{command} {properties},title={}::{}\n", finding.code.name(), escaped(&message))
}

fn file(path: &Path) -> String {
    let path = path.strip_prefix(".").unwrap_or(path).to_string_lossy();
    format!("file={}", escaped(&path).replace(':', "%3A").replace(',', "%2C"))
}

/// Without a line's end, no text can begin a command of its own.
fn escaped(text: &str) -> String {
    printable(text).replace('%', "%25")
}
