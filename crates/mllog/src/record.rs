//! One record of a log, and how its text becomes an event.

use encoding_rs::mem::{decode_latin1, encode_latin1_lossy};

use crate::json::{JsonError, parse_prefix};
use crate::{Dialect, Event, EventType, MAX_RECORD_BYTES, Timestamp, Value};

/// Why a record is not well formed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// What follows the marker is not JSON.
    #[error(transparent)]
    Json(#[from] JsonError),
    /// It exceeds [`MAX_RECORD_BYTES`].
    #[error("the record is longer than {MAX_RECORD_BYTES} bytes")]
    TooLong,
    /// It has the marker of round 0.6, but not the rest of that form.
    #[error("expected `:::MLL SECONDS KEY: {{…}}`")]
    NotLegacy,
    /// The JSON is `null`, which the official parser treats unlike other values.
    #[error("expected a JSON object, found null")]
    Null,
    /// The JSON is a list, a number or the like.
    #[error("expected a JSON object")]
    NotAnObject,
    /// The object lacks this field.
    #[error("the record has no `{0}` field")]
    MissingField(&'static str),
    /// The time is text that holds no number.
    #[error("`time_ms` is a string that is not a number")]
    TimeIsText,
    /// The time is null, a list or an object.
    #[error("`time_ms` is not a number")]
    TimeIsNotANumber,
}

/// Everything from one marker to the end of its line, or to the next marker.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// The line of the file, from 1.
    pub line: u64,
    /// From the marker to the end of the JSON. Bytes that are not UTF-8 are read as Latin-1, as the
    /// official tools read them.
    pub text: String,
    /// Whether `text` had to be read as Latin-1.
    pub latin1: bool,
    /// Whatever else, white space aside, followed the JSON.
    pub trailing: String,
    /// Whether another record follows on the same line.
    pub shadowed: bool,
    /// Present despite a fault if the JSON is an object; what is missing is then null or NaN.
    pub event: Option<Event>,
    /// What is wrong with the record, if anything is.
    pub fault: Option<Fault>,
}

impl Record {
    /// `bytes` begin with the dialect's marker.
    pub(crate) fn parse(bytes: &[u8], dialect: Dialect, line: u64, shadowed: bool) -> Self {
        let utf8 = str::from_utf8(bytes);
        let mut record = Self {
            line,
            text: utf8.map_or_else(|_| decode_latin1(bytes).into_owned(), str::to_owned),
            latin1: utf8.is_err(),
            trailing: String::new(),
            shadowed,
            event: None,
            fault: None,
        };
        let body = &record.text[dialect.marker().len()..];
        let parsed = match dialect {
            _ if bytes.len() > MAX_RECORD_BYTES => Err(Fault::TooLong),
            Dialect::Json => parse_json(body),
            Dialect::Legacy => parse_legacy(body),
        };
        match parsed {
            Ok(parsed) => {
                let end = record.text.len() - parsed.unread_bytes;
                record.trailing = record.text[end..].trim_matches(is_python_space).to_owned();
                record.text.truncate(end);
                record.event = Some(parsed.event);
                record.fault = parsed.fault;
            }
            Err(fault) => record.fault = Some(fault),
        }
        record
    }

    /// The bytes of `text` as they stood in the file.
    pub fn bytes(&self) -> Vec<u8> {
        if self.latin1 {
            encode_latin1_lossy(&self.text).into_owned()
        } else {
            self.text.as_bytes().to_vec()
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
    unread_bytes: usize,
}

/// The JSON object of a record, while its members are taken out.
struct Fields {
    members: Vec<(String, Value)>,
    /// How many bytes follow the object.
    unread_bytes: usize,
    /// The first fault among the members taken so far.
    fault: Option<Fault>,
}

impl Fields {
    fn parse(text: &str) -> Result<Self, Fault> {
        let (value, end) = parse_prefix(text)?;
        match value {
            Value::Object(members) => {
                Ok(Self { members, unread_bytes: text.len() - end, fault: None })
            }
            Value::Null => Err(Fault::Null),
            _ => Err(Fault::NotAnObject),
        }
    }

    fn optional(&mut self, name: &str) -> Option<Value> {
        let (_, value) = self.members.iter_mut().rfind(|(key, _)| key == name)?;
        Some(std::mem::take(value))
    }

    fn required(&mut self, name: &'static str) -> Value {
        let value = self.optional(name);
        if value.is_none() {
            self.fault.get_or_insert(Fault::MissingField(name));
        }
        value.unwrap_or_default()
    }

    fn time(&mut self) -> Timestamp {
        let millis = match self.required("time_ms") {
            Value::Text(text) => text.trim().parse().map_err(|_| Fault::TimeIsText),
            other => other.as_f64().ok_or(Fault::TimeIsNotANumber),
        };
        match millis {
            Ok(millis) => Timestamp::Millis(millis),
            Err(fault) => {
                self.fault.get_or_insert(fault);
                Timestamp::Millis(f64::NAN)
            }
        }
    }

    fn finish(self, event: Event) -> Parsed {
        Parsed { event, fault: self.fault, unread_bytes: self.unread_bytes }
    }
}

fn parse_json(body: &str) -> Result<Parsed, Fault> {
    let mut fields = Fields::parse(body)?;
    let type_name = fields.optional("event_type").unwrap_or_default();
    let event = Event {
        time: fields.time(),
        key: match fields.required("key") {
            Value::Text(key) => key,
            _ => String::new(),
        },
        value: fields.required("value"),
        metadata: fields.required("metadata"),
        event_type: type_name.as_str().and_then(EventType::named),
        has_namespace: fields.optional("namespace").is_some(),
    };
    Ok(fields.finish(event))
}

fn parse_legacy(body: &str) -> Result<Parsed, Fault> {
    let line = LegacyLine::split(body).ok_or(Fault::NotLegacy)?;
    let mut fields = Fields::parse(line.json)?;
    let event = Event {
        time: Timestamp::Seconds(line.seconds),
        key: line.key.to_owned(),
        value: fields.required("value"),
        metadata: fields.optional("metadata").unwrap_or_default(),
        event_type: Some(EventType::of_key(line.key)),
        has_namespace: true,
    };
    Ok(fields.finish(event))
}

/// The parts of ` SECONDS KEY: {…}`.
struct LegacyLine<'a> {
    seconds: f64,
    key: &'a str,
    json: &'a str,
}

impl<'a> LegacyLine<'a> {
    fn split(body: &'a str) -> Option<Self> {
        let (seconds, rest) = body.strip_prefix(' ')?.split_once(' ')?;
        let (key, json) = rest.split_once(':')?;
        let key = key.strip_suffix(' ').unwrap_or(key);
        let is_well_formed = seconds.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && !key.is_empty()
            && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && json.starts_with(is_python_space);
        if !is_well_formed {
            return None;
        }
        Some(Self { seconds: seconds.parse().ok()?, key, json })
    }
}
