//! Loads input ahead of the trainer.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use rayon::prelude::*;

use crate::refusal::Failure;

/// Runs an iterator on a thread of its own, which ends when this is dropped.
///
/// ```
/// let mut squares = trainmark_harness::Prefetch::new(2, (1..=2).map(|n| Ok(n * n))).unwrap();
/// assert_eq!(squares.take().unwrap(), 1);
/// assert_eq!(squares.take().unwrap(), 4);
/// assert!(squares.take().is_err());
/// ```
pub struct Prefetch<T> {
    items: Receiver<Result<T, Failure>>,
}

impl<T: Send + 'static> Prefetch<T> {
    /// Starts the thread. At most `ahead` items wait in memory.
    pub fn new(
        ahead: usize,
        source: impl Iterator<Item = Result<T, Failure>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let (sender, items) = sync_channel(ahead);
        thread::Builder::new().name("loader".to_owned()).spawn(move || {
            for item in source {
                // Sending fails once the receiver has been dropped.
                if sender.send(item).is_err() {
                    break;
                }
            }
        })?;
        Ok(Self { items })
    }

    /// Waits for the next item.
    ///
    /// The end of the source is an error. The caller knows how many items there are, so a loader
    /// that died cannot pass for one that finished.
    pub fn take(&mut self) -> Result<T, Failure> {
        self.items.recv().map_err(|_| "the data loader stopped early")?
    }
}

impl<T: Send + 'static> Prefetch<Vec<T>> {
    /// Calls `load` on the keys of each batch in parallel.
    ///
    /// It has a thread pool of its own, so that the trainer's threads never wait for a disk.
    pub fn batches<K: Send>(
        ahead: usize,
        batches: impl Iterator<Item = Vec<K>> + Send + 'static,
        load: impl Fn(K) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .thread_name(|_| "loader".to_owned())
            .build()?;
        let load_batch =
            move |keys: Vec<K>| pool.install(|| keys.into_par_iter().map(&load).collect());
        Self::new(ahead, batches.map(load_batch))
    }
}
