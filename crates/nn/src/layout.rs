//! Declares a model's parameters before any memory is taken for them.

use std::ops::Range;

use crate::shard::Shard;
use crate::{Backend, Init, Precision, Ranks, Seed, sharded};

/// Each parameter starts a multiple of this many floats, a cache line, into its buffer.
const ALIGNMENT: usize = 16;

/// The fast forms keep all parameters of one kind in one flat buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    /// Weights with a dense gradient and optimiser state, which are laid out like them.
    Trained,
    /// Weights with neither.
    Frozen,
    /// Tables of which an update touches few rows. Several ranks split the large ones.
    Sparse,
}

/// A handle to one parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Param {
    /// Its place among the layout's parameters.
    pub(crate) index: usize,
    pub(crate) storage: Storage,
    /// True for all of `Storage::Frozen`, and for sparse tables that are frozen.
    pub(crate) is_frozen: bool,
    start: usize,
    len: usize,
}

impl Param {
    /// Its place in the flat buffer of its storage.
    pub(crate) fn range(self) -> Range<usize> {
        self.start..self.start + self.len
    }
}

/// Each parameter's part of a flat buffer. They must be distinct, and in the buffer's order.
pub(crate) fn parts_of(buffer: &mut [f32], params: impl Iterator<Item = Param>) -> Vec<&mut [f32]> {
    let mut parts = Vec::new();
    let mut rest = buffer;
    let mut rest_start = 0;
    for param in params {
        let (part, after) = rest[param.start - rest_start..].split_at_mut(param.len);
        parts.push(part);
        rest = after;
        rest_start = param.range().end;
    }
    parts
}

/// Everything that is declared about one parameter.
#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub param: Param,
    pub name: String,
    pub shape: Vec<usize>,
    pub init: Init,
}

impl Spec {
    /// A parameter's values follow from its name, so they do not depend on the other parameters.
    pub fn seed(&self, model_seed: Seed) -> Seed {
        model_seed.named(&self.name)
    }

    pub fn initial_values(&self, model_seed: Seed) -> Vec<f32> {
        let mut values = vec![0.0; self.param.len];
        self.init.fill(&mut values, self.seed(model_seed));
        values
    }
}

/// The names, shapes and initialisations of a model's parameters.
///
/// It holds no values, so preflight can tell a model's size before anything is allocated.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub(crate) specs: Vec<Spec>,
    pub(crate) trained_len: usize,
    pub(crate) frozen_len: usize,
    pub(crate) sparse_len: usize,
    pub(crate) ranks: Ranks,
    /// Whether several ranks each update only their own [`Shard`] of the trained weights.
    pub(crate) has_shards: bool,
    /// Set inside [`Layout::frozen`].
    is_freezing: bool,
}

impl Layout {
    /// An empty layout for a model that these ranks train together.
    ///
    /// Each rank has all dense parameters, the small sparse tables, and its share of the columns of
    /// each large one.
    pub fn among(ranks: &Ranks) -> Self {
        Self { ranks: ranks.clone(), ..Self::default() }
    }

    /// As [`among`](Self::among), but each rank keeps only its share of the optimiser's state.
    ///
    /// An update then sums each share of the gradients on one rank, changes the weights there, and
    /// sends them to the others. In bf16 the f32 master weights are shared out too, so ops read
    /// biases and gains from the bf16 copy. It works with AdamW and LAMB.
    pub fn sharded_among(ranks: &Ranks) -> Self {
        Self { has_shards: ranks.count() > 1, ..Self::among(ranks) }
    }

    /// The part of the trained weights that this rank updates.
    pub(crate) fn shard(&self) -> Shard {
        if !self.has_shards {
            return Shard::whole(self.trained_len);
        }
        let len = self.trained_len.div_ceil(self.ranks.count() * ALIGNMENT) * ALIGNMENT;
        let start = self.ranks.index().saturating_mul(len);
        Shard { start, len, buffer_len: self.ranks.count().saturating_mul(len) }
    }

    /// Declares a parameter. A model uses it through [`ops::parameter`](crate::ops::parameter).
    pub fn add(&mut self, name: impl Into<String>, shape: &[usize], init: Init) -> Param {
        let storage = if self.is_freezing { Storage::Frozen } else { Storage::Trained };
        self.push(name.into(), shape, init, storage, element_count(shape))
    }

    /// Freezes every parameter that `declare` adds.
    ///
    /// A frozen parameter keeps its value, and takes no memory for a gradient or for the
    /// optimiser's state. Gradients still pass through its layer to earlier ones.
    ///
    /// ```
    /// use trainmark_nn::ops::Linear;
    /// use trainmark_nn::{Backend, Init, Layout};
    ///
    /// let mut layout = Layout::default();
    /// let init = Init::Normal(0.02);
    /// let base = layout.frozen(|layout| Linear::without_bias(layout, "base", [64, 64], init));
    /// assert_eq!(layout.bytes(&Backend::Fused, 2), 4.0 * 64.0 * 64.0);
    /// ```
    pub fn frozen<T>(&mut self, declare: impl FnOnce(&mut Self) -> T) -> T {
        let was_freezing = std::mem::replace(&mut self.is_freezing, true);
        let declared = declare(self);
        self.is_freezing = was_freezing;
        declared
    }

    pub(crate) fn add_sparse(
        &mut self,
        name: String,
        rows: usize,
        width: usize,
        init: Init,
    ) -> Param {
        let own_width = sharded::own_columns(rows, width, &self.ranks).len();
        self.push(name, &[rows, width], init, Storage::Sparse, rows.saturating_mul(own_width))
    }

    /// Sizes saturate, so that an absurd configuration fails the memory check and never overflows.
    fn push(
        &mut self,
        name: String,
        shape: &[usize],
        init: Init,
        storage: Storage,
        len: usize,
    ) -> Param {
        let buffer_len = match storage {
            Storage::Trained => &mut self.trained_len,
            Storage::Frozen => &mut self.frozen_len,
            Storage::Sparse => &mut self.sparse_len,
        };
        let start = *buffer_len;
        let padded_len = len.checked_next_multiple_of(ALIGNMENT).unwrap_or(len);
        *buffer_len = start.saturating_add(padded_len);
        let index = self.specs.len();
        let param = Param { index, storage, is_frozen: self.is_freezing, start, len };
        self.specs.push(Spec { param, name, shape: shape.to_vec(), init });
        param
    }

    /// For messages.
    pub(crate) fn name_of(&self, param: Param) -> &str {
        self.specs.get(param.index).map_or("a parameter of another layout", |spec| &spec.name)
    }

    pub(crate) fn is_split(&self, spec: &Spec) -> bool {
        spec.param.storage == Storage::Sparse && sharded::is_split(spec.shape[0], &self.ranks)
    }

    /// The parameters that are not frozen.
    pub(crate) fn trained(&self) -> impl Iterator<Item = &Spec> {
        self.specs.iter().filter(|spec| !spec.param.is_frozen)
    }

    /// The name and the shape of each parameter, in the order of their declaration.
    pub fn shapes(&self) -> impl Iterator<Item = (&str, &[usize])> {
        self.specs.iter().map(|spec| (spec.name.as_str(), &spec.shape[..]))
    }

    /// The number of the whole model's weights, frozen ones included.
    pub fn parameter_count(&self) -> u64 {
        let mut count: u64 = 0;
        for spec in &self.specs {
            count = count.saturating_add(element_count(&spec.shape) as u64);
        }
        count
    }

    /// One rank's memory for the weights, their gradients and the optimiser's state.
    ///
    /// `state` is how many numbers the optimiser keeps for each weight: 0 for SGD, 1 for Nesterov
    /// and 2 for AdamW and LAMB, and one more if micro-batches are accumulated.
    pub fn bytes(&self, backend: &Backend, state: usize) -> f64 {
        const F32_BYTES: f64 = 4.0;
        const BF16_BYTES: f64 = 2.0;
        /// Of the state, only Adam's moments are sharded. A sum of micro-batches is not.
        const MOMENTS: usize = 2;
        let trained = self.trained_len as f64;
        let own = self.shard().len as f64;
        let frozen = self.frozen_len as f64;
        let sparse = self.sparse_len as f64;
        let state =
            state.min(MOMENTS) as f64 * own + state.saturating_sub(MOMENTS) as f64 * trained;
        match backend {
            Backend::Cuda(gpu) if gpu.precision() == Precision::Bf16 => {
                let masters = own + frozen + sparse;
                F32_BYTES * (masters + trained + state) + BF16_BYTES * (trained + frozen)
            }
            Backend::Fused | Backend::FusedBf16 | Backend::Cuda(_) => {
                F32_BYTES * (2.0 * trained + state + frozen + sparse)
            }
            // Every gradient is dense, and candle builds each sum beside its two terms.
            Backend::Plain(dtype) => {
                dtype.size_in_bytes() as f64 * (4.0 * (trained + sparse) + state + frozen)
            }
        }
    }
}

fn element_count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count: usize, &side| count.saturating_mul(side))
}
