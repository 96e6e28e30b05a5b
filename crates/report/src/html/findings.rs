//! A list of findings.

use std::path::Path;

use maud::{Markup, html};
use trainmark_rules::{Code, Level};

use super::paths::Paths;
use crate::checked::{Checked, Located};

/// Why something fails.
pub(super) fn reasons(checked: &Checked, paths: &Paths) -> Markup {
    html! {
        @for reason in &checked.reasons {
            (item(Level::Error, reason.code(), &paths.scrub(&reason.message_within(checked.path))))
        }
    }
}

/// Its reasons to fail, and then its other findings. How the ruleset was chosen is left out, as
/// that names a folder of this machine.
pub(super) fn list(checked: &Checked, paths: &Paths) -> Markup {
    let is_shown = |located: &&Located| located.finding.code != Code::RulesetInferred;
    let remarks: Vec<_> = checked.remarks.iter().filter(is_shown).collect();
    html! {
        ul.findings {
            @if checked.passes() && remarks.is_empty() { li { "No findings." } }
            (reasons(checked, paths))
            @for located in remarks { (remark(located, checked.path, paths)) }
        }
    }
}

fn remark(located: &Located, whole: &Path, paths: &Paths) -> Markup {
    let message = paths.scrub(&located.message_within(whole));
    item(located.finding.level, Some(located.finding.code), &message)
}

fn item(level: Level, code: Option<Code>, message: &str) -> Markup {
    html! {
        li {
            span class=(level.name()) { (level.name()) } " "
            @if let Some(code) = code { code title=(code.meaning()) { (code.name()) } " " }
            (message)
        }
    }
}
