//! Parses JSON as Python does: with NaN, Infinity, and integers kept apart from floats.
//!
//! serde_json refuses the first two, which published logs and the rules themselves use.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use crate::Value;

/// The deepest nesting of lists and objects that is read.
pub const MAX_DEPTH: usize = 128;

/// Why text is not JSON.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    /// More text could have completed it.
    #[error("the JSON ends too early")]
    Unfinished,
    /// It is nested deeper than [`MAX_DEPTH`].
    #[error("the JSON is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// Any other fault.
    #[error("{cause}")]
    Syntax {
        /// What is wrong.
        cause: String,
        /// Where, in bytes from the start of the text.
        offset: usize,
    },
}

impl From<JiterError> for JsonError {
    fn from(error: JiterError) -> Self {
        use JsonErrorType::{
            EofWhileParsingList, EofWhileParsingObject, EofWhileParsingString, EofWhileParsingValue,
        };
        match error.error_type {
            JiterErrorType::JsonError(
                EofWhileParsingList
                | EofWhileParsingObject
                | EofWhileParsingString
                | EofWhileParsingValue,
            ) => Self::Unfinished,
            other => Self::Syntax { cause: other.to_string(), offset: error.index },
        }
    }
}

impl Value {
    /// Parses a whole JSON document.
    pub fn parse(text: &str) -> Result<Self, JsonError> {
        let (value, end) = parse_prefix(text)?;
        let rest = text[end..].trim_start();
        if rest.is_empty() {
            return Ok(value);
        }
        let cause = "text follows the JSON value".to_owned();
        Err(JsonError::Syntax { cause, offset: text.len() - rest.len() })
    }
}

/// Parses the value at the start of `text`, and says at which byte it ends.
pub(crate) fn parse_prefix(text: &str) -> Result<(Value, usize), JsonError> {
    let bytes = replace_lone_surrogates(text);
    let mut parser = Jiter::new(&bytes).with_allow_inf_nan();
    let first = parser.peek()?;
    let value = read_value(&mut parser, first, 0)?;
    Ok((value, parser.current_index()))
}

/// Puts `\ufffd` in the place of each escaped surrogate that is not part of a pair.
///
/// Python writes a file name that is not UTF-8 with those, and a Rust string cannot hold them.
fn replace_lone_surrogates(text: &str) -> Cow<'_, [u8]> {
    const ESCAPE_BYTES: usize = r"\u0000".len();
    let escaped_unit = |start: usize| {
        let digits = text.get(start..start + ESCAPE_BYTES)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let mut bytes = Cow::Borrowed(text.as_bytes());
    let mut next_escape = 0;
    for start in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if start < next_escape {
            continue;
        }
        next_escape = start + 2;
        match (escaped_unit(start), escaped_unit(start + ESCAPE_BYTES)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => next_escape += ESCAPE_BYTES,
            (Some(0xd800..=0xdfff), _) => {
                bytes.to_mut()[start..start + ESCAPE_BYTES].copy_from_slice(br"\ufffd");
            }
            _ => {}
        }
    }
    bytes
}

fn read_value(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Value, JsonError> {
    if depth > MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    match next {
        Peek::Null => {
            parser.known_null()?;
            Ok(Value::Null)
        }
        Peek::True | Peek::False => Ok(Value::Bool(parser.known_bool(next)?)),
        Peek::String => Ok(parser.known_str()?.into()),
        Peek::Array => read_list(parser, depth),
        Peek::Object => read_object(parser, depth),
        _ => read_number(parser, next),
    }
}

fn read_list(parser: &mut Jiter, depth: usize) -> Result<Value, JsonError> {
    let mut items = Vec::new();
    let mut item = parser.known_array()?;
    while let Some(next) = item {
        items.push(read_value(parser, next, depth + 1)?);
        item = parser.array_step()?;
    }
    Ok(Value::List(items))
}

fn read_object(parser: &mut Jiter, depth: usize) -> Result<Value, JsonError> {
    let mut members = Vec::new();
    let mut member = parser.known_object()?.map(str::to_owned);
    while let Some(name) = member {
        let next = parser.peek()?;
        members.push((name, read_value(parser, next, depth + 1)?));
        member = parser.next_key()?.map(str::to_owned);
    }
    Ok(Value::Object(members))
}

/// An integer too large for 128 bits becomes a float.
fn read_number(parser: &mut Jiter, next: Peek) -> Result<Value, JsonError> {
    let offset = parser.current_index();
    let fault = |cause: &str| JsonError::Syntax { cause: cause.to_owned(), offset };
    if !next.is_num() {
        return Err(fault("expected a value"));
    }
    let digits = String::from_utf8_lossy(parser.known_number_bytes(next)?);
    match digits.parse() {
        Ok(integer) => Ok(Value::Int(integer)),
        Err(_) => digits.parse().map(Value::Float).map_err(|_| fault("invalid number")),
    }
}
