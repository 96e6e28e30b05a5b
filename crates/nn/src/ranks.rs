//! The processes that train one model together, and their collectives over MPI.
//!
//! Each collective begins by asking whether any rank has failed. A rank that fails takes part in
//! just that question. So the others learn its reason in whichever collective they are in, and none
//! waits for ever. A rank that has been stopped or cut off cannot answer, so each rank also listens
//! for the heartbeat of the one before it.

use std::fmt::{self, Debug, Formatter};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytemuck::Pod;
use trainmark_cuda::Patience;
use trainmark_mpi::{ALONE_VARIABLE, Launch, World, launched_processes};

use crate::profile::{Op, timed};
use crate::watchdog::Watchdog;
use crate::{Error, Result};

/// The floats in one message of gradients. 16 MiB hide the latency, and bound MPI's own buffers.
const BUCKET_ELEMENTS: usize = 1 << 22;

/// The numbers that travel with the question about failures, so that a small sum needs no second
/// collective. The size is fixed, as a rank that fails does not know what the others are asking.
type Payload = [f64; 3];

/// This process's connection to the others.
struct Link {
    /// `None` once this process has left.
    world: Option<World>,
    /// `None` if this MPI allows no heartbeat, and once this process has left.
    watchdog: Option<Watchdog>,
    /// The reason of the first rank that failed. Every later collective fails with it.
    failure: Option<String>,
}

impl Link {
    fn world(&mut self) -> Result<&mut World> {
        self.world.as_mut().ok_or_else(|| Error::Ranks("this rank has left".to_owned()))
    }

    /// Asks all ranks whether one has failed, and returns each one's payload if none has.
    fn gather_unless_failed(
        &mut self,
        own_failure: Option<&str>,
        payload: Payload,
    ) -> Result<Vec<Payload>> {
        if let Some(reason) = &self.failure {
            return Err(Error::Ranks(reason.clone()));
        }
        let world = self.world()?;
        let [first, second, third] = payload;
        let own_message = [f64::from(own_failure.is_some()), first, second, third];
        let messages = world.gather(&[own_message], &vec![1; world.count]).map_err(Error::Ranks)?;
        if messages.iter().all(|&[has_failed, ..]| has_failed == 0.0) {
            return Ok(messages.into_iter().map(|[_, payload @ ..]| payload).collect());
        }
        let reasons = all_gather_parts(world, own_failure.unwrap_or_default().as_bytes())?;
        let first = reasons.into_iter().find(|reason| !reason.is_empty()).unwrap_or_default();
        let reason = String::from_utf8_lossy(&first).into_owned();
        self.failure = Some(reason.clone());
        Err(Error::Ranks(reason))
    }

    /// Returns the world for a collective, unless a rank has failed.
    fn world_unless_failed(&mut self) -> Result<&mut World> {
        self.gather_unless_failed(None, Payload::default())?;
        self.world()
    }
}

/// How MPI's view differs from the launcher's, as it does if they do not belong together.
fn disagreement(launch: Launch, index: usize, count: usize) -> Option<String> {
    match launch {
        Launch::OfSize { variable, count: launched } if launched != count => Some(format!(
            "{launched} processes were launched, but MPI connected {count} (see {variable})"
        )),
        Launch::AsRank { variable, index: launched } if launched != index => Some(format!(
            "this process was launched as rank {launched}, but MPI made it rank {index} of {count} \
             (see {variable})"
        )),
        _ => None,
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

fn exchange<T: Pod>(world: &mut World, values: &[T], lengths: &[usize]) -> Result<Vec<T>> {
    let ones = vec![1; world.count];
    let received_lengths = world.exchange(lengths, &ones, &ones).map_err(Error::Ranks)?;

    // All ranks must refuse together, or the others would wait in the exchange.
    let received_bytes = size_of::<T>() * received_lengths.iter().sum::<usize>();
    let is_too_large = size_of_val(values).max(received_bytes) > i32::MAX as usize;
    if is_true_on_any_rank(world, is_too_large) {
        let cause = "a message between ranks exceeds 2 GiB; use a smaller batch";
        return Err(Error::Ranks(cause.to_owned()));
    }
    world.exchange(values, lengths, &received_lengths).map_err(Error::Ranks)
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
    patience: Option<Patience>,
    warning: Option<String>,
}

impl Default for Ranks {
    fn default() -> Self {
        Self { index: 0, count: 1, link: None, patience: None, warning: None }
    }
}

impl Debug for Ranks {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "rank {} of {}", self.index, self.count)
    }
}

impl Ranks {
    /// How long [`join`](Self::join) lets a rank be silent.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

    /// How many processes `mpirun` or `srun` started along with this one, itself included.
    pub fn launched() -> usize {
        launched_processes()
    }

    /// Whether a launcher has started this process, and may have started others.
    pub fn is_launched() -> bool {
        Launch::found() != Launch::Alone
    }

    /// As [`join_within`](Self::join_within), with a timeout of five minutes.
    pub fn join(give_up: fn(&str)) -> Result<Self> {
        Self::join_within(Self::DEFAULT_TIMEOUT, give_up)
    }

    /// Joins those processes. MPI is loaded only under a launcher.
    ///
    /// `give_up` is called with the reason, and should end the process, if within the timeout a
    /// rank gives no sign of life, or the others do not come to hear that this one has failed.
    pub fn join_within(timeout: Duration, give_up: fn(&str)) -> Result<Self> {
        let launch = Launch::found();
        if launch == Launch::Alone {
            let is_overruled = Launch::stated() != Launch::Alone;
            let warning =
                format!("under a launcher, this process trains alone: {ALONE_VARIABLE} is set");
            return Ok(Self { warning: is_overruled.then_some(warning), ..Self::default() });
        }
        let seconds = timeout.as_secs_f64();
        let reason = format!("the ranks have not all joined in {seconds} s");
        let watchdog = Watchdog::start(timeout, reason, give_up);
        let mut world = World::join().map_err(Error::Ranks)?;
        let World { index, count, .. } = world;
        if let Some(cause) = disagreement(launch, index, count) {
            world.leave();
            return Err(Error::Ranks(cause));
        }
        if count == 1 {
            world.leave();
            let warning =
                "a launcher started this process, but MPI found no other: it trains alone";
            return Ok(Self { warning: Some(warning.to_owned()), ..Self::default() });
        }

        let on_beat = watchdog.listen(format!(
            "rank {} has stopped or is cut off: rank {index} has not heard from it within {seconds} s",
            world.previous()
        ));
        let is_watched = world.start_heartbeat(watchdog.tick, on_beat);
        let warning = "this MPI allows no second thread, so a rank that stops will hang the job";
        let link =
            Link { world: Some(world), watchdog: is_watched.then_some(watchdog), failure: None };
        Ok(Self {
            index,
            count,
            link: Some(Arc::new(Mutex::new(link))),
            patience: Some(Patience { timeout, give_up }),
            warning: (!is_watched).then(|| warning.to_owned()),
        })
    }

    /// How long these ranks wait for each other. It is `None` for a process that trains alone.
    pub fn patience(&self) -> Option<Patience> {
        self.patience
    }

    /// What the user should know about how the ranks were joined.
    pub fn warning(&self) -> Option<&str> {
        self.warning.as_deref()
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
        self.share_of(self.index, items)
    }

    /// As [`share`](Self::share), for any rank.
    pub(crate) fn share_of(&self, rank: usize, items: usize) -> Range<usize> {
        let start_of = |rank: usize| (items * rank).div_ceil(self.count);
        start_of(rank)..start_of(rank + 1)
    }

    /// `None` if this process is alone.
    fn link(&self) -> Option<MutexGuard<'_, Link>> {
        Some(self.link.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Waits for all ranks. It fails if any of them has.
    pub fn barrier(&self) -> Result<()> {
        if let Some(mut link) = self.link() {
            timed(Op::communication("barrier"), || link.world_unless_failed().map(drop))?;
        }
        Ok(())
    }

    /// Tells the other ranks that this one has failed. The collective that they are in or come to
    /// next fails with this reason, and so do all later ones.
    pub fn fail(&self, reason: &str) {
        let Some(Patience { timeout, give_up }) = self.patience else { return };
        let reason = format!("rank {}: {reason}", self.index);
        // The others may never answer, as their GPUs may be waiting for this rank's.
        let unanswered = format!("{reason}; the other ranks do not answer");
        let _watchdog = Watchdog::start(timeout, unanswered, give_up);
        if let Some(mut link) = self.link() {
            // The answer is always an error: this reason, or that of an earlier failure.
            let _ = link.gather_unless_failed(Some(&reason), Payload::default());
        }
    }

    /// Leaves MPI. It is the last call of every rank, after `barrier` or `fail`, and returns once
    /// all have made it.
    pub fn leave(&self) {
        let Some(mut link) = self.link() else { return };
        if let Some(mut world) = link.world.take() {
            // A sum serves as a barrier that does not ask about failures.
            world.sum(&mut [0.0]);
            world.leave();
        }
        link.watchdog = None;
    }

    /// Returns each rank's values, on all of them.
    pub fn all_gather<T: Pod>(&self, own: &[T]) -> Result<Vec<Vec<T>>> {
        let Some(mut link) = self.link() else { return Ok(vec![own.to_vec()]) };
        timed(Op::communication("all_gather"), || {
            all_gather_parts(link.world_unless_failed()?, own)
        })
    }

    /// Sums each number over the ranks. The sums are the same on every rank, and exact for counts.
    pub fn all_reduce<const N: usize>(&self, own: [f64; N]) -> Result<[f64; N]> {
        let Some(mut link) = self.link() else { return Ok(own) };
        let mut sums = own;
        for numbers in sums.chunks_mut(Payload::default().len()) {
            let mut payload = Payload::default();
            payload[..numbers.len()].copy_from_slice(numbers);
            let all = timed(Op::communication("all_reduce"), || {
                link.gather_unless_failed(None, payload)
            })?;
            for (column, sum) in numbers.iter_mut().enumerate() {
                *sum = all.iter().map(|of_rank| of_rank[column]).sum();
            }
        }
        Ok(sums)
    }

    /// Returns each rank's count, on all of them, in a single collective.
    pub(crate) fn all_gather_count(&self, own: usize) -> Result<Vec<usize>> {
        let Some(mut link) = self.link() else { return Ok(vec![own]) };
        let all = timed(Op::communication("all_gather"), || {
            link.gather_unless_failed(None, [own as f64, 0.0, 0.0])
        })?;
        Ok(all.iter().map(|&[count, ..]| count as usize).collect())
    }

    /// Sums a large buffer over the ranks, in place.
    pub(crate) fn all_reduce_in_place(&self, values: &mut [f32]) -> Result<()> {
        let Some(mut link) = self.link() else { return Ok(()) };
        let world = link.world_unless_failed()?;
        for bucket in values.chunks_mut(BUCKET_ELEMENTS) {
            world.sum(bucket);
        }
        Ok(())
    }

    /// Sums a buffer of one equal shard for each rank. Each rank is left with the sums of its own
    /// shard, and with zeros in the others.
    pub(crate) fn reduce_scatter_in_place(&self, values: &mut [f32]) -> Result<()> {
        let Some(mut link) = self.link() else { return Ok(()) };
        let world = link.world_unless_failed()?;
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
        let world = link.world_unless_failed()?;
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
    /// Returns the parts that all ranks sent to this one, one after another.
    pub(crate) fn all_to_all<T: Pod>(&self, values: &[T], lengths: &[usize]) -> Result<Vec<T>> {
        let Some(mut link) = self.link() else {
            return Ok(values.to_vec());
        };
        timed(Op::communication("all_to_all"), || {
            exchange(link.world_unless_failed()?, values, lengths)
        })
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
