//! Where the fused form keeps parameters and gradients: in flat buffers that ops use directly.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use trainmark_kernels::lamb::squared_norm;
use trainmark_kernels::vector::{TASK_ELEMENTS, add_scaled};
use trainmark_kernels::{Arithmetic, Buffer, Matrix, PackedWeights, Product, large_zeros};

use super::tables::RowGradients;
use crate::form::{Extent, Reached, State};
use crate::layout::{Storage, parts_of};
use crate::loss::Terms;
use crate::ops::Linear;
use crate::shard::Shard;
use crate::tape::{self, Taped};
use crate::{Activation, Error, Layout, Objective, Param, Ranks, Result, Seed, sharded};

pub(crate) type Value = tape::Value<Cpu>;
pub(super) type Term = tape::Term<Cpu>;
pub(super) type Pass<'a> = tape::Pass<'a, Cpu>;

pub(crate) struct Cpu {
    pub(super) weights: Weights,
    pub(super) ranks: Ranks,
    pub(super) shard: Shard,
    /// A backward pass adds to them while it reads the weights.
    pub(super) gradients: Mutex<Gradients>,
}

impl Cpu {
    pub fn new(layout: &Layout, seed: Seed, arithmetic: Arithmetic) -> Self {
        let shard = layout.shard();
        let mut weights = Weights {
            trained: large_zeros(shard.buffer_len),
            frozen: large_zeros(layout.frozen_len),
            sparse: large_zeros(layout.sparse_len),
            arithmetic,
            packed: Mutex::default(),
        };
        for spec in &layout.specs {
            let values = weights.of_mut(spec.param);
            if layout.is_split(spec) {
                sharded::initialise(&layout.ranks, values, 0, spec, seed);
            } else {
                spec.init.fill(values, spec.seed(seed));
            }
        }
        let gradients = Gradients {
            dense: large_zeros(shard.buffer_len),
            sparse: Vec::new(),
            reached: Reached::default(),
        };
        Self { weights, ranks: layout.ranks.clone(), shard, gradients: Mutex::new(gradients) }
    }

    pub(super) fn gradients(&self) -> MutexGuard<'_, Gradients> {
        self.gradients.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The weights and the gradients together, for an update.
    pub(super) fn parts_mut(&mut self) -> (&mut Weights, &mut Gradients) {
        (&mut self.weights, self.gradients.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn floats_of<'a>(
        &self,
        state: &'a mut State,
        extent: Extent,
    ) -> Result<&'a mut Vec<f32>> {
        match state {
            State::Cpu(floats) if floats.len() == extent.len(self.shard) => Ok(floats),
            _ => Err(Error::OtherParams),
        }
    }
}

impl Taped for Cpu {
    type Array = Arc<Buffer>;
    type Gradient = Buffer;

    fn add_gradient(sum: &mut Buffer, term: Buffer) -> Result<()> {
        let tasks = sum.par_chunks_mut(TASK_ELEMENTS).zip(term.par_chunks(TASK_ELEMENTS));
        tasks.for_each(|(sum, term)| add_scaled(sum, 1.0, term));
        Ok(())
    }

    fn value_of(activation: &Activation) -> Result<&Value> {
        activation.cpu()
    }

    fn terms_of(objective: Objective) -> Result<Vec<Term>> {
        let Terms::Cpu(terms) = objective.0 else { return Err(Error::OtherParams) };
        Ok(terms)
    }

    /// The CPU sums its gradients over the ranks after the backward pass.
    fn gradients_are_final_from(&self, _: usize) -> Result<()> {
        Ok(())
    }

    fn to_host(gradient: &Buffer) -> Result<Vec<f32>> {
        Ok(gradient.to_vec())
    }

    fn to_device(&self, values: &[f32]) -> Result<Buffer> {
        Ok(Buffer::copy_of(values))
    }
}

/// One buffer for each kind of [`Storage`]. Every way to change them drops the packed copies.
pub(super) struct Weights {
    trained: Vec<f32>,
    frozen: Vec<f32>,
    sparse: Vec<f32>,
    /// That of all products and convolutions.
    pub arithmetic: Arithmetic,
    /// The weights of layers that are used in decoding, by the indices of their parameters.
    packed: Mutex<HashMap<usize, Arc<PackedWeights>>>,
}

impl Weights {
    pub fn trained(&self) -> &[f32] {
        &self.trained
    }

    pub fn trained_mut(&mut self) -> &mut [f32] {
        self.packed().clear();
        &mut self.trained
    }

    pub fn sparse(&self) -> &[f32] {
        &self.sparse
    }

    pub fn sparse_mut(&mut self) -> &mut [f32] {
        self.packed().clear();
        &mut self.sparse
    }

    /// A layer's weight, as `[output, input]`.
    pub fn matrix_of(&self, layer: Linear) -> Matrix<'_> {
        Matrix::new(self.of(layer.weight), layer.inputs)
    }

    /// The product of two matrices, in the model's arithmetic.
    pub fn product<'a>(&self, a: Matrix<'a>, b: Matrix<'a>) -> Product<'a> {
        Product::new(a, b).using(self.arithmetic)
    }

    /// A layer's weight, packed for the forward pass when it is first asked for.
    pub fn packed_of(&self, layer: Linear) -> Arc<PackedWeights> {
        if let Some(packed) = self.packed().get(&layer.weight.index) {
            return Arc::clone(packed);
        }
        // Packing runs in parallel, and this thread may take up other work meanwhile. So no lock is held.
        let packed =
            Arc::new(PackedWeights::pack(self.matrix_of(layer).transposed(), self.arithmetic));
        self.packed().insert(layer.weight.index, Arc::clone(&packed));
        packed
    }

    fn packed(&self) -> MutexGuard<'_, HashMap<usize, Arc<PackedWeights>>> {
        self.packed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn of(&self, param: Param) -> &[f32] {
        let buffer = match param.storage {
            Storage::Trained => &self.trained,
            Storage::Frozen => &self.frozen,
            Storage::Sparse => &self.sparse,
        };
        &buffer[param.range()]
    }

    pub fn of_mut(&mut self, param: Param) -> &mut [f32] {
        self.packed().clear();
        let buffer = match param.storage {
            Storage::Trained => &mut self.trained,
            Storage::Frozen => &mut self.frozen,
            Storage::Sparse => &mut self.sparse,
        };
        &mut buffer[param.range()]
    }
}

pub(super) struct Gradients {
    /// Laid out like the trained weights. Ops add to it, and an update leaves it at zero.
    pub dense: Vec<f32>,
    /// One entry for each lookup in the sparse tables since the last update.
    pub sparse: Vec<RowGradients>,
    pub reached: Reached,
}

impl Gradients {
    /// The gradient that an op adds to, or `None` if the parameter is frozen.
    pub fn of(&mut self, param: Param) -> Option<&mut [f32]> {
        if param.is_frozen {
            return None;
        }
        self.reached.insert(param);
        Some(&mut self.dense[param.range()])
    }

    /// As [`of`](Self::of), for several distinct parameters at once.
    pub fn of_each(&mut self, params: &[Param]) -> Vec<Option<&mut [f32]>> {
        let mut trained: Vec<_> = params.iter().copied().enumerate().collect();
        trained.retain(|(_, param)| !param.is_frozen);
        trained.sort_by_key(|(_, param)| param.index);
        let parts = parts_of(&mut self.dense, trained.iter().map(|&(_, param)| param));

        let mut gradients: Vec<_> = params.iter().map(|_| None).collect();
        for ((place, param), part) in trained.into_iter().zip(parts) {
            gradients[place] = Some(part);
            self.reached.insert(param);
        }
        gradients
    }

    pub fn add_sparse(&mut self, rows: RowGradients) {
        for &table in &rows.layer.tables {
            self.reached.insert(table);
        }
        self.sparse.push(rows);
    }

    pub fn norm(&self) -> f64 {
        squared_norm(&self.dense).sqrt()
    }

    pub fn dense_copy(&self, param: Param) -> Vec<f32> {
        if param.storage != Storage::Sparse {
            return self.dense[param.range()].to_vec();
        }
        let mut copy = vec![0.0; param.range().len()];
        for batch in &self.sparse {
            if let Some(table) = batch.layer.tables.iter().position(|&table| table == param) {
                for sample in 0..batch.samples() {
                    let row = &mut copy[batch.row(sample, table) * batch.layer.width..];
                    add_scaled(row, 1.0, batch.gradient(sample, table));
                }
            }
        }
        copy
    }
}
