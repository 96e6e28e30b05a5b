//! The rounds: each is read as its difference from the one it extends.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use serde::Deserialize;
use serde::de::Error;

use crate::braces::expand;
use crate::section::{Change, Rules, Section};
use crate::{Definition, Facts};

macro_rules! rounds {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../data/rounds/", $name, ".toml")))),*]
    };
}

const ROUNDS: &[(&str, &str)] = &rounds![
    "0.6.0",
    "0.7.0",
    "1.0.0",
    "1.1.0",
    "2.0.0",
    "2.1.0",
    "3.0.0",
    "3.1.0",
    "4.0.0",
    "4.1.0",
    "5.0.0",
    "5.1.0",
    "6.0.0",
    "6.1.0",
    "hpc-1.0.0",
    "hpc-2.0.0",
    "hpc-3.0.0",
    "mini-1",
];

/// In a division's table, the section that applies to every benchmark.
const ALL: &str = "all";

/// How closely a run has to follow the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Division {
    /// The reference's model and optimiser, so that times compare systems.
    Closed,
    /// Any model and optimiser.
    Open,
}

impl Division {
    /// The division with exactly this name.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Closed, Self::Open].into_iter().find(|division| division.name() == name)
    }

    /// As logs spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
        }
    }
}

/// A name that no ruleset has.
#[derive(Debug, thiserror::Error)]
#[error("there is no ruleset `{0}`; choose from {names}", names = names().join(", "))]
pub struct UnknownRuleset(String);

fn names() -> Vec<&'static str> {
    ROUNDS.iter().map(|&(name, _)| name).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RoundFile {
    extends: Option<String>,
    published: Option<String>,
    benchmarks: Option<Vec<String>>,
    legacy_format: Option<bool>,
    open_like_closed: Option<bool>,
    checks_submission: Option<bool>,
    normalises_scores: Option<bool>,
    availabilities: Option<Vec<String>>,
    either: Option<Vec<Vec<String>>>,
    #[serde(default)]
    common: Change,
    #[serde(default)]
    closed: BTreeMap<String, Change>,
    #[serde(default)]
    open: BTreeMap<String, Change>,
}

/// The rules of one round of MLPerf, of the mini presets, or of a user's own benchmark.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Ruleset {
    /// Such as `1.0.0`, `hpc-2.0.0` or `mini-1`. That of a [`Definition`] is `custom`.
    pub name: &'static str,
    /// The month in which the results came out, as `2021-06`.
    pub published: Option<String>,
    /// In the order of the official result table.
    pub benchmarks: Vec<String>,
    /// Whether logs have the `:::MLL` line.
    pub legacy_format: bool,
    /// Whether a package's seeds, RCPs and system descriptions are checked.
    pub checks_submission: bool,
    /// Whether the score of a set that converges sooner than the reference is scaled up to match.
    pub normalises_scores: bool,
    /// What a system description may give as its `status`. Empty if it is free.
    pub availabilities: Vec<String>,
    open_like_closed: bool,
    either: Vec<Vec<String>>,
    common: Section,
    sections: BTreeMap<(Division, String), Arc<Section>>,
    custom: Option<Custom>,
}

/// The one benchmark of a ruleset that a user has defined.
#[derive(Clone, Debug)]
struct Custom {
    definition: Definition,
    facts: Facts,
}

impl Ruleset {
    /// Accepts `1.0.0`, `1.0` and `v1.0`, and the same after `training-` or `hpc-`.
    pub fn named(name: &str) -> Result<&'static Self, UnknownRuleset> {
        let lower = name.trim().to_lowercase().replace(['_', ' '], "-");
        let family = if lower.starts_with("hpc") { "hpc-" } else { "" };
        let version = lower.strip_prefix("hpc").or(lower.strip_prefix("training"));
        let version = version.unwrap_or(&lower).trim_start_matches(['-', 'v']);
        let wanted = format!("{family}{version}");
        let is_wanted = |known: &str| known == wanted || known.strip_suffix(".0") == Some(&wanted);
        match names().into_iter().position(is_wanted) {
            Some(index) => Ok(Self::load(index)),
            None => Err(UnknownRuleset(name.to_owned())),
        }
    }

    /// Training by age, then HPC by age, then trainmark's own.
    pub fn all() -> impl DoubleEndedIterator<Item = &'static Self> {
        (0..ROUNDS.len()).map(Self::load)
    }

    /// The newest round of MLPerf Training.
    pub fn latest() -> &'static Self {
        Self::load(ROUNDS.iter().rposition(|(name, _)| !name.contains('-')).unwrap_or_default())
    }

    /// Each distinct definition gets one ruleset, which lives as long as the built-in ones.
    pub(crate) fn for_definition(definition: &Definition) -> &'static Self {
        static KNOWN: Mutex<BTreeMap<String, &'static Ruleset>> = Mutex::new(BTreeMap::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(definition.to_string()).or_insert_with(|| {
            let facts = Facts::of_definition(definition);
            Box::leak(Box::new(Self {
                name: Definition::RULESET_NAME,
                benchmarks: vec![definition.name.clone()],
                custom: Some(Custom { definition: definition.clone(), facts }),
                ..Self::default()
            }))
        })
    }

    /// The user's definition that this ruleset comes from, if it does.
    pub fn definition(&self) -> Option<&Definition> {
        self.custom.as_ref().map(|custom| &custom.definition)
    }

    /// A benchmark's number of runs, unit of work and other facts, under this ruleset.
    pub fn facts(&self, benchmark: &str) -> Option<&Facts> {
        match &self.custom {
            Some(custom) if self.lists(benchmark) => Some(&custom.facts),
            Some(_) => None,
            None => Facts::of(benchmark),
        }
    }

    fn load(index: usize) -> &'static Self {
        static LOADED: [OnceLock<Ruleset>; ROUNDS.len()] =
            [const { OnceLock::new() }; ROUNDS.len()];
        let (name, text) = ROUNDS[index];
        LOADED[index].get_or_init(|| {
            Self::parse(name, text)
                .unwrap_or_else(|error| panic!("built-in ruleset {name}: {error}"))
        })
    }

    fn parse(name: &'static str, text: &str) -> Result<Self, toml::de::Error> {
        let file: RoundFile = toml::from_str(text)?;
        let parent = match &file.extends {
            Some(parent) => Self::named(parent).map_err(Error::custom)?.clone(),
            None => Self::default(),
        };
        let mut round = Self {
            name,
            published: file.published,
            benchmarks: file.benchmarks.unwrap_or(parent.benchmarks),
            legacy_format: file.legacy_format.unwrap_or(parent.legacy_format),
            open_like_closed: file.open_like_closed.unwrap_or(parent.open_like_closed),
            checks_submission: file.checks_submission.unwrap_or(parent.checks_submission),
            normalises_scores: file.normalises_scores.unwrap_or(parent.normalises_scores),
            availabilities: file.availabilities.unwrap_or(parent.availabilities),
            either: file.either.unwrap_or(parent.either),
            ..parent
        };
        round.common.apply(&file.common)?;
        for (division, changes) in [(Division::Closed, file.closed), (Division::Open, file.open)] {
            // Copies come last, so that they take in what this round changes in their originals.
            let mut changes: Vec<_> = changes.iter().collect();
            changes.sort_by_key(|(_, change)| change.like.is_some());
            for (pattern, change) in changes {
                for benchmark in expand(pattern) {
                    round.change(division, benchmark, change)?;
                }
            }
        }
        Ok(round)
    }

    fn change(
        &mut self,
        division: Division,
        name: String,
        change: &Change,
    ) -> Result<(), toml::de::Error> {
        if name != ALL && !self.benchmarks.contains(&name) {
            return Err(Error::custom(format!("`{name}` is not among the round's benchmarks")));
        }
        if let Some(like) = &change.like {
            let original = self
                .section_named(like)
                .ok_or_else(|| Error::custom(format!("there is no section `{like}`")))?;
            self.sections.insert((division, name.clone()), Arc::clone(original));
        }
        Arc::make_mut(self.sections.entry((division, name)).or_default()).apply(change)
    }

    /// The section with a name such as `closed.gpt3`.
    fn section_named(&self, name: &str) -> Option<&Arc<Section>> {
        let (division, benchmark) = name.split_once('.')?;
        self.section(Division::named(division)?, benchmark)
    }

    fn section(&self, division: Division, name: &str) -> Option<&Arc<Section>> {
        let division = if self.open_like_closed { Division::Closed } else { division };
        self.sections.get(&(division, name.to_owned()))
    }

    /// Whether this is a round of MLPerf HPC.
    pub fn is_hpc(&self) -> bool {
        self.name.starts_with("hpc-")
    }

    /// Whether this is a round of MLPerf, and not a ruleset of trainmark's or a user's own.
    pub fn is_mlperf(&self) -> bool {
        self.published.is_some()
    }

    /// Whether the benchmark is one of this ruleset's.
    pub fn lists(&self, benchmark: &str) -> bool {
        self.benchmarks.iter().any(|listed| listed == benchmark)
    }

    /// Whether a log of this benchmark can pass in this division.
    pub fn covers(&self, division: Division, benchmark: &str) -> bool {
        let has_rules = self.custom.is_some() || self.section(division, benchmark).is_some();
        self.lists(benchmark) && has_rules
    }

    /// The rules for a log, as far as its division and benchmark are known.
    /// `logged` gives the text logged under a key, since some rules depend on the optimiser.
    pub fn rules<'a>(
        &self,
        division: Option<Division>,
        benchmark: Option<&str>,
        logged: impl Fn(&str) -> Option<&'a str>,
    ) -> Rules {
        if let Some(definition) = self.definition() {
            return Rules::of_definition(definition);
        }
        let mut rules = Rules { either: self.either.clone(), ..Rules::default() };
        self.common.lay_over(&mut rules, &logged);
        for name in [ALL].into_iter().chain(benchmark.filter(|name| self.lists(name))) {
            if let Some(section) = division.and_then(|division| self.section(division, name)) {
                section.lay_over(&mut rules, &logged);
            }
        }
        rules
    }

    /// The keys and values that bring further rules with them.
    pub fn cases(&self, division: Division, benchmark: &str) -> Vec<(&str, &str)> {
        self.section(division, benchmark)
            .map(|section| section.cases().collect())
            .unwrap_or_default()
    }
}

impl PartialEq for Ruleset {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.definition() == other.definition()
    }
}

impl Display for Ruleset {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(self.name)
    }
}
