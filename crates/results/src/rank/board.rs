//! One leaderboard: which sets belong on it, their ranks, and how well they scale.

use std::collections::{BTreeMap, HashMap, HashSet};

use trainmark_rules::{About, Division, Ruleset};

use crate::SetReport;
use crate::settings::simplified;

/// The sets of one task in one division, of any number of rounds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Board<'a> {
    /// The task's name in its latest round.
    pub benchmark: String,
    /// The task in plain words.
    pub about: About,
    /// `None` where the logs name none, as for a user's own benchmark.
    pub division: Option<Division>,
    /// Why none of its sets has a rank, if they are not of MLPerf's race to a target.
    pub unranked: Option<Unranked>,
    /// Those that can be ranked, from the fastest, and then the others.
    pub placings: Vec<Placing<'a>>,
}

/// One set on a board.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Placing<'a> {
    /// The set.
    pub set: &'a SetReport,
    /// From 1, among the sets that the filter keeps. Equal times share a rank.
    pub rank: Result<usize, Unranked>,
    /// The rank without the filter.
    pub overall_rank: Option<usize>,
    /// Whether it is one of the user's own, which nobody has verified.
    pub is_mine: bool,
    /// Present if its runs are those of another set on the board.
    pub repeat: Option<Repeat<'a>>,
    /// Present if its submitter has a smaller system of the same accelerator in the same round.
    pub scaling: Option<Scaling>,
}

/// Why a set has no rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Unranked {
    /// Its time is that of many models side by side.
    WeakScaling,
    /// It is of a mini preset, or of a user's own benchmark.
    NotMlperf,
    /// Its logs say that it is not the task that it names.
    Irregular,
    /// It lies inside another run folder.
    Nested,
    /// It has too few runs that converged.
    NoScore,
    /// Its `scaling.json` shortens its time, which no rule does.
    ScaledDown,
    /// It has an error.
    Fails,
}

/// The set whose runs another set has too.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Repeat<'a> {
    /// The first set with those runs.
    pub original: &'a SetReport,
    /// Whether that is of an earlier round. Otherwise one result is entered twice.
    pub is_carried_over: bool,
}

/// How much of the ideal speed-up a larger system achieves.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Scaling {
    /// The baseline's accelerator-minutes over this set's.
    pub efficiency: f64,
    /// The accelerators of the baseline, which is the smallest such system.
    pub baseline_accelerators: u64,
}

/// What the sets of a board share. A name is not enough, since targets have changed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Task {
    unranked: Option<Unranked>,
    benchmark: String,
    /// Closed comes first.
    division: Option<&'static str>,
    target: Option<String>,
    preset: Option<String>,
}

impl Task {
    fn of(set: &SetReport) -> Self {
        let unranked = if set.non_mlperf_preset.is_some() || !set.ruleset.is_mlperf() {
            Some(Unranked::NotMlperf)
        } else if set.score.weak_scaling.is_some() {
            Some(Unranked::WeakScaling)
        } else {
            None
        };
        Self {
            unranked,
            benchmark: set.about().latest_name().to_owned(),
            division: set.division_entered().map(Division::name),
            target: target_in(set.ruleset, &set.benchmark),
            preset: set.non_mlperf_preset.clone(),
        }
    }
}

/// The closed division's target, which says what the open division's sets are compared by too.
fn target_in(ruleset: &Ruleset, benchmark: &str) -> Option<String> {
    if let Some(definition) = ruleset.definition() {
        return Some(definition.to_string());
    }
    let benchmark = crate::official::column_name(benchmark);
    Some(ruleset.rules(Some(Division::Closed), Some(benchmark), |_| None).target?.to_string())
}

pub(super) fn sort_into_boards<'a>(
    sets: &[&'a SetReport],
    mine: &[&'a SetReport],
) -> Vec<Board<'a>> {
    let published = sets.iter().map(|&set| (set, false));
    let own = mine.iter().map(|&set| (set, true));
    let mut boards = BTreeMap::<Task, Board>::new();
    for (set, is_mine) in published.chain(own) {
        let board = boards.entry(Task::of(set)).or_insert_with_key(|task| Board {
            benchmark: task.benchmark.clone(),
            about: set.about(),
            division: set.division_entered(),
            unranked: task.unranked,
            placings: Vec::new(),
        });
        let obstacle = board.unranked.or_else(|| obstacle(set, is_mine));
        board.placings.push(Placing {
            set,
            // The number is given once the board is whole.
            rank: obstacle.map_or(Ok(0), Err),
            overall_rank: None,
            is_mine,
            repeat: None,
            scaling: None,
        });
    }
    let mut boards: Vec<_> = boards.into_values().collect();
    for board in &mut boards {
        board.placings.sort_by(|a, b| {
            let by_time = a.minutes_or_last().total_cmp(&b.minutes_or_last());
            a.rank.is_err().cmp(&b.rank.is_err()).then(by_time)
        });
    }
    boards
}

/// A user may ask where a few runs would stand, before paying for the rest.
fn obstacle(set: &SetReport, is_mine: bool) -> Option<Unranked> {
    let is_sound = if is_mine { set.has_sound_score() } else { set.passes() };
    if set.irregularity().is_some() {
        Some(Unranked::Irregular)
    } else if set.is_nested {
        Some(Unranked::Nested)
    } else if set.score.minutes.is_none() {
        Some(Unranked::NoScore)
    } else if set.score.scaling_factor < 1.0 {
        Some(Unranked::ScaledDown)
    } else if !is_sound {
        Some(Unranked::Fails)
    } else {
        None
    }
}

impl<'a> Placing<'a> {
    /// The time that the rules would publish. It is the score, unless the runs converged sooner than
    /// the reference's and no `scaling.json` makes up for that yet.
    pub fn minutes(&self) -> Option<f64> {
        self.set.score.normalised_minutes.or(self.set.score.minutes)
    }

    /// The time multiplied by the accelerators: what the run cost. A system of CPUs has none.
    pub fn accelerator_minutes(&self) -> Option<f64> {
        let accelerators = self.set.accelerators().filter(|&count| count > 0)?;
        let is_one_model = self.set.score.weak_scaling.is_none();
        is_one_model.then_some(self.minutes()? * accelerators as f64)
    }

    /// What the sets of a scaling curve share: the round, the submitter and the accelerator.
    pub fn series(&self) -> Option<String> {
        if self.rank.is_err() || self.is_mine {
            return None;
        }
        let submitter = simplified(self.set.organisation());
        Some(format!("{} {submitter} {}", self.set.ruleset, simplified(self.set.accelerator()?)))
    }

    fn minutes_or_last(&self) -> f64 {
        self.minutes().unwrap_or(f64::INFINITY)
    }

    /// The set that its runs were first entered for.
    fn original(&self) -> &'a SetReport {
        self.repeat.map_or(self.set, |repeat| repeat.original)
    }
}

/// The smallest system of a series.
#[derive(Clone, Copy)]
struct Baseline {
    accelerators: u64,
    accelerator_minutes: f64,
}

impl Board<'_> {
    /// A rank is one more than the number of faster results. Runs that are entered several times
    /// are one result, and the user's own are none.
    pub(super) fn assign_ranks(&mut self) {
        let mut faster = HashSet::new();
        let has_same_time = |a: &Placing, b: &Placing| a.minutes_or_last() == b.minutes_or_last();
        for tied in self.placings.chunk_by_mut(has_same_time) {
            let mut results = Vec::new();
            for placing in tied.iter_mut().filter(|placing| placing.rank.is_ok()) {
                let result = &placing.original().path;
                placing.rank = Ok(1 + faster.len() - usize::from(faster.contains(result)));
                if !placing.is_mine {
                    results.push(result);
                }
            }
            faster.extend(results);
        }
    }

    pub(super) fn find_scaling(&mut self) {
        let size_of = |placing: &Placing| {
            let accelerator_minutes = placing.accelerator_minutes().filter(|it| it.is_normal())?;
            Some(Baseline { accelerators: placing.set.accelerators()?, accelerator_minutes })
        };
        // Of several smallest systems the fastest comes first, and stays.
        let mut baselines = HashMap::<String, Baseline>::new();
        for placing in &self.placings {
            let (Some(series), Some(size)) = (placing.series(), size_of(placing)) else { continue };
            let baseline = baselines.entry(series).or_insert(size);
            if size.accelerators < baseline.accelerators {
                *baseline = size;
            }
        }
        for placing in &mut self.placings {
            let (Some(series), Some(size)) = (placing.series(), size_of(placing)) else { continue };
            let baseline = baselines[&series];
            if size.accelerators > baseline.accelerators {
                placing.scaling = Some(Scaling {
                    efficiency: baseline.accelerator_minutes / size.accelerator_minutes,
                    baseline_accelerators: baseline.accelerators,
                });
            }
        }
    }
}
