//! Embedding tables.

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Error, Init, Layout, Param, Params, Result};

/// An embedding table with a dense gradient, so that any optimiser can train it.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    pub(crate) table: Param,
    pub(crate) count: usize,
    pub(crate) width: usize,
}

/// The rows to take from one table. `None` gives a row of zeros.
pub(crate) struct TableRows {
    pub lookup: Lookup,
    pub rows: Vec<Option<usize>>,
}

impl Lookup {
    /// Declares `{name}.weight`, with `count` rows of this width.
    pub fn new(layout: &mut Layout, name: &str, [count, width]: [usize; 2], init: Init) -> Self {
        Self { table: layout.add(format!("{name}.weight"), &[count, width], init), count, width }
    }

    /// The given rows of the table, as `[row, width]`. `None` gives a row of zeros.
    pub fn forward(&self, params: &Params, rows: Vec<Option<usize>>) -> Result<Activation> {
        Self::sum(params, [(self, rows)])
    }

    /// Takes equally many rows from each of several tables and adds them up, in one pass.
    ///
    /// It suits a sum of word and position embeddings.
    pub fn sum<'a>(
        params: &Params,
        rows_of_tables: impl IntoIterator<Item = (&'a Self, Vec<Option<usize>>)>,
    ) -> Result<Activation> {
        let mut tables: Vec<TableRows> = Vec::new();
        for (&lookup, rows) in rows_of_tables {
            let count = lookup.count;
            for &row in rows.iter().flatten() {
                ensure_shape!(row < count, "lookup", "a table of {count} rows has no row {row}");
            }
            for earlier in &tables {
                let fits = earlier.lookup.width == lookup.width
                    && earlier.rows.len() == rows.len()
                    && earlier.lookup.table != lookup.table;
                let cause = "a sum needs distinct tables of one width, and as many rows of each";
                ensure_shape!(fits, "lookup", "{cause}");
            }
            tables.push(TableRows { lookup, rows });
        }
        if tables.first().is_none_or(|first| first.lookup.width == 0) {
            return Err(Error::Shape {
                op: "lookup",
                cause: "there is nothing to take".to_owned(),
            });
        }
        timed(Op::forward("lookup"), || params.form.gather(tables))
    }
}
