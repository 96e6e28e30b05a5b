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
    /// At least once.
    Some,
    /// Any number of times, or never.
    Any,
    /// This many times.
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

/// A value that the rules fix.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(untagged)]
pub enum Constant {
    /// As in Python, it also equals 1 or 0.
    Flag(bool),
    /// It is compared exactly, as a 64-bit float.
    Number(f64),
    /// It is compared with regard to case.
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

/// A kind of value, as Python tells it.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Anything but the empty string.
    NotEmpty,
    /// Anything but null, false, zero and what is empty.
    Truthy,
    /// `true` or `false`.
    Boolean,
    /// A number written without a point.
    Integer,
    /// Within 1e-5 of an integer.
    Whole,
    /// Anything that has a length.
    List,
    /// Anything that has a length above 0.
    FilledList,
    /// Anything that has a length of 2.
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
    /// The value is this.
    Equals(Constant),
    /// The value is one of these.
    OneOf(Vec<Constant>),
    /// The value is greater than this.
    Above(f64),
    /// The value is this or greater.
    AtLeast(f64),
    /// The value is less than this.
    Below(f64),
    /// The value is this or less.
    AtMost(f64),
    /// The value is this, to nine digits.
    CloseTo(f64),
    /// The value is a whole multiple of this.
    MultipleOf(f64),
    /// The value is this times a power of two.
    DoublingOf(f64),
    /// The value is of this kind.
    Is(Shape),
    /// The value follows from others.
    Formula(Formula),
    /// The value has all of these members.
    Members(Vec<String>),
    /// The metadata has one of these entries.
    Metadata(Vec<String>),
    /// An entry of the metadata has one of some values.
    MetadataOneOf {
        /// The entry.
        name: String,
        /// The values that it may have.
        values: Vec<String>,
    },
    /// The metadata describes a block by its first epoch and its number of epochs.
    Block {
        /// A count that may describe it instead.
        or: Option<String>,
    },
    /// Each of these keys has been logged before.
    After(Vec<String>),
    /// None of these keys has been logged before.
    Before(Vec<String>),
    /// The record comes within so many minutes of `init_start`.
    InitMinutes {
        /// The limit of the closed division.
        closed: f64,
        /// The limit of the open division.
        open: f64,
    },
    /// The record is the next in the strict order of round 0.6.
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
                match or {
                    Some(name) => write!(out, ", or a `{name}` of at least 0"),
                    None => Ok(()),
                }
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

/// Everything that is asked of one key.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(try_from = "toml::Table")]
pub struct KeyRule {
    /// How often it occurs.
    pub count: Count,
    /// What holds for each of its records.
    pub tests: Vec<Test>,
}

/// In a round's file a rule is one table: `count`, and an entry for each test.
impl TryFrom<toml::Table> for KeyRule {
    type Error = toml::de::Error;

    fn try_from(mut table: toml::Table) -> Result<Self, Self::Error> {
        let mut rule = Self::default();
        if let Some(count) = table.remove("count") {
            rule.count = count.try_into()?;
        }
        for entry in table {
            rule.tests.push(toml::Table::from_iter([entry]).try_into()?);
        }
        Ok(rule)
    }
}
