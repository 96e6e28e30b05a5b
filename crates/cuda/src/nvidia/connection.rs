//! A GPU's connection to those of the other ranks, with a watchdog.
//!
//! After a fault in the network, NCCL's kernels never end and whoever waits for them hangs. So a
//! thread looks out for faults and for collectives that take too long, and aborts them.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::cuda::{Cuda, Event, Stream};
use super::lock;
use super::nccl::{Communicator, Nccl};
use crate::driver::Collective;
use crate::{Error, NcclUniqueId, Patience, Result};

const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// What the watchdog shares with the threads that queue work.
struct Shared {
    cuda: Arc<Cuda>,
    nccl: Arc<Nccl>,
    /// `None` before it is made and after it is closed. The lock is held during calls of NCCL.
    communicator: Mutex<Option<Communicator>>,
    /// Marks the end of the latest collective, and so of all.
    latest: Event,
    /// When the latest call of NCCL began.
    latest_start: Mutex<Instant>,
    /// Why the collectives were aborted.
    failure: OnceLock<String>,
}

pub(super) struct Connection {
    shared: Arc<Shared>,
    stop: Sender<()>,
    watchdog: Option<JoinHandle<()>>,
}

impl Connection {
    pub fn open(
        cuda: Arc<Cuda>,
        nccl: Arc<Nccl>,
        id: NcclUniqueId,
        rank: usize,
        ranks: usize,
        patience: Patience,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            latest: cuda.new_event()?,
            cuda,
            nccl,
            communicator: Mutex::new(None),
            latest_start: Mutex::new(Instant::now()),
            failure: OnceLock::new(),
        });
        let (stop, stopped) = mpsc::channel();
        let watched = Arc::clone(&shared);
        let watch = move || {
            while stopped.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                watched.look_for_fault(patience);
            }
        };
        let watchdog = thread::Builder::new().name("nccl watchdog".to_owned()).spawn(watch);
        let watchdog = watchdog.map_err(|error| Error::Failed(error.to_string()))?;
        let connection = Self { shared, stop, watchdog: Some(watchdog) };

        // Connecting can hang too, so the watchdog is already at work.
        let mut communicator = lock(&connection.shared.communicator);
        *communicator = Some(connection.shared.nccl.connect(id, rank, ranks)?);
        drop(communicator);
        Ok(connection)
    }

    /// Fails once the collectives have been aborted, since all results from then on are wrong.
    pub fn check(&self) -> Result<()> {
        match self.shared.failure.get() {
            Some(reason) => Err(Error::Failed(reason.clone())),
            None => Ok(()),
        }
    }

    pub fn queue(&self, collective: Collective, stream: Stream) -> Result<()> {
        let shared = &self.shared;
        *lock(&shared.latest_start) = Instant::now();
        let communicator = lock(&shared.communicator);
        let Some(communicator) = communicator.as_ref() else {
            self.check()?;
            return Err(Error::Failed("this GPU has been disconnected from the others".to_owned()));
        };
        shared.nccl.queue(communicator, collective, stream)?;
        shared.cuda.record(shared.latest, stream)
    }

    /// Waits for the collectives that are queued, since other ranks may need them.
    pub fn close(&self) {
        let shared = &self.shared;
        // Both the wait and the closing can hang, so the watchdog is still at work.
        let has_ended = shared.cuda.bind().and_then(|()| shared.cuda.wait_for(shared.latest));
        *lock(&shared.latest_start) = Instant::now();
        let mut communicator = lock(&shared.communicator);
        match communicator.take() {
            Some(open) if has_ended.is_ok() => shared.nccl.destroy(open),
            Some(open) => shared.nccl.abort(open),
            None => {}
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
        // Neither can fail unless the watchdog has panicked, which has been reported.
        let _ = self.stop.send(());
        let _ = self.watchdog.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn look_for_fault(&self, patience: Patience) {
        // This is asked only after trying the lock, or a call that has just begun could seem old.
        let is_overdue = || lock(&self.latest_start).elapsed() > patience.timeout;
        let seconds = patience.timeout.as_secs_f64();
        let Ok(mut communicator) = self.communicator.try_lock() else {
            if is_overdue() {
                (patience.give_up)(&format!("a call of NCCL has not returned in {seconds} s"));
            }
            return;
        };
        let Some(open) = communicator.as_ref() else { return };
        let is_at_work = self.cuda.bind().and_then(|()| self.cuda.has_passed(self.latest));
        let is_at_work = matches!(is_at_work, Ok(false));
        let reason = match self.nccl.check_health(open) {
            Err(error) => error.to_string(),
            Ok(()) if is_overdue() && is_at_work => {
                format!("a collective between the GPUs has not ended in {seconds} s")
            }
            Ok(()) => return,
        };
        // The failure is set first, so that whoever the abort wakes finds it.
        self.failure.get_or_init(|| reason);
        if let Some(open) = communicator.take() {
            self.nccl.abort(open);
        }
    }
}
