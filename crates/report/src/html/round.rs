//! The page of some sets: a headline, what fails, and then each benchmark.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, PreEscaped, html};
use trainmark_results::{History, Judgement, Placing, Ranking};
use trainmark_rules::Level;

use super::board::{self, Page};
use super::paths::Paths;
use super::{document, findings};
use crate::checked::{Checked, Kind};
use crate::rank_words::{COST_NOTE, SCALING_NOTE, board_title, change, rounds, standing_of_mine};
use crate::words::{hardware, plural, score_or_none};

/// So many accelerator models have a colour of their own, as page.css defines them.
const COLOURS: usize = 7;

/// `judgement` has what was found about the packages.
pub(super) fn page(ranking: &Ranking, judgement: Option<&Judgement>) -> String {
    let mut general = judgement.map_or(Vec::new(), |judgement| Checked::all(judgement, &[]));
    general.retain(|checked| checked.kind != Kind::Set);
    let mut paths = Paths::of(ranking.placings().map(|placing| placing.set));
    for checked in &general {
        paths.add(checked.path);
    }
    let page = Page {
        paths,
        coloured: commonest_accelerators(ranking),
        sets: ranking.placings().count(),
        shows_round: rounds(ranking.placings()).len() > 1,
    };
    let title = title(ranking);
    let body = html! {
        h1 { (title) }
        (headline(ranking, &general))
        (filters(ranking))
        (failures(ranking, &general, &page))
        (winners(ranking))
        @for (index, board) in ranking.boards.iter().enumerate() { (board::section(index, board, &page)) }
        (histories(&ranking.histories))
        (package_findings(&general, &page))
        footer {
            "A time is the mean of a set's runs without the fastest and the slowest, from the first "
            "touch of the data to the target. " (COST_NOTE) " " (SCALING_NOTE) " Made from the logs by trainmark "
            (env!("CARGO_PKG_VERSION")) ", and not verified by MLCommons."
        }
        script { (PreEscaped(include_str!("page.js"))) }
    };
    document(&title, body)
}

fn title(ranking: &Ranking) -> String {
    let of_mlperf = ranking.placings().filter(|placing| placing.set.non_mlperf_preset.is_none());
    let rounds = rounds(of_mlperf);
    let titles: Vec<_> = rounds.iter().map(|round| round.title()).collect();
    match rounds.first() {
        None => "Time to train".to_owned(),
        Some(first) if first.is_hpc() => format!("Time to train: MLPerf {}", titles.join(", ")),
        Some(_) => format!("Time to train: MLPerf Training {}", titles.join(", ")),
    }
}

fn commonest_accelerators<'a>(ranking: &'a Ranking) -> Vec<&'a str> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for model in ranking.placings().filter_map(|placing| placing.set.accelerator()) {
        *counts.entry(model).or_default() += 1;
    }
    let mut models: Vec<_> = counts.keys().copied().collect();
    models.sort_by_key(|model| Reverse(counts[model]));
    models.truncate(COLOURS);
    models
}

fn headline(ranking: &Ranking, general: &[Checked]) -> Markup {
    let sets: Vec<_> = ranking.placings().map(|placing| placing.set).collect();
    let organisations: BTreeSet<_> = sets.iter().map(|set| set.organisation()).collect();
    let benchmarks: BTreeSet<_> = ranking.boards.iter().map(|board| &board.benchmark).collect();
    let failing = sets.iter().filter(|set| !set.passes()).count();
    let other_faults = general.iter().filter(|checked| !checked.passes()).count();
    html! {
        p.headline {
            @if let [set] = sets[..] {
                (set.benchmark) ": " (score_or_none(set.score.minutes)) ", from " (plural(set.runs.len(), "run")) ". "
            } @else {
                (plural(sets.len(), "result")) " from " (plural(organisations.len(), "organisation"))
                " on " (plural(benchmarks.len(), "benchmark")) ". "
            }
            @match failing {
                0 if sets.len() == 1 => span.pass { "It passes the check." },
                0 => span.pass { "All pass the check." },
                1 => span.error { "1 fails the check." },
                _ => span.error { (failing) " fail the check." },
            }
            @if other_faults > 0 {
                " " span.error { "Beside the results, there are faults in " (plural(other_faults, "folder")) "." }
            }
        }
        @for board in &ranking.boards {
            @for placing in board.placings.iter().filter(|placing| placing.is_mine) {
                p.caveat { "Your runs of " (standing_of_mine(board, placing)) "." }
            }
        }
        @if sets.iter().any(|set| set.non_mlperf_preset.is_some()) {
            p.caveat {
                "A mini preset or a custom benchmark is trainmark's or its user's own task: "
                "not an MLPerf result, and never ranked."
            }
        }
    }
}

/// A choice among fewer than two values is left out.
fn filters(ranking: &Ranking) -> Markup {
    let sets = || ranking.placings().map(|placing| placing.set);
    let benchmarks = ranking.boards.iter().map(|board| board.benchmark.as_str());
    let counts: BTreeSet<_> = sets().filter_map(|set| set.accelerators()).collect();
    let sorted = |values: BTreeSet<&str>| {
        let mut values: Vec<_> = values.into_iter().map(str::to_owned).collect();
        values.sort_by_key(|value| value.to_lowercase());
        values
    };
    let choices = [
        ("benchmark", "Benchmark", sorted(benchmarks.collect())),
        ("org", "Organisation", sorted(sets().map(|set| set.organisation()).collect())),
        (
            "accelerator",
            "Accelerator",
            sorted(sets().filter_map(|set| set.accelerator()).collect()),
        ),
        ("count", "Accelerators", counts.iter().map(u64::to_string).collect()),
    ];
    html! {
        form #filters {
            @for (name, label, values) in choices.iter().filter(|(_, _, values)| values.len() > 1) {
                label {
                    (label)
                    select name=(name) {
                        option value="" { "all" }
                        @for value in values { option value=(value) { (value) } }
                    }
                }
            }
            output {}
        }
    }
}

fn failures(ranking: &Ranking, general: &[Checked], page: &Page) -> Markup {
    let mut items = Vec::new();
    for (board_index, board) in ranking.boards.iter().enumerate() {
        for (index, placing) in board.placings.iter().enumerate() {
            if !placing.set.passes() {
                items.push(failed_set(placing, &board::set_id(board_index, index), page));
            }
        }
    }
    for checked in general.iter().filter(|checked| !checked.passes()) {
        items.push(html! {
            li {
                strong { (page.paths.short(checked.path)) } " (" (checked.kind.name()) ")"
                ul.findings { (findings::reasons(checked, &page.paths)) }
            }
        });
    }
    html! {
        @if !items.is_empty() {
            section #failures { h2 { "Failures" } ul { @for item in items { (item) } } }
        }
    }
}

fn failed_set(placing: &Placing, id: &str, page: &Page) -> Markup {
    let set = placing.set;
    html! {
        li data-set=(id) {
            a href={ "#" (id) } { (set.benchmark) ", " (set.organisation()) ", " (set.system_name()) }
            ul.findings { (findings::reasons(&Checked::set(set), &page.paths)) }
        }
    }
}

/// The first row of each board, if there are several boards with a contest.
fn winners(ranking: &Ranking) -> Markup {
    let mut rows = Vec::new();
    for (index, board) in ranking.boards.iter().enumerate() {
        let mut ranked = board.placings.iter().filter(|it| it.rank.is_ok() && !it.is_mine);
        let (Some(winner), Some(_)) = (ranked.next(), ranked.next()) else { continue };
        let set = winner.set;
        rows.push(html! {
            tr {
                td { a href={ "#board-" (index) } { (board_title(board)) } }
                td.number { (score_or_none(winner.minutes())) }
                td { (set.organisation()) ", " (set.system_name()) small { (hardware(set)) } }
            }
        });
    }
    html! {
        @if rows.len() > 1 {
            section #winners {
                h2 { "Fastest on each benchmark" }
                table { tbody { @for row in rows { (row) } } }
            }
        }
    }
}

fn histories(histories: &[History]) -> Markup {
    html! {
        @if !histories.is_empty() {
            section #histories {
                h2 { "Systems in more than one round" }
                table {
                    thead { tr { th { "System" } th.number { "Before" } th.number { "After" } th { "Change" } } }
                    tbody {
                        @for step in histories.iter().flat_map(|history| &history.changes) {
                            @let set = step.after;
                            tr data-benchmark=(step.benchmark) data-org=(set.organisation())
                                data-accelerator=[set.accelerator()] data-count=[set.accelerators()] {
                                td { (set.organisation()) ", " (set.system_name()) small { (step.benchmark) " · " (hardware(set)) } }
                                @for (set, minutes) in [step.before, step.after].into_iter().zip(step.minutes) {
                                    td.number { (score_or_none(minutes)) small { (set.ruleset.title()) } }
                                }
                                td { (change(step)) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn package_findings(general: &[Checked], page: &Page) -> Markup {
    let has_warnings = |checked: &&Checked| {
        checked.remarks.iter().any(|located| located.finding.level != Level::Note)
    };
    let warned: Vec<_> = general.iter().filter(has_warnings).collect();
    html! {
        @if !warned.is_empty() {
            details {
                summary { "Warnings about the packages" }
                @for checked in warned {
                    strong { (page.paths.short(checked.path)) }
                    (findings::list(checked, &page.paths))
                }
            }
        }
    }
}
