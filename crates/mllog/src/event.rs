//! One record of a log, and how its text becomes an event.

use crate::json::{JsonError, parse_prefix};
use crate::{MAX_RECORD_BYTES, Value};

/// The two line formats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `:::MLLOG {…}`, from round 0.7.
    Json,
    /// `:::MLL seconds key: {…}`, in round 0.6.
    Legacy,
}

impl Dialect {
    pub fn marker(self) -> &'static str {
        match self {
            Self::Json => ":::MLLOG ",
            Self::Legacy => ":::MLL",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    IntervalStart,
    IntervalEnd,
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
    Millis(f64),
    Seconds(f64),
}

impl Timestamp {
    /// The number as logged.
    pub fn ticks(self) -> f64 {
        let (Self::Millis(ticks) | Self::Seconds(ticks)) = self;
        ticks
    }

    pub fn millis(self) -> f64 {
        match self {
            Self::Millis(millis) => millis,
            Self::Seconds(seconds) => seconds * 1000.0,
        }
    }

    pub fn seconds_since(self, earlier: Self) -> f64 {
        (self.millis() - earlier.millis()) / 1000.0
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub time: Timestamp,
    /// Empty where the log holds something other than a string.
    pub key: String,
    pub value: Value,
    pub metadata: Value,
    /// `None` where it is absent or unknown.
    pub event_type: Option<EventType>,
    pub has_namespace: bool,
}

/// Why a record is not well formed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error("the record is longer than {MAX_RECORD_BYTES} bytes")]
    TooLong,
    #[error("expected `:::MLL SECONDS KEY: {{…}}`")]
    NotLegacy,
    #[error("expected a JSON object, found null")]
    Null,
    #[error("expected a JSON object")]
    NotAnObject,
    #[error("the record has no `{0}` field")]
    MissingField(&'static str),
    #[error("`time_ms` is a string that is not a number")]
    TimeIsText,
    #[error("`time_ms` is not a number")]
    TimeIsNotANumber,
}

/// Everything from one marker to the end of its line, or to the next marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The line of the file, from 1.
    pub line: u64,
    /// From the marker to the end of the JSON. Bytes that are not UTF-8 are read as Latin-1.
    pub text: String,
    /// Whether `text` had to be read as Latin-1.
    pub latin1: bool,
    /// Whatever else, white space aside, followed the JSON.
    pub trailing: String,
    /// Whether another record follows on the same line.
    pub shadowed: bool,
    /// Present despite a fault if the JSON is an object; what is missing is then null or NaN.
    pub event: Option<Event>,
    pub fault: Option<Fault>,
}

impl Record {
    /// `bytes` begin with the dialect's marker.
    pub(crate) fn parse(bytes: &[u8], dialect: Dialect, line: u64, shadowed: bool) -> Self {
        let (mut text, latin1) = match str::from_utf8(bytes) {
            Ok(text) => (text.to_owned(), false),
            Err(_) => (bytes.iter().map(|&byte| char::from(byte)).collect(), true),
        };
        let body = &text[dialect.marker().len()..];
        let parsed = match dialect {
            _ if bytes.len() > MAX_RECORD_BYTES => Err(Fault::TooLong),
            Dialect::Json => parse_json(body),
            Dialect::Legacy => parse_legacy(body),
        };
        let (event, fault, trailing) = match parsed {
            Ok(Parsed { event, fault, unread }) => {
                (Some(event), fault, text.split_off(text.len() - unread))
            }
            Err(fault) => (None, Some(fault), String::new()),
        };
        let trailing = trailing.trim_matches(is_python_space).to_owned();
        Self { line, text, latin1, trailing, shadowed, event, fault }
    }

    /// The bytes of `text` as they stood in the file.
    pub fn bytes(&self) -> Vec<u8> {
        if self.latin1 {
            self.text.chars().map(|c| c as u8).collect()
        } else {
            self.text.clone().into()
        }
    }
}

fn is_python_space(character: char) -> bool {
    character.is_ascii_whitespace() || matches!(character, '\x0b' | '\x1c'..='\x1f')
}

struct Parsed {
    event: Event,
    fault: Option<Fault>,
    /// How many bytes follow the JSON.
    unread: usize,
}

/// The members of the JSON object at the start of `text`, and how many bytes follow it.
fn parse_object(text: &str) -> Result<(Fields, usize), Fault> {
    match parse_prefix(text)? {
        (Value::Object(members), end) => Ok((Fields(members), text.len() - end)),
        (Value::Null, _) => Err(Fault::Null),
        _ => Err(Fault::NotAnObject),
    }
}

struct Fields(Vec<(String, Value)>);

impl Fields {
    fn take(&mut self, name: &'static str) -> Result<Value, Fault> {
        let member = self.0.iter_mut().rev().find(|(key, _)| key == name);
        member.map(|(_, value)| std::mem::take(value)).ok_or(Fault::MissingField(name))
    }
}

fn parse_json(body: &str) -> Result<Parsed, Fault> {
    let (mut fields, unread) = parse_object(body)?;
    let time = fields.take("time_ms").and_then(|time| match time {
        Value::Text(text) => text.trim().parse().map_err(|_| Fault::TimeIsText),
        other => other.as_f64().ok_or(Fault::TimeIsNotANumber),
    });
    let [key, value, metadata] = ["key", "value", "metadata"].map(|name| fields.take(name));
    let fault = (time.as_ref().err())
        .or([&key, &value, &metadata].into_iter().find_map(|field| field.as_ref().err()))
        .cloned();
    let type_name = fields.take("event_type").unwrap_or_default();
    let event = Event {
        time: Timestamp::Millis(time.unwrap_or(f64::NAN)),
        key: if let Ok(Value::Text(key)) = key { key } else { String::new() },
        value: value.unwrap_or_default(),
        metadata: metadata.unwrap_or_default(),
        event_type: [EventType::IntervalStart, EventType::IntervalEnd, EventType::PointInTime]
            .into_iter()
            .find(|known| type_name.as_str() == Some(known.name())),
        has_namespace: fields.take("namespace").is_ok(),
    };
    Ok(Parsed { event, fault, unread })
}

fn parse_legacy(body: &str) -> Result<Parsed, Fault> {
    let (seconds, key, json) = split_legacy(body).ok_or(Fault::NotLegacy)?;
    let (mut fields, unread) = parse_object(json)?;
    let value = fields.take("value");
    let fault = value.as_ref().err().cloned();
    let event = Event {
        time: Timestamp::Seconds(seconds),
        key: key.to_owned(),
        value: value.unwrap_or_default(),
        metadata: fields.take("metadata").unwrap_or_default(),
        event_type: Some(EventType::of_key(key)),
        has_namespace: true,
    };
    Ok(Parsed { event, fault, unread })
}

fn split_legacy(body: &str) -> Option<(f64, &str, &str)> {
    let (seconds, rest) = body.strip_prefix(' ')?.split_once(' ')?;
    let (key, json) = rest.split_once(':')?;
    let key = key.strip_suffix(' ').unwrap_or(key);
    let well_formed = seconds.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && !key.is_empty()
        && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && json.starts_with(is_python_space);
    well_formed.then_some((seconds.parse().ok()?, key, json))
}
