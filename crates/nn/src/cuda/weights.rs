//! Parameters and gradients on the GPU, laid out as in the fused form.

use std::sync::{Mutex, MutexGuard, PoisonError};

use trainmark_cuda::Threads::Packs;
use trainmark_cuda::{Array, Gpu, Real};

use super::dense::DenseWeights;
use super::optim::AdamPieces;
use super::overlap::{self, Sums};
use super::tables::RowGradients;
use crate::form::{Extent, Reached, State};
use crate::layout::{Spec, Storage};
use crate::loss::Terms;
use crate::shard::Shard;
use crate::tape::{self, Taped};
use crate::{Activation, Error, Layout, Objective, Param, Ranks, Result, Seed, sharded};

pub(crate) type Value = tape::Value<Cuda>;
pub(super) type Term = tape::Term<Cuda>;
pub(super) type Pass<'a> = tape::Pass<'a, Cuda>;

/// A sparse table is drawn in pieces of this size, so that the host never holds all of it.
const PIECE_ELEMENTS: usize = 1 << 24;

pub(crate) struct Cuda {
    pub(super) gpu: Gpu,
    pub(super) ranks: Ranks,
    pub(super) trained: DenseWeights,
    frozen: DenseWeights,
    pub(super) sparse: Array<f32>,
    /// Laid out like the trained weights. Ops add to it, and an update leaves it at zero.
    pub(super) gradients: Array<f32>,
    /// Made at the first update of AdamW or LAMB.
    pub(super) adam_pieces: Option<AdamPieces>,
    pending: Mutex<Pending>,
}

/// What the host knows of the gradients that have not been applied.
#[derive(Default)]
pub(super) struct Pending {
    pub reached: Reached,
    /// One entry for each lookup in the sparse tables since the last update.
    pub sparse: Vec<RowGradients>,
    /// `None` unless the dense gradients are being summed over the ranks as they become final.
    pub sums: Option<Sums>,
}

impl Cuda {
    /// Draws the same initial values as the other forms.
    pub fn new(layout: &Layout, seed: Seed, gpu: &Gpu) -> Result<Self> {
        let cuda = Self {
            gpu: gpu.clone(),
            ranks: layout.ranks.clone(),
            trained: DenseWeights::zeros(gpu, layout.shard())?,
            frozen: DenseWeights::zeros(gpu, Shard::whole(layout.frozen_len))?,
            sparse: gpu.uninit(layout.sparse_len)?,
            gradients: gpu.zeros(layout.shard().buffer_len)?,
            adam_pieces: None,
            pending: Mutex::default(),
        };
        for spec in &layout.specs {
            if spec.param.storage == Storage::Sparse {
                cuda.initialise_table(spec, seed)?;
            } else {
                cuda.set(spec.param, &spec.initial_values(seed))?;
            }
        }
        Ok(cuda)
    }

    fn initialise_table(&self, spec: &Spec, seed: Seed) -> Result<()> {
        let table = self.sparse.slice(spec.param.range());
        let own_width = (table.len() / spec.shape[0].max(1)).max(1);
        let piece_len = PIECE_ELEMENTS.next_multiple_of(own_width);
        for start in (0..table.len()).step_by(piece_len) {
            let mut values = vec![0.0; piece_len.min(table.len() - start)];
            sharded::initialise(&self.ranks, &mut values, start / own_width, spec, seed);
            table.slice(start..start + values.len()).write(&values)?;
        }
        Ok(())
    }

    pub(super) fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn dense_weights_of(&self, param: Param) -> &DenseWeights {
        if param.is_frozen { &self.frozen } else { &self.trained }
    }

    /// A parameter in f32.
    pub(super) fn in_f32(&self, param: Param) -> Result<Array<f32>> {
        if param.storage == Storage::Sparse {
            return Ok(self.sparse.slice(param.range()));
        }
        self.dense_weights_of(param).in_f32(param.range())
    }

    /// A dense parameter in the precision of the activations.
    pub(super) fn working(&self, param: Param) -> Array<Real> {
        self.dense_weights_of(param).working.slice(param.range())
    }

    /// The working weights from the first parameter to the last, and the step from one to the next.
    /// It is `None` unless there are several, of one size and at equal distances.
    pub(super) fn evenly_spaced(&self, params: &[Param]) -> Option<(Array<Real>, usize)> {
        let [first, second, ..] = *params else { return None };
        let stride = second.range().start.checked_sub(first.range().start)?;
        let mut end = 0;
        for (index, param) in params.iter().enumerate() {
            let start = first.range().start + index * stride;
            end = start + first.range().len();
            if stride == 0 || param.range() != (start..end) || param.is_frozen != first.is_frozen {
                return None;
            }
        }
        Some((self.dense_weights_of(first).working.slice(first.range().start..end), stride))
    }

    pub(super) fn set(&self, param: Param, values: &[f32]) -> Result<()> {
        if param.storage == Storage::Sparse {
            return Ok(self.sparse.slice(param.range()).write(values)?);
        }
        self.dense_weights_of(param).write(param.range(), values)
    }

    /// What this rank gives to be saved of a parameter. Every rank calls it.
    pub(super) fn values_to_save(&self, param: Param) -> Result<Vec<f32>> {
        if param.storage == Storage::Trained && !self.trained.shard.is_whole() {
            return self.trained.gather_on_first_rank(&self.ranks, param.range());
        }
        Ok(self.in_f32(param)?.read()?)
    }

    /// The gradient that an op adds to, or `None` if the parameter is frozen.
    pub(super) fn gradient_of(&self, param: Param) -> Option<Array<f32>> {
        if param.is_frozen {
            return None;
        }
        let mut pending = self.pending();
        pending.reached.insert(param);
        if let Some(sums) = &mut pending.sums {
            sums.note_change(param.range());
        }
        Some(self.gradients.slice(param.range()))
    }

    /// As [`gradient_of`](Self::gradient_of), for a kernel that always writes a small gradient.
    pub(super) fn gradient_or_scratch(&self, param: Param) -> Result<Array<f32>> {
        match self.gradient_of(param) {
            Some(gradient) => Ok(gradient),
            None => Ok(self.gpu.zeros(param.range().len())?),
        }
    }

    /// A dense copy, on the host, of the gradient that the next update would apply.
    pub(super) fn dense_gradient(&self, param: Param) -> Result<Vec<f32>> {
        if param.storage != Storage::Sparse {
            return Ok(self.gradients.slice(param.range()).read()?);
        }
        let sums = self.gpu.zeros(self.sparse.len())?;
        for batch in &self.pending().sparse {
            batch.add_to(&self.ranks, &sums, 1.0)?;
        }
        Ok(sums.slice(param.range()).read()?)
    }

    pub(super) fn array_of<'a>(
        &self,
        state: &'a mut State,
        extent: Extent,
    ) -> Result<&'a mut Array<f32>> {
        match state {
            State::Cuda(array) if array.len() == extent.len(self.trained.shard) => Ok(array),
            _ => Err(Error::OtherParams),
        }
    }
}

impl Taped for Cuda {
    type Array = Array<Real>;
    type Gradient = Array<Real>;

    fn add_gradient(sum: &mut Array<Real>, term: Array<Real>) -> Result<()> {
        Ok(term.gpu().launch("add", Packs(term.len()), &[sum, sum, &term, &term.len()])?)
    }

    fn value_of(activation: &Activation) -> Result<&Value> {
        activation.cuda()
    }

    fn terms_of(objective: Objective) -> Result<Vec<Term>> {
        let Terms::Cuda(terms) = objective.0 else { return Err(Error::OtherParams) };
        Ok(terms)
    }

    fn gradients_are_final_from(&self, place: usize) -> Result<()> {
        overlap::start_sums_from(self, place)
    }

    fn to_host(gradient: &Array<Real>) -> Result<Vec<f32>> {
        Ok(gradient.to_f32()?.read()?)
    }

    fn to_device(&self, values: &[f32]) -> Result<Array<Real>> {
        Ok(self.gpu.upload(values)?.to_real()?)
    }
}
