//! What `trainmark ab` found. This type is its JSON: a field may be added, but none may change.

use serde::Serialize;

use crate::{PairedTest, Verdict};

const FORMAT_VERSION: u32 = 1;

/// One run of each command, with the same seed.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Pair {
    /// The value of `SEED`.
    pub seed: u64,
    /// A's throughput.
    pub a: f64,
    /// B's throughput.
    pub b: f64,
}

/// The answer of a gate, with its evidence.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GateReport {
    version: u32,
    /// Whether A is within the limit.
    pub verdict: Verdict,
    /// A's throughput over B's, if any pair was finished.
    pub throughput_ratio: Option<f64>,
    /// The ratios that the pairs have not ruled out, if there are enough pairs to rule out any.
    pub throughput_interval: Option<[f64; 2]>,
    /// How many pairs were finished.
    pub pairs: usize,
    /// The limit, as a share.
    pub max_slowdown: f64,
    /// What the throughputs count in a second, as in [`Throughput`](crate::Throughput).
    pub unit: Option<&'static str>,
    /// The time that the gate took.
    pub seconds: f64,
    /// If it is undecided, about how much longer a verdict would take, if the pairs point to one.
    pub seconds_to_go: Option<f64>,
    /// Each pair.
    pub runs: Vec<Pair>,
}

impl GateReport {
    /// The state of a test that has seen these pairs, of which one takes `pair_seconds`.
    pub fn new(
        test: &PairedTest,
        runs: Vec<Pair>,
        unit: Option<&'static str>,
        seconds: f64,
        pair_seconds: f64,
    ) -> Self {
        let verdict = test.verdict();
        let pairs_to_go = if verdict == Verdict::Undecided { test.pairs_to_go() } else { None };
        Self {
            version: FORMAT_VERSION,
            verdict,
            throughput_ratio: test.ratio(),
            throughput_interval: test.interval(),
            pairs: test.pairs(),
            max_slowdown: test.limit().share(),
            unit,
            seconds,
            seconds_to_go: pairs_to_go.map(|pairs| pairs as f64 * pair_seconds),
            runs,
        }
    }
}
