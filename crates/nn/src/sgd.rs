//! Stochastic gradient descent.

use rayon::prelude::*;
use trainmark_kernels::vector::{TASK_ELEMENTS, add_scaled, descend};
use trainmark_kernels::vectorized;

use crate::params::flat::RowGradients;
use crate::params::{Store, sharded};
use crate::{Params, Result};

/// Applies the gradients gathered since the last update, in place. Of a table, only the rows
/// that were looked up are touched.
pub fn sgd_step(params: &mut Params, rate: f64) -> Result<()> {
    match &mut params.store {
        Store::Cuda(on) => on.sgd_step(rate)?,
        Store::Plain(plain) => {
            for (variable, gradient) in plain.variables.iter().zip(&mut plain.gradients) {
                if let Some(gradient) = gradient.take() {
                    variable.set(&(variable.as_detached_tensor() - (gradient * rate)?)?)?;
                }
            }
        }
        Store::Fused(flat) => {
            let (mut values, mut gradients) = (flat.values_mut(), flat.gradients());
            let ranks = &params.layout.ranks;
            ranks.sum(&mut gradients.dense)?;
            descend(&mut values.dense, &mut gradients.dense, rate as f32);
            for batch in gradients.sparse.drain(..) {
                if ranks.count() > 1 {
                    sharded::descend(ranks, &mut values.sparse, &batch, rate as f32)?;
                } else {
                    descend_rows(&mut values.sparse, &batch, rate as f32);
                }
            }
        }
    }
    Ok(())
}

fn descend_rows(mut rest: &mut [f32], batch: &RowGradients, rate: f32) {
    let (mut tables, mut offset) = (Vec::new(), 0);
    for range in batch.tables.iter().map(|table| table.range()) {
        let (table, after) = rest[range.start - offset..].split_at_mut(range.len());
        (rest, offset) = (after, range.end);
        tables.push(table);
    }
    let tables_per_task = TASK_ELEMENTS.div_ceil(batch.samples() * batch.width);
    tables.into_par_iter().enumerate().with_min_len(tables_per_task).for_each(|(index, table)| {
        // A row's gradients are summed first: added one by one, small ones would be lost in its rounding.
        let mut lookups: Vec<_> = (0..batch.samples())
            .map(|sample| (batch.row(sample, index) as u64) << 32 | sample as u64)
            .collect();
        lookups.sort_unstable();
        let mut sum = vec![0.0; batch.width];
        vectorized(
            #[inline(always)]
            || {
                for same_row in lookups.chunk_by(|a, b| a >> 32 == b >> 32) {
                    sum.fill(0.0);
                    for &lookup in same_row {
                        add_scaled(&mut sum, 1.0, batch.gradient(lookup as u32 as usize, index));
                    }
                    add_scaled(
                        &mut table[(same_row[0] >> 32) as usize * batch.width..],
                        -rate,
                        &sum,
                    );
                }
            },
        );
    });
}
