//! Loads input ahead of the trainer.

use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use rayon::prelude::*;

use crate::Failure;

/// Runs an iterator on a thread of its own, which ends when this is dropped.
pub struct Prefetch<T> {
    items: Receiver<Result<T, Failure>>,
}

impl<T: Send + 'static> Prefetch<T> {
    /// At most `ahead` items wait in memory.
    pub fn new(
        ahead: usize,
        source: impl Iterator<Item = Result<T, Failure>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let (sender, items) = sync_channel(ahead);
        let load =
            move || source.map(|item| sender.send(item)).take_while(Result::is_ok).for_each(drop);
        thread::Builder::new().name("loader".to_owned()).spawn(load)?;
        Ok(Self { items })
    }

    /// The caller knows how many items there are, so a loader that died cannot pass for one that finished.
    pub fn take(&mut self) -> Result<T, Failure> {
        self.items.recv().map_err(|_| "the data loader stopped early")?
    }
}

impl<T: Send + 'static> Prefetch<Vec<T>> {
    /// Loads the items of each batch in parallel, on a pool of its own, so that the trainer's never waits for a disk.
    pub fn batches<K: Send>(
        ahead: usize,
        batches: impl Iterator<Item = Vec<K>> + Send + 'static,
        load: impl Fn(K) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(rayon::current_num_threads())
            .thread_name(|_| "loader".to_owned())
            .build()?;
        Self::new(
            ahead,
            batches.map(move |keys| pool.install(|| keys.into_par_iter().map(&load).collect())),
        )
    }
}
