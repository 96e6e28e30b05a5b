//! Where the fused form keeps parameters and gradients: in flat buffers that ops write directly.

use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use trainmark_kernels::{Buffer, large_zeros};

use super::{Layout, Param, sharded};
use crate::Seed;

pub(crate) struct Values {
    pub dense: Vec<f32>,
    pub sparse: Vec<f32>,
}

impl Values {
    pub fn of(&self, param: Param) -> &[f32] {
        &(if param.sparse { &self.sparse } else { &self.dense })[param.range()]
    }

    pub fn of_mut(&mut self, param: Param) -> &mut [f32] {
        &mut (if param.sparse { &mut self.sparse } else { &mut self.dense })[param.range()]
    }
}

/// The gradients of the rows that one batch looked up, one row in each table for each sample.
pub(crate) struct RowGradients {
    pub tables: Vec<Param>,
    pub width: usize,
    /// `[sample, table]`.
    pub rows: Vec<u32>,
    /// `[sample, 1 + table, width]`. The first vector of each sample belongs to no table.
    pub gradients: Buffer,
}

impl RowGradients {
    pub fn row(&self, sample: usize, table: usize) -> usize {
        self.rows[sample * self.tables.len() + table] as usize
    }

    pub fn gradient(&self, sample: usize, table: usize) -> &[f32] {
        &self.gradients[(sample * (1 + self.tables.len()) + 1 + table) * self.width..][..self.width]
    }

    pub fn samples(&self) -> usize {
        self.rows.len() / self.tables.len()
    }
}

pub(crate) struct Gradients {
    /// Laid out like the dense values. Ops add to it, and the optimiser leaves it at zero.
    pub dense: Vec<f32>,
    pub sparse: Vec<RowGradients>,
    /// Which parameters an op has reported on in this backward pass.
    pub(super) finished: Vec<bool>,
}

impl Gradients {
    /// The gradients to add to. Asking for them reports them finished once the op returns.
    pub fn of<const N: usize>(&mut self, params: [Param; N]) -> [&mut [f32]; N] {
        params.iter().for_each(|param| self.finished[param.index] = true);
        self.dense.get_disjoint_mut(params.map(Param::range)).expect("distinct dense parameters")
    }

    pub fn add_rows(&mut self, rows: RowGradients) {
        rows.tables.iter().for_each(|table| self.finished[table.index] = true);
        self.sparse.push(rows);
    }
}

pub(crate) struct Flat {
    values: RwLock<Values>,
    gradients: Mutex<Gradients>,
}

impl Flat {
    pub(super) fn new(layout: &Layout, seed: Seed) -> Self {
        let mut values =
            Values { dense: large_zeros(layout.dense_len), sparse: large_zeros(layout.sparse_len) };
        for spec in &layout.specs {
            let (values, seed) = (values.of_mut(spec.param), seed.named(&spec.name));
            if layout.is_sharded(spec) {
                sharded::initialise(&layout.ranks, values, 0, spec, seed)
            } else {
                spec.init.fill(values, seed)
            }
        }
        let gradients = Gradients {
            dense: large_zeros(layout.dense_len),
            sparse: Vec::new(),
            finished: vec![false; layout.specs.len()],
        };
        Self { values: values.into(), gradients: gradients.into() }
    }

    pub fn values(&self) -> RwLockReadGuard<'_, Values> {
        self.values.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn values_mut(&self) -> RwLockWriteGuard<'_, Values> {
        self.values.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn gradients(&self) -> MutexGuard<'_, Gradients> {
        self.gradients.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
