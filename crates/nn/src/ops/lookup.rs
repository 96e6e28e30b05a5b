//! Rows of a table, where no row stands for zeros.

use crate::error::bail;
use crate::fused::{add_to_rows, attach, gather_rows};
use crate::params::Store;
use crate::{Activation, Init, Layout, Param, Params, Result};

/// An embedding table with a dense gradient.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    table: Param,
    count: usize,
    width: usize,
}

impl Lookup {
    pub fn new(layout: &mut Layout, name: &str, [count, width]: [usize; 2], init: Init) -> Self {
        Self { table: layout.add(format!("{name}.weight"), &[count, width], init), count, width }
    }

    pub fn forward(&self, params: &Params, rows: Vec<Option<usize>>) -> Result<Activation> {
        let Self { table, count, width } = *self;
        if rows.iter().flatten().any(|&row| row >= count) {
            bail!("a table of {count} rows was asked for a later one");
        }
        let flat = match &params.store {
            Store::Plain(plain) => {
                return Activation::from(plain.tensor(table).clone()).take_rows(&rows);
            }
            Store::Cuda(on) => return Ok(on.look_up(table, width, rows.into_iter())?.into()),
            Store::Fused(flat) => flat,
        };
        let y = gather_rows(flat.values().of(table), width, &rows);
        Ok(attach(&[], (y, (rows.len(), width)), move |pass, dy| {
            add_to_rows(pass.gradients.of([table])[0], width, &rows, &dy);
            Vec::new()
        }))
    }
}
