//! Seeds that split, so that no draw depends on the order of others or on the number of threads.

use rand::SeedableRng;
use rand::rngs::SmallRng;

/// A random seed, from which any number of independent seeds follow.
///
/// ```
/// use trainmark_nn::Seed;
///
/// let order = Seed::new(7).named("order");
/// assert_ne!(order.at(0), order.at(1));
/// assert!(order.at(0).below(10) < 10);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seed(u64);

impl Seed {
    /// The seed with this value.
    pub const fn new(value: u64) -> Self {
        Self(value)
    }

    /// An independent seed for a named purpose.
    #[must_use]
    pub fn named(self, purpose: &str) -> Self {
        purpose.bytes().fold(self, |seed, byte| seed.at(byte.into()))
    }

    /// An independent seed for each index: the output of SplitMix64 at that position.
    #[must_use]
    pub fn at(self, index: u64) -> Self {
        let z = self.0.wrapping_add(index.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        Self(z ^ (z >> 31))
    }

    /// The seed as a draw from `0..bound`.
    pub fn below(self, bound: usize) -> usize {
        ((u128::from(self.0) * bound as u128) >> 64) as usize
    }

    /// The value of this seed, for a generator that a reference implementation prescribes.
    pub fn bits(self) -> u64 {
        self.0
    }

    /// Shuffles by Fisher–Yates. Unlike `rand`'s, the order is the same in every release, so
    /// stored data may depend on it.
    pub fn shuffle<T>(self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.at(last as u64).below(last + 1));
        }
    }

    /// A generator from `rand`. It is fast, but its numbers may change between releases.
    pub fn rng(self) -> SmallRng {
        SmallRng::seed_from_u64(self.0)
    }

    /// A sequence of draws that never changes between releases.
    pub fn draws(self) -> Draws {
        Draws { seed: self, count: 0 }
    }
}

/// A sequence of draws that is the same in every release.
#[derive(Clone, Debug)]
pub struct Draws {
    seed: Seed,
    count: u64,
}

impl Draws {
    /// The next draw, as a seed.
    pub fn seed(&mut self) -> Seed {
        self.count += 1;
        self.seed.at(self.count)
    }

    /// A draw from `0..bound`, or 0 if the bound is 0.
    pub fn below(&mut self, bound: usize) -> usize {
        self.seed().below(bound)
    }

    /// A uniform draw from `low..high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        // An f64 holds 53 bits exactly.
        let top_bits = self.seed().0 >> 11;
        low + (high - low) * top_bits as f64 / (1_u64 << 53) as f64
    }

    /// True with this probability.
    pub fn chance(&mut self, probability: f64) -> bool {
        self.between(0.0, 1.0) < probability
    }
}

#[test]
fn follows_the_published_splitmix64_sequence() {
    assert_eq!(
        [0, 1].map(|index| Seed::new(0).at(index).0),
        [0xe220_a839_7b1d_cdaf, 0x6e78_9e6a_a1b9_65f4]
    );
}
