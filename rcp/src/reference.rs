//! Prunes a benchmark's points and finds what a batch size is compared with.

use crate::Point;
use crate::statistics::{lowest_acceptable_mean, population_deviation, trimmed_mean};

/// How a benchmark samples its runs.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// The number of runs in a submission.
    pub runs: usize,
    /// How many are dropped at each end.
    pub trim: usize,
    /// By how much the rules lower the limit further.
    pub allowance: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pruning {
    /// Leave out points that converge more slowly than their neighbours imply.
    #[default]
    Pruned,
    Full,
}

/// The statistics of one point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Summary {
    pub batch_size: u64,
    pub runs: usize,
    /// The trimmed mean.
    pub mean: f64,
    /// The population deviation of all runs.
    pub deviation: f64,
    pub pruned: bool,
}

/// Which points a batch size is compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Exact,
    Interpolated {
        low: u64,
        high: u64,
    },
    /// The batch size is below every point, so the smallest stands in.
    Smallest(u64),
}

/// What the mean of a submission has to reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Comparison {
    pub basis: Basis,
    pub mean: f64,
    pub deviation: f64,
    /// The lowest mean that passes.
    pub limit: f64,
}

impl Comparison {
    pub fn accepts(&self, submission_mean: f64) -> bool {
        submission_mean >= self.limit
    }

    /// The factor by which a score is normalised.
    pub fn norm_factor(&self, submission_mean: f64) -> f64 {
        (self.mean / submission_mean).max(1.0)
    }
}

/// All points of one benchmark, by batch size.
#[derive(Clone, Debug)]
pub struct Reference {
    points: Vec<Summary>,
    sampling: Sampling,
}

impl Reference {
    pub fn new(points: &[Point], sampling: Sampling, pruning: Pruning) -> Self {
        let summarize = |point: &Point| {
            Some(Summary {
                batch_size: point.batch_size,
                runs: point.values.len(),
                mean: trimmed_mean(&point.values, sampling.trim)?,
                deviation: population_deviation(&point.values),
                pruned: false,
            })
        };
        let mut points: Vec<_> = points.iter().filter_map(summarize).collect();
        points.sort_by_key(|point| point.batch_size);
        if pruning == Pruning::Pruned {
            prune(&mut points);
        }
        Self { points, sampling }
    }

    pub fn points(&self) -> &[Summary] {
        &self.points
    }

    /// `None` if the batch size is above every point.
    pub fn at(&self, batch_size: f64) -> Option<Comparison> {
        let Sampling { runs, trim, allowance } = self.sampling;
        let mut kept = self.points.iter().filter(|point| !point.pruned);
        let high = kept.clone().find(|point| point.batch_size as f64 >= batch_size)?;
        let low = kept.rfind(|point| (point.batch_size as f64) < batch_size);
        let mut mean = high.mean;
        let mut deviation = high.deviation;
        let mut reference_runs = high.runs - 2 * trim;
        let basis = if high.batch_size as f64 == batch_size {
            Basis::Exact
        } else if let Some(low) = low {
            mean = interpolate(low, high, batch_size, |point| point.mean);
            deviation = interpolate(low, high, batch_size, |point| point.deviation);
            reference_runs = 2 * runs;
            Basis::Interpolated { low: low.batch_size, high: high.batch_size }
        } else {
            Basis::Smallest(high.batch_size)
        };
        // The official test takes off two runs, also for a benchmark that drops more.
        let submitted_runs = runs.saturating_sub(2);
        let lowest = lowest_acceptable_mean(mean, deviation, [reference_runs, submitted_runs]);
        Some(Comparison { basis, mean, deviation, limit: lowest - allowance })
    }
}

fn interpolate(low: &Summary, high: &Summary, batch_size: f64, of: fn(&Summary) -> f64) -> f64 {
    let slope = (of(high) - of(low)) / (high.batch_size - low.batch_size) as f64;
    slope * (batch_size - low.batch_size as f64) + of(low)
}

/// One pass from the fastest point on, as the rules have it; the result need not be convex.
fn prune(points: &mut [Summary]) {
    let Some(fastest) =
        (0..points.len()).min_by(|&a, &b| points[a].mean.total_cmp(&points[b].mean))
    else {
        return;
    };
    points[..fastest].iter_mut().for_each(|point| point.pruned = true);
    let mut low = points[fastest];
    for index in fastest + 1..points.len().saturating_sub(1) {
        let point = points[index];
        if point.mean > interpolate(&low, &points[index + 1], point.batch_size as f64, |p| p.mean) {
            points[index].pruned = true;
        } else {
            low = point;
        }
    }
}
