//! Leaderboards: the sets of one task, from the fastest to the slowest.

mod board;
mod history;
mod repeats;
mod selection;

pub use self::board::{Board, Placing, Repeat, Scaling, Unranked};
pub use self::history::{Change, History};
pub use self::selection::Filter;
use crate::SetReport;

/// Every leaderboard that some sets make, and how systems changed between their rounds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ranking<'a> {
    /// MLPerf's tasks by name, closed before open, and then those that are never ranked.
    pub boards: Vec<Board<'a>>,
    /// The systems that are in more than one round.
    pub histories: Vec<History<'a>>,
}

impl<'a> Ranking<'a> {
    /// Every row of every board.
    pub fn placings(&self) -> impl Iterator<Item = &Placing<'a>> {
        self.boards.iter().flat_map(|board| &board.placings)
    }

    /// The answer of `rank`: some set has a rank, and each of the user's own has one among others.
    pub fn is_answered(&self) -> bool {
        let has_contest = |board: &Board| {
            board.placings.iter().any(|placing| placing.rank.is_ok() && !placing.is_mine)
        };
        let places_mine = |board: &Board| {
            let mut own = board.placings.iter().filter(|placing| placing.is_mine);
            own.all(|placing| placing.rank.is_ok() && has_contest(board))
        };
        self.boards.iter().any(has_contest) && self.boards.iter().all(places_mine)
    }
}

/// Ranks the sets that the filter keeps, and places the user's own among them.
///
/// The user's own sets push no other down. The filter applies to them only by its benchmark.
pub fn rank<'a>(sets: &[&'a SetReport], mine: &[&'a SetReport], filter: &Filter) -> Ranking<'a> {
    let mut boards = board::sort_into_boards(sets, mine);
    boards.retain(|board| filter.keeps_board(board));
    for board in &mut boards {
        // These are facts of the whole board, so they are found before any row is left out.
        repeats::mark(&mut board.placings);
        board.find_scaling();
        board.assign_ranks();
        for placing in &mut board.placings {
            placing.overall_rank = placing.rank.ok();
        }
        board.placings.retain(|placing| placing.is_mine || filter.keeps_set(placing.set));
        board.assign_ranks();
    }
    boards.retain(|board| !board.placings.is_empty());
    Ranking { histories: history::find(&boards), boards }
}
