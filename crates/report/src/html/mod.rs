//! One self-contained page. Its charts are SVG made here; the script only sorts and opens.

mod chart;
mod figures;
mod findings;
mod probes;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use trainmark_results::{Judgement, SetReport};
use trainmark_rules::Level;

use self::findings::Placed;
pub use self::probes::probe_page;
use crate::words::{
    failure_note, figure, machine_note, normalised_note, phases_note, preset_note, score_or_none,
};

/// With more sets than this, each starts folded.
const MAX_OPEN_SETS: usize = 4;
/// The page may load nothing.
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
const COLUMNS: [&str; 9] = [
    "Benchmark",
    "Minutes",
    "Organisation",
    "System",
    "Division",
    "Runs",
    "Spread",
    "RCP",
    "Check",
];

/// A table of the scores, and for each set its charts and findings.
pub fn page(judgement: &Judgement) -> String {
    document("Time to train", body(judgement))
}

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

fn body(judgement: &Judgement) -> Markup {
    let sets: Vec<_> = judgement.all_sets().collect();
    html! {
        h1 { "Time to train" }
        @if sets.iter().any(|set| set.non_mlperf_preset.is_some()) {
            p.caveat {
                "A set marked with a preset, or as custom, is trainmark's or its user's own "
                "benchmark: not an MLPerf result."
            }
        }
        (scores(&sets))
        (general_findings(judgement))
        @for (index, set) in sets.iter().enumerate() {
            details id={ "set-" (index) } open[sets.len() <= MAX_OPEN_SETS] { (section(set)) }
        }
        footer {
            "Made by trainmark " (env!("CARGO_PKG_VERSION")) ". "
            "A score is the mean time of a set's runs, without the fastest and the slowest."
        }
        script { (PreEscaped(include_str!("page.js"))) }
    }
}

fn general_findings(judgement: &Judgement) -> Markup {
    let mut all = Vec::new();
    for package in &judgement.packages {
        let subject = Some(package.path.as_path());
        all.extend(package.findings.iter().map(|finding| Placed { finding, subject }));
    }
    all.extend(judgement.findings.iter().map(|finding| Placed { finding, subject: None }));
    let has_errors = all.iter().any(|placed| placed.finding.level == Level::Error);
    html! {
        @if !all.is_empty() {
            details open[has_errors] {
                summary { "Findings about the packages" }
                (findings::list(&all))
            }
        }
    }
}

fn organisation(set: &SetReport) -> &str {
    set.system.as_ref().and_then(|system| system.text("submitter")).unwrap_or(&set.submitter[0])
}

fn system_name(set: &SetReport) -> &str {
    set.system.as_ref().and_then(|system| system.text("system_name")).unwrap_or(&set.submitter[1])
}

/// `level` is how serious a failure is.
fn verdict(passes: bool, level: Level) -> Markup {
    html! {
        @if passes { span.pass { "pass" } } @else { span class=(level.name()) { "fail" } }
    }
}

fn tag(text: &str) -> Markup {
    html! { " " span.tag { (text) } }
}

fn scores(sets: &[&SetReport]) -> Markup {
    html! {
        div.scroll {
            table #scores {
                thead { tr { @for name in COLUMNS { th { button { (name) } } } } }
                tbody { @for (index, set) in sets.iter().enumerate() { (score_row(index, set)) } }
            }
        }
    }
}

fn score_row(index: usize, set: &SetReport) -> Markup {
    let score = &set.score;
    let variation = score.spread.map(|spread| spread.variation);
    let converged = set.runs.iter().filter(|run| run.minutes.is_ok()).count();
    let rcp_level = if set.passes() { Level::Warning } else { Level::Error };
    html! {
        tr {
            td {
                a href={ "#set-" (index) } { (set.benchmark) }
                @if let Some(preset) = &set.non_mlperf_preset { (tag(preset)) }
                @if let Some(caveat) = set.caveat() { (tag(caveat)) }
            }
            td.number data-value=[score.minutes] {
                (score.minutes.map_or("no score".to_owned(), figure))
                @if score.provisional { (tag("provisional")) }
                @if let Some(note) = normalised_note(set) { (tag(&note)) }
            }
            td { (organisation(set)) }
            td { (system_name(set)) }
            td { (set.division.map_or("", |division| division.name())) }
            td.number data-value=(converged) { (converged) " of " (set.runs.len()) }
            td.number data-value=[variation] {
                @if let Some(variation) = variation { (format!("{:.1}%", 100.0 * variation)) }
            }
            td { @if let Some(rcp) = &set.rcp { (verdict(rcp.passes, rcp_level)) } }
            td { (verdict(set.passes(), Level::Error)) }
        }
    }
}

fn section(set: &SetReport) -> Markup {
    let mut all: Vec<_> =
        set.findings.iter().map(|finding| Placed { finding, subject: None }).collect();
    for run in &set.runs {
        let serious = run.findings.iter().filter(|finding| finding.level != Level::Note);
        all.extend(serious.map(|finding| Placed { finding, subject: Some(&run.path) }));
    }
    html! {
        summary {
            strong { (set.benchmark) }
            " · " (organisation(set)) " · " (system_name(set))
            " · " (score_or_none(set.score.minutes))
            @if let Some(note) = failure_note(set) { " · " span.error { (note) } }
        }
        p.path {
            (set.path.display()) ", ruleset " (set.ruleset.name)
            @if let Some(note) = preset_note(set) { "; " (note) }
        }
        @for note in [phases_note(set), machine_note(set)].into_iter().flatten() { p.path { (note) } }
        div.figures { (figures::all(set)) }
        p.legend {
            span.counted { "counted" }
            span.fastest { "dropped" }
            span.failed { "failed" }
        }
        (findings::list(&all))
    }
}
