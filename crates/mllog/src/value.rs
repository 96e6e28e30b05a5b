//! JSON values as Python reads and writes them, since that defines the format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter, Write};

/// A JSON value that may also be NaN or infinite.
#[derive(Clone, Debug, Default)]
pub enum Value {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number without a point or an exponent.
    Int(i128),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(String),
    /// An array.
    List(Vec<Value>),
    /// Members in the order written. Of several with one name, the last counts.
    Object(Vec<(String, Value)>),
}

impl Value {
    /// An object with these members, in this order.
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        Self::Object(members.into_iter().map(|(name, value)| (name.to_owned(), value)).collect())
    }

    /// The value as a number. As in Python, `true` is 1 and `false` is 0.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Bool(flag) => Some(f64::from(flag)),
            Self::Int(int) => Some(int as f64),
            Self::Float(float) => Some(float),
            _ => None,
        }
    }

    /// The text, if the value is a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Python's `int()`: fractions are cut off and strings of digits are read.
    pub fn to_integer(&self) -> Option<i128> {
        match self {
            Self::Int(int) => Some(*int),
            Self::Text(text) => text.trim().parse().ok(),
            other => other.as_f64().filter(|x| x.is_finite()).map(|x| x as i128),
        }
    }

    /// The named member of an object.
    pub fn get(&self, name: &str) -> Option<&Value> {
        let Self::Object(members) = self else { return None };
        members.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    /// Python's `name in value`, which also searches lists and strings.
    pub fn contains(&self, name: &str) -> bool {
        match self {
            Self::Text(text) => text.contains(name),
            Self::List(items) => items.iter().any(|item| item.as_str() == Some(name)),
            other => other.get(name).is_some(),
        }
    }

    /// Python's `len()`.
    pub fn length(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.chars().count()),
            Self::List(items) => Some(items.len()),
            Self::Object(members) => Some(members.len()),
            _ => None,
        }
    }
}

/// `1`, `1.0` and `true` are equal, and so are two NaNs: a repeated NaN is the same record.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        fn by_name(members: &[(String, Value)]) -> BTreeMap<&String, &Value> {
            members.iter().map(|(name, value)| (name, value)).collect()
        }
        match (self, other) {
            (Self::Null, Self::Null) => true,
            (Self::Int(a), Self::Int(b)) => a == b,
            (Self::Text(a), Self::Text(b)) => a == b,
            (Self::List(a), Self::List(b)) => a == b,
            (Self::Object(a), Self::Object(b)) => by_name(a) == by_name(b),
            _ => match (self.as_f64(), other.as_f64()) {
                (Some(a), Some(b)) => a == b || (a.is_nan() && b.is_nan()),
                _ => false,
            },
        }
    }
}

/// Writes what Python's `json.dumps` would.
impl Display for Value {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let separator = |index| if index == 0 { "" } else { ", " };
        match self {
            Self::Null => out.write_str("null"),
            Self::Bool(flag) => write!(out, "{flag}"),
            Self::Int(int) => write!(out, "{int}"),
            Self::Float(float) => write_float(out, *float),
            Self::Text(text) => write_text(out, text),
            Self::List(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{item}", separator(index))?;
                }
                out.write_char(']')
            }
            Self::Object(members) => {
                out.write_char('{')?;
                for (index, (name, value)) in members.iter().enumerate() {
                    out.write_str(separator(index))?;
                    write_text(out, name)?;
                    write!(out, ": {value}")?;
                }
                out.write_char('}')
            }
        }
    }
}

fn write_float(out: &mut Formatter<'_>, float: f64) -> fmt::Result {
    if float.is_nan() {
        return out.write_str("NaN");
    }
    if float.is_infinite() {
        return out.write_str(if float > 0.0 { "Infinity" } else { "-Infinity" });
    }
    // Rust's debug form has the same digits and switches to an exponent at the same sizes.
    let shortest = format!("{float:?}");
    let Some((digits, exponent)) = shortest.split_once('e') else {
        return out.write_str(&shortest);
    };
    match exponent.strip_prefix('-') {
        Some(exponent) => write!(out, "{digits}e-{exponent:0>2}"),
        None => write!(out, "{digits}e+{exponent:0>2}"),
    }
}

fn write_text(out: &mut Formatter<'_>, text: &str) -> fmt::Result {
    out.write_char('"')?;
    for character in text.chars() {
        match character {
            '"' | '\\' => write!(out, "\\{character}")?,
            '\n' => out.write_str("\\n")?,
            '\r' => out.write_str("\\r")?,
            '\t' => out.write_str("\\t")?,
            '\u{8}' => out.write_str("\\b")?,
            '\u{c}' => out.write_str("\\f")?,
            ' '..='~' => out.write_char(character)?,
            _ => {
                for unit in character.encode_utf16(&mut [0; 2]) {
                    write!(out, "\\u{unit:04x}")?;
                }
            }
        }
    }
    out.write_char('"')
}

// There is no conversion from f32: widened, 0.85 would be logged as 0.8500000238.
macro_rules! conversions {
    ($($source:ty => $convert:expr),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )*};
}

conversions! {
    bool => Self::Bool,
    f64 => Self::Float,
    String => Self::Text,
    &str => |text: &str| Self::Text(text.to_owned()),
    i32 => |int: i32| Self::Int(int.into()),
    i64 => |int: i64| Self::Int(int.into()),
    u32 => |int: u32| Self::Int(int.into()),
    u64 => |int: u64| Self::Int(int.into()),
    usize => |int: usize| Self::Int(int as i128),
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
