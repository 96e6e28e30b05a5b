//! A set's score, and the arithmetic of the olympic mean.

use trainmark_compliance::Span;

/// What became of a run in the score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// Its time is part of the mean.
    Counted,
    /// It was dropped as one of the fastest.
    Fastest,
    /// It was dropped as one of the slowest.
    Slowest,
    /// It has no time, and takes the place of a slowest.
    Failed,
}

/// How the times of the runs that did not fail scatter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// The shortest time, in minutes.
    pub fastest: f64,
    /// The longest time, in minutes.
    pub slowest: f64,
    /// The sample standard deviation over the mean.
    pub variation: f64,
}

impl Spread {
    pub(crate) fn of(times: &[Option<f64>]) -> Option<Self> {
        let times: Vec<f64> = times.iter().flatten().copied().collect();
        if times.len() < 2 {
            return None;
        }
        let count = times.len() as f64;
        let mean = times.iter().sum::<f64>() / count;
        let variance = times.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / (count - 1.0);
        Some(Self {
            fastest: times.iter().copied().fold(f64::INFINITY, f64::min),
            slowest: times.iter().copied().fold(0.0, f64::max),
            variation: variance.sqrt() / mean,
        })
    }
}

/// HPC's weak scaling, where the time is that to train all models.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeakScaling {
    /// How many models were trained side by side.
    pub models: usize,
    /// The accelerators of each model, if the logs agree on them.
    pub instance_scale: Option<i128>,
}

/// The time to train of a set.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Score {
    /// trainmark's score, in which a run that fails the audit counts as failed.
    pub minutes: Option<f64>,
    /// What the official summarizer gives for the folder as it is.
    pub official_minutes: Option<f64>,
    /// The score, scaled up to the reference's convergence as the rules would publish it. It is there
    /// only if the set converges sooner, and no `scaling.json` makes up for that yet.
    pub normalised_minutes: Option<f64>,
    /// Whether there are fewer runs than the rules ask for.
    pub provisional: bool,
    /// From `scaling.json`. Both scores and the energy include it.
    pub scaling_factor: f64,
    /// The energy to train, if there are power logs.
    pub joules: Option<f64>,
    /// Present for a set in HPC's `weak` folder.
    pub weak_scaling: Option<WeakScaling>,
    /// One for each run.
    pub standings: Vec<Standing>,
    /// Present if at least two runs have a time.
    pub spread: Option<Spread>,
}

/// Ranks the runs. `None` stands for one that failed.
pub(crate) fn standings(times: &[Option<f64>], dropped: usize) -> Vec<Standing> {
    let mut by_time: Vec<(usize, f64)> =
        times.iter().enumerate().filter_map(|(run, time)| Some((run, (*time)?))).collect();
    by_time.sort_by(|(_, a), (_, b)| a.total_cmp(b));
    let mut standings = vec![Standing::Failed; times.len()];
    for (rank, (run, _)) in by_time.into_iter().enumerate() {
        standings[run] = if rank < dropped {
            Standing::Fastest
        } else if rank + dropped >= times.len() {
            Standing::Slowest
        } else {
            Standing::Counted
        };
    }
    standings
}

/// The mean of `values` over the runs that count, if few enough runs failed.
pub(crate) fn olympic_mean(
    values: &[Option<f64>],
    standings: &[Standing],
    dropped: usize,
) -> Option<f64> {
    if standings.iter().filter(|&&standing| standing == Standing::Failed).count() > dropped {
        return None;
    }
    let mut counted = Vec::new();
    for (&value, &standing) in values.iter().zip(standings) {
        if standing == Standing::Counted {
            counted.push(value?);
        }
    }
    // The official summarizer adds in this order, which decides the last digit.
    counted.sort_by(f64::total_cmp);
    let mean = counted.iter().sum::<f64>() / counted.len() as f64;
    mean.is_finite().then_some(mean)
}

/// The mean of the times without the `dropped` fastest and slowest. `None` stands for a failed run.
pub fn olympic_score(times: &[Option<f64>], dropped: usize) -> Option<f64> {
    olympic_mean(times, &standings(times, dropped), dropped)
}

/// The minutes from the earliest start to the latest stop, if enough models were trained.
pub(crate) fn all_models_minutes(spans: &[Option<Span>], required: usize) -> Option<f64> {
    let spans: Vec<&Span> = spans.iter().flatten().collect();
    let start =
        spans.iter().map(|span| span.start).min_by(|a, b| a.ticks().total_cmp(&b.ticks()))?;
    let stop = spans.iter().map(|span| span.stop).max_by(|a, b| a.ticks().total_cmp(&b.ticks()))?;
    (spans.len() >= required).then(|| Span { start, stop }.minutes())
}

#[cfg(test)]
mod tests {
    use super::olympic_score as score;

    #[test]
    fn a_failed_run_stands_as_the_slowest() {
        assert_eq!(score(&[9.0, 1.0, 2.0, 3.0, 7.0].map(Some), 1), Some(4.0));
        assert_eq!(score(&[None, Some(1.0), Some(2.0), Some(3.0), Some(7.0)], 1), Some(4.0));
        assert_eq!(score(&[None, None, Some(2.0), Some(3.0), Some(7.0)], 1), None);
    }

    #[test]
    fn too_few_runs_give_no_score() {
        assert_eq!(score(&[1.0, 2.0].map(Some), 1), None);
        assert_eq!(score(&[], 4), None);
    }
}
