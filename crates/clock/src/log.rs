//! The log that passes from stage to stage.

use std::io::{self, Write};
use std::time::Instant;

use trainmark_mllog::{Clock, Emitter, Entry, Value};

use crate::{Error, Task};

/// The keys that mark the life cycle. If callers could record them, the types would prove nothing.
const RESERVED_KEYS: [&str; 7] = [
    "submission_benchmark",
    "init_start",
    "init_stop",
    "run_start",
    "eval_start",
    "eval_stop",
    "run_stop",
];

pub(crate) struct Log<W: Write> {
    pub task: Task,
    emitter: Emitter<W>,
    /// Whether there is a `run_start` that has no `run_stop` yet.
    is_running: bool,
}

impl<W: Write> Log<W> {
    pub fn new(sink: W, task: Task) -> Self {
        Self { task, emitter: Emitter::new(sink, Clock::anchor_now()), is_running: false }
    }

    /// Writes one of the clock's own records.
    pub fn emit(&mut self, entry: Entry) -> io::Result<()> {
        self.emitter.emit(entry)
    }

    /// Writes a record of the caller's.
    pub fn record_at(&mut self, instant: Instant, entry: Entry) -> Result<(), Error> {
        if RESERVED_KEYS.contains(&entry.key()) || entry.key() == self.task.quality_key {
            return Err(Error::ReservedKey(entry.key().to_owned()));
        }
        Ok(self.emitter.emit_at(instant, entry)?)
    }

    /// Adds the work done so far to a record, under the task's keys for it.
    pub fn with_work(&self, mut entry: Entry, work: &Value) -> Entry {
        for key in &self.task.work_keys {
            entry = entry.with_owned_name(key.clone(), work.clone());
        }
        entry
    }

    pub fn start_run(&mut self, instant: Instant) -> io::Result<()> {
        self.is_running = true;
        self.emitter.emit_at(instant, Entry::mark("run_start"))
    }

    pub fn stop_run(&mut self, instant: Instant, status: Status) -> io::Result<()> {
        self.is_running = false;
        let entry = match status {
            Status::Success => Entry::mark("run_stop").with("status", "success"),
            Status::Aborted { reason } => {
                Entry::mark("run_stop").with("status", "aborted").with("reason", reason)
            }
        };
        self.emitter.emit_at(instant, entry)
    }
}

/// How `run_stop` says that the run ended.
pub(crate) enum Status<'a> {
    Success,
    Aborted { reason: &'a str },
}

impl<W: Write> Drop for Log<W> {
    fn drop(&mut self) {
        if self.is_running {
            let reason = "the trainer ended without stopping the clock";
            // Nobody is left to tell of a failure, and a log without a stop fails its checks too.
            let _ = self.stop_run(Instant::now(), Status::Aborted { reason });
        }
    }
}
