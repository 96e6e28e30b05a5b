//! A test on pairs of runs that stays valid however often it is asked for its answer.
//!
//! It is a test by betting. To test a value of the throughput ratio, a gambler starts with a wealth
//! of 1, and bets a part of it on each pair's ratio lying above that value. If the pairs scatter
//! evenly around that value or a lower one, the bets are at best fair. By Ville's inequality, the
//! wealth then has a chance of at most 1 in 20 of *ever* reaching 20. So reaching 20 is proof
//! enough, whenever it happens. A second gambler bets on the other side.
//!
//! The noise may have any distribution, and may change from pair to pair. It only has to be the
//! same for A and B. An outlier costs one bet, however far out it is.

use crate::{MaxSlowdown, Verdict};

/// The wealth that settles the question. The chance of a wrong answer is at most its reciprocal.
const SURE_WEALTH: f64 = 20.0;

/// The wealth is split evenly among bets of each of these scales and stakes, since the best one
/// depends on the noise.
const SCALES: [f64; 6] = [0.003, 0.01, 0.025, 0.05, 0.1, 0.2];
const STAKES: [f64; 2] = [0.6, 0.95];
const BETS: usize = SCALES.len() * STAKES.len();

/// The logarithms of ratios are searched between minus and plus this.
const WIDEST_LOG_RATIO: f64 = 50.0;
const BISECTIONS: usize = 48;

/// The side of a value on which a gambler expects the pairs.
#[derive(Clone, Copy)]
enum Side {
    Above,
    Below,
}

/// The logarithm of what each bet has made of a wealth of 1.
#[derive(Clone, Copy, Debug, Default)]
struct Gambler([f64; BETS]);

impl Gambler {
    /// `lead` is how far the pair's log ratio lay on the expected side.
    fn settle(&mut self, lead: f64) {
        for (scale, log_wealths) in SCALES.iter().zip(self.0.chunks_mut(STAKES.len())) {
            let payoff = (lead / scale).tanh();
            for (stake, log_wealth) in STAKES.iter().zip(log_wealths) {
                *log_wealth += (stake * payoff).ln_1p();
            }
        }
    }

    fn best_log_wealth(&self) -> f64 {
        self.0.into_iter().fold(f64::NEG_INFINITY, f64::max)
    }

    fn log_wealth(&self) -> f64 {
        let best = self.best_log_wealth();
        let sum: f64 = self.0.iter().map(|log_wealth| (log_wealth - best).exp()).sum();
        best + (sum / BETS as f64).ln()
    }

    fn is_sure(&self) -> bool {
        self.log_wealth() >= SURE_WEALTH.ln()
    }
}

/// Decides from pairs of runs whether A is within a limit of B, and may be asked after every pair.
///
/// ```
/// use trainmark_speed::{PairedTest, Verdict};
///
/// let mut test = PairedTest::new("5%".parse().unwrap());
/// while test.verdict() == Verdict::Undecided {
///     test.add(85.0, 100.0);
/// }
/// assert_eq!(test.verdict(), Verdict::Slower);
/// assert!((test.ratio().unwrap() - 0.85).abs() < 1e-9);
/// ```
#[derive(Clone, Debug)]
pub struct PairedTest {
    limit: MaxSlowdown,
    log_ratios: Vec<f64>,
    for_pass: Gambler,
    for_slower: Gambler,
}

impl PairedTest {
    /// A test that has seen no pair.
    pub fn new(limit: MaxSlowdown) -> Self {
        let gambler = Gambler::default();
        Self { limit, log_ratios: Vec::new(), for_pass: gambler, for_slower: gambler }
    }

    /// Adds the throughputs of one pair, which must be positive.
    pub fn add(&mut self, a: f64, b: f64) {
        let log_ratio = a.ln() - b.ln();
        self.log_ratios.push(log_ratio);
        let lead = log_ratio - self.limit.lowest_ratio().ln();
        self.for_pass.settle(lead);
        self.for_slower.settle(-lead);
    }

    /// The limit that is tested.
    pub fn limit(&self) -> MaxSlowdown {
        self.limit
    }

    /// How many pairs it has seen.
    pub fn pairs(&self) -> usize {
        self.log_ratios.len()
    }

    /// The answer so far. It takes at least six pairs to be sure.
    pub fn verdict(&self) -> Verdict {
        if self.for_slower.is_sure() {
            Verdict::Slower
        } else if self.for_pass.is_sure() {
            Verdict::Pass
        } else {
            Verdict::Undecided
        }
    }

    /// The best guess at A's throughput over B's: the ratio at which both gamblers do equally well.
    pub fn ratio(&self) -> Option<f64> {
        if self.log_ratios.is_empty() {
            return None;
        }
        let log_wealth = |side, value| self.gambler_at(side, value).log_wealth();
        Some(
            boundary(|value| log_wealth(Side::Above, value) > log_wealth(Side::Below, value)).exp(),
        )
    }

    /// The ratios that the pairs have not ruled out, once there are enough to rule out any.
    /// Each end is wrong at most once in twenty tests.
    pub fn interval(&self) -> Option<[f64; 2]> {
        if !self.gambler_at(Side::Above, -WIDEST_LOG_RATIO).is_sure() {
            return None;
        }
        let low = boundary(|value| self.gambler_at(Side::Above, value).is_sure());
        let high = boundary(|value| !self.gambler_at(Side::Below, value).is_sure());
        Some([low.exp(), high.exp()])
    }

    /// About how many more pairs a verdict would take, if they were like those so far.
    ///
    /// It is `None` if the pairs lie so evenly round the limit that they point to no end.
    pub fn pairs_to_go(&self) -> Option<usize> {
        let leader = if self.for_pass.best_log_wealth() > self.for_slower.best_log_wealth() {
            self.for_pass
        } else {
            self.for_slower
        };
        let growth_per_pair = leader.best_log_wealth() / self.pairs() as f64;
        let lacking = SURE_WEALTH.ln() - leader.log_wealth();
        (growth_per_pair > 0.0).then(|| (lacking / growth_per_pair).ceil() as usize)
    }

    /// A gambler who has bet on all pairs lying on this side of this log ratio.
    fn gambler_at(&self, side: Side, value: f64) -> Gambler {
        let mut gambler = Gambler::default();
        for log_ratio in &self.log_ratios {
            gambler.settle(match side {
                Side::Above => log_ratio - value,
                Side::Below => value - log_ratio,
            });
        }
        gambler
    }
}

/// The log ratio at which a condition stops holding.
fn boundary(holds: impl Fn(f64) -> bool) -> f64 {
    let mut low = -WIDEST_LOG_RATIO;
    let mut high = WIDEST_LOG_RATIO;
    for _ in 0..BISECTIONS {
        let middle = (low + high) / 2.0;
        if holds(middle) {
            low = middle;
        } else {
            high = middle;
        }
    }
    (low + high) / 2.0
}
