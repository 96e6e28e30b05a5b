//! Resolves a preset, a file and `--set` into one validated configuration.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::{Spanned, Table, Value};
use trainmark_rules::nearest;

use crate::{Benchmark, Refusal, Request};

const FORMAT_VERSION: i64 = 1;
const MAX_FILE_BYTES: u64 = 1 << 20;
const STATUSES: [&str; 4] = ["onprem", "cloud", "preview", "research"];

/// A benchmark's settings: a flat struct, with a value for every field in every preset.
pub trait Config: Serialize + DeserializeOwned + Send + Sync {
    fn validate(&self) -> Result<(), Invalid>;
}

/// A value of the right type that cannot work.
#[derive(Debug)]
pub struct Invalid {
    key: &'static str,
    expected: String,
}

/// `expected` should read well after "must be".
pub fn require(holds: bool, key: &'static str, expected: impl Into<String>) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { key, expected: expected.into() }) }
}

impl Invalid {
    pub fn unless_counts(values: &[(&'static str, u32)]) -> Result<(), Self> {
        values.iter().try_for_each(|&(key, value)| require(value > 0, key, "at least 1"))
    }

    pub fn unless_positive(values: &[(&'static str, f64)]) -> Result<(), Self> {
        values.iter().try_for_each(|&(key, value)| {
            require(value > 0.0 && value.is_finite(), key, "a positive number")
        })
    }

    pub fn unless_fractions(values: &[(&'static str, f64)]) -> Result<(), Self> {
        values.iter().try_for_each(|&(key, value)| {
            require((0.0..1.0).contains(&value), key, "at least 0 and below 1")
        })
    }
}

/// The value of [`Benchmark::PRESETS`], from the names of the files in the crate's `presets` folder.
#[macro_export]
macro_rules! presets {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/presets/", $name, ".toml")))),+]
    };
}

/// The keys that every benchmark has.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Common {
    /// Stands in for the target of the rules.
    pub target: Option<f64>,
    pub submission_org: Option<String>,
    pub submission_platform: Option<String>,
    pub submission_status: Option<String>,
}

impl Common {
    const KEYS: [&str; 4] =
        ["target", "submission_org", "submission_platform", "submission_status"];

    fn validate(&self) -> Result<(), Invalid> {
        require(
            self.target.is_none_or(|target| 0.0 < target && target < 1.0),
            "target",
            "between 0 and 1",
        )?;
        require(self.submission_org.as_deref() != Some(""), "submission_org", "a name")?;
        require(self.submission_platform.as_deref() != Some(""), "submission_platform", "a name")?;
        let status = self.submission_status.as_deref();
        require(
            status.is_none_or(|status| STATUSES.contains(&status)),
            "submission_status",
            format!("one of {STATUSES:?}"),
        )
    }
}

pub(crate) struct Resolved<C> {
    pub config: C,
    pub common: Common,
    /// The benchmark's keys, as it understood them.
    pub settings: Table,
    /// Changes to what the closed division fixes.
    pub departures: Vec<String>,
}

/// A value and where it was given.
pub(crate) struct Assignment {
    pub key: String,
    pub value: Value,
    pub origin: String,
}

/// `assignments` come before those of the request.
pub(crate) fn resolve<B: Benchmark>(
    preset: &str,
    request: &Request,
    mut assignments: Vec<Assignment>,
) -> Result<Resolved<B::Config>, Refusal> {
    let mut table = preset_table::<B>(preset)?;
    let known: Vec<_> = table.keys().cloned().chain(Common::KEYS.map(str::to_owned)).collect();
    // The probe is sized for one process, so each rank gets that much.
    if let ("probe", Some(Value::Integer(size))) = (preset, table.get_mut("batch_size")) {
        *size *= request.ranks.count() as i64;
    }
    assignments
        .extend(request.config_file.as_deref().map(read_file).transpose()?.unwrap_or_default());
    for text in &request.settings {
        assignments.push(parse_setting(text, &table)?);
    }
    let mut origins = BTreeMap::new();
    for Assignment { key, value, origin } in assignments {
        if !known.contains(&key) {
            let similar = nearest(&key, known.iter().map(String::as_str));
            let remedy = similar.map_or(format!("the keys are {}", known.join(", ")), |key| {
                format!("did you mean `{key}`?")
            });
            return Err(Refusal::new(format!("{origin}: {} has no key `{key}`", B::NAME), remedy));
        }
        let example = table
            .insert(key.clone(), value)
            .map_or(String::new(), |old| format!(", such as {old}"));
        // Tried after each change, so that a wrong type is blamed on the line that gave it.
        if let Err(error) = parse::<B::Config>(&table) {
            let cause = format!("{origin}: `{key}`: {}", error.message());
            return Err(Refusal::new(cause, format!("give a value of the right type{example}")));
        }
        origins.insert(key, origin);
    }
    let (config, common) = parse::<B::Config>(&table).map_err(broken_preset)?;
    if let Err(Invalid { key, expected }) = config.validate().and(common.validate()) {
        let origin = origins.remove(key).unwrap_or_else(|| format!("preset {preset}"));
        let found = table.get(key).map(Value::to_string).unwrap_or_default();
        return Err(Refusal::new(
            format!("{origin}: `{key}` must be {expected}, but is {found}"),
            format!("change `{key}`"),
        ));
    }
    let settings = Table::try_from(&config).map_err(broken_preset)?;
    let (reference, _) =
        parse::<B::Config>(&preset_table::<B>("reference")?).map_err(broken_preset)?;
    let departures = (Table::try_from(&reference).map_err(broken_preset)?.iter())
        .filter(|&(key, fixed)| {
            !B::TUNABLE.contains(&key.as_str()) && settings.get(key) != Some(fixed)
        })
        .map(|(key, fixed)| {
            format!("`{key}` is {}, where the closed division has {fixed}", settings[key])
        })
        .collect();
    Ok(Resolved { config, common, settings, departures })
}

fn parse<C: Config>(table: &Table) -> Result<(C, Common), toml::de::Error> {
    let (common, own): (Table, Table) =
        table.clone().into_iter().partition(|(key, _)| Common::KEYS.contains(&key.as_str()));
    Ok((own.try_into()?, common.try_into()?))
}

fn broken_preset(error: impl std::fmt::Display) -> Refusal {
    Refusal::new(format!("a built-in preset is broken: {error}"), "report this as a bug")
}

/// A preset may name another in `extends`, and state only what differs.
fn preset_table<B: Benchmark>(name: &str) -> Result<Table, Refusal> {
    let Some((_, text)) = B::PRESETS.iter().find(|&&(preset, _)| preset == name) else {
        let names: Vec<_> = B::PRESETS.iter().map(|&(preset, _)| preset).collect();
        return Err(Refusal::new(
            format!("{} has no preset `{name}`", B::NAME),
            format!("choose from {}", names.join(", ")),
        ));
    };
    let mut changes: Table = text.parse().map_err(broken_preset)?;
    let base = changes.remove("extends");
    let mut table = base
        .as_ref()
        .and_then(Value::as_str)
        .map(preset_table::<B>)
        .transpose()?
        .unwrap_or_default();
    table.extend(changes);
    Ok(table)
}

fn read_file(path: &Path) -> Result<Vec<Assignment>, Refusal> {
    let text = crate::read_text(path, MAX_FILE_BYTES)?;
    let origin = |offset| {
        format!(
            "{}:{}",
            path.display(),
            1 + text.bytes().take(offset).filter(|&b| b == b'\n').count()
        )
    };
    let entries: BTreeMap<Spanned<String>, Value> = toml::from_str(&text).map_err(|error| {
        let cause =
            format!("{}: {}", origin(error.span().map_or(0, |span| span.start)), error.message());
        Refusal::new(cause, "write one `key = value` on each line, with text in quotes")
    })?;
    let mut assignments = Vec::new();
    for (key, value) in entries {
        let (origin, key) = (origin(key.span().start), key.into_inner());
        if key != "version" {
            assignments.push(Assignment { key, value, origin });
        } else if value.as_integer() != Some(FORMAT_VERSION) {
            let cause =
                format!("{origin}: this release reads version {FORMAT_VERSION}, not {value}");
            return Err(Refusal::new(cause, "use a newer trainmark"));
        }
    }
    Ok(assignments)
}

/// The value is TOML, except that text needs no quotes and a list no brackets.
fn parse_setting(text: &str, preset: &Table) -> Result<Assignment, Refusal> {
    let origin = format!("--set {text}");
    let (key, given) = text.split_once('=').ok_or_else(|| {
        Refusal::new(format!("{origin}: there is no `=`"), "write --set KEY=VALUE")
    })?;
    let (key, given) = (key.trim(), given.trim());
    let parsed = match preset.get(key) {
        Some(Value::Array(_)) if !given.starts_with('[') => format!("[{given}]").parse(),
        _ => given.parse::<Value>(),
    };
    let is_text = key.starts_with("submission_") || preset.get(key).is_some_and(Value::is_str);
    let value =
        parsed.ok().filter(|value| value.is_str() || !is_text).unwrap_or_else(|| given.into());
    Ok(Assignment { key: key.to_owned(), value, origin })
}
