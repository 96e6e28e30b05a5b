//! BERT's input: word, segment and position embeddings, summed and normalised.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_kernels::vector::{add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, vectorized};

use super::Dropout;
use super::layer_norm::LayerNorm;
use crate::error::bail;
use crate::fused::attach;
use crate::params::Store;
use crate::{Activation, Init, Layout, Param, Params, Result};

/// Sequences laid end to end, so that no work is spent on padding.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    /// For each token, its row in the tables of words, segments and positions.
    rows: Vec<[u32; 3]>,
    sequences: Vec<Range<usize>>,
}

impl Tokens {
    /// Appends a sequence of words and their segments, unless it is empty, and returns its first row.
    pub fn push(&mut self, sequence: impl IntoIterator<Item = (u32, u32)>) -> usize {
        let start = self.count();
        self.rows.extend(
            sequence
                .into_iter()
                .zip(0..)
                .map(|((word, segment), position)| [word, segment, position]),
        );
        self.sequences.extend(Some(start..self.count()).filter(|rows| !rows.is_empty()));
        start
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    pub fn sequences(&self) -> &[Range<usize>] {
        &self.sequences
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Embeddings {
    pub(super) tables: [Param; 3],
    pub(super) sizes: [usize; 3],
    pub(super) width: usize,
    norm: LayerNorm,
}

impl Embeddings {
    /// `sizes` are the numbers of words, segments and positions.
    pub fn new(
        layout: &mut Layout,
        name: &str,
        sizes: [usize; 3],
        width: usize,
        init: Init,
    ) -> Self {
        let kinds = ["word", "token_type", "position"];
        let tables = [0, 1, 2].map(|table| {
            layout.add(
                format!("{name}.{}_embeddings.weight", kinds[table]),
                &[sizes[table], width],
                init,
            )
        });
        Self { tables, sizes, width, norm: LayerNorm::new(layout, name, width) }
    }

    /// `[token, width]`.
    pub fn forward(
        &self,
        params: &Params,
        tokens: &Tokens,
        dropout: Dropout,
    ) -> Result<Activation> {
        if let Some(rows) = tokens
            .rows
            .iter()
            .find(|rows| rows.iter().zip(self.sizes).any(|(&row, size)| row as usize >= size))
        {
            bail!("the word, segment and position {rows:?} do not fit tables of {:?}", self.sizes);
        }
        let flat = match &params.store {
            Store::Fused(flat) => flat,
            Store::Plain(plain) => {
                let look_up = |table: usize| {
                    let values = plain.tensor(self.tables[table]);
                    values.index_select(
                        &Tensor::from_iter(
                            tokens.rows.iter().map(|rows| rows[table]),
                            values.device(),
                        )?,
                        0,
                    )
                };
                let sum = ((look_up(0)? + look_up(1)?)? + look_up(2)?)?;
                return Ok(dropout.plain(&self.norm.plain(plain, &sum)?)?.into());
            }
            Store::Cuda(on) => {
                let look_up = |table: usize| {
                    on.look_up(
                        self.tables[table],
                        self.width,
                        tokens.rows.iter().map(|rows| Some(rows[table] as usize)),
                    )
                };
                let (word_and_segment, position) = (look_up(0)?.plus(&look_up(1)?)?, look_up(2)?);
                let y =
                    on.layer_norm(self.norm, &word_and_segment, Dropout::OFF, Some(&position))?;
                return Ok(y.dropout(dropout)?.into());
            }
        };
        let (Self { tables, width, norm, .. }, rows) = (*self, tokens.rows.clone());
        let (values, [mut sums, mut y]) =
            (flat.values(), [(); 2].map(|()| Buffer::stale(rows.len() * width)));
        let [words, segments, positions] = tables.map(|table| values.of(table));
        sums.par_chunks_exact_mut(width).zip(&rows).with_min_len(rows_per_task(width)).for_each(
            |(sum, rows)| {
                sum.copy_from_slice(&words[rows[0] as usize * width..][..width]);
                add_scaled(sum, 1.0, &segments[rows[1] as usize * width..]);
                add_scaled(sum, 1.0, &positions[rows[2] as usize * width..]);
            },
        );
        let saved = norm.apply(&values, sums, &mut y);
        dropout.apply(&mut y);
        Ok(attach(&[], (y, (rows.len(), width)), move |pass, mut dy| {
            dropout.apply(&mut dy);
            norm.backward(pass.values, pass.gradients, saved, &mut dy);
            pass.gradients.of(tables).into_par_iter().enumerate().for_each(|(index, table)| {
                vectorized(
                    #[inline(always)]
                    || {
                        for (dy, rows) in dy.chunks_exact(width).zip(&rows) {
                            add_scaled(&mut table[rows[index] as usize * width..], 1.0, dy);
                        }
                    },
                );
            });
            Vec::new()
        }))
    }
}
