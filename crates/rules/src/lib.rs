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

mod braces;
mod codes;
mod definition;
mod facts;
mod formula;
mod preset;
mod rule;
mod ruleset;
mod section;
mod target;

pub use codes::{Code, Level};
pub use definition::{Definition, DefinitionError};
pub use facts::{Cadence, Facts};
pub use formula::Formula;
pub use preset::PresetKind;
pub use rule::{Constant, Count, KeyRule, Sequence, Shape, Test};
pub use ruleset::{Division, Ruleset, UnknownRuleset};
pub use section::Rules;
pub use target::{Goal, Range, Target};

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.chars().take(100).flat_map(char::to_lowercase).collect();
    let similarity = |candidate: &str| {
        let contained = word.len() > 3 && (candidate.contains(&word) || word.contains(candidate));
        strsim::jaro_winkler(&word, &candidate.to_lowercase()).max(if contained {
            0.85
        } else {
            0.0
        })
    };
    (candidates.into_iter().map(|candidate| (similarity(candidate), candidate)))
        .filter(|&(similarity, _)| similarity >= 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
