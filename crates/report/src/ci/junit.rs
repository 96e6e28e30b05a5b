//! JUnit's XML, with a test case for each thing that was checked.

use maud::{Markup, PreEscaped, html};
use trainmark_results::{Judgement, NothingToCheck};

use crate::checked::{Checked, Kind};
use crate::terminal::printable;

/// One test suite. A path that could not be judged is an error, and anything else that fails a failure.
pub fn junit(judgement: &Judgement, refusals: &[NothingToCheck]) -> String {
    let all = Checked::all(judgement, refusals);
    let errors = all.iter().filter(|checked| checked.kind == Kind::Unreadable).count();
    let failures = all.iter().filter(|checked| !checked.passes()).count() - errors;
    let document = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"))
        testsuites tests=(all.len()) failures=(failures) errors=(errors) {
            testsuite name="trainmark check" tests=(all.len()) failures=(failures) errors=(errors) {
                "\n"
                @for checked in &all { (test_case(checked)) "\n" }
            }
        }
        "\n"
    };
    document.into_string()
}

/// XML has no way to write most control characters, so all text is made printable first.
fn test_case(checked: &Checked) -> Markup {
    let reasons: Vec<_> =
        checked.reasons.iter().map(|reason| printable(&reason.line_within(checked.path))).collect();
    let mut remarks = Vec::new();
    for located in &checked.remarks {
        let finding = located.finding;
        let message = printable(&located.message_within(checked.path));
        remarks.push(format!("{}[{}]: {message}", finding.level.name(), finding.code.name()));
    }
    let code = checked.reasons.first().and_then(|reason| Some(reason.code()?.name()));
    html! {
        testcase classname=(checked.kind.name()) name=(printable(&checked.path.to_string_lossy())) {
            @if let Some(first) = reasons.first() {
                @if checked.kind == Kind::Unreadable {
                    error message=(first) { (reasons.join("\n")) }
                } @else {
                    failure type=[code] message=(first) { (reasons.join("\n")) }
                }
            }
            @if !remarks.is_empty() {
                system-out { (remarks.join("\n")) }
            }
        }
    }
}
