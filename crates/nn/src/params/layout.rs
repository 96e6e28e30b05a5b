//! Declares a model's parameters before any memory is taken for them.

use std::ops::Range;

use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use trainmark_kernels::vector::TASK_ELEMENTS;

use crate::{Backend, Ranks, Seed};

/// Each parameter starts a whole number of cache lines into its buffer.
const ALIGNMENT: usize = 16;

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Init {
    /// Between minus and plus this bound.
    Uniform(f64),
    /// With this standard deviation.
    Normal(f64),
    /// As `Normal`, but drawn again beyond two deviations.
    TruncatedNormal(f64),
    Constant(f32),
    /// An LSTM's four gates: uniform, but constant for the second.
    GateBiases {
        bound: f64,
        forget: f64,
    },
}

impl Init {
    pub(crate) fn fill(self, values: &mut [f32], seed: Seed) {
        values
            .par_chunks_mut(TASK_ELEMENTS)
            .enumerate()
            .for_each(|(chunk, values)| self.fill_chunk(values, chunk, seed));
        if let Self::GateBiases { forget, .. } = self {
            let width = values.len() / 4;
            values[width..2 * width].fill(forget as f32);
        }
    }

    /// Each chunk has a generator of its own, so it can be drawn without the others.
    pub(super) fn fill_chunk(self, values: &mut [f32], chunk: usize, seed: Seed) {
        let mut rng = seed.at(chunk as u64).rng();
        match self {
            Self::Constant(value) => values.fill(value),
            Self::TruncatedNormal(deviation) => {
                let draws =
                    rng.sample_iter::<f32, _>(StandardNormal).filter(|draw| draw.abs() <= 2.0);
                values
                    .iter_mut()
                    .zip(draws)
                    .for_each(|(value, draw)| *value = deviation as f32 * draw);
            }
            Self::Uniform(bound) | Self::GateBiases { bound, .. } => {
                values.fill_with(|| bound as f32 * (2.0 * rng.random::<f32>() - 1.0))
            }
            Self::Normal(deviation) => {
                values.fill_with(|| deviation as f32 * rng.sample::<f32, _>(StandardNormal))
            }
        }
    }
}

/// A handle to one parameter.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    pub(crate) index: usize,
    start: usize,
    len: usize,
    /// A table of which a step touches few rows. It has no dense gradient in the fused form.
    pub(crate) sparse: bool,
}

impl Param {
    /// Its place in the flat buffer of its kind.
    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.start + self.len
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub param: Param,
    pub name: String,
    pub shape: Vec<usize>,
    pub init: Init,
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub(crate) specs: Vec<Spec>,
    pub(crate) dense_len: usize,
    pub(crate) sparse_len: usize,
    pub(crate) ranks: Ranks,
}

impl Layout {
    /// For a model that these ranks train together. Each has all dense parameters, and its share of each table's rows.
    pub fn among(ranks: &Ranks) -> Self {
        Self { ranks: ranks.clone(), ..Self::default() }
    }

    pub fn add(&mut self, name: impl Into<String>, shape: &[usize], init: Init) -> Param {
        self.push(name.into(), shape, init, false)
    }

    pub(crate) fn add_sparse(&mut self, name: String, shape: [usize; 2], init: Init) -> Param {
        self.push(name, &shape, init, true)
    }

    /// Sizes saturate, so that an absurd configuration reaches the memory check instead of overflowing.
    fn push(&mut self, name: String, shape: &[usize], init: Init, sparse: bool) -> Param {
        let end = if sparse { &mut self.sparse_len } else { &mut self.dense_len };
        let len = if sparse {
            elements(&[shape[0].div_ceil(self.ranks.count()), shape[1]])
        } else {
            elements(shape)
        };
        let param = Param { index: self.specs.len(), start: *end, len, sparse };
        *end = end.saturating_add(len.checked_next_multiple_of(ALIGNMENT).unwrap_or(len));
        self.specs.push(Spec { param, name, shape: shape.to_vec(), init });
        param
    }

    pub(super) fn is_sharded(&self, spec: &Spec) -> bool {
        spec.param.sparse && self.ranks.count() > 1
    }

    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.specs.iter().map(|spec| (spec.name.as_str(), &spec.shape[..]))
    }

    pub fn parameter_count(&self) -> u64 {
        self.specs
            .iter()
            .fold(0, |count: u64, spec| count.saturating_add(elements(&spec.shape) as u64))
    }

    /// The memory for values, gradients, and the `state` tensors that the optimiser keeps for each.
    pub fn bytes(&self, backend: &Backend, state: usize) -> f64 {
        let (dense, sparse) = (self.dense_len as f64, self.sparse_len as f64);
        match backend {
            Backend::Fused => 4.0 * ((2 + state) as f64 * dense + sparse),
            // At most, as the working copy of the weights exists only in bf16.
            Backend::Cuda(_) => 4.0 * ((2.5 + state as f64) * dense + sparse),
            // Every gradient is dense, and candle builds each sum beside its terms.
            Backend::Plain(dtype) => {
                (dtype.size_in_bytes() * (4 + state)) as f64 * (dense + sparse)
            }
        }
    }
}

fn elements(shape: &[usize]) -> usize {
    shape.iter().fold(1, |len: usize, &side| len.saturating_mul(side))
}
