//! Writes records in the official form.

use std::borrow::Cow;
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
    /// Reads the wall clock, for the only time.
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
    key: Cow<'static, str>,
    value: Value,
    metadata: Vec<(Cow<'static, str>, Value)>,
}

impl Entry {
    /// An event with this key and value.
    #[track_caller]
    pub fn new(key: &'static str, value: impl Into<Value>) -> Self {
        Self::made_by_caller(key.into(), value.into())
    }

    /// As [`new`](Self::new), for a key that is known only at run time.
    #[track_caller]
    pub fn with_owned_key(key: String, value: impl Into<Value>) -> Self {
        Self::made_by_caller(key.into(), value.into())
    }

    #[track_caller]
    fn made_by_caller(key: Cow<'static, str>, value: Value) -> Self {
        let site = Location::caller();
        let metadata =
            vec![("file".into(), site.file().into()), ("lineno".into(), site.line().into())];
        Self { key, value, metadata }
    }

    /// An event with no value.
    #[track_caller]
    pub fn mark(key: &'static str) -> Self {
        Self::new(key, Value::Null)
    }

    /// The event's key.
    pub fn key(&self) -> &str {
        &self.key
    }

    /// Adds to the metadata, replacing an entry of that name.
    #[must_use]
    pub fn with(self, name: &'static str, value: impl Into<Value>) -> Self {
        self.with_metadata(name.into(), value.into())
    }

    /// As [`with`](Self::with), for a name that is known only at run time.
    #[must_use]
    pub fn with_owned_name(self, name: String, value: impl Into<Value>) -> Self {
        self.with_metadata(name.into(), value.into())
    }

    fn with_metadata(mut self, name: Cow<'static, str>, value: Value) -> Self {
        match self.metadata.iter_mut().find(|(existing, _)| *existing == name) {
            Some((_, existing)) => *existing = value,
            None => self.metadata.push((name, value)),
        }
        self
    }
}

/// Writes events as the lines of a log.
///
/// ```
/// use trainmark_mllog::{Clock, Emitter, Entry};
///
/// let mut log = Vec::new();
/// let mut emitter = Emitter::new(&mut log, Clock::anchor_now());
/// emitter.emit(Entry::new("eval_accuracy", 0.75).with("epoch_num", 3)).unwrap();
/// assert!(log.starts_with(b":::MLLOG {"));
/// ```
pub struct Emitter<W> {
    sink: W,
    clock: Clock,
}

impl<W: Write> Emitter<W> {
    /// Writes to `sink`, with the times of `clock`.
    pub fn new(sink: W, clock: Clock) -> Self {
        Self { sink, clock }
    }

    /// Writes a record that is stamped now.
    pub fn emit(&mut self, entry: Entry) -> io::Result<()> {
        self.emit_at(Instant::now(), entry)
    }

    /// Writes a record that is stamped with `instant`.
    ///
    /// It takes one call to the sink, so that processes which share a file cannot split it.
    pub fn emit_at(&mut self, instant: Instant, entry: Entry) -> io::Result<()> {
        let metadata = entry.metadata.into_iter().map(|(name, value)| (name.into_owned(), value));
        let record = Value::object([
            ("namespace", "".into()),
            ("time_ms", self.clock.time_ms(instant).into()),
            ("event_type", EventType::of_key(&entry.key).name().into()),
            ("key", entry.key.into_owned().into()),
            ("value", entry.value),
            ("metadata", Value::Object(metadata.collect())),
        ]);
        self.sink.write_all(format!("{}{record}\n", Dialect::Json.marker()).as_bytes())?;
        self.sink.flush()
    }
}
