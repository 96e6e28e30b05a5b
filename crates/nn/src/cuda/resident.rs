//! Parameters and gradients on the GPU, laid out as in the fused form.

use std::sync::{Mutex, MutexGuard, PoisonError};

use trainmark_cuda::{Array, Gpu, Real, Threads};

use super::interaction::RowGradients;
use crate::params::sharded;
use crate::tape::Form;
use crate::{Layout, Param, Ranks, Result, Seed};

/// A table is drawn in pieces of this size, so that the host never holds it.
const PIECE_ELEMENTS: usize = 1 << 24;
/// 256 MiB. NCCL needs larger messages than MPI to reach its bandwidth.
const BUCKET_ELEMENTS: usize = 1 << 26;

pub(crate) struct Pending {
    /// Which parameters an op has reported on in this backward pass.
    pub finished: Vec<bool>,
    pub(super) sparse: Vec<RowGradients>,
}

pub(crate) struct Resident {
    pub gpu: Gpu,
    pub(super) ranks: Ranks,
    pub(super) weights: Array<f32>,
    /// The weights in the precision of the activations.
    working: Array<Real>,
    pub(super) tables: Array<f32>,
    pub(super) gradients: Array<f32>,
    pending: Mutex<Pending>,
}

impl Form for Resident {
    type Array = Array<Real>;
    type Gradient = Array<Real>;

    fn add(sum: &mut Array<Real>, term: Array<Real>) -> Result<()> {
        Ok(term.gpu().launch("add", Threads::Packs(term.len()), &[sum, sum, &term, &term.len()])?)
    }
}

impl Resident {
    /// Draws the same initial values as the other forms.
    pub fn new(layout: &Layout, seed: Seed, gpu: &Gpu) -> Result<Self> {
        let (weights, tables) =
            (gpu.zeros::<f32>(layout.dense_len)?, gpu.stale::<f32>(layout.sparse_len)?);
        for spec in &layout.specs {
            let (range, seed) = (spec.param.range(), seed.named(&spec.name));
            if !spec.param.sparse {
                let mut values = vec![0.0; range.len()];
                spec.init.fill(&mut values, seed);
                weights.slice(range).write(&values)?;
                continue;
            }
            let piece = PIECE_ELEMENTS.next_multiple_of(spec.shape[1]);
            for start in range.clone().step_by(piece) {
                let mut values = vec![0.0; piece.min(range.end - start)];
                sharded::initialise(
                    &layout.ranks,
                    &mut values,
                    (start - range.start) / spec.shape[1],
                    spec,
                    seed,
                );
                tables.slice(start..start + values.len()).write(&values)?;
            }
        }
        let pending = Pending { finished: vec![false; layout.specs.len()], sparse: Vec::new() };
        Ok(Self {
            gpu: gpu.clone(),
            ranks: layout.ranks.clone(),
            working: weights.to_real()?,
            gradients: gpu.zeros(layout.dense_len)?,
            weights,
            tables,
            pending: pending.into(),
        })
    }

    pub fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn values(&self, param: Param) -> Array<f32> {
        (if param.sparse { &self.tables } else { &self.weights }).slice(param.range())
    }

    pub(super) fn working(&self, param: Param) -> Array<Real> {
        self.working.slice(param.range())
    }

    /// The gradient to add to. Asking for it reports it finished.
    pub(super) fn gradient_of(&self, param: Param) -> Array<f32> {
        self.pending().finished[param.index] = true;
        self.gradients.slice(param.range())
    }

    pub fn set(&self, param: Param, values: &[f32]) -> Result<()> {
        self.values(param).write(values)?;
        Ok(if param.sparse { Ok(()) } else { self.working(param).refresh(&self.values(param)) }?)
    }

    pub(super) fn weights_changed(&self) -> Result<()> {
        Ok(self.working.refresh(&self.weights)?)
    }

    /// A dense copy of the gradient that the next update would apply.
    pub fn read_gradient(&self, param: Param) -> Result<Vec<f32>> {
        if !param.sparse {
            return Ok(self.gradients.slice(param.range()).read()?);
        }
        let sums = self.gpu.zeros(self.tables.len())?;
        self.pending().sparse.iter().try_for_each(|batch| batch.add_to(&self.ranks, &sums, 1.0))?;
        Ok(sums.slice(param.range()).read()?)
    }

    pub(super) fn sum_over_ranks(&self, values: &Array<f32>) -> Result<()> {
        if self.ranks.count() == 1 {
            return Ok(());
        }
        // A GPU would wait for ever for a rank that has failed.
        self.ranks.barrier()?;
        for start in (0..values.len()).step_by(BUCKET_ELEMENTS) {
            self.gpu
                .sum_over_ranks(&values.slice(start..values.len().min(start + BUCKET_ELEMENTS)))?;
        }
        Ok(())
    }
}
