//! One self-contained page. Its charts are SVG made here; the script only sorts and opens.

mod chart;
mod figures;

use std::path::Path;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use trainmark_compliance::Finding;
use trainmark_results::{Judgement, SetReport, Standing};
use trainmark_rules::Level;

use crate::terminal::{duration, figure, message_with_count, preset_note, standing_name};

/// With more sets than this, each starts folded.
const MAX_OPEN_SETS: usize = 4;

pub fn page(judgement: &Judgement) -> String {
    let sets: Vec<_> = judgement.all_sets().collect();
    let of_packages = judgement
        .packages
        .iter()
        .flat_map(|package| package.findings.iter().map(|finding| (finding, &*package.path)));
    let general: Vec<_> = of_packages
        .chain(judgement.findings.iter().map(|finding| (finding, Path::new(""))))
        .collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";
                title { "Time to train" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Time to train" }
                @if sets.iter().any(|set| set.non_mlperf_preset.is_some()) {
                    p.caveat { "A set marked with a preset, or as custom, is trainmark's or its user's own benchmark: not an MLPerf result." }
                }
                (scores(&sets))
                @if !general.is_empty() {
                    details open[general.iter().any(|(finding, _)| finding.level == Level::Error)] {
                        summary { "Findings about the packages" }
                        (findings(&general))
                    }
                }
                @for (index, set) in sets.iter().enumerate() {
                    details id={ "set-" (index) } open[sets.len() <= MAX_OPEN_SETS] { (section(set)) }
                }
                footer { "Made by trainmark " (env!("CARGO_PKG_VERSION")) ". A score is the mean time of a set's runs, without the fastest and the slowest." }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

/// The organisation and the system.
fn names(set: &SetReport) -> [&str; 2] {
    let described = |field| set.system.as_ref().and_then(|system| system.text(field));
    [
        described("submitter").unwrap_or(&set.submitter[0]),
        described("system_name").unwrap_or(&set.submitter[1]),
    ]
}

fn verdict(passes: bool, otherwise: &str) -> Markup {
    html! { @if passes { span.pass { "pass" } } @else { span class=(otherwise) { "fail" } } }
}

fn scores(sets: &[&SetReport]) -> Markup {
    let columns = [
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
    html! {
        div.scroll { table #scores {
            thead { tr { @for name in columns { th { button { (name) } } } } }
            tbody { @for (index, set) in sets.iter().enumerate() {
                @let variation = set.score.spread.map(|spread| spread.variation);
                @let converged = set.runs.iter().filter(|run| run.minutes.is_ok()).count();
                tr {
                    td { a href={ "#set-" (index) } { (set.benchmark) } @if let Some(preset) = &set.non_mlperf_preset { " " span.tag { (preset) } } @if let Some(caveat) = set.caveat() { " " span.tag { (caveat) } } }
                    td.number data-value=[set.score.minutes] {
                        (set.score.minutes.map_or("no score".to_owned(), figure))
                        @if set.score.provisional { " " span.tag { "provisional" } }
                    }
                    @for name in names(set) { td { (name) } }
                    td { (set.division.map_or("", |division| division.name())) }
                    td.number data-value=(converged) { (converged) " of " (set.runs.len()) }
                    td.number data-value=[variation] { @if let Some(variation) = variation { (format!("{:.1}%", 100.0 * variation)) } }
                    td { @if let Some(rcp) = &set.rcp { (verdict(rcp.passes, if set.passes() { "warning" } else { "error" })) } }
                    td { (verdict(set.passes(), "error")) }
                }
            } }
        } }
    }
}

fn section(set: &SetReport) -> Markup {
    let of_runs = set.runs.iter().flat_map(|run| {
        run.findings
            .iter()
            .filter(|finding| finding.level != Level::Note)
            .map(|finding| (finding, &*run.path))
    });
    let all: Vec<_> =
        set.findings.iter().map(|finding| (finding, Path::new(""))).chain(of_runs).collect();
    html! {
        summary { strong { (set.benchmark) } " · " (names(set).join(" · ")) " · " (set.score.minutes.map_or("no score".to_owned(), duration)) }
        p.path { (set.path.display()) ", ruleset " (set.ruleset.name) @if let Some(note) = preset_note(set) { "; " (note) } }
        div.figures { (figures::all(set)) }
        p.legend {
            @for standing in [Standing::Counted, Standing::Fastest, Standing::Failed] {
                span class=(standing_name(standing)) { @if standing == Standing::Fastest { "dropped" } @else { (standing_name(standing)) } }
            }
        }
        (findings(&all))
    }
}

/// A finding that recurs in other logs of the set is listed once.
fn findings(findings: &[(&Finding, &Path)]) -> Markup {
    let mut distinct = std::collections::BTreeMap::new();
    for &(finding, path) in findings {
        let key = (finding.level, finding.code, &finding.key, &finding.path);
        distinct.entry(key).or_insert((finding, finding.path.as_deref().unwrap_or(path), 0)).2 += 1;
    }
    html! {
        @if distinct.is_empty() { p { "No findings." } }
        ul.findings { @for (finding, path, count) in distinct.into_values() { li {
            span class=(finding.level.name()) { (finding.level.name()) } " " code { (finding.code.name()) } " "
            @if let Some(name) = path.file_name() {
                (name.display()) @if let Some(line) = finding.line { ":" (line) }
                @if count > 1 { " and " (count - 1) " more" } ": "
            }
            (message_with_count(finding))
        } } }
    }
}
