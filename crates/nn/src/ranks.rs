//! The processes that train one model together.
//!
//! Each collective begins by asking whether any rank has failed. A rank that fails takes part in that
//! one question, so the others learn its reason in whichever collective they are, and none waits for ever.

use std::fmt::{self, Debug, Formatter};
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytemuck::Pod;
use trainmark_kernels::mpi::{World, launched_processes};

use crate::{Error, Result};

/// 16 MiB of gradients: enough to hide latency, and a bound on the library's own buffers.
const BUCKET_ELEMENTS: usize = 1 << 22;

/// How long a rank that has failed waits for the others. Their GPUs may be waiting for its own.
const PATIENCE: Duration = Duration::from_secs(300);

struct Link {
    /// `None` once this process has left.
    world: Option<World>,
    failure: Option<String>,
}

/// The default is a process that trains alone, for which every collective is trivial.
/// Otherwise all ranks must call the same collectives in the same order, until one fails.
#[derive(Clone)]
pub struct Ranks {
    index: usize,
    count: usize,
    link: Option<Arc<Mutex<Link>>>,
    give_up: Option<fn(&str)>,
}

impl Default for Ranks {
    fn default() -> Self {
        Self { index: 0, count: 1, link: None, give_up: None }
    }
}

impl Debug for Ranks {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "rank {} of {}", self.index, self.count)
    }
}

fn gather_parts<T: Pod>(world: &mut World, own: &[T]) -> std::result::Result<Vec<Vec<T>>, String> {
    let lengths = world.gather(&[own.len()], &vec![1; world.count])?;
    let all = world.gather(own, &lengths)?;
    let mut rest = &all[..];
    Ok(lengths
        .iter()
        .map(|&length| rest.split_off(..length).unwrap_or_default().to_vec())
        .collect())
}

impl Ranks {
    /// How many processes `mpirun` or `srun` started along with this one, itself included.
    pub fn launched() -> usize {
        launched_processes()
    }

    /// Joins those processes. MPI is loaded only if there are others.
    /// `give_up` is told of a failure that the others do not come to hear. It should end the process.
    pub fn join(give_up: fn(&str)) -> Result<Self> {
        if Self::launched() <= 1 {
            return Ok(Self::default());
        }
        let world = World::join().map_err(Error::Message)?;
        let (index, count) = (world.index, world.count);
        if count != Self::launched() {
            world.leave();
            return Err(Error::Message(format!(
                "{} processes were launched, but MPI connected {count}",
                Self::launched()
            )));
        }
        Ok(Self {
            index,
            count,
            link: Some(Arc::new(Mutex::new(Link { world: Some(world), failure: None }))),
            give_up: Some(give_up),
        })
    }

    pub fn index(&self) -> usize {
        self.index
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The first rank alone writes the log.
    pub fn is_first(&self) -> bool {
        self.index == 0
    }

    /// This rank's part of so many items. Parts differ by at most one item, and may be empty.
    pub fn share(&self, items: usize) -> Range<usize> {
        (items * self.index).div_ceil(self.count)..(items * (self.index + 1)).div_ceil(self.count)
    }

    /// `None` if this process is alone.
    fn collective<T>(
        &self,
        own_failure: Option<&str>,
        work: impl FnOnce(&mut World) -> std::result::Result<T, String>,
    ) -> Option<Result<T>> {
        let Link { world, failure } =
            &mut *self.link.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner);
        let run = || {
            let world = world.as_mut().ok_or("this rank has left")?;
            let mut failed = [f32::from(own_failure.is_some())];
            if failure.is_none() {
                world.sum(&mut failed);
            }
            if failure.is_none() && failed[0] > 0.0 {
                let own = own_failure
                    .map_or(String::new(), |reason| format!("rank {}: {reason}", self.index));
                let first = gather_parts(world, own.as_bytes())?
                    .into_iter()
                    .find(|reason| !reason.is_empty());
                *failure = Some(String::from_utf8_lossy(&first.unwrap_or_default()).into_owned());
            }
            failure.clone().map_or_else(|| work(world), Err)
        };
        Some(run().map_err(Error::Message))
    }

    /// Waits for all ranks. It fails if any of them has.
    pub fn barrier(&self) -> Result<()> {
        self.collective(None, |_| Ok(())).unwrap_or(Ok(()))
    }

    /// Makes the collective that the others are in or come to next fail with this reason, and all later ones.
    pub fn fail(&self, reason: &str) {
        let Some(give_up) = self.give_up else { return };
        let (waiting, answered) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if answered.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    give_up(&format!("rank {}: {reason}", self.index));
                }
            });
            self.collective(Some(reason), |_| Ok(()));
            drop(waiting);
        });
    }

    /// The last call of every rank, after `meet` or `fail`. None returns before all have made it.
    pub fn leave(&self) {
        let world = self
            .link
            .as_ref()
            .and_then(|link| link.lock().unwrap_or_else(PoisonError::into_inner).world.take());
        if let Some(mut world) = world {
            world.sum(&mut [0.0]);
            world.leave();
        }
    }

    /// Each rank's values, on all of them.
    pub fn all_gather<T: Pod>(&self, own: &[T]) -> Result<Vec<Vec<T>>> {
        self.collective(None, |world| gather_parts(world, own))
            .unwrap_or_else(|| Ok(vec![own.to_vec()]))
    }

    /// Sums that are the same on every rank, and exact for counts.
    pub fn all_reduce<const N: usize>(&self, own: [f64; N]) -> Result<[f64; N]> {
        let gather = |world: &mut World| world.gather(&own, &vec![N; self.count]);
        let Some(all) = self.collective(None, gather).transpose()? else { return Ok(own) };
        Ok(std::array::from_fn(|column| all.iter().skip(column).step_by(N).sum()))
    }

    pub(crate) fn sum(&self, gradients: &mut [f32]) -> Result<()> {
        let reduce = |world: &mut World| {
            gradients.chunks_mut(BUCKET_ELEMENTS).for_each(|bucket| world.sum(bucket));
            Ok(())
        };
        self.collective(None, reduce).unwrap_or(Ok(()))
    }

    /// Sends each rank its consecutive part of the values. Returns what came here, and how much from each.
    pub(crate) fn exchange<T: Pod>(
        &self,
        values: &[T],
        lengths: &[usize],
    ) -> Result<(Vec<T>, Vec<usize>)> {
        let swap = |world: &mut World| {
            let ones = vec![1; self.count];
            let received = world.exchange(lengths, &ones, &ones)?;
            // All must refuse together, or the others would wait in the exchange.
            let largest = size_of_val(values).max(size_of::<T>() * received.iter().sum::<usize>());
            let mut too_large = [f32::from(largest > i32::MAX as usize)];
            world.sum(&mut too_large);
            if too_large[0] > 0.0 {
                return Err("a message between ranks exceeds 2 GiB; use a smaller batch".to_owned());
            }
            Ok((world.exchange(values, lengths, &received)?, received))
        };
        self.collective(None, swap).unwrap_or_else(|| Ok((values.to_vec(), lengths.to_vec())))
    }
}

#[test]
fn shares_cover_everything_once_and_the_first_is_never_smaller() {
    for (items, count) in [(0, 3), (2, 3), (42, 8), (2703, 1024)] {
        let shares = Vec::from_iter(
            (0..count).map(|index| Ranks { index, count, ..Ranks::default() }.share(items)),
        );
        assert!(shares.iter().cloned().flatten().eq(0..items));
        assert!(shares.iter().all(|share| shares[0].len() - share.len() <= 1));
    }
}
