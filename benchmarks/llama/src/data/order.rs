//! The order in which Megatron serves samples, number for number.
//!
//! It lists the documents once for each pass that the run could need, and shuffles that list as a
//! whole. The documents are joined in that order and cut into samples, which are shuffled in turn.

use rand_mt::Mt;

/// If a run needs less than this share of its last pass, that pass is shuffled separately.
const WHOLE_PASS_SHARE: f64 = 0.8;

/// The sizes of an order, which are known before it is made.
#[derive(Clone, Copy, Debug)]
pub struct OrderSizes {
    documents: usize,
    pub passes: u64,
    pub samples: u64,
    /// The samples before the last pass, if that is shuffled apart.
    samples_before_last_pass: Option<u64>,
}

impl OrderSizes {
    /// For so many samples of `length` targets. There must be more than `length` tokens.
    pub fn new(documents: usize, tokens: u64, length: u64, requested: u64) -> Self {
        let tokens = u128::from(tokens);
        let length = u128::from(length);
        // Neighbouring samples share a token, so only the very last needs one more.
        let samples_in = |passes: u128| ((passes * tokens - 1) / length) as u64;
        let passes = (u128::from(requested) * length + 1).div_ceil(tokens);

        let mut samples_before_last_pass = None;
        if passes > 1 {
            let before = samples_in(passes - 1);
            if requested - before < (WHOLE_PASS_SHARE * samples_in(1) as f64) as u64 {
                samples_before_last_pass = Some(before);
            }
        }
        let samples = samples_in(passes);
        Self { documents, passes: passes as u64, samples, samples_before_last_pass }
    }

    /// The memory that the order takes.
    pub fn bytes(self) -> f64 {
        let documents = self.passes as f64 * self.documents as f64;
        size_of::<u32>() as f64 * documents + size_of::<u64>() as f64 * self.samples as f64
    }
}

pub struct Order {
    /// The documents, as they are joined.
    pub documents: Vec<u32>,
    /// The place of each sample among those cut from them, as they are served.
    pub samples: Vec<u64>,
}

impl Order {
    pub fn shuffled(extent: OrderSizes, seed: u32) -> Self {
        let mut generator = Mt::new(seed);
        let one_pass: Vec<u32> = (0..extent.documents as u32).collect();
        let mut documents = one_pass.repeat(extent.passes as usize);
        let mut samples: Vec<u64> = (0..extent.samples).collect();
        match extent.samples_before_last_pass {
            Some(before) => {
                let last_pass = documents.len() - one_pass.len();
                shuffle(&mut documents[..last_pass], &mut generator);
                shuffle(&mut documents[last_pass..], &mut generator);
                shuffle(&mut samples[..before as usize], &mut generator);
                shuffle(&mut samples[before as usize..], &mut generator);
            }
            None => {
                shuffle(&mut documents, &mut generator);
                shuffle(&mut samples, &mut generator);
            }
        }
        Self { documents, samples }
    }

    /// So many samples, each `stride` after the last, of the documents as they are stored.
    pub fn strided(documents: usize, samples: u64, stride: u64) -> Self {
        Self {
            documents: (0..documents as u32).collect(),
            samples: (0..samples).map(|sample| sample * stride).collect(),
        }
    }
}

/// Shuffles as NumPy's `RandomState` does.
fn shuffle<T>(items: &mut [T], generator: &mut Mt) {
    for last in (1..items.len()).rev() {
        items.swap(last, draw_up_to(last as u64, generator) as usize);
    }
}

/// Draws numbers with as many bits as `most` has, until one is no larger.
fn draw_up_to(most: u64, generator: &mut Mt) -> u64 {
    let mask = u64::MAX >> most.leading_zeros();
    loop {
        let mut draw = u64::from(generator.next_u32());
        if most > u32::MAX.into() {
            draw = (draw << 32) | u64::from(generator.next_u32());
        }
        if draw & mask <= most {
            return draw & mask;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shuffle_is_numpys() {
        // numpy.random.RandomState(0).permutation(10)
        let mut items: Vec<_> = (0..10).collect();
        shuffle(&mut items, &mut Mt::new(0));
        assert_eq!(items, [2, 8, 4, 9, 1, 6, 7, 3, 0, 5]);
    }

    /// HPE's logs of round 5.1 show this number of samples.
    #[test]
    fn the_official_set_gives_the_published_number_of_samples() {
        let extent = OrderSizes::new(45_608_611, 20_994_193_570, 8192, 1_200_000 * 32);
        assert_eq!((extent.passes, extent.samples), (15, 38_441_516));
    }
}
