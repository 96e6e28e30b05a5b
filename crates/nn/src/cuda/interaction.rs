//! DLRM's tables, whole or sharded, and the products of their rows.

use trainmark_cuda::Threads::{Each, Stripes, Warps};
use trainmark_cuda::{Array, Real};

use super::{Resident, Value};
use crate::ops::DotInteraction;
use crate::params::sharded::{Lookups, in_elements};
use crate::{Ranks, Result};

/// Where a batch finds its rows in an array of floats.
struct Places {
    starts: Array<u64>,
    /// `[sample, table]`.
    rows: Array<u32>,
    /// The vectors of a sample, padded for tensor cores.
    slots: usize,
    width: usize,
}

/// The rows that pass between this rank and the others. The hosts tell each other which.
struct Trade {
    /// In this rank's tables.
    offsets: Array<u64>,
    lent: Vec<usize>,
    borrowed: Vec<usize>,
}

pub(super) struct RowGradients {
    places: Places,
    trade: Option<Trade>,
    gradients: Array<Real>,
}

fn exchange(
    ranks: &Ranks,
    values: &Array<f32>,
    sent: &[usize],
    received: &[usize],
) -> Result<Array<f32>> {
    let arrived = values.gpu().stale(received.iter().sum())?;
    // A GPU would wait for ever for a rank that has failed.
    ranks.barrier()?;
    values.gpu().exchange([(values, sent), (&arrived, received)])?;
    Ok(arrived)
}

impl RowGradients {
    pub fn add_to(&self, ranks: &Ranks, own: &Array<f32>, factor: f64) -> Result<()> {
        let (gpu, Places { starts, rows, slots, width }) = (own.gpu(), &self.places);
        let (batch, tables) = (rows.len() / starts.len(), starts.len());
        let scatter = |values: &Array<f32>, factor: f64| {
            gpu.launch(
                "scatter_vectors",
                Warps(rows.len()),
                &[values, &self.gradients, starts, rows, &batch, &tables, slots, width, &factor],
            )
        };
        let Some(Trade { offsets, lent, borrowed }) = &self.trade else {
            return Ok(scatter(own, factor)?);
        };
        let sums = gpu.zeros(borrowed.iter().sum())?;
        scatter(&sums, 1.0)?;
        let sums = exchange(ranks, &sums, borrowed, lent)?;
        Ok(gpu.launch(
            "scatter_at",
            Each(sums.len()),
            &[own, &sums, offsets, &offsets.len(), width, &factor],
        )?)
    }
}

impl Resident {
    /// The floats that hold the batch's rows, and where.
    fn locate(
        &self,
        op: &DotInteraction,
        rows: &[u32],
    ) -> Result<(Array<f32>, Places, Option<Trade>)> {
        let (gpu, width, slots) = (&self.gpu, op.width, (1 + op.tables.len()).next_multiple_of(8));
        if self.ranks.count() == 1 {
            let starts = Vec::from_iter(op.tables.iter().map(|table| table.range().start as u64));
            let places =
                Places { starts: gpu.upload(&starts)?, rows: gpu.upload(rows)?, slots, width };
            return Ok((self.tables.clone(), places, None));
        }
        let wanted = Lookups::new(&op.tables, width, rows, self.ranks.count());
        let (asked, counts) = self.ranks.exchange(&wanted.offsets, &wanted.counts)?;
        let offsets = gpu.upload(&Vec::from_iter(asked.into_iter().map(|offset| offset as u64)))?;
        let answers = gpu.stale::<f32>(offsets.len() * width)?;
        gpu.launch(
            "gather_at",
            Each(answers.len()),
            &[&answers, &self.tables, &offsets, &offsets.len(), &width],
        )?;
        let trade = Trade {
            offsets,
            lent: in_elements(&counts, width),
            borrowed: in_elements(&wanted.counts, width),
        };
        let places = Places {
            starts: gpu.zeros(op.tables.len())?,
            rows: gpu.upload(&wanted.slots)?,
            slots,
            width,
        };
        Ok((exchange(&self.ranks, &answers, &trade.lent, &trade.borrowed)?, places, Some(trade)))
    }

    pub fn interact(&self, op: &DotInteraction, dense: &Value, rows: &[u32]) -> Result<Value> {
        let (gpu, (values, places, trade)) = (&self.gpu, self.locate(op, rows)?);
        let ((batch, width), tables, slots) =
            (dense.rows_and_width(), op.tables.len(), places.slots);
        let (vectors, y) =
            (gpu.stale::<Real>(batch * slots * width)?, gpu.stale::<Real>(batch * op.outputs())?);
        gpu.launch(
            "gather_vectors",
            Stripes { rows: batch * slots, width },
            &[
                &vectors,
                &dense.array,
                &values,
                &places.starts,
                &places.rows,
                &batch,
                &tables,
                &slots,
                &width,
            ],
        )?;
        let products =
            vectors.matrices(slots, width).times(vectors.matrices(slots, width).transposed())?;
        let (pairs, params) = (products.len(), op.tables.clone());
        gpu.launch(
            "take_pairs",
            Each(pairs),
            &[&y, &dense.array, &products, &batch, &tables, &slots, &width],
        )?;
        Ok(Value::derived(y, (batch, op.outputs()), &[dense], move |on, dy| {
            let (d_products, d_dense) =
                (on.gpu.stale::<Real>(pairs)?, on.gpu.stale::<Real>(batch * width)?);
            on.gpu.launch(
                "spread_pairs",
                Each(pairs),
                &[&d_products, &dy, &batch, &tables, &slots, &width],
            )?;
            let gradients =
                d_products.matrices(slots, slots).times(vectors.matrices(slots, width))?;
            on.gpu.launch(
                "dense_gradient",
                Each(d_dense.len()),
                &[&d_dense, &dy, &gradients, &batch, &tables, &slots, &width],
            )?;
            let mut pending = on.pending();
            params.iter().for_each(|table| pending.finished[table.index] = true);
            pending.sparse.push(RowGradients { places, trade, gradients });
            Ok(vec![d_dense])
        }))
    }
}
