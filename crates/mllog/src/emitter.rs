//! Writes records in the official form.

use std::io::{self, Write};
use std::panic::Location;
use std::time::{Duration, Instant, SystemTime};

use crate::{Dialect, EventType, Value};

/// A monotonic clock anchored once to the wall clock, so that NTP cannot change a run's time.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    anchor: Instant,
    since_epoch: Duration,
}

impl Clock {
    pub fn anchor_now() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { anchor: Instant::now(), since_epoch }
    }

    /// Whole milliseconds since the Unix epoch.
    pub fn time_ms(&self, instant: Instant) -> u64 {
        (self.since_epoch + instant.duration_since(self.anchor)).as_millis() as u64
    }
}

/// An event to be written. It remembers where in the source it was made.
#[derive(Clone, Debug)]
pub struct Entry {
    key: &'static str,
    value: Value,
    metadata: Vec<(&'static str, Value)>,
}

impl Entry {
    #[track_caller]
    pub fn new(key: &'static str, value: impl Into<Value>) -> Self {
        let site = Location::caller();
        let metadata = vec![("file", site.file().into()), ("lineno", site.line().into())];
        Self { key, value: value.into(), metadata }
    }

    /// An event with no value.
    #[track_caller]
    pub fn mark(key: &'static str) -> Self {
        Self::new(key, Value::Null)
    }

    /// Adds to the metadata, replacing an entry of that name.
    #[must_use]
    pub fn with(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        match self.metadata.iter_mut().find(|(existing, _)| *existing == name) {
            Some((_, existing)) => *existing = value.into(),
            None => self.metadata.push((name, value.into())),
        }
        self
    }
}

pub struct Emitter<W> {
    sink: W,
    clock: Clock,
}

impl<W: Write> Emitter<W> {
    pub fn new(sink: W, clock: Clock) -> Self {
        Self { sink, clock }
    }

    pub fn emit(&mut self, entry: Entry) -> io::Result<()> {
        self.emit_at(Instant::now(), entry)
    }

    /// Writes the record in one call, so that processes sharing a file cannot split it.
    pub fn emit_at(&mut self, instant: Instant, entry: Entry) -> io::Result<()> {
        let record = Value::object([
            ("namespace", "".into()),
            ("time_ms", self.clock.time_ms(instant).into()),
            ("event_type", EventType::of_key(entry.key).name().into()),
            ("key", entry.key.into()),
            ("value", entry.value),
            ("metadata", Value::object(entry.metadata)),
        ]);
        self.sink.write_all(format!("{}{record}\n", Dialect::Json.marker()).as_bytes())?;
        self.sink.flush()
    }
}
