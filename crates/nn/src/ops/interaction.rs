//! Sparse embedding tables and the dot products between their rows.

use trainmark_kernels::interaction::pair_count;

use crate::cuda::StagedRows;
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Backend, Error, Init, Layout, Param, Params, Result};

/// The feature interaction of a recommender such as DLRM.
///
/// It looks up one row in each table. Its output is the dense input, followed by the dot products
/// of all pairs among that input and those rows, in the order (1,0), (2,0), (2,1), …
///
/// The tables are sparse: they have no dense gradient, they are sharded over the ranks, and only
/// [`Sgd`](crate::Sgd) can train them.
#[derive(Clone, Debug)]
pub struct DotInteraction {
    pub(crate) tables: Vec<Param>,
    row_counts: Vec<usize>,
    pub(crate) width: usize,
    /// The ranks that the tables are sharded over.
    ranks: usize,
}

/// The rows that a batch looks up, from [`DotInteraction::check_rows`].
pub struct CheckedRows {
    /// `[sample, table]`
    pub(crate) rows: Vec<u32>,
    /// Only on a GPU.
    pub(crate) staged: Option<StagedRows>,
    /// The layer that they were checked against.
    layer: DotInteraction,
}

impl DotInteraction {
    /// Declares the tables. Each is given by its name, its number of rows and its initialisation.
    pub fn new(
        layout: &mut Layout,
        width: usize,
        tables: impl Iterator<Item = (String, usize, Init)>,
    ) -> Self {
        let ranks = layout.ranks.count();
        let mut layer = Self { tables: Vec::new(), row_counts: Vec::new(), width, ranks };
        for (name, rows, init) in tables {
            layer.tables.push(layout.add_sparse(name, rows, width, init));
            layer.row_counts.push(rows);
        }
        layer
    }

    /// The width of the output.
    pub fn outputs(&self) -> usize {
        self.width + pair_count(self.vectors())
    }

    /// The vectors of one sample: the dense input, and a row of each table.
    pub(crate) fn vectors(&self) -> usize {
        1 + self.tables.len()
    }

    /// The tables were declared together, so they are all frozen or none is.
    pub(crate) fn is_frozen(&self) -> bool {
        self.tables.iter().all(|table| table.is_frozen)
    }

    /// `dense` is `[sample, width]`, and `rows` is `[sample, table]`.
    pub fn forward(&self, params: &Params, dense: &Activation, rows: &[u32]) -> Result<Activation> {
        self.forward_checked(params, dense, self.check_rows(&Backend::Fused, rows.to_vec())?)
    }

    /// Checks `[sample, table]` rows against the tables. For a GPU it also finds the distinct ones,
    /// and sends them ahead. A loader can call it, which saves the trainer that time.
    pub fn check_rows(&self, backend: &Backend, rows: Vec<u32>) -> Result<CheckedRows> {
        let tables = self.tables.len();
        let is_inside = |sample: &[u32]| {
            let lookups = sample.iter().zip(&self.row_counts);
            lookups.fold(true, |all, (&row, &count)| all & ((row as usize) < count))
        };
        ensure_shape!(
            rows.len().is_multiple_of(tables) && rows.chunks(tables.max(1)).all(is_inside),
            "dot_interaction",
            "{} rows do not fit tables of {:?} rows",
            rows.len(),
            self.row_counts
        );
        let staged = backend.gpu().map(|gpu| StagedRows::new(gpu, self, &rows, self.ranks));
        Ok(CheckedRows { staged: staged.transpose()?, rows, layer: self.clone() })
    }

    /// As [`forward`](Self::forward), for rows that this layer has checked.
    pub fn forward_checked(
        &self,
        params: &Params,
        dense: &Activation,
        rows: CheckedRows,
    ) -> Result<Activation> {
        let checker = &rows.layer;
        if checker.tables != self.tables
            || checker.row_counts != self.row_counts
            || checker.ranks != self.ranks
        {
            return Err(Error::OtherParams);
        }
        let (samples, width) = dense.matrix_sides("dot_interaction")?;
        ensure_shape!(
            width == self.width && rows.rows.len() == samples * self.tables.len(),
            "dot_interaction",
            "{:?} and {} rows do not fit tables of {:?} × {}",
            dense.shape(),
            rows.rows.len(),
            self.row_counts,
            self.width
        );
        let flops = 2.0 * (samples * pair_count(self.vectors()) * width) as f64;
        let op = Op::forward("dot_interaction").with_flops(flops);
        timed(op, || params.form.dot_interaction(self, dense, rows))
    }
}
