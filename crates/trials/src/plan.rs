//! What a campaign fixes before its first run.

use std::collections::HashSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use trainmark_ledger::{History, ReadError};
use trainmark_rules::{Definition, Ruleset};

use crate::Error;

/// What is fixed before the first run.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The benchmark that every log must be of.
    pub benchmark: String,
    /// How many runs to make.
    pub runs: usize,
    /// Seeds count up from it, or else are drawn at random.
    pub first_seed: Option<u64>,
    /// The trainer's command, with `{seed}` where the seed goes.
    pub command: Vec<String>,
    /// Where another trainer's command is run, since its paths may be relative.
    pub directory: Option<String>,
    /// The resolved configuration, if the trainer is trainmark.
    pub settings: Option<String>,
    /// The kernels, device and threads, if the trainer is trainmark. The same command gives others
    /// on another machine or under other variables.
    #[serde(default)]
    pub resources: Option<String>,
    /// A shell command to run before each trial.
    pub before: Option<String>,
    /// Inferred from each log where it is `None`.
    pub ruleset: Option<String>,
    /// The text of the definition, if the benchmark is the user's own. It replaces the ruleset.
    #[serde(default)]
    pub definition: Option<String>,
    /// A run that takes longer fails.
    pub time_limit_seconds: Option<f64>,
    /// A run whose log does not grow for so long fails.
    pub silence_limit_seconds: Option<f64>,
}

impl Plan {
    /// The plan in a folder's ledger, if that has one yet.
    pub(crate) fn recorded(history: &History, folder: &Path) -> Result<Option<Self>, Error> {
        let Some(json) = &history.plan else { return Ok(None) };
        Self::deserialize(json).map(Some).map_err(|error| {
            let cause = format!("this is no ledger entry: {error}");
            Error::ledger_in(folder)(ReadError::Line { line: history.plan_line, cause })
        })
    }

    pub(crate) fn parsed_definition(&self) -> Result<Option<Definition>, Error> {
        match &self.definition {
            Some(text) => Ok(Some(Definition::parse(text)?)),
            None => Ok(None),
        }
    }

    /// `None` if it is inferred from each log.
    pub(crate) fn stated_ruleset(&self) -> Result<Option<&'static Ruleset>, Error> {
        Ok(match self.parsed_definition()? {
            Some(definition) => Some(definition.ruleset()),
            None => self.ruleset.as_deref().and_then(|name| Ruleset::named(name).ok()),
        })
    }

    /// The first field in which this plan departs from the one that a folder was begun with.
    pub(crate) fn difference_from(&self, first: &Self) -> Option<String> {
        let mut now = self.clone();
        // The ledgers of trainmark 0.1.0 do not have this field.
        if first.resources.is_none() {
            now.resources = None;
        }
        let now = json!(now);
        let first = json!(first);
        let (key, value) = now.as_object()?.iter().find(|&(key, value)| first[key] != *value)?;
        if let (Some(text), Some(first_text)) = (value.as_str(), first[key].as_str())
            && let Some((line, first_line)) =
                text.lines().zip(first_text.lines()).find(|(a, b)| a != b)
        {
            return Some(format!("`{key}` had `{first_line}`, and now has `{line}`"));
        }
        Some(format!("`{key}` was {}, and now is {value}", first[key]))
    }

    /// A distinct seed for each run. Drawn ones have 31 bits, which every framework accepts.
    pub(crate) fn seeds(&self) -> Result<Vec<u64>, Error> {
        if let Some(first) = self.first_seed {
            return Ok((0..self.runs as u64).map(|run| first.wrapping_add(run)).collect());
        }
        let mut seeds = Vec::new();
        let mut seen = HashSet::new();
        while seeds.len() < self.runs {
            let seed = draw_seed()?;
            if seen.insert(seed) {
                seeds.push(seed);
            }
        }
        Ok(seeds)
    }
}

/// A seed of 31 bits, which any trainer can take.
pub(crate) fn draw_seed() -> Result<u64, getrandom::Error> {
    Ok(u64::from(getrandom::u32()? >> 1))
}
