//! Sums and exchanges between the GPUs of several ranks. All ranks make the same calls in order.

use std::ops::Range;
use std::time::Duration;

use crate::driver::{Address, Collective};
use crate::{Array, Element, Gpu, Real, Result, require};

/// The address at which NCCL joins the ranks. One rank makes it, and sends it to the others.
pub type NcclUniqueId = [u8; 128];

/// How long a collective may take, since NCCL itself waits for ever after a fault in the network.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    /// After this time the collective is aborted, and every later call fails.
    pub timeout: Duration,
    /// Called with the reason if a thread is stuck inside NCCL, which then cannot be aborted. It
    /// should end the process.
    pub give_up: fn(&str),
}

impl Gpu {
    /// Loads NCCL now, so that a rank without it fails before the others wait for that rank.
    pub fn load_collectives(&self) -> Result<()> {
        self.driver()?.load_collectives()
    }

    /// Makes the address for [`connect`](Self::connect). One rank calls it.
    pub fn nccl_unique_id(&self) -> Result<NcclUniqueId> {
        self.driver()?.nccl_unique_id()
    }

    /// Returns once all ranks have called it with the same id. A collective may take any time.
    pub fn connect(&self, point: NcclUniqueId, rank: usize, ranks: usize) -> Result<()> {
        self.connect_with(point, rank, ranks, Patience { timeout: Duration::MAX, give_up: |_| () })
    }

    /// As [`connect`](Self::connect), with a limit on the time of each collective.
    pub fn connect_with(
        &self,
        id: NcclUniqueId,
        rank: usize,
        ranks: usize,
        patience: Patience,
    ) -> Result<()> {
        require(rank < ranks, "a rank")?;
        self.driver()?.connect(id, rank, ranks, patience)
    }

    /// Closes the links to the other GPUs, if there are any. Dropping the last handle does too.
    pub fn disconnect(&self) {
        self.driver.disconnect();
    }

    /// Replaces each value by its sum over the ranks.
    pub fn sum_over_ranks(&self, values: &Array<f32>) -> Result<()> {
        self.driver()?.communicate(Collective::Sum(values.addresses()))
    }

    /// As [`sum_over_ranks`](Self::sum_over_ranks), for totals such as squared norms.
    pub fn sum_doubles_over_ranks(&self, values: &Array<f64>) -> Result<()> {
        self.driver()?.communicate(Collective::SumDoubles(values.addresses()))
    }

    /// Starts a sum over the ranks, which runs beside the work that is queued after it.
    ///
    /// With an `owner`, only that rank gets the sums. The array must be neither used nor dropped
    /// before [`finish_sums`](Self::finish_sums).
    pub fn start_sum(&self, values: &Array<f32>, owner: Option<usize>) -> Result<()> {
        let collective = match owner {
            None => Collective::Sum(values.addresses()),
            Some(owner) => Collective::SumOn { values: values.addresses(), owner },
        };
        self.driver()?.start_communicating(collective)
    }

    /// Makes later work wait for all sums that were started.
    pub fn finish_sums(&self) -> Result<()> {
        self.driver()?.finish_communicating()
    }

    /// Sums an array of one equal shard for each rank. Only this rank's own shard gets the sums.
    pub fn reduce_scatter(&self, values: &Array<f32>) -> Result<()> {
        self.driver()?.communicate(Collective::ReduceScatter(values.addresses()))
    }

    /// Fills an array of one equal shard for each rank with every rank's own shard.
    pub fn all_gather(&self, values: &Array<Real>) -> Result<()> {
        self.driver()?.communicate(Collective::AllGather(values.addresses()))
    }

    /// Returns the indices of all ranks, one after another. `lengths` says how many each has.
    pub fn all_gather_indices(&self, own: &Array<u32>, lengths: &[usize]) -> Result<Array<u32>> {
        let all = self.uninit(lengths.iter().sum())?;
        // An exchange moves floats, which have the size of these.
        self.driver()?.communicate(Collective::Exchange {
            sent: vec![own.addresses(); lengths.len()],
            received: parts(&all, lengths)?,
        })?;
        Ok(all)
    }

    /// Each rank is sent its consecutive part of one array, and fills its part of the other.
    /// Each array comes with the lengths of its parts.
    pub fn exchange(&self, sent_and_received: [(&Array<f32>, &[usize]); 2]) -> Result<()> {
        let [(sent, sent_lengths), (received, received_lengths)] = sent_and_received;
        self.driver()?.communicate(Collective::Exchange {
            sent: parts(sent, sent_lengths)?,
            received: parts(received, received_lengths)?,
        })
    }
}

fn parts<T: Element>(array: &Array<T>, lengths: &[usize]) -> Result<Vec<Range<Address>>> {
    require(lengths.iter().sum::<usize>() == array.len(), "an exchange")?;
    let mut parts = Vec::new();
    let mut start = 0;
    for length in lengths {
        parts.push(array.slice(start..start + length).addresses());
        start += length;
    }
    Ok(parts)
}
