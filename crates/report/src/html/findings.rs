//! A list of findings.

use std::collections::BTreeMap;
use std::path::Path;

use maud::{Markup, html};
use trainmark_compliance::Finding;

use crate::words::message_with_count;

/// A finding, and the file that it is about unless it names another.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub finding: &'a Finding,
    pub subject: Option<&'a Path>,
}

/// A finding that recurs in other logs is listed once.
pub(super) fn list(findings: &[Placed]) -> Markup {
    let mut by_kind = BTreeMap::<_, Vec<Placed>>::new();
    for &placed in findings {
        let Finding { level, code, key, path, .. } = placed.finding;
        by_kind.entry((level, code, key, path)).or_default().push(placed);
    }
    html! {
        @if by_kind.is_empty() {
            p { "No findings." }
        }
        ul.findings {
            @for alike in by_kind.values() {
                (item(alike[0], alike.len() - 1))
            }
        }
    }
}

fn item(Placed { finding, subject }: Placed, others: usize) -> Markup {
    let level = finding.level.name();
    let file = finding.path.as_deref().or(subject).and_then(Path::file_name);
    html! {
        li {
            span class=(level) { (level) } " " code { (finding.code.name()) } " "
            @if let Some(file) = file {
                (file.display())
                @if let Some(line) = finding.line { ":" (line) }
                @if others > 0 { " and " (others) " more" }
                ": "
            }
            (message_with_count(finding))
        }
    }
}
