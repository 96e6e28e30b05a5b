//! What a preparation will cost, and how much of it may run at once.

use std::path::Path;
use std::sync::Mutex;
use std::thread;

use crate::memory;
use crate::refusal::Refusal;

/// The share of the available memory that workers may take. The rest is a margin for the estimate.
const MEMORY_SHARE: f64 = 0.8;

/// What `data prepare` expects to need. It is told to the user before any long work.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Forecast {
    /// The time that the computing takes. Slow storage adds to it.
    pub seconds: f64,
    /// The peak memory.
    pub memory_bytes: f64,
    /// The most that the output folder holds at any time.
    pub disk_bytes: f64,
    /// What may keep the result from being what the user meant.
    pub warnings: Vec<String>,
}

impl Forecast {
    /// Adds a warning for each resource that the machine seems to lack.
    pub(crate) fn warn_of_shortages(&mut self, out: &Path) {
        let memory = memory::limit(1);
        if self.memory_bytes > memory.bytes as f64 {
            self.warnings.push(format!("the memory may run out: only {memory}"));
        }
        if let Some(free_bytes) = free_disk_bytes(out)
            && self.disk_bytes > free_bytes
        {
            let free_gb = free_bytes / 1e9;
            let place = out.display();
            self.warnings
                .push(format!("the disk may fill: only {free_gb:.1} GB is free at {place}"));
        }
    }
}

/// The free space of the file system in which a folder is, or would be made.
fn free_disk_bytes(folder: &Path) -> Option<f64> {
    let folder = std::path::absolute(folder).ok()?;
    let space = folder.ancestors().find_map(|place| rustix::fs::statvfs(place).ok())?;
    Some(space.f_bavail as f64 * space.f_frsize as f64)
}

/// A number of tasks that may run at once, if each needs much memory.
///
/// A parallel iterator cannot keep such a bound: a thread that waits inside one task starts another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Workers(usize);

impl Workers {
    /// One for each core, but no more than there are tasks or than fit the memory.
    pub fn fitting(tasks: usize, bytes_each: f64) -> Self {
        let cores = rayon::current_num_threads();
        Self::within(cores.min(tasks), bytes_each, memory::limit(1).bytes as f64)
    }

    fn within(wanted: usize, bytes_each: f64, available_bytes: f64) -> Self {
        let affordable = (MEMORY_SHARE * available_bytes / bytes_each) as usize;
        Self(wanted.min(affordable).max(1))
    }

    /// How many there are, which is at least one.
    pub fn count(self) -> usize {
        self.0
    }

    /// Does the tasks in their order. No task is begun after one has failed.
    pub fn for_each<T>(
        self,
        tasks: impl Iterator<Item = T> + Send,
        work: impl Fn(T) -> Result<(), Refusal> + Sync,
    ) -> Result<(), Refusal> {
        let waiting = Mutex::new(Some(tasks));
        let next_task = || waiting.lock().ok()?.as_mut()?.next();
        let work_until_done = || {
            let result = std::iter::from_fn(next_task).try_for_each(&work);
            if let Ok(mut waiting) = waiting.lock() {
                *waiting = None;
            }
            result
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..self.0).map(|_| scope.spawn(work_until_done)).collect();
            for worker in workers {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use rayon::prelude::*;

    use super::*;

    #[test]
    fn workers_fit_the_memory() {
        assert_eq!(Workers::within(128, 0.9e9, 32e9), Workers(28));
        assert_eq!(Workers::within(2, 0.9e9, 32e9), Workers(2));
        assert_eq!(Workers::within(128, 0.9e9, 0.5e9), Workers(1));
    }

    #[test]
    fn tasks_that_are_parallel_themselves_keep_the_bound() {
        let running = AtomicUsize::new(0);
        let finished = AtomicUsize::new(0);
        let task = |_| {
            assert!(running.fetch_add(1, Ordering::SeqCst) < 2);
            (0..100).into_par_iter().for_each(|_| thread::yield_now());
            running.fetch_sub(1, Ordering::SeqCst);
            finished.fetch_add(1, Ordering::SeqCst);
            Ok(())
        };
        Workers(2).for_each(0..50, task).unwrap();
        assert_eq!(finished.into_inner(), 50);
    }
}
