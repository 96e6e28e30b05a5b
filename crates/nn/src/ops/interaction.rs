//! Sparse embedding tables and the dot products between their rows.

use trainmark_kernels::interaction::pair_count;

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Init, Layout, Param, Params, Result};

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
}

impl DotInteraction {
    /// Declares the tables. Each is given by its name, its number of rows and its initialisation.
    pub fn new(
        layout: &mut Layout,
        width: usize,
        tables: impl Iterator<Item = (String, usize, Init)>,
    ) -> Self {
        let mut layer = Self { tables: Vec::new(), row_counts: Vec::new(), width };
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
        let (samples, width) = dense.matrix_sides("dot_interaction")?;
        let mut lookups = rows.iter().zip(self.row_counts.iter().cycle());
        ensure_shape!(
            width == self.width
                && rows.len() == samples * self.tables.len()
                && lookups.all(|(&row, &count)| (row as usize) < count),
            "dot_interaction",
            "{:?} and {} rows do not fit tables of {:?} × {}",
            dense.shape(),
            rows.len(),
            self.row_counts,
            self.width
        );
        let flops = 2.0 * (samples * pair_count(self.vectors()) * width) as f64;
        let op = Op::forward("dot_interaction").with_flops(flops);
        timed(op, || params.form.dot_interaction(self, dense, rows))
    }
}
