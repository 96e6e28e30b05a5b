//! The JSON of `rank`. Its rows are also those of the CSV file.

use std::borrow::Cow;

use serde::Serialize;
use trainmark_results::{Board, Placing, Ranking};

use super::{FORMAT_VERSION, Verdict, text_of};
use crate::rank_words::{remarks, why_unranked};

#[derive(Serialize)]
pub(super) struct Rank<'a> {
    version: u32,
    rows: Vec<Row<'a>>,
    changes: Vec<Change<'a>>,
}

#[derive(Default, Serialize)]
pub(crate) struct Row<'a> {
    path: Cow<'a, str>,
    round: String,
    benchmark: &'a str,
    division: Option<&'static str>,
    org: &'a str,
    system: &'a str,
    accelerator: Option<&'a str>,
    accelerators: Option<u64>,
    minutes: Option<f64>,
    accelerator_minutes: Option<f64>,
    rank: Option<usize>,
    verdict: Option<Verdict>,
    mine: bool,
    overall_rank: Option<usize>,
    unranked: Option<String>,
    mlperf: bool,
    benchmark_in_round: &'a str,
    target: Option<f64>,
    batch_size: Option<u64>,
    scaling_efficiency: Option<f64>,
    scaling_baseline: Option<u64>,
    carried_over_from: Option<String>,
    same_runs_as: Option<Cow<'a, str>>,
    note: String,
}

/// Each pair has the earlier round's value first.
#[derive(Serialize)]
struct Change<'a> {
    org: &'a str,
    system: &'a str,
    accelerators: Option<u64>,
    benchmark: &'a str,
    rounds: [String; 2],
    paths: [Cow<'a, str>; 2],
    minutes: [Option<f64>; 2],
    time_ratio: Option<f64>,
    carried_over: bool,
}

impl<'a> Rank<'a> {
    pub fn of(ranking: &'a Ranking) -> Self {
        let changes = ranking.histories.iter().flat_map(|history| &history.changes);
        Self {
            version: FORMAT_VERSION,
            rows: Row::all(ranking),
            changes: changes.map(Change::of).collect(),
        }
    }
}

impl<'a> Row<'a> {
    pub fn all(ranking: &'a Ranking) -> Vec<Self> {
        let mut rows = Vec::new();
        for board in &ranking.boards {
            rows.extend(board.placings.iter().map(|placing| Self::of(board, placing)));
        }
        rows
    }

    fn of(board: &'a Board, placing: &'a Placing) -> Self {
        let set = placing.set;
        let carried_over = placing.repeat.filter(|repeat| repeat.is_carried_over);
        Self {
            path: text_of(&set.path),
            round: set.ruleset.title(),
            benchmark: &board.benchmark,
            division: board.division.map(|division| division.name()),
            org: set.organisation(),
            system: set.system_name(),
            accelerator: set.accelerator(),
            accelerators: set.accelerators(),
            minutes: placing.minutes(),
            accelerator_minutes: placing.accelerator_minutes(),
            rank: placing.rank.ok(),
            verdict: Some(Verdict::of(set.passes())),
            mine: placing.is_mine,
            overall_rank: placing.overall_rank,
            unranked: why_unranked(placing),
            mlperf: set.non_mlperf_preset.is_none(),
            benchmark_in_round: &set.benchmark,
            target: set.typical_run().and_then(|run| run.curve.target),
            batch_size: set.batch_size(),
            scaling_efficiency: placing.scaling.map(|scaling| scaling.efficiency),
            scaling_baseline: placing.scaling.map(|scaling| scaling.baseline_accelerators),
            carried_over_from: carried_over.map(|repeat| repeat.original.ruleset.title()),
            same_runs_as: placing.repeat.map(|repeat| text_of(&repeat.original.path)),
            note: remarks(placing).join("; "),
        }
    }
}

impl<'a> Change<'a> {
    fn of(change: &'a trainmark_results::Change) -> Self {
        let sets = [change.before, change.after];
        Self {
            org: change.after.organisation(),
            system: change.after.system_name(),
            accelerators: change.after.accelerators(),
            benchmark: &change.benchmark,
            rounds: sets.map(|set| set.ruleset.title()),
            paths: sets.map(|set| text_of(&set.path)),
            minutes: change.minutes,
            time_ratio: change.time_ratio(),
            carried_over: change.is_carried_over,
        }
    }
}
