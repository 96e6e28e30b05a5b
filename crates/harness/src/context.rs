//! What the harness hands to a benchmark.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde::de::DeserializeOwned;
use trainmark_nn::{Backend, Ranks, Seed};
use xxhash_rust::xxh3::xxh3_64;

use crate::refusal::{Failure, Refusal, RefusalKind, from_another_rank};

/// Where a run computes, with which seed, and together with which other processes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Context {
    /// The device and the form of the ops.
    pub backend: Backend,
    /// The run's seed, which is the same on every rank.
    pub seed: Seed,
    /// The processes that train together.
    pub ranks: Ranks,
}

impl Context {
    /// The context of a process that trains alone.
    pub fn new(backend: Backend, seed: Seed) -> Self {
        Self { backend, seed, ranks: Ranks::default() }
    }

    /// A seed for draws that must differ from rank to rank, such as dropout's.
    pub fn own_seed(&self, purpose: &str) -> Seed {
        let seed = self.seed.named(purpose);
        if self.ranks.is_first() { seed } else { seed.named("rank").at(self.ranks.index() as u64) }
    }

    /// How many micro-batches the rank with the largest part of a batch needs.
    pub fn accumulation_steps(&self, batch_size: u32, micro_batch_size: u32) -> u64 {
        let largest_part = u64::from(batch_size).div_ceil(self.ranks.count() as u64);
        largest_part.div_ceil(micro_batch_size.into())
    }

    /// Has only the first rank of each node do some work on a folder, and gives its result to the
    /// node's other ranks. Thousands of ranks then need not all open every file.
    ///
    /// Every rank must call it. Ranks that name different folders do not share their results.
    pub fn once_per_node<T: Serialize + DeserializeOwned>(
        &self,
        folder: &Path,
        work: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let ranks = &self.ranks;
        if ranks.count() == 1 {
            return work();
        }
        let place = format!("{:?} {folder:?}", rustix::system::uname().nodename());
        let own_place = [xxh3_64(place.as_bytes())];
        let places = ranks.all_gather(&own_place).map_err(from_another_rank)?;
        let leader = places.iter().position(|place| *place == own_place).unwrap_or(ranks.index());

        let mut own_result = Vec::new();
        if leader == ranks.index() {
            own_result = serde_json::to_vec(&work()?).map_err(cannot_share)?;
        }

        // Most nodes find the same, and then only the first of them sends it.
        let hashes = ranks.all_gather(&[xxh3_64(&own_result)]).map_err(from_another_rank)?;
        let sender = hashes.iter().position(|hash| *hash == hashes[leader]).unwrap_or(leader);
        if sender != ranks.index() {
            own_result.clear();
        }
        let results = ranks.all_gather(&own_result).map_err(from_another_rank)?;
        serde_json::from_slice(&results[sender]).map_err(cannot_share)
    }
}

fn cannot_share(error: serde_json::Error) -> Refusal {
    let cause = format!("a result cannot be passed between the ranks: {error}");
    Refusal::of_kind(RefusalKind::Other, cause, "mend the benchmark's `plan`").with_source(error)
}

/// A flag that ends a run in good order once it is set, as by a signal handler.
pub type Interrupt = Arc<AtomicBool>;

/// The error of [`Running::check`].
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
struct Interrupted;

/// Proof that the clock is running.
pub struct Running {
    pub(crate) interrupt: Interrupt,
}

impl Running {
    /// A stand-in with no clock behind it, so that a benchmark can test `open` and `evaluate`.
    pub fn for_tests() -> Self {
        Self { interrupt: Interrupt::default() }
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }

    /// Fails once the run has been interrupted.
    pub fn check(&self) -> Result<(), Failure> {
        if self.is_interrupted() { Err(Interrupted.into()) } else { Ok(()) }
    }
}
