//! What the harness hands to a benchmark.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use trainmark_nn::{Backend, Ranks, Seed};

use crate::refusal::Failure;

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
