//! Parses JSON as Python does: with NaN, Infinity, and integers kept apart from floats.

use jiter::{Jiter, JiterError, JiterErrorType, JsonErrorType, Peek};

use crate::Value;

/// The deepest nesting of lists and objects that is read.
pub const MAX_DEPTH: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("the JSON ends too early")]
    Unfinished,
    #[error("the JSON is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("{cause}")]
    Syntax { cause: String, offset: usize },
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
        match text[end..].trim_start().len() {
            0 => Ok(value),
            rest => Err(JsonError::Syntax {
                cause: "text follows the JSON value".to_owned(),
                offset: text.len() - rest,
            }),
        }
    }
}

/// Parses the value at the start of `text`, and says at which byte it ends.
pub(crate) fn parse_prefix(text: &str) -> Result<(Value, usize), JsonError> {
    let parse = |bytes: &[u8]| {
        let mut parser = Jiter::new(bytes).with_allow_inf_nan();
        let first = parser.peek()?;
        let value = read_value(&mut parser, first, 0)?;
        Ok((value, parser.current_index()))
    };
    match parse(text.as_bytes()) {
        Err(JsonError::Syntax { .. }) if text.contains("\\u") => parse(&without_surrogates(text)),
        result => result,
    }
}

/// Python writes a file name that is not UTF-8 with lone surrogates, which Rust strings cannot hold.
fn without_surrogates(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for (start, _) in text.match_indices("\\u") {
        let digits = text.get(start + 2..start + 6);
        if let Some(Ok(0xd800..=0xdfff)) = digits.map(|digits| u16::from_str_radix(digits, 16)) {
            bytes[start + 2..start + 6].copy_from_slice(b"fffd");
        }
    }
    bytes
}

fn read_value(parser: &mut Jiter, next: Peek, depth: usize) -> Result<Value, JsonError> {
    if depth > MAX_DEPTH {
        return Err(JsonError::TooDeep);
    }
    Ok(match next {
        Peek::Null => parser.known_null().map(|()| Value::Null)?,
        Peek::True | Peek::False => Value::Bool(parser.known_bool(next)?),
        Peek::String => parser.known_str()?.into(),
        Peek::Array => {
            let mut items = Vec::new();
            let mut item = parser.known_array()?;
            while let Some(next) = item {
                items.push(read_value(parser, next, depth + 1)?);
                item = parser.array_step()?;
            }
            Value::List(items)
        }
        Peek::Object => {
            let mut members = Vec::new();
            let mut member = parser.known_object()?.map(str::to_owned);
            while let Some(name) = member {
                let next = parser.peek()?;
                members.push((name, read_value(parser, next, depth + 1)?));
                member = parser.next_key()?.map(str::to_owned);
            }
            Value::Object(members)
        }
        _ => {
            let offset = parser.current_index();
            if !next.is_num() {
                return Err(JsonError::Syntax { cause: "expected a value".to_owned(), offset });
            }
            let digits = String::from_utf8_lossy(parser.known_number_bytes(next)?);
            digits
                .parse()
                .map(Value::Int)
                .or_else(|_| digits.parse().map(Value::Float))
                .map_err(|_| JsonError::Syntax { cause: "invalid number".to_owned(), offset })?
        }
    })
}
