//! Applies the user's changes to a preset, and blames a bad value on the place that gave it.

use std::collections::BTreeMap;

use toml::{Table, Value};
use trainmark_rules::nearest;

use super::assignment::Assignment;
use super::common::Common;
use super::preset::Preset;
use super::validation::{Config, Invalid};
use crate::refusal::Refusal;
use crate::request::Request;

/// The final configuration of a run.
pub(crate) struct Resolved<C> {
    pub config: C,
    pub common: Common,
    /// The benchmark's own keys, as it understood them.
    pub settings: Table,
}

impl<C: Config> Resolved<C> {
    /// A sentence for each key that differs from the baseline although it is not free to.
    /// `authority` is what has the baseline's values, such as "the closed division".
    pub fn departures_from(
        &self,
        baseline: &Preset,
        authority: &str,
        is_free: impl Fn(&str) -> bool,
    ) -> Result<Vec<String>, Refusal> {
        let fixed_values = as_table(&baseline.config::<C>()?, baseline)?;
        let mut departures = Vec::new();
        for (key, fixed) in &fixed_values {
            let found = self.settings.get(key);
            if found != Some(fixed) && !is_free(key) {
                let found = found.map_or("unset".to_owned(), Value::to_string);
                departures.push(format!("`{key}` is {found}, where {authority} has {fixed}"));
            }
        }
        Ok(departures)
    }
}

/// Later changes win: those from NVIDIA's variables, then the file's, then each `--set`.
pub(crate) fn resolve<C: Config>(
    preset: &Preset,
    from_variables: Vec<Assignment>,
    request: &Request,
) -> Result<Resolved<C>, Refusal> {
    let mut draft = Draft::new(preset, request.ranks.count());
    // The preset is parsed by itself first, so that none of its faults is blamed on the user.
    draft.parse::<C>().map_err(|error| preset.broken(error))?;

    let mut assignments = from_variables;
    if let Some(path) = &request.config_file {
        assignments.extend(Assignment::from_file(path)?);
    }
    for text in &request.settings {
        assignments.push(Assignment::from_option(text, &preset.values)?);
    }
    for assignment in assignments {
        draft.assign::<C>(assignment)?;
    }
    draft.finish()
}

fn as_table<C: Config>(config: &C, preset: &Preset) -> Result<Table, Refusal> {
    Table::try_from(config).map_err(|error| preset.broken(error))
}

/// A configuration while the changes are being applied.
struct Draft<'a> {
    preset: &'a Preset,
    values: Table,
    /// Where each changed key got its value.
    origins: BTreeMap<String, String>,
}

impl<'a> Draft<'a> {
    fn new(preset: &'a Preset, ranks: usize) -> Self {
        let mut values = preset.values.clone();
        for key in &preset.per_rank {
            if let Some(Value::Integer(count)) = values.get_mut(key) {
                *count *= ranks as i64;
            }
        }
        Self { preset, values, origins: BTreeMap::new() }
    }

    fn parse<C: Config>(&self) -> Result<(C, Common), toml::de::Error> {
        let is_common = |(key, _): &(String, Value)| Common::KEYS.contains(&key.as_str());
        let (common, own): (Table, Table) = self.values.clone().into_iter().partition(is_common);
        Ok((own.try_into()?, common.try_into()?))
    }

    fn assign<C: Config>(&mut self, assignment: Assignment) -> Result<(), Refusal> {
        let Assignment { key, value, origin } = assignment;
        self.require_known(&key, &origin)?;
        let replaced = self.values.insert(key.clone(), value);
        // Parsing after each change finds the one that has the wrong type.
        if let Err(error) = self.parse::<C>() {
            let cause = format!("{origin}: `{key}`: {}", error.message());
            let remedy = match replaced {
                Some(example) => format!("give a value of the right type, such as {example}"),
                None => "give a value of the right type".to_owned(),
            };
            return Err(Refusal::bad_setting(cause, remedy).with_source(error));
        }
        self.origins.insert(key, origin);
        Ok(())
    }

    fn require_known(&self, key: &str, origin: &str) -> Result<(), Refusal> {
        let known: Vec<_> =
            self.preset.values.keys().map(String::as_str).chain(Common::KEYS).collect();
        if known.contains(&key) {
            return Ok(());
        }
        let remedy = match nearest(key, known.iter().copied()) {
            Some(similar) => format!("did you mean `{similar}`?"),
            None => format!("the keys are {}", known.join(", ")),
        };
        let cause = format!("{origin}: {} has no key `{key}`", self.preset.benchmark);
        Err(Refusal::bad_setting(cause, remedy))
    }

    fn finish<C: Config>(self) -> Result<Resolved<C>, Refusal> {
        let preset = self.preset;
        let (config, common) = self.parse::<C>().map_err(|error| preset.broken(error))?;
        let facts = preset.ruleset.facts(preset.benchmark);
        let quality_is_fraction = facts.is_some_and(|facts| facts.fraction);
        config.validate().map_err(|invalid| self.blame(invalid))?;
        common.validate(quality_is_fraction).map_err(|invalid| self.blame(invalid))?;
        Ok(Resolved { settings: as_table(&config, preset)?, config, common })
    }

    fn blame(&self, invalid: Invalid) -> Refusal {
        let Invalid { key, expected } = invalid;
        let origin = match self.origins.get(key) {
            Some(origin) => origin.clone(),
            None => format!("preset {}", self.preset.name),
        };
        let found = self.values.get(key).map(Value::to_string).unwrap_or_default();
        let cause = format!("{origin}: `{key}` must be {expected}, but is {found}");
        Refusal::bad_setting(cause, format!("change `{key}`"))
    }
}
