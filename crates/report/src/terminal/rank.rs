//! Leaderboards, and how systems changed between rounds.

use trainmark_results::{Board, History, Ranking};

use super::lines::{Column, Lines, row, shortened};
use crate::rank_words::{
    COST_NOTE, SCALING_NOTE, board_task, board_title, change, has_several_rounds, remarks, scaling,
    standing_of_mine, time_unit,
};
use crate::units::count;
use crate::words::{hardware, score_or_none};

const MAX_NAME_CHARS: usize = 44;

/// A table for each board. If the user's own sets are placed, only their boards are shown.
pub fn ranking(ranking: &Ranking) -> String {
    let has_mine = |board: &Board| board.placings.iter().any(|placing| placing.is_mine);
    let places_mine = ranking.boards.iter().any(has_mine);
    let shown: Vec<_> = ranking.boards.iter().filter(|it| !places_mine || has_mine(it)).collect();

    let mut lines = Lines::default();
    for board in &shown {
        describe_board(&mut lines, board, has_several_rounds(ranking));
    }
    describe_columns(&mut lines, &shown);
    if places_mine {
        describe_mine(&mut lines, &shown);
    } else if !ranking.histories.is_empty() {
        lines.push("");
        lines.push("Systems in more than one round");
        for history in &ranking.histories {
            describe_history(&mut lines, history);
        }
    }
    lines.into_text()
}

fn describe_board(lines: &mut Lines, board: &Board, shows_round: bool) {
    let rows = &board.placings;
    let unit = time_unit(board);
    let is_filtered = rows.iter().any(|it| it.overall_rank != it.rank.ok());
    let name = |name: &str| Some(shortened(name, MAX_NAME_CHARS));
    let columns = vec![
        Column::number("rank", rows, |it| Some(it.rank.map_or("-".to_owned(), |n| n.to_string()))),
        Column::number("overall", rows, |it| {
            if is_filtered { Some(it.overall_rank?.to_string()) } else { None }
        }),
        Column::number(unit.name, rows, |it| Some(unit.number(it.minutes()?))),
        Column::number("accel.-min", rows, |it| it.accelerator_minutes().map(count)),
        Column::number("scaling", rows, scaling),
        Column::text("round", rows, |it| {
            (shows_round && !it.is_mine).then(|| it.set.ruleset.title())
        }),
        Column::text("accelerators", rows, |it| name(&hardware(it.set))),
        Column::text("organisation", rows, |it| name(it.set.organisation())),
        Column::text("system", rows, |it| name(it.set.system_name())),
        Column::text("", rows, |it| Some(remarks(it).join("; "))),
    ];
    lines.push(board_title(board));
    lines.push(board_task(board));
    lines.columns(columns, "");
    lines.push("");
}

fn describe_columns(lines: &mut Lines, boards: &[&Board]) {
    let placings = || boards.iter().flat_map(|board| &board.placings);
    if placings().any(|placing| placing.overall_rank != placing.rank.ok()) {
        lines.push(
            "Rank is the place among these rows, and overall is the place without the filters.",
        );
    }
    if placings().any(|placing| placing.accelerator_minutes().is_some()) {
        lines.push(COST_NOTE);
    }
    if placings().any(|placing| placing.scaling.is_some()) {
        lines.push(SCALING_NOTE);
    }
}

fn describe_mine(lines: &mut Lines, boards: &[&Board]) {
    lines.push("");
    for board in boards {
        for placing in board.placings.iter().filter(|placing| placing.is_mine) {
            let path = placing.set.path.display();
            lines.push(format!("{path}: {}", standing_of_mine(board, placing)));
        }
    }
}

fn describe_history(lines: &mut Lines, history: &History) {
    let latest = history.changes[0].after;
    lines.push(format!(
        "{}, {}; {}",
        latest.organisation(),
        latest.system_name(),
        hardware(latest)
    ));
    let mut rows = Vec::new();
    for step in &history.changes {
        let [before, after] = [(step.before, step.minutes[0]), (step.after, step.minutes[1])]
            .map(|(set, minutes)| format!("{} in {}", score_or_none(minutes), set.ruleset.title()));
        let mut cells = row([&step.benchmark, &before, "->", &after, &change(step)]);
        if step.before.accelerator() != step.after.accelerator() {
            cells.push(format!("(before: {})", hardware(step.before)));
        }
        rows.push(cells);
    }
    lines.table(&rows, &[1, 3]);
}
