//! What one record of a log says.

use crate::Value;

/// The two line formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `:::MLLOG {…}`, from round 0.7.
    Json,
    /// `:::MLL seconds key: {…}`, in round 0.6.
    Legacy,
}

impl Dialect {
    /// The text with which a record begins.
    pub fn marker(self) -> &'static str {
        match self {
            Self::Json => ":::MLLOG ",
            Self::Legacy => ":::MLL",
        }
    }
}

/// Whether an event opens an interval, closes one, or stands alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// For a key such as `run_start`.
    IntervalStart,
    /// For a key such as `run_stop`.
    IntervalEnd,
    /// For every other key.
    PointInTime,
}

impl EventType {
    /// The type that belongs to a key.
    pub fn of_key(key: &str) -> Self {
        match key.rsplit_once('_') {
            Some((_, "start")) => Self::IntervalStart,
            Some((_, "stop")) => Self::IntervalEnd,
            _ => Self::PointInTime,
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let all = [Self::IntervalStart, Self::IntervalEnd, Self::PointInTime];
        all.into_iter().find(|known| known.name() == name)
    }

    /// As a record spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::IntervalStart => "INTERVAL_START",
            Self::IntervalEnd => "INTERVAL_END",
            Self::PointInTime => "POINT_IN_TIME",
        }
    }
}

/// A time since the Unix epoch, in the unit in which it was logged. It may be NaN.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Timestamp {
    /// The unit from round 0.7 on.
    Millis(f64),
    /// The unit of round 0.6.
    Seconds(f64),
}

impl Timestamp {
    /// The number as logged.
    pub fn ticks(self) -> f64 {
        match self {
            Self::Millis(ticks) | Self::Seconds(ticks) => ticks,
        }
    }

    /// Milliseconds since the Unix epoch.
    pub fn millis(self) -> f64 {
        match self {
            Self::Millis(millis) => millis,
            Self::Seconds(seconds) => seconds * 1000.0,
        }
    }

    /// The seconds from `earlier` to this time. They are negative if this time comes first.
    pub fn seconds_since(self, earlier: Self) -> f64 {
        (self.millis() - earlier.millis()) / 1000.0
    }
}

/// The fields of a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// When it happened, by the trainer's clock.
    pub time: Timestamp,
    /// What happened. It is empty where the log holds something other than a string.
    pub key: String,
    /// A setting's value or an evaluation's result, and otherwise null.
    pub value: Value,
    /// Usually an object, with the place in the source and how far training has come.
    pub metadata: Value,
    /// `None` where it is absent or unknown.
    pub event_type: Option<EventType>,
    /// Whether the record has the field `namespace`, which nothing reads.
    pub has_namespace: bool,
}
