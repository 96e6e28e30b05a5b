//! How one system's times changed from round to round.

use std::collections::BTreeMap;

use super::{Board, Placing};
use crate::SetReport;
use crate::settings::simplified;

/// A submitter with this many words in its name may go by their initials in another round.
const WORDS_FOR_INITIALS: usize = 3;

/// One system that has a benchmark in more than one round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct History<'a> {
    /// For each such benchmark, from each round to the next that has it.
    pub changes: Vec<Change<'a>>,
}

/// A system's best ranked set of one task, in two rounds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// The task's name in its latest round.
    pub benchmark: String,
    /// The set of the earlier round.
    pub before: &'a SetReport,
    /// The set of the later round.
    pub after: &'a SetReport,
    /// Their times, as they are ranked by.
    pub minutes: [Option<f64>; 2],
    /// Whether the later set has the runs of an earlier round, so that nothing was measured anew.
    pub is_carried_over: bool,
}

impl Change<'_> {
    /// The later time over the earlier.
    pub fn time_ratio(&self) -> Option<f64> {
        let [before, after] = self.minutes;
        Some(after? / before?).filter(|it| it.is_finite())
    }
}

/// What makes a system the same in two rounds. Accelerators' models are spelt too freely to count.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Identity {
    submitter: String,
    name: String,
    accelerators: Option<u64>,
}

impl Identity {
    fn of(set: &SetReport) -> Self {
        let words = set.organisation().split(|letter: char| !letter.is_alphanumeric());
        let initials: String = words.filter_map(|word| word.chars().next()).collect();
        let has_initials = initials.chars().count() >= WORDS_FOR_INITIALS;
        Self {
            submitter: simplified(if has_initials { &initials } else { set.organisation() }),
            name: simplified(set.system_name()),
            accelerators: set.accelerators(),
        }
    }
}

pub(super) fn find<'a>(boards: &[Board<'a>]) -> Vec<History<'a>> {
    let mut changes = BTreeMap::<Identity, Vec<Change>>::new();
    for board in boards {
        for (identity, rounds) in best_in_each_round(board) {
            let in_order: Vec<_> = rounds.into_values().collect();
            for pair in in_order.windows(2) {
                changes.entry(identity.clone()).or_default().push(Change {
                    benchmark: board.benchmark.clone(),
                    before: pair[0].set,
                    after: pair[1].set,
                    minutes: [pair[0].minutes(), pair[1].minutes()],
                    is_carried_over: pair[1].repeat.is_some_and(|repeat| repeat.is_carried_over),
                });
            }
        }
    }
    changes.into_values().map(|changes| History { changes }).collect()
}

/// By the month in which the round was published.
type ByRound<'b, 'a> = BTreeMap<Option<&'static str>, &'b Placing<'a>>;

fn best_in_each_round<'b, 'a>(board: &'b Board<'a>) -> BTreeMap<Identity, ByRound<'b, 'a>> {
    let mut systems = BTreeMap::<Identity, ByRound>::new();
    for placing in board.placings.iter().filter(|it| it.rank.is_ok() && !it.is_mine) {
        let rounds = systems.entry(Identity::of(placing.set)).or_default();
        rounds.entry(placing.set.ruleset.published.as_deref()).or_insert(placing);
    }
    systems
}
