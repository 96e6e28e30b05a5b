//! The rules of every MLPerf Training and HPC round, of trainmark's mini presets and of users' own
//! benchmarks, as data.
//!
//! ```
//! use trainmark_rules::{Division, Ruleset};
//!
//! let round = Ruleset::named("v1.0").unwrap();
//! let rules = round.rules(Some(Division::Closed), Some("dlrm"), |_| None);
//! assert_eq!(rules.target.unwrap().range.threshold(), Some(0.8025));
//! ```

#![deny(missing_docs)]

mod about;
mod braces;
mod codes;
mod definition;
mod examples;
mod facts;
mod formula;
mod preset;
mod rule;
mod ruleset;
mod section;
mod spelling;
mod target;

pub use about::About;
pub use codes::{Code, Level};
pub use definition::{Definition, DefinitionError};
pub use examples::Example;
pub use facts::{Cadence, Facts};
pub use formula::Formula;
pub use preset::PresetKind;
pub use rule::{Constant, Count, KeyRule, Sequence, Shape, Test};
pub use ruleset::{Division, Ruleset, UnknownRuleset};
pub use section::Rules;
pub use spelling::nearest;
pub use target::{Goal, Range, Target};
