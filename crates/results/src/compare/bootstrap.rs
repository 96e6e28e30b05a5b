//! The ratios of two sets' means, with intervals from resampling their runs.
//!
//! Two runs of one seed need about the same work, so they are drawn together. The luck of the seeds
//! then leaves the ratios alone.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::score::{olympic_mean, standings};

const RESAMPLES: usize = 10_000;
/// The share that is left out at each end, for a 95% interval.
const TAIL: f64 = 0.025;
/// Resampling fewer pairs would show too little of the noise.
const FEWEST_PAIRS: usize = 3;

/// A over B, with its 95% bootstrap interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ratio {
    /// The ratio of the runs as they are.
    pub value: f64,
    /// The interval's lower and upper end.
    pub interval: [f64; 2],
}

impl Ratio {
    /// Whether the runs tell the two apart.
    pub fn is_clear(self) -> bool {
        let [low, high] = self.interval;
        low > 1.0 || high < 1.0
    }
}

/// The runs of one set. A run that failed has no minutes.
pub(super) struct Sample {
    pub minutes: Vec<Option<f64>>,
    pub work: Vec<Option<f64>>,
    pub seeds: Vec<Option<i128>>,
    pub dropped: usize,
}

/// The means over the runs that count.
#[derive(Clone, Copy)]
struct Means {
    minutes: f64,
    work: Option<f64>,
}

impl Sample {
    /// The means of the runs at these places, which may repeat.
    fn means(&self, runs: &[usize]) -> Option<Means> {
        let minutes: Vec<_> = runs.iter().map(|&run| self.minutes[run]).collect();
        let work: Vec<_> = runs.iter().map(|&run| self.work[run]).collect();
        let standings = standings(&minutes, self.dropped);
        Some(Means {
            minutes: olympic_mean(&minutes, &standings, self.dropped)?,
            work: olympic_mean(&work, &standings, self.dropped),
        })
    }

    /// The run with this seed, if it is the only one.
    fn only_run_with(&self, seed: i128) -> Option<usize> {
        let mut runs = (0..self.seeds.len()).filter(|&run| self.seeds[run] == Some(seed));
        let first = runs.next();
        if runs.next().is_none() { first } else { None }
    }
}

/// The places of two sets' runs, by how they are drawn.
struct Groups {
    /// A run of A and one of B with the same seed.
    pairs: Vec<[usize; 2]>,
    /// The other runs of A, and of B.
    singles: [Vec<usize>; 2],
}

impl Groups {
    fn of(a: &Sample, b: &Sample) -> Self {
        let pair = |&seed: &i128| Some([a.only_run_with(seed)?, b.only_run_with(seed)?]);
        let mut pairs: Vec<_> = a.seeds.iter().flatten().filter_map(pair).collect();
        if pairs.len() < FEWEST_PAIRS {
            pairs.clear();
        }
        let singles = [(0, a), (1, b)].map(|(side, sample)| {
            let is_single = |run: &usize| pairs.iter().all(|pair| pair[side] != *run);
            (0..sample.minutes.len()).filter(is_single).collect()
        });
        Self { pairs, singles }
    }

    /// Draws with replacement as many as there are.
    fn draw<T: Copy>(items: &[T], rng: &mut StdRng) -> Vec<T> {
        items.iter().map(|_| items[rng.random_range(0..items.len())]).collect()
    }

    fn resample(&self, a: &Sample, b: &Sample, rng: &mut StdRng) -> Option<Pair> {
        let pairs = Self::draw(&self.pairs, rng);
        let mut means_of = |side: usize, sample: &Sample| {
            let mut runs = Self::draw(&self.singles[side], rng);
            runs.extend(pairs.iter().map(|pair| pair[side]));
            sample.means(&runs)
        };
        Some(Pair { a: means_of(0, a)?, b: means_of(1, b)? })
    }
}

#[derive(Clone, Copy)]
struct Pair {
    a: Means,
    b: Means,
}

impl Pair {
    fn time_ratio(self) -> Option<f64> {
        Some(self.a.minutes / self.b.minutes)
    }

    fn work_ratio(self) -> Option<f64> {
        Some(self.a.work? / self.b.work?)
    }

    fn throughput_ratio(self) -> Option<f64> {
        Some(self.work_ratio()? / self.time_ratio()?)
    }
}

pub(super) struct Ratios {
    pub minutes: [f64; 2],
    pub paired_runs: usize,
    pub time: Ratio,
    pub work: Option<Ratio>,
    pub throughput: Option<Ratio>,
}

impl Ratios {
    pub fn of(a: &Sample, b: &Sample) -> Option<Self> {
        let means_of = |sample: &Sample| sample.means(&Vec::from_iter(0..sample.minutes.len()));
        let observed = Pair { a: means_of(a)?, b: means_of(b)? };
        let groups = Groups::of(a, b);
        let mut rng = StdRng::seed_from_u64(0);
        // A resample with too many failed runs has no score, and is left out.
        let resampled: Vec<_> =
            (0..RESAMPLES).filter_map(|_| groups.resample(a, b, &mut rng)).collect();
        let ratio = |of: fn(Pair) -> Option<f64>| {
            let values = resampled.iter().copied().filter_map(of).collect();
            Some(Ratio { value: of(observed)?, interval: central_interval(values)? })
        };
        Some(Self {
            minutes: [observed.a.minutes, observed.b.minutes],
            paired_runs: groups.pairs.len(),
            time: ratio(Pair::time_ratio)?,
            work: ratio(Pair::work_ratio),
            throughput: ratio(Pair::throughput_ratio),
        })
    }
}

fn central_interval(mut values: Vec<f64>) -> Option<[f64; 2]> {
    values.sort_by(f64::total_cmp);
    let tail = (TAIL * values.len() as f64) as usize;
    Some([*values.get(tail)?, values[values.len() - 1 - tail]])
}
