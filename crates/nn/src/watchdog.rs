//! Ends a process that has heard nothing from the other ranks for too long.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// A timeout is counted in so many ticks, and not read from a clock. So a job that is suspended as
/// a whole has lost nobody when it goes on.
const TICKS: u32 = 40;
/// A sign of life can be a tick old when it is heard, and the process needs time to end.
const SILENT_TICKS_ALLOWED: u32 = TICKS - 4;

struct Silence {
    ticks: u32,
    /// What it would mean if it lasted.
    reason: String,
}

/// It stops watching when it is dropped.
pub(crate) struct Watchdog {
    silence: Arc<Mutex<Silence>>,
    pub tick: Duration,
    _stop: Sender<()>,
}

impl Watchdog {
    pub fn start(timeout: Duration, reason: String, give_up: fn(&str)) -> Self {
        let silence = Arc::new(Mutex::new(Silence { ticks: 0, reason }));
        let tick = timeout / TICKS;
        let (stop, stopped) = mpsc::channel();
        let watched = Arc::clone(&silence);
        thread::spawn(move || {
            while stopped.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
                let mut silence = watched.lock().unwrap_or_else(PoisonError::into_inner);
                silence.ticks += 1;
                if silence.ticks > SILENT_TICKS_ALLOWED {
                    return give_up(&silence.reason);
                }
            }
        });
        Self { silence, tick, _stop: stop }
    }

    /// Starts the count anew for another reason, and returns what to call at each sign of life.
    pub fn listen(&self, reason: String) -> impl Fn() + Send + use<> {
        let silence = Arc::clone(&self.silence);
        *silence.lock().unwrap_or_else(PoisonError::into_inner) = Silence { ticks: 0, reason };
        move || silence.lock().unwrap_or_else(PoisonError::into_inner).ticks = 0
    }
}
