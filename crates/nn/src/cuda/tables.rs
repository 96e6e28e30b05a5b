//! The rows of sparse tables: where a batch finds them, and how their gradients get back.

use trainmark_cuda::Threads::{Each, Warps};
use trainmark_cuda::{Array, Gpu, Real, Upload};

use super::weights::Cuda;
use crate::ops::DotInteraction;
use crate::profile::{Op, timed};
use crate::sharded::{DistinctRows, in_elements};
use crate::{Ranks, Result};

/// What can be made of a batch's rows without the other ranks, and so by a loader.
pub(crate) struct StagedRows {
    /// For each `[sample, table]`: its row, or with several ranks which of the distinct rows it is.
    indices: Upload<u32>,
    /// Where each distinct row lies in its owner's tables. It is empty if there is one rank.
    offsets: Vec<u64>,
    /// How many of those each rank owns.
    counts: Vec<usize>,
}

impl StagedRows {
    pub fn new(gpu: &Gpu, layer: &DotInteraction, rows: &[u32], ranks: usize) -> Result<Self> {
        if ranks == 1 {
            let indices = gpu.start_upload(&[rows])?;
            return Ok(Self { indices, offsets: Vec::new(), counts: vec![0] });
        }
        let distinct = DistinctRows::new(&layer.tables, layer.width, rows, ranks);
        Ok(Self {
            indices: gpu.start_upload(&[&distinct.indices])?,
            offsets: distinct.offsets.iter().map(|&offset| offset as u64).collect(),
            counts: distinct.counts,
        })
    }
}

/// Where a batch finds its rows.
pub(super) struct Lookups {
    /// Where each table starts in the floats that hold the rows.
    pub starts: Array<u64>,
    /// `[sample, table]`
    pub rows: Array<u32>,
    /// The vectors of a sample, padded for tensor cores.
    pub slots: usize,
    width: usize,
    /// `None` unless the tables are sharded.
    exchange: Option<RowExchange>,
}

/// The rows that pass between this rank and the others. The hosts tell each other which.
struct RowExchange {
    /// Where each row that another rank asked for lies in this rank's tables.
    offsets: Array<u64>,
    /// The floats that each rank gets from this one.
    served: Vec<usize>,
    /// The floats that this rank gets from each.
    fetched: Vec<usize>,
}

impl Lookups {
    /// Also returns the floats that hold the rows: the tables, or what was fetched from all ranks.
    pub fn new(
        cuda: &Cuda,
        layer: &DotInteraction,
        wanted: StagedRows,
    ) -> Result<(Self, Array<f32>)> {
        let rows = wanted.indices.arrived()?;
        let gpu = &cuda.gpu;
        let width = layer.width;
        let slots = layer.vectors().next_multiple_of(8);
        if cuda.ranks.count() == 1 {
            let starts: Vec<_> =
                layer.tables.iter().map(|table| table.range().start as u64).collect();
            let starts = gpu.upload(&starts)?;
            let lookups = Self { starts, rows, slots, width, exchange: None };
            return Ok((lookups, cuda.sparse.clone()));
        }

        let asked = cuda.ranks.all_to_all(&wanted.offsets, &wanted.counts)?;
        let offsets = gpu.upload(&asked.values)?;
        let answers = gpu.uninit::<f32>(offsets.len() * width)?;
        gpu.launch(
            "gather_at",
            Each(answers.len()),
            &[&answers, &cuda.sparse, &offsets, &offsets.len(), &width],
        )?;
        let served = in_elements(&asked.lengths, width);
        let fetched = in_elements(&wanted.counts, width);
        let floats = all_to_all(&cuda.ranks, &answers, &served, &fetched)?;
        let lookups = Self {
            starts: gpu.zeros(layer.tables.len())?,
            rows,
            slots,
            width,
            exchange: Some(RowExchange { offsets, served, fetched }),
        };
        Ok((lookups, floats))
    }
}

fn all_to_all(
    ranks: &Ranks,
    values: &Array<f32>,
    sent: &[usize],
    received: &[usize],
) -> Result<Array<f32>> {
    let arrived = values.gpu().uninit(received.iter().sum())?;
    // A GPU would wait for ever for a rank that has failed.
    ranks.barrier()?;
    let exchange = || values.gpu().exchange([(values, sent), (&arrived, received)]);
    timed(Op::communication("all_to_all"), exchange)?;
    Ok(arrived)
}

/// The gradients of the rows that one batch looked up.
pub(super) struct RowGradients {
    pub lookups: Lookups,
    /// `[sample, slot, width]`
    pub gradients: Array<Real>,
}

impl RowGradients {
    /// Adds them, times a factor, to this rank's tables. Every rank must call it.
    pub fn add_to(&self, ranks: &Ranks, tables: &Array<f32>, factor: f64) -> Result<()> {
        let Some(RowExchange { offsets, served, fetched }) = &self.lookups.exchange else {
            return self.scatter(tables, factor);
        };
        let gpu = tables.gpu();
        let own_sums = gpu.zeros(fetched.iter().sum())?;
        self.scatter(&own_sums, 1.0)?;
        let sums = all_to_all(ranks, &own_sums, fetched, served)?;
        Ok(gpu.launch(
            "scatter_at",
            Each(sums.len()),
            &[tables, &sums, offsets, &offsets.len(), &self.lookups.width, &factor],
        )?)
    }

    fn scatter(&self, floats: &Array<f32>, factor: f64) -> Result<()> {
        let Lookups { starts, rows, slots, width, .. } = &self.lookups;
        let tables = starts.len();
        let samples = rows.len() / tables;
        Ok(floats.gpu().launch(
            "scatter_vectors",
            Warps(rows.len()),
            &[floats, &self.gradients, starts, rows, &samples, &tables, slots, width, &factor],
        )?)
    }
}
