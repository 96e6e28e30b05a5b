//! What a ruleset asks of one key.

use std::fmt::{self, Display, Formatter};

use serde::Deserialize;

use crate::{Code, Formula};

/// How often a key occurs.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Count {
    /// Once; repeats of the same value draw only a warning.
    #[default]
    Once,
    Some,
    Any,
    Exactly(u64),
}

impl Display for Count {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Once | Self::Exactly(1) => out.write_str("once"),
            Self::Some => out.write_str("at least once"),
            Self::Any => out.write_str("optional"),
            Self::Exactly(0) => out.write_str("never"),
            Self::Exactly(count) => write!(out, "{count} times"),
        }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Constant {
    Flag(bool),
    Number(f64),
    Text(String),
}

impl Display for Constant {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(flag) => write!(out, "{flag}"),
            Self::Number(number) if number.fract() == 0.0 => write!(out, "{number}"),
            Self::Number(number) => write!(out, "{number:?}"),
            Self::Text(text) => write!(out, "{text:?}"),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    NotEmpty,
    Truthy,
    Boolean,
    Integer,
    /// Within 1e-5 of an integer.
    Whole,
    List,
    FilledList,
    Pair,
}

/// The strict pairing and numbering of round 0.6.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Sequence {
    /// Blocks hold epochs and evaluations.
    Nested,
    /// Each epoch saves a model, and each model is evaluated in turn.
    Checkpointed,
}

/// Something that must hold for every record of a key.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Test {
    Equals(Constant),
    OneOf(Vec<Constant>),
    Above(f64),
    AtLeast(f64),
    Below(f64),
    AtMost(f64),
    CloseTo(f64),
    MultipleOf(f64),
    DoublingOf(f64),
    Is(Shape),
    Formula(Formula),
    /// The value has all of these members.
    Members(Vec<String>),
    /// The metadata has one of these entries.
    Metadata(Vec<String>),
    MetadataOneOf {
        name: String,
        values: Vec<String>,
    },
    /// The metadata of a block: its epochs, or else the named count.
    Block {
        or: Option<String>,
    },
    After(Vec<String>),
    Before(Vec<String>),
    InitMinutes {
        closed: f64,
        open: f64,
    },
    Sequence(Sequence),
}

impl Test {
    /// The code under which a breach is reported.
    pub fn code(&self) -> Code {
        match self {
            Self::Equals(_) | Self::OneOf(_) | Self::CloseTo(_) => Code::ValueNotAllowed,
            Self::Above(_) | Self::AtLeast(_) | Self::Below(_) | Self::AtMost(_) => {
                Code::ValueOutOfRange
            }
            Self::Is(_) | Self::Members(_) => Code::ValueWrongForm,
            Self::MultipleOf(_) | Self::DoublingOf(_) | Self::Formula(_) => Code::ValueOffFormula,
            Self::Metadata(_) | Self::MetadataOneOf { .. } | Self::Block { .. } => {
                Code::MetadataMissing
            }
            Self::After(_) | Self::Before(_) => Code::OutOfOrder,
            Self::InitMinutes { .. } => Code::InitTooLong,
            Self::Sequence(_) => Code::SequenceBroken,
        }
    }
}

/// Reads well after "expected".
impl Display for Test {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let keys = |names: &[String], joint| format!("`{}`", names.join(&format!("` {joint} `")));
        match self {
            Self::Equals(constant) => write!(out, "{constant}"),
            Self::OneOf(constants) => {
                let constants: Vec<_> = constants.iter().map(ToString::to_string).collect();
                write!(out, "one of {}", constants.join(", "))
            }
            Self::Above(bound) => write!(out, "a number above {bound}"),
            Self::AtLeast(bound) => write!(out, "a number of at least {bound}"),
            Self::Below(bound) => write!(out, "a number below {bound}"),
            Self::AtMost(bound) => write!(out, "a number of at most {bound}"),
            Self::CloseTo(value) => write!(out, "{value:e}, within rounding"),
            Self::MultipleOf(base) => write!(out, "a multiple of {base}"),
            Self::DoublingOf(base) => write!(out, "{base} times a power of two"),
            Self::Is(shape) => out.write_str(match shape {
                Shape::NotEmpty => "anything but the empty string",
                Shape::Truthy => "true",
                Shape::Boolean => "true or false",
                Shape::Integer => "an integer",
                Shape::Whole => "a whole number",
                Shape::List => "a list",
                Shape::FilledList => "a list that is not empty",
                Shape::Pair => "a list of two",
            }),
            Self::Formula(formula) => write!(out, "{formula}"),
            Self::Members(names) => write!(out, "an object with {}", keys(names, "and")),
            Self::Metadata(names) => write!(out, "{} in the metadata", keys(names, "or")),
            Self::MetadataOneOf { name, values } => {
                write!(out, "`{name}` in the metadata, set to {}", keys(values, "or"))
            }
            Self::Block { or } => {
                out.write_str("`first_epoch_num` and a positive `epoch_count` in the metadata")?;
                or.iter().try_for_each(|name| write!(out, ", or a `{name}` of at least 0"))
            }
            Self::After(names) => write!(out, "after {}", keys(names, "and")),
            Self::Before(names) => write!(out, "before {}", keys(names, "and")),
            Self::InitMinutes { closed, open } => {
                write!(out, "initialisation under {closed} minutes")?;
                if closed == open { Ok(()) } else { write!(out, " ({open} in the open division)") }
            }
            Self::Sequence(_) => out.write_str("starts and stops that pair up, numbered in order"),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(try_from = "toml::Table")]
pub struct KeyRule {
    pub count: Count,
    pub tests: Vec<Test>,
}

/// In a round's file a rule is one table: `count`, and an entry for each test.
impl TryFrom<toml::Table> for KeyRule {
    type Error = toml::de::Error;

    fn try_from(mut table: toml::Table) -> Result<Self, Self::Error> {
        let count = table.remove("count").map(toml::Value::try_into).transpose()?;
        let tests = table.into_iter().map(|entry| toml::Table::from_iter([entry]).try_into());
        Ok(Self { count: count.unwrap_or_default(), tests: tests.collect::<Result<_, _>>()? })
    }
}
