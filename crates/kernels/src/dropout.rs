//! Dropout whose mask is a function of a key and an element's index, so that it is never stored.

/// Which elements one call of dropout drops, and what it multiplies the others by.
#[derive(Clone, Copy, Debug)]
pub struct Mask {
    key: [u32; 2],
    /// Hashes below it are dropped.
    threshold: u32,
    scale: f32,
}

impl Mask {
    /// The mask that drops the share `rate`. Each key gives another.
    pub fn new(rate: f64, key: u64) -> Self {
        let threshold = (rate * 2f64.powi(32)) as u32;
        Self {
            key: [key as u32, (key >> 32) as u32],
            threshold,
            scale: (1.0 / (1.0 - rate)) as f32,
        }
    }

    /// The rate as a share of 2³², for kernels that compute the same hash elsewhere.
    pub fn threshold(self) -> u32 {
        self.threshold
    }

    /// Whether nothing is dropped.
    pub fn is_off(self) -> bool {
        self.threshold == 0
    }

    /// What the element at `index` is multiplied by. The hash is MurmurHash3's finaliser, keyed.
    #[inline(always)]
    pub fn factor(self, index: u32) -> f32 {
        let x = index.wrapping_add(self.key[0]);
        let x = (x ^ (x >> 16)).wrapping_mul(0x85eb_ca6b) ^ self.key[1];
        let x = (x ^ (x >> 13)).wrapping_mul(0xc2b2_ae35);
        if x ^ (x >> 16) < self.threshold { 0.0 } else { self.scale }
    }

    /// Multiplies `values`, which are the elements from index `start` on, by their factors.
    #[inline(always)]
    pub fn apply(self, values: &mut [f32], start: usize) {
        if !self.is_off() {
            for (offset, value) in values.iter_mut().enumerate() {
                *value *= self.factor((start as u32).wrapping_add(offset as u32));
            }
        }
    }
}

#[test]
fn drops_its_share_and_keeps_the_mean() {
    let [a, b] = [1, 0x9e37_79b9_7f4a_7c15].map(|key| Mask::new(0.1, key));
    let share = |dropped: &dyn Fn(u32) -> bool| {
        (0..100_000).filter(|&index| dropped(index)).count() as f64 / 1e5
    };
    assert!((share(&|i| a.factor(i) == 0.0) - 0.1).abs() < 0.004);
    assert!((share(&|i| a.factor(i) + a.factor(i + 1) == 0.0) - 0.01).abs() < 0.002);
    assert!((share(&|i| a.factor(i) + b.factor(i) == 0.0) - 0.01).abs() < 0.002);
    assert!(((0..100_000).map(|i| f64::from(a.factor(i))).sum::<f64>() / 1e5 - 1.0).abs() < 0.005);
}
