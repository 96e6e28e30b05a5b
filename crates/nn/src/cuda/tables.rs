//! The rows of sparse tables: where a batch finds them, and how their gradients get back.

use std::ops::Range;

use trainmark_cuda::Threads::{Each, Packs, Warps};
use trainmark_cuda::{Array, Gpu, Real, Upload};

use super::weights::Cuda;
use crate::ops::DotInteraction;
use crate::profile::{Op, timed};
use crate::sharded::{SplitLookups, floats_by_owner};
use crate::{Ranks, Result};

/// A batch's [`SplitLookups`] on their way to the GPU, which a loader can start.
pub(crate) struct StagedRows {
    local_rows: Upload<u32>,
    /// `None` if no table is split.
    requests: Option<Upload<u32>>,
}

impl StagedRows {
    pub fn new(gpu: &Gpu, layer: &DotInteraction, rows: &[u32]) -> Result<Self> {
        if !layer.are_split.contains(&true) {
            return Ok(Self { local_rows: gpu.start_upload(&[rows])?, requests: None });
        }
        let SplitLookups { requests, local_rows } = SplitLookups::new(rows, &layer.are_split);
        Ok(Self {
            local_rows: gpu.start_upload(&[&local_rows])?,
            requests: Some(gpu.start_upload(&[&requests])?),
        })
    }
}

/// Where a batch finds its rows.
///
/// They are read from one array of floats: the tables that this rank has whole, followed by the
/// rows that it has fetched of the split ones.
pub(super) struct Lookups {
    /// Where each table starts in those floats.
    pub starts: Array<u64>,
    /// `[sample, table]`
    pub rows: Array<u32>,
    /// The vectors of a sample, padded for tensor cores.
    pub slots: usize,
    width: usize,
    /// Where the whole tables lie in this rank's sparse buffer.
    copied: Range<usize>,
    /// `None` if no table is split.
    exchange: Option<RowExchange>,
}

impl Lookups {
    /// Also returns the floats that hold the rows.
    pub fn new(
        cuda: &Cuda,
        layer: &DotInteraction,
        staged: StagedRows,
    ) -> Result<(Self, Array<f32>)> {
        let copied = layer.copied_range();
        let mut starts = Vec::new();
        for (table, &is_split) in layer.tables.iter().zip(&layer.are_split) {
            let start =
                if is_split { fetched_start(&copied) } else { table.range().start - copied.start };
            starts.push(start as u64);
        }
        let mut lookups = Self {
            starts: cuda.gpu.upload(&starts)?,
            rows: staged.local_rows.into_array()?,
            slots: layer.vectors().next_multiple_of(8),
            width: layer.width,
            copied: copied.clone(),
            exchange: None,
        };
        let whole_tables = cuda.sparse.slice(copied.clone());
        let Some(requests) = staged.requests else { return Ok((lookups, whole_tables)) };

        let exchange = RowExchange::new(&cuda.ranks, layer, &requests.into_array()?)?;
        let start = fetched_start(&copied);
        let floats = cuda.gpu.uninit(start + exchange.own_requests * layer.width)?;
        floats.slice(0..copied.len()).copy_from(&whole_tables)?;
        exchange.fetch(&cuda.sparse, &floats.slice(start..floats.len()))?;
        lookups.exchange = Some(exchange);
        Ok((lookups, floats))
    }
}

/// The kernels read eight floats at a time, from addresses that must be multiples of that.
fn fetched_start(copied: &Range<usize>) -> usize {
    copied.len().next_multiple_of(8)
}

/// The columns of split tables that pass between this rank and the others.
///
/// The hosts tell each other only how many samples they have. All else stays on the GPUs.
struct RowExchange {
    /// The rows that all ranks ask for, as `[sample, split table]`.
    requests: Array<u32>,
    own_requests: usize,
    /// Where each split table starts in this rank's sparse buffer.
    starts: Array<u64>,
    width: usize,
    own_width: usize,
    /// The floats that each rank gets from this one.
    served: Vec<usize>,
    /// The floats that this rank gets from each.
    fetched: Vec<usize>,
}

impl RowExchange {
    fn new(ranks: &Ranks, layer: &DotInteraction, own_requests: &Array<u32>) -> Result<Self> {
        let gpu = own_requests.gpu();
        // This also tells of a rank that has failed, for which a GPU would wait for ever.
        let counts = ranks.all_gather_count(own_requests.len())?;
        let gather = || gpu.all_gather_indices(own_requests, &counts);
        let starts: Vec<_> =
            layer.split_tables().iter().map(|table| table.range().start as u64).collect();
        let own_width = ranks.share(layer.width).len();
        Ok(Self {
            requests: timed(Op::communication("all_gather"), gather)?,
            own_requests: own_requests.len(),
            starts: gpu.upload(&starts)?,
            width: layer.width,
            own_width,
            served: counts.iter().map(|count| count * own_width).collect(),
            fetched: floats_by_owner(own_requests.len(), layer.width, ranks),
        })
    }

    /// Fills `rows` with those that this rank asked for, and answers the others from `own_tables`.
    fn fetch(&self, own_tables: &Array<f32>, rows: &Array<f32>) -> Result<()> {
        let Self { requests, own_requests, starts, width, own_width, served, fetched } = self;
        let gpu = rows.gpu();
        let answers = gpu.uninit::<f32>(requests.len() * own_width)?;
        gpu.launch(
            "gather_columns",
            Each(answers.len()),
            &[&answers, own_tables, starts, requests, &requests.len(), &starts.len(), own_width],
        )?;
        let parts = all_to_all(&answers, served, fetched)?;
        Ok(gpu.launch(
            "join_columns",
            Each(rows.len()),
            &[rows, &parts, own_requests, width, &fetched.len()],
        )?)
    }

    /// Sends the gradients of the fetched rows back, and adds those that arrive to `own_tables`.
    fn send_back(
        &self,
        gradients: &Array<f32>,
        own_tables: &Array<f32>,
        factor: f64,
    ) -> Result<()> {
        let Self { requests, own_requests, starts, width, own_width, served, fetched } = self;
        let gpu = gradients.gpu();
        let parts = gpu.uninit::<f32>(gradients.len())?;
        gpu.launch(
            "split_columns",
            Each(parts.len()),
            &[&parts, gradients, own_requests, width, &fetched.len()],
        )?;
        let arrived = all_to_all(&parts, fetched, served)?;
        #[rustfmt::skip]
        gpu.launch("scatter_columns", Each(arrived.len()), &[
            own_tables, &arrived, starts, requests, &requests.len(), &starts.len(), own_width,
            &factor,
        ])?;
        Ok(())
    }
}

fn all_to_all(values: &Array<f32>, sent: &[usize], received: &[usize]) -> Result<Array<f32>> {
    let arrived = values.gpu().uninit(received.iter().sum())?;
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
    pub fn add_to(&self, ranks: &Ranks, own_tables: &Array<f32>, factor: f64) -> Result<()> {
        let Lookups { copied, exchange, width, .. } = &self.lookups;
        let whole_tables = own_tables.slice(copied.clone());
        if ranks.count() == 1 {
            return self.scatter(&whole_tables, factor);
        }
        let gpu = own_tables.gpu();
        let start = fetched_start(copied);
        let fetched_rows = exchange.as_ref().map_or(0, |exchange| exchange.own_requests);
        let sums = gpu.zeros(start + fetched_rows * width)?;
        self.scatter(&sums, 1.0)?;

        // A GPU would wait for ever for a rank that has failed.
        ranks.barrier()?;
        let len = copied.len();
        let of_whole_tables = sums.slice(0..len);
        timed(Op::communication("all_reduce"), || gpu.sum_over_ranks(&of_whole_tables))?;
        gpu.launch("add_scaled", Packs(len), &[&whole_tables, &of_whole_tables, &len, &factor])?;
        match exchange {
            Some(exchange) => {
                exchange.send_back(&sums.slice(start..sums.len()), own_tables, factor)
            }
            None => Ok(()),
        }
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
