//! Sparse embedding tables and the dot products between their rows.

use std::collections::BTreeMap;
use std::ops::Range;

use trainmark_kernels::interaction::pair_count;

use crate::cuda::StagedRows;
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Backend, Error, Init, Layout, Param, Params, Result, sharded};

/// The feature interaction of a recommender such as DLRM.
///
/// It looks up one row in each table. Its output is the dense input, followed by the dot products
/// of all pairs among that input and those rows, in the order (1,0), (2,0), (2,1), …
///
/// The tables are sparse: they have no dense gradient, several ranks split the large ones, and only
/// [`Sgd`](crate::Sgd) can train them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DotInteraction {
    pub(crate) tables: Vec<Param>,
    row_counts: Vec<usize>,
    pub(crate) width: usize,
    /// For each table, whether it is split over the ranks. A single rank splits none.
    pub(crate) are_split: Vec<bool>,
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
        let tables: Vec<_> = tables.collect();
        let row_counts: Vec<_> = tables.iter().map(|(_, rows, _)| *rows).collect();
        let is_split = |&rows: &usize| sharded::is_split(rows, &layout.ranks);
        let are_split: Vec<_> = row_counts.iter().map(is_split).collect();

        // The tables that are not split are declared first, so that they lie side by side.
        let mut numbered: Vec<_> = tables.into_iter().enumerate().collect();
        numbered.sort_by_key(|(number, _)| are_split[*number]);
        let mut params = BTreeMap::new();
        for (number, (name, rows, init)) in numbered {
            params.insert(number, layout.add_sparse(name, rows, width, init));
        }
        Self { tables: params.into_values().collect(), row_counts, width, are_split }
    }

    /// The tables that are split over the ranks.
    pub(crate) fn split_tables(&self) -> Vec<Param> {
        let flagged = self.tables.iter().zip(&self.are_split);
        flagged.filter(|(_, is_split)| **is_split).map(|(table, _)| *table).collect()
    }

    /// The part of the sparse buffer that holds the other tables, of which each rank has a copy.
    pub(crate) fn copied_range(&self) -> Range<usize> {
        let flagged = self.tables.iter().zip(&self.are_split);
        let ranges = flagged.filter(|(_, is_split)| !**is_split).map(|(table, _)| table.range());
        ranges.reduce(|earlier, next| earlier.start..next.end).unwrap_or_default()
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
        self.forward_checked(params, dense, self.check_on_host(rows.to_vec())?)
    }

    /// Checks `[sample, table]` rows against the tables, and for a GPU sends them ahead. A loader
    /// can call it, which saves the trainer that time.
    pub fn check_rows(&self, backend: &Backend, rows: Vec<u32>) -> Result<CheckedRows> {
        let mut checked = self.check_on_host(rows)?;
        if let Some(gpu) = backend.gpu() {
            checked.staged = Some(StagedRows::new(gpu, self, &checked.rows)?);
        }
        Ok(checked)
    }

    fn check_on_host(&self, rows: Vec<u32>) -> Result<CheckedRows> {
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
        Ok(CheckedRows { rows, staged: None, layer: self.clone() })
    }

    /// As [`forward`](Self::forward), for rows that this layer has checked.
    pub fn forward_checked(
        &self,
        params: &Params,
        dense: &Activation,
        rows: CheckedRows,
    ) -> Result<Activation> {
        if rows.layer != *self {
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
