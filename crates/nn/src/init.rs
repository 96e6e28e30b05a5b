//! How parameters get their first values.

use rand::Rng;
use rand::rngs::SmallRng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use trainmark_kernels::vector::TASK_ELEMENTS;

use crate::Seed;

/// The distribution of a parameter's first values. They are the same in every form.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Init {
    /// Uniform between minus and plus this bound.
    Uniform(f64),
    /// Normal, with this standard deviation.
    Normal(f64),
    /// As `Normal`, but a value beyond two deviations is drawn again.
    TruncatedNormal(f64),
    /// This value everywhere.
    Constant(f32),
    /// For the biases of an LSTM's four gates.
    GateBiases {
        /// The bound of the uniform values of the input, cell and output gates.
        bound: f64,
        /// The constant value of the forget gate, which is the second.
        forget: f64,
    },
}

impl Init {
    pub(crate) fn fill(self, values: &mut [f32], seed: Seed) {
        let chunks = values.par_chunks_mut(TASK_ELEMENTS).enumerate();
        chunks.for_each(|(index, chunk)| self.fill_chunk(chunk, index, seed));
        if let Self::GateBiases { forget, .. } = self {
            let width = values.len() / 4;
            values[width..2 * width].fill(forget as f32);
        }
    }

    /// Each chunk has a generator of its own, so it can be drawn without the others.
    pub(crate) fn fill_chunk(self, values: &mut [f32], index: usize, seed: Seed) {
        let mut rng = seed.at(index as u64).rng();
        match self {
            Self::Constant(value) => values.fill(value),
            Self::Uniform(bound) | Self::GateBiases { bound, .. } => {
                values.fill_with(|| bound as f32 * (2.0 * rng.random::<f32>() - 1.0));
            }
            Self::Normal(deviation) => {
                values.fill_with(|| deviation as f32 * rng.sample::<f32, _>(StandardNormal));
            }
            Self::TruncatedNormal(deviation) => {
                values.fill_with(|| deviation as f32 * truncated_normal(&mut rng));
            }
        }
    }
}

fn truncated_normal(rng: &mut SmallRng) -> f32 {
    loop {
        let draw: f32 = rng.sample(StandardNormal);
        if draw.abs() <= 2.0 {
            return draw;
        }
    }
}
