//! The processes that train one model together, and their collectives over MPI.
//!
//! Each collective begins by asking whether any rank has failed. A rank that fails takes part in
//! just that question. So the others learn its reason in whichever collective they are in, and none
//! waits for ever.

use std::fmt::{self, Debug, Formatter};
use std::ops::Range;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytemuck::Pod;
use trainmark_kernels::mpi::{World, launched_processes};

use crate::profile::{Op, timed};
use crate::{Error, Result};

/// The floats in one message of gradients. 16 MiB hide the latency, and bound MPI's own buffers.
const BUCKET_ELEMENTS: usize = 1 << 22;

/// How long a rank that has failed waits for the others. Their GPUs may be waiting for its own.
const PATIENCE: Duration = Duration::from_secs(300);

/// This process's connection to the others.
struct Link {
    /// `None` once this process has left.
    world: Option<World>,
    /// The reason of the first rank that failed. Every later collective fails with it.
    failure: Option<String>,
}

impl Link {
    /// Asks all ranks whether one has failed, and returns the world for a collective if none has.
    fn check_in(&mut self, own_failure: Option<&str>) -> Result<&mut World> {
        let Some(world) = &mut self.world else {
            return Err(Error::Ranks("this rank has left".to_owned()));
        };
        if self.failure.is_none() && is_true_on_any_rank(world, own_failure.is_some()) {
            let reasons = all_gather_parts(world, own_failure.unwrap_or_default().as_bytes())?;
            let first = reasons.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default();
            self.failure = Some(String::from_utf8_lossy(&first).into_owned());
        }
        match &self.failure {
            Some(reason) => Err(Error::Ranks(reason.clone())),
            None => Ok(world),
        }
    }
}

fn is_true_on_any_rank(world: &mut World, own: bool) -> bool {
    let mut count = [f32::from(own)];
    world.sum(&mut count);
    count[0] > 0.0
}

fn all_gather_parts<T: Pod>(world: &mut World, own: &[T]) -> Result<Vec<Vec<T>>> {
    let lengths = world.gather(&[own.len()], &vec![1; world.count]).map_err(Error::Ranks)?;
    let all = world.gather(own, &lengths).map_err(Error::Ranks)?;
    let mut parts = Vec::new();
    let mut start = 0;
    for length in lengths {
        parts.push(all[start..start + length].to_vec());
        start += length;
    }
    Ok(parts)
}

fn exchange<T: Pod>(world: &mut World, values: &[T], lengths: &[usize]) -> Result<Received<T>> {
    let ones = vec![1; world.count];
    let received_lengths = world.exchange(lengths, &ones, &ones).map_err(Error::Ranks)?;

    // All ranks must refuse together, or the others would wait in the exchange.
    let received_bytes = size_of::<T>() * received_lengths.iter().sum::<usize>();
    let is_too_large = size_of_val(values).max(received_bytes) > i32::MAX as usize;
    if is_true_on_any_rank(world, is_too_large) {
        let cause = "a message between ranks exceeds 2 GiB; use a smaller batch";
        return Err(Error::Ranks(cause.to_owned()));
    }
    let values = world.exchange(values, lengths, &received_lengths).map_err(Error::Ranks)?;
    Ok(Received { values, lengths: received_lengths })
}

/// What [`Ranks::all_to_all`] brought to this rank.
pub(crate) struct Received<T> {
    /// The parts of all ranks, one after another.
    pub values: Vec<T>,
    /// The length of each part.
    pub lengths: Vec<usize>,
}

/// The processes that train one model together, as one of them sees them.
///
/// The default is a process that trains alone, for which every collective is trivial. Otherwise all
/// ranks must call the same collectives in the same order, until one fails.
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

impl Ranks {
    /// How many processes `mpirun` or `srun` started along with this one, itself included.
    pub fn launched() -> usize {
        launched_processes()
    }

    /// Joins those processes. MPI is loaded only if there are others.
    ///
    /// `give_up` is called if this rank has failed and the others have not come to hear of it in
    /// five minutes. It should end the process.
    pub fn join(give_up: fn(&str)) -> Result<Self> {
        let launched = Self::launched();
        if launched <= 1 {
            return Ok(Self::default());
        }
        let world = World::join().map_err(Error::Ranks)?;
        let index = world.index;
        let count = world.count;
        if count != launched {
            world.leave();
            let cause = format!("{launched} processes were launched, but MPI connected {count}");
            return Err(Error::Ranks(cause));
        }
        let link = Link { world: Some(world), failure: None };
        Ok(Self { index, count, link: Some(Arc::new(Mutex::new(link))), give_up: Some(give_up) })
    }

    /// The number of this rank, from 0.
    pub fn index(&self) -> usize {
        self.index
    }

    /// The number of ranks.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Whether this is rank 0, which alone writes the log and the weights.
    pub fn is_first(&self) -> bool {
        self.index == 0
    }

    /// This rank's part of so many items. Parts differ by at most one item, and may be empty.
    pub fn share(&self, items: usize) -> Range<usize> {
        let start_of = |rank: usize| (items * rank).div_ceil(self.count);
        start_of(self.index)..start_of(self.index + 1)
    }

    /// `None` if this process is alone.
    fn link(&self) -> Option<MutexGuard<'_, Link>> {
        Some(self.link.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits for all ranks. It fails if any of them has.
    pub fn barrier(&self) -> Result<()> {
        if let Some(mut link) = self.link() {
            timed(Op::communication("barrier"), || link.check_in(None).map(drop))?;
        }
        Ok(())
    }

    /// Tells the other ranks that this one has failed. The collective that they are in or come to
    /// next fails with this reason, and so do all later ones.
    pub fn fail(&self, reason: &str) {
        let Some(give_up) = self.give_up else { return };
        let reason = &format!("rank {}: {reason}", self.index);
        let (done, watchdog) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                if watchdog.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    give_up(reason);
                }
            });
            if let Some(mut link) = self.link() {
                // The answer is always an error: this reason, or that of an earlier failure.
                let _ = link.check_in(Some(reason));
            }
            drop(done);
        });
    }

    /// Leaves MPI. It is the last call of every rank, after `barrier` or `fail`, and returns once
    /// all have made it.
    pub fn leave(&self) {
        let world = self.link().and_then(|mut link| link.world.take());
        if let Some(mut world) = world {
            // A sum serves as a barrier that does not ask about failures.
            world.sum(&mut [0.0]);
            world.leave();
        }
    }

    /// Returns each rank's values, on all of them.
    pub fn all_gather<T: Pod>(&self, own: &[T]) -> Result<Vec<Vec<T>>> {
        let Some(mut link) = self.link() else { return Ok(vec![own.to_vec()]) };
        timed(Op::communication("all_gather"), || all_gather_parts(link.check_in(None)?, own))
    }

    /// Sums each number over the ranks. The sums are the same on every rank, and exact for counts.
    pub fn all_reduce<const N: usize>(&self, own: [f64; N]) -> Result<[f64; N]> {
        let Some(mut link) = self.link() else { return Ok(own) };
        let all = timed(Op::communication("all_reduce"), || {
            link.check_in(None)?.gather(&own, &vec![N; self.count]).map_err(Error::Ranks)
        })?;
        Ok(std::array::from_fn(|column| all.iter().skip(column).step_by(N).sum()))
    }

    /// Sums a large buffer over the ranks, in place.
    pub(crate) fn all_reduce_in_place(&self, values: &mut [f32]) -> Result<()> {
        let Some(mut link) = self.link() else { return Ok(()) };
        let world = link.check_in(None)?;
        for bucket in values.chunks_mut(BUCKET_ELEMENTS) {
            world.sum(bucket);
        }
        Ok(())
    }

    /// Sums a buffer of one equal shard for each rank. Each rank is left with the sums of its own
    /// shard, and with zeros in the others.
    pub(crate) fn reduce_scatter_in_place(&self, values: &mut [f32]) -> Result<()> {
        let Some(mut link) = self.link() else { return Ok(()) };
        let world = link.check_in(None)?;
        let shard_len = values.len() / self.count;
        let mut terms = Vec::new();
        for slice in self.bucket_slices(shard_len) {
            terms.clear();
            for shard in values.chunks_exact_mut(shard_len) {
                terms.extend(shard[slice.clone()].iter_mut().map(std::mem::take));
            }
            world.reduce_scatter(&terms, &mut values[self.index * shard_len..][slice]);
        }
        Ok(())
    }

    /// Fills a buffer of one equal shard for each rank with every rank's own shard.
    pub(crate) fn all_gather_in_place(&self, values: &mut [f32]) -> Result<()> {
        let Some(mut link) = self.link() else { return Ok(()) };
        let world = link.check_in(None)?;
        let shard_len = values.len() / self.count;
        for slice in self.bucket_slices(shard_len) {
            let own = &values[self.index * shard_len..][slice.clone()];
            let all = world.gather(own, &vec![own.len(); self.count]).map_err(Error::Ranks)?;
            let parts = all.chunks_exact(slice.len());
            for (shard, part) in values.chunks_exact_mut(shard_len).zip(parts) {
                shard[slice.clone()].copy_from_slice(part);
            }
        }
        Ok(())
    }

    /// Cuts a shard into slices. The same slice of all shards makes one message.
    fn bucket_slices(&self, shard_len: usize) -> impl Iterator<Item = Range<usize>> {
        let step = BUCKET_ELEMENTS.div_ceil(self.count);
        (0..shard_len).step_by(step).map(move |start| start..shard_len.min(start + step))
    }

    /// Cuts `values` into consecutive parts of these lengths, and sends one to each rank.
    pub(crate) fn all_to_all<T: Pod>(
        &self,
        values: &[T],
        lengths: &[usize],
    ) -> Result<Received<T>> {
        let Some(mut link) = self.link() else {
            return Ok(Received { values: values.to_vec(), lengths: lengths.to_vec() });
        };
        timed(Op::communication("all_to_all"), || exchange(link.check_in(None)?, values, lengths))
    }
}

#[test]
fn shares_cover_everything_once_and_the_first_is_never_smaller() {
    for (items, count) in [(0, 3), (2, 3), (42, 8), (2703, 1024)] {
        let share_of = |index| Ranks { index, count, ..Ranks::default() }.share(items);
        let shares: Vec<_> = (0..count).map(share_of).collect();
        assert!(shares.iter().cloned().flatten().eq(0..items));
        assert!(shares.iter().all(|share| shares[0].len() - share.len() <= 1));
    }
}
