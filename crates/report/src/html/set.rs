//! One set's runs: their charts and their findings.

use maud::{Markup, html};
use trainmark_results::SetReport;

use super::paths::Paths;
use super::{figures, findings};
use crate::checked::Checked;
use crate::words::{failure_note, hardware, machine_note, phases_note, preset_note, score_or_none};

/// The contents of a `details` element.
pub(super) fn section(set: &SetReport, paths: &Paths) -> Markup {
    html! {
        summary {
            strong { (score_or_none(set.score.minutes)) }
            " · " (set.organisation()) " · " (set.system_name()) " · " (hardware(set))
            @if let Some(note) = failure_note(set) { " · " span.error { (note) } }
        }
        p.faint {
            (paths.short(&set.path)) ", ruleset " (set.ruleset.name)
            @if let Some(size) = set.batch_size() { ", batch size " (size) }
            @if let Some(note) = preset_note(set) { "; " (note) }
        }
        @for note in [phases_note(set), machine_note(set)].into_iter().flatten() { p.faint { (note) } }
        div.figures { (figures::all(set)) }
        p.legend {
            span.counted { "counted" }
            span.fastest { "dropped" }
            span.failed { "failed" }
        }
        (findings::list(&Checked::set(set), paths))
    }
}
