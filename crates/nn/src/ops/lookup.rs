//! Rows of a table, where no row stands for zeros.

use candle_core::{DType, Device, Tensor};
use trainmark_kernels::vector::add_scaled;

use crate::error::bail;
use crate::fused::attach;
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
        let (mut y, values) = (vec![0.0; rows.len() * width], flat.values());
        for (y, row) in
            y.chunks_exact_mut(width).zip(&rows).filter_map(|(y, row)| Some((y, (*row)?)))
        {
            y.copy_from_slice(&values.of(table)[row * width..][..width]);
        }
        attach(
            flat,
            &Tensor::zeros((), DType::F32, &Device::Cpu)?,
            (y, (rows.len(), width)),
            move |pass| {
                let [gradient] = pass.gradients.of([table]);
                for (dy, row) in pass
                    .output_gradient
                    .chunks_exact(width)
                    .zip(rows)
                    .filter_map(|(dy, row)| Some((dy, row?)))
                {
                    add_scaled(&mut gradient[row * width..], 1.0, dy);
                }
                Vec::new()
            },
        )
    }
}
