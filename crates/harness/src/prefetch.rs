//! Loads input ahead of the trainer.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel, sync_channel};
use std::thread;

use rayon::{ThreadPool, ThreadPoolBuilder};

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
    /// One channel for each item, in order. Each delivers its item once that is loaded.
    items: Receiver<Receiver<Result<T, Failure>>>,
}

impl<T: Send + 'static> Prefetch<T> {
    /// Starts the thread. At most `ahead` items wait in memory.
    pub fn new(
        ahead: usize,
        source: impl Iterator<Item = Result<T, Failure>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let already_loaded = |item| {
            let (sender, arrival) = channel();
            sender.send(item).expect("the receiver is right here");
            arrival
        };
        Self::of_arrivals(ahead, source.map(already_loaded))
    }

    /// Calls `load` on several keys at once, and keeps their order. At most `ahead` items, and one
    /// more, are being loaded or wait in memory.
    ///
    /// It has a thread pool of its own, so that the trainer's threads never wait for a disk. `load`
    /// may use rayon, and then shares that pool.
    pub fn in_parallel<K: Send + 'static>(
        ahead: usize,
        keys: impl Iterator<Item = K> + Send + 'static,
        load: impl Fn(K) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<Self, Failure> {
        let pool = loader_pool()?;
        let load = Arc::new(load);
        let start_loading = move |key| {
            let (sender, arrival) = channel();
            let load = Arc::clone(&load);
            // Sending fails only if the item is no longer wanted.
            pool.spawn_fifo(move || drop(sender.send(load(key))));
            arrival
        };
        Self::of_arrivals(ahead, keys.map(start_loading))
    }

    fn of_arrivals(
        ahead: usize,
        arrivals: impl Iterator<Item = Receiver<Result<T, Failure>>> + Send + 'static,
    ) -> Result<Self, Failure> {
        let (sender, items) = sync_channel(ahead);
        thread::Builder::new().name("loader".to_owned()).spawn(move || {
            for arrival in arrivals {
                // Sending fails once the receiver has been dropped.
                if sender.send(arrival).is_err() {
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
        self.items
            .recv()
            .and_then(|arrival| arrival.recv())
            .map_err(|_| "the data loader stopped early")?
    }
}

/// As many threads as the trainer has.
pub(crate) fn loader_pool() -> Result<ThreadPool, Failure> {
    let builder = ThreadPoolBuilder::new()
        .num_threads(rayon::current_num_threads())
        .thread_name(|_| "loader".to_owned())
        // The panic has been printed, and `take` fails when it comes to that item.
        .panic_handler(drop);
    Ok(builder.build()?)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    fn on_two_threads(test: impl FnOnce() + Send) {
        ThreadPoolBuilder::new().num_threads(2).build().unwrap().install(test);
    }

    #[test]
    fn items_are_loaded_side_by_side_and_come_in_order() {
        on_two_threads(|| {
            // Neither of a pair can end before the other has begun.
            let pair = Barrier::new(2);
            let load = move |key| {
                pair.wait();
                Ok(key)
            };
            let mut items = Prefetch::in_parallel(1, 0..20, load).unwrap();
            assert!((0..20).all(|key| items.take().unwrap() == key));
            assert!(items.take().is_err());
        });
    }

    #[test]
    fn a_panic_in_loading_is_an_error_of_that_item() {
        let load = |key| if key == 1 { panic!("planted") } else { Ok(key) };
        let mut items = Prefetch::in_parallel(2, 0..3, load).unwrap();
        assert_eq!(items.take().unwrap(), 0);
        assert_eq!(items.take().unwrap_err().to_string(), "the data loader stopped early");
    }
}
