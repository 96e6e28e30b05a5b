//! The phrases that the views of a ranking share.

use trainmark_results::{Board, Change, Placing, Ranking, Unranked};
use trainmark_rules::{Code, Level, Ruleset};

use crate::units::{TimeUnit, amount, percent};
use crate::words::{duration, target};

/// The rounds that the sets are of, from the earliest.
pub(crate) fn rounds<'a>(placings: impl Iterator<Item = &'a Placing<'a>>) -> Vec<&'static Ruleset> {
    let published = placings.filter(|placing| !placing.is_mine);
    let mut rounds: Vec<_> = published.map(|placing| placing.set.ruleset).collect();
    rounds.retain(|ruleset| ruleset.is_mlperf());
    rounds.sort_by_key(|ruleset| (&ruleset.published, ruleset.name));
    rounds.dedup_by_key(|ruleset| ruleset.name);
    rounds
}

pub(crate) fn has_several_rounds(ranking: &Ranking) -> bool {
    rounds(ranking.placings()).len() > 1
}

/// Such as `retinanet (ssd in v4.1), closed division`.
pub(crate) fn board_title(board: &Board) -> String {
    let mut title = board.benchmark.clone();
    let is_renamed = |placing: &&Placing| placing.set.benchmark != board.benchmark;
    if let Some(renamed) = board.placings.iter().find(is_renamed) {
        let then = rounds(board.placings.iter().filter(is_renamed));
        let titles: Vec<_> = then.iter().map(|round| round.title()).collect();
        if !titles.is_empty() {
            title += &format!(" ({} in {})", renamed.set.benchmark, titles.join(", "));
        }
    }
    let first = board.placings[0].set;
    match board.unranked {
        Some(Unranked::NotMlperf) if first.ruleset.definition().is_some() => {
            title += ", custom benchmark";
        }
        Some(Unranked::NotMlperf) => {
            title += &format!(", {} preset", first.non_mlperf_preset.as_deref().unwrap_or("mini"));
        }
        _ => title.extend(board.division.map(|division| format!(", {} division", division.name()))),
    }
    if board.unranked == Some(Unranked::WeakScaling) {
        title += ", weak scaling";
    }
    title
}

/// What is trained, and to which target.
pub(crate) fn board_task(board: &Board) -> String {
    let regular = board.placings.iter().find(|placing| placing.set.irregularity().is_none());
    let Some(Placing { set, .. }) = regular else {
        return "These runs differ from the task that they name.".to_owned();
    };
    let threshold = set.typical_run().and_then(|run| run.curve.target);
    let target = format!("Target: {}.", target(&board.about, threshold));
    match &board.about.task {
        Some(task) => format!("Task: {task}. {target}"),
        None => target,
    }
}

pub(crate) fn time_unit(board: &Board) -> TimeUnit {
    TimeUnit::fitting(board.placings.iter().filter_map(|placing| placing.minutes()))
}

pub(crate) fn why_unranked(placing: &Placing) -> Option<String> {
    let set = placing.set;
    Some(match placing.rank.err()? {
        Unranked::WeakScaling => "the time of many models at once".to_owned(),
        Unranked::NotMlperf => "not an MLPerf result".to_owned(),
        Unranked::Irregular => set.caveat().unwrap_or_default().to_owned(),
        Unranked::Nested => "inside another run folder".to_owned(),
        Unranked::NoScore => match set.ruleset.facts(&set.benchmark) {
            Some(facts) if set.score.provisional => {
                format!("no score: the rules ask for {} runs", facts.runs)
            }
            _ => "no score: too many runs failed, or they are not of one task".to_owned(),
        },
        Unranked::ScaledDown => {
            format!("its scaling.json shortens it by {}", set.score.scaling_factor)
        }
        _ => {
            // Too few runs are no obstacle to one's own set, so any other error says more.
            let mut errors = set.findings.iter().filter(|finding| finding.level == Level::Error);
            let error = errors.find(|error| error.code != Code::RunCount).or(set.first_error())?;
            format!("fails `check` [{}]", error.code.name())
        }
    })
}

/// Whatever keeps a row from being quoted as it stands.
pub(crate) fn remarks(placing: &Placing) -> Vec<String> {
    let set = placing.set;
    let mut remarks = Vec::new();
    if placing.is_mine {
        remarks.push("yours, unverified".to_owned());
    }
    remarks.extend(why_unranked(placing));
    if placing.rank != Err(Unranked::Irregular) {
        remarks.extend(set.caveat().map(str::to_owned));
    }
    if set.score.provisional {
        remarks.push("provisional".to_owned());
    }
    match placing.repeat {
        Some(repeat) if repeat.is_carried_over => {
            remarks.push(format!("carried over from {}", repeat.original.ruleset.title()));
        }
        Some(_) => remarks.push("the same runs as another entry".to_owned()),
        None => {}
    }
    if let (Some(measured), Some(published)) = (set.score.minutes, set.score.normalised_minutes) {
        let [measured, published] = [measured, published].map(duration);
        remarks.push(format!("took {measured}, but the rules would publish {published}"));
    }
    for finding in set.findings.iter().filter(|finding| finding.level == Level::Warning) {
        if matches!(finding.code, Code::Scaling | Code::LogsShared) {
            remarks.push(format!("`check` warns [{}]", finding.code.name()));
        }
    }
    if set.system.as_ref().is_some_and(|system| !system.findings.is_empty()) {
        remarks.push("its system description fails `check`".to_owned());
    }
    remarks
}

/// Such as `72% from 8`.
pub(crate) fn scaling(placing: &Placing) -> Option<String> {
    let scaling = placing.scaling?;
    let baseline = amount(scaling.baseline_accelerators as f64);
    Some(format!("{} from {baseline}", percent(scaling.efficiency)))
}

pub(crate) const COST_NOTE: &str =
    "Accelerator-minutes are the time multiplied by the number of accelerators.";
pub(crate) const SCALING_NOTE: &str = "Scaling of \"80% from 8\" is 80% of the ideal speed-up over \
    the submitter's smallest system with that accelerator, which has 8.";

pub(crate) fn change(change: &Change) -> String {
    match change.time_ratio() {
        _ if change.is_carried_over => "carried over: the same runs".to_owned(),
        Some(ratio) if ratio < 1.0 => format!("{} less time", percent(1.0 - ratio)),
        Some(ratio) => format!("{} more time", percent(ratio - 1.0)),
        None => String::new(),
    }
}

/// Where one of the user's own sets would stand, in a sentence.
pub(crate) fn standing_of_mine(board: &Board, placing: &Placing) -> String {
    let title = board_title(board);
    let others = board.placings.iter().filter(|it| it.rank.is_ok() && !it.is_mine);
    let results = others.filter(|it| it.repeat.is_none_or(|repeat| !is_on(board, repeat))).count();
    match placing.rank {
        Err(_) => format!("{title}: not ranked, {}", why_unranked(placing).unwrap_or_default()),
        Ok(_) if results == 0 => format!("{title}: no other result to compare with"),
        Ok(rank) => format!("{title}: would be number {rank} of {}, unverified", results + 1),
    }
}

/// Whether the filter has kept the set that another repeats.
fn is_on(board: &Board, repeat: trainmark_results::Repeat) -> bool {
    let mut ranked = board.placings.iter().filter(|placing| placing.rank.is_ok());
    ranked.any(|placing| std::ptr::eq(placing.set, repeat.original))
}
