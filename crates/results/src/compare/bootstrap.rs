//! The ratios of two sets' means, with intervals from resampling their runs.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::score::{olympic_mean, standings};

const RESAMPLES: usize = 10_000;
/// The share that is left out at each end, for a 95% interval.
const TAIL: f64 = 0.025;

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
    pub dropped: usize,
}

/// The means over the runs that count.
#[derive(Clone, Copy)]
struct Means {
    minutes: f64,
    work: Option<f64>,
}

impl Sample {
    fn means(&self) -> Option<Means> {
        let standings = standings(&self.minutes, self.dropped);
        Some(Means {
            minutes: olympic_mean(&self.minutes, &standings, self.dropped)?,
            work: olympic_mean(&self.work, &standings, self.dropped),
        })
    }

    /// As many runs, drawn with replacement.
    fn resampled(&self, rng: &mut StdRng) -> Self {
        let mut drawn = Self { minutes: Vec::new(), work: Vec::new(), dropped: self.dropped };
        for _ in 0..self.minutes.len() {
            let run = rng.random_range(0..self.minutes.len());
            drawn.minutes.push(self.minutes[run]);
            drawn.work.push(self.work[run]);
        }
        drawn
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
    pub time: Ratio,
    pub work: Option<Ratio>,
    pub throughput: Option<Ratio>,
}

impl Ratios {
    pub fn of(a: &Sample, b: &Sample) -> Option<Self> {
        let observed = Pair { a: a.means()?, b: b.means()? };
        let mut rng = StdRng::seed_from_u64(0);
        let mut resampled = Vec::new();
        for _ in 0..RESAMPLES {
            // A resample with too many failed runs has no score, and is left out.
            if let Some(a) = a.resampled(&mut rng).means()
                && let Some(b) = b.resampled(&mut rng).means()
            {
                resampled.push(Pair { a, b });
            }
        }
        let ratio = |of: fn(Pair) -> Option<f64>| {
            let values = resampled.iter().copied().filter_map(of).collect();
            Some(Ratio { value: of(observed)?, interval: central_interval(values)? })
        };
        Some(Self {
            minutes: [observed.a.minutes, observed.b.minutes],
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
