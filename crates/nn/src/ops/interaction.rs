//! DLRM's embedding tables and the dot products between their rows.

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::interaction::{dot_pairs, dot_pairs_backward, pair_count};
use trainmark_kernels::vector::{add_scaled, rows_per_task};

use crate::error::bail;
use crate::fused::{Backward, attach};
use crate::params::flat::RowGradients;
use crate::params::plain::Plain;
use crate::params::{Store, sharded};
use crate::{Activation, Init, Layout, Param, Params, Result};

/// Looks up one row in each table. The output is the dense input followed by the products of
/// all pairs among it and those rows, in the order (1,0), (2,0), (2,1), …
#[derive(Clone, Debug)]
pub struct DotInteraction {
    pub(crate) tables: Vec<Param>,
    row_counts: Vec<usize>,
    pub(crate) width: usize,
}

impl DotInteraction {
    /// Each table is given by its name, its number of rows and its initialisation.
    pub fn new(
        layout: &mut Layout,
        width: usize,
        tables: impl Iterator<Item = (String, usize, Init)>,
    ) -> Self {
        let (tables, row_counts) = tables
            .map(|(name, rows, init)| (layout.add_sparse(name, [rows, width], init), rows))
            .unzip();
        Self { tables, row_counts, width }
    }

    pub fn outputs(&self) -> usize {
        self.width + pair_count(1 + self.tables.len())
    }

    /// `dense` is `[batch, width]` and `rows` is `[batch, table]`.
    pub fn forward(&self, params: &Params, dense: &Activation, rows: &[u32]) -> Result<Activation> {
        let (batch, width) = dense.dims2()?;
        let in_range = rows
            .iter()
            .zip(self.row_counts.iter().cycle())
            .all(|(&row, &count)| (row as usize) < count);
        if width != self.width || rows.len() != batch * self.tables.len() || !in_range {
            bail!(
                "{:?} and {} rows do not fit tables of {:?} × {}",
                dense.shape(),
                rows.len(),
                self.row_counts,
                self.width
            );
        }
        match &params.store {
            Store::Plain(plain) => Ok(self.plain(plain, dense.plain()?, rows)?.into()),
            Store::Cuda(on) => Ok(on.interact(self, dense.gpu()?, rows)?.into()),
            Store::Fused(flat) => {
                let (dense, values) = (dense.fused()?, flat.values());
                let fetched = (params.ranks().count() > 1)
                    .then(|| {
                        sharded::fetch(params.ranks(), &values.sparse, &self.tables, width, rows)
                    })
                    .transpose()?;
                let (tables, slots) = match &fetched {
                    Some((table, slots)) => (vec![&table[..]; self.tables.len()], &slots[..]),
                    None => (self.tables.iter().map(|&table| values.of(table)).collect(), rows),
                };
                let (vectors, output) = self.fused(&tables, &dense.array, slots);
                let saved = RowGradients {
                    tables: self.tables.clone(),
                    width,
                    rows: rows.to_vec(),
                    gradients: vectors,
                };
                Ok(attach(&[dense], (output, (batch, self.outputs())), move |pass, dy| {
                    vec![backward(pass, saved, &dy)]
                }))
            }
        }
    }

    fn plain(&self, plain: &Plain, dense: &Tensor, rows: &[u32]) -> candle_core::Result<Tensor> {
        let (device, count) = (dense.device(), 1 + self.tables.len() as u32);
        let mut vectors = vec![dense.clone()];
        for (index, &table) in self.tables.iter().enumerate() {
            let rows = Tensor::from_iter(
                rows[index..].iter().copied().step_by(self.tables.len()),
                device,
            )?;
            vectors.push(plain.tensor(table).index_select(&rows, 0)?);
        }
        let vectors = Tensor::stack(&vectors, 1)?.contiguous()?;
        let products = vectors.matmul(&vectors.t()?)?.flatten_from(1)?;
        let below_diagonal =
            Tensor::from_iter((0..count).flat_map(|i| (0..i).map(move |j| i * count + j)), device)?;
        Tensor::cat(&[dense, &products.index_select(&below_diagonal, 1)?], 1)
    }

    /// Each sample's vectors, `[batch, 1 + table, width]`, and the output.
    fn fused(&self, tables: &[&[f32]], dense: &[f32], rows: &[u32]) -> (Buffer, Buffer) {
        let (width, batch) = (self.width, dense.len() / self.width);
        let sample_len = (1 + self.tables.len()) * width;
        let (mut vectors, mut output) =
            (Buffer::stale(batch * sample_len), Buffer::stale(batch * self.outputs()));

        (vectors.par_chunks_exact_mut(sample_len).zip(output.par_chunks_exact_mut(self.outputs())))
            .zip(dense.par_chunks_exact(width).zip(rows.par_chunks_exact(tables.len())))
            .with_min_len(rows_per_task(sample_len * tables.len() / 2))
            .for_each(|((vectors, output), (dense, rows))| {
                let looked_up = tables
                    .iter()
                    .zip(rows)
                    .map(|(table, &row)| &table[row as usize * width..][..width]);
                for (target, source) in
                    vectors.chunks_exact_mut(width).zip([dense].into_iter().chain(looked_up))
                {
                    target.copy_from_slice(source);
                }
                output[..width].copy_from_slice(dense);
                dot_pairs(&mut output[width..], vectors, width);
            });
        (vectors, output)
    }
}

/// `saved.gradients` comes in holding the vectors, and each sample's gradients take their place.
fn backward(pass: Backward, mut saved: RowGradients, dy: &[f32]) -> Buffer {
    let (width, tables) = (saved.width, saved.tables.len());
    let (sample_len, outputs) = ((1 + tables) * width, width + pair_count(1 + tables));
    let mut dense_gradient = Buffer::stale(saved.samples() * width);
    (saved
        .gradients
        .par_chunks_exact_mut(sample_len)
        .zip(dense_gradient.par_chunks_exact_mut(width)))
    .zip(dy.par_chunks_exact(outputs))
    .with_min_len(rows_per_task(sample_len * tables / 2))
    .for_each_init(
        || Buffer::stale(sample_len),
        |vectors, ((gradients, dense_gradient), output_gradient)| {
            vectors.copy_from_slice(gradients);
            dot_pairs_backward(gradients, &output_gradient[width..], vectors, width);
            dense_gradient.copy_from_slice(&output_gradient[..width]);
            add_scaled(dense_gradient, 1.0, gradients);
        },
    );
    pass.gradients.add_rows(saved);
    dense_gradient
}
