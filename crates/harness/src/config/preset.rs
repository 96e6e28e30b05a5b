//! The presets that a benchmark ships with.

use std::fmt::Display;

use toml::{Table, Value};
use trainmark_rules::{Definition, PresetKind, Ruleset};

use super::header::{Header, implied_header};
use super::validation::Config;
use crate::refusal::{Refusal, RefusalKind};

/// The value of [`Benchmark::PRESETS`](crate::Benchmark::PRESETS), from the names of the files in
/// the crate's `presets` folder, without `.toml`.
#[macro_export]
macro_rules! presets {
    ($($name:literal),+ $(,)?) => {
        &[$((
            $name,
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/presets/", $name, ".toml")),
        )),+]
    };
}

/// One preset, with those that it extends laid under it.
pub(crate) struct Preset {
    pub benchmark: &'static str,
    pub name: &'static str,
    pub kind: PresetKind,
    pub ruleset: &'static Ruleset,
    /// The keys whose value is that of one rank, and is multiplied by the number of ranks.
    pub per_rank: Vec<String>,
    /// A value for each key of the benchmark's configuration.
    pub values: Table,
}

impl Preset {
    pub fn config<C: Config>(&self) -> Result<C, Refusal> {
        self.values.clone().try_into().map_err(|error| self.broken(error))
    }

    /// A fault that only the benchmark's author can mend.
    pub fn broken(&self, cause: impl Display) -> Refusal {
        broken(self.name, cause)
    }
}

fn broken(preset: &str, cause: impl Display) -> Refusal {
    let cause = format!("the preset `{preset}` is broken: {}", cause.to_string().trim_end());
    Refusal::of_kind(RefusalKind::Other, cause, "mend its file in the benchmark's `presets` folder")
}

/// All presets of one benchmark, in the order of its list. There is at least one.
pub(crate) struct Presets(Vec<Preset>);

impl Presets {
    pub fn load(
        benchmark: &'static str,
        texts: &[(&'static str, &str)],
        definition: Option<&str>,
    ) -> Result<Self, Refusal> {
        let own_ruleset = match definition {
            Some(text) => Some(defined_ruleset(benchmark, text)?),
            None => None,
        };
        let mut presets = Vec::new();
        for &(name, _) in texts {
            let mut values = layered_table(texts, name).map_err(|cause| broken(name, cause))?;
            let header = match values.remove("preset") {
                Some(table) => table.try_into().map_err(|error: toml::de::Error| {
                    broken(name, format!("{}; settings belong above [preset]", error.message()))
                })?,
                None if own_ruleset.is_none() => implied_header(benchmark, name),
                None => return Err(broken(name, "it has no [preset] table with its `kind`")),
            };
            let ruleset = match (&header.ruleset, own_ruleset) {
                (Some(stated), _) => Ruleset::named(stated).map_err(|error| broken(name, error))?,
                (None, Some(own)) => own,
                (None, None) => {
                    let cause = "it names no `ruleset`, and the benchmark has no DEFINITION";
                    return Err(broken(name, cause));
                }
            };
            let Header { kind, per_rank, .. } = header;
            presets.push(Preset { benchmark, name, kind, ruleset, per_rank, values });
        }
        if presets.is_empty() {
            let cause = format!("{benchmark} has no preset");
            return Err(Refusal::of_kind(RefusalKind::Other, cause, "list one in its PRESETS"));
        }
        Ok(Self(presets))
    }

    /// Puts every preset of one of MLPerf's rounds under this round.
    pub fn move_to_round(&mut self, round: &'static Ruleset) {
        for preset in &mut self.0 {
            if preset.ruleset.is_mlperf() {
                preset.ruleset = round;
            }
        }
    }

    pub fn named(&self, name: &str) -> Result<&Preset, Refusal> {
        self.0.iter().find(|preset| preset.name == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|preset| preset.name).collect();
            let cause = format!("{} has no preset `{name}`", self.0[0].benchmark);
            Refusal::bad_setting(cause, format!("choose from {}", names.join(", ")))
        })
    }

    /// The first preset of this kind, or the very first if the benchmark has none of the kind.
    pub fn default_of(&self, kind: PresetKind) -> &Preset {
        self.0.iter().find(|preset| preset.kind == kind).unwrap_or(&self.0[0])
    }

    /// The first preset with the kind and the ruleset of this one. For a reference preset, it has
    /// the values that the closed division fixes.
    pub fn baseline_of<'a>(&'a self, preset: &'a Preset) -> &'a Preset {
        let is_alike =
            |other: &&Preset| other.kind == preset.kind && other.ruleset == preset.ruleset;
        self.0.iter().find(is_alike).unwrap_or(preset)
    }
}

fn defined_ruleset(benchmark: &str, text: &str) -> Result<&'static Ruleset, Refusal> {
    let refusal = |cause: String| {
        let cause = format!("the definition of {benchmark} is broken: {cause}");
        Refusal::of_kind(RefusalKind::Other, cause, "mend the file that its DEFINITION includes")
    };
    let definition = Definition::parse(text).map_err(|error| refusal(error.to_string()))?;
    if definition.name != benchmark {
        return Err(refusal(format!("its `name` is `{}`", definition.name)));
    }
    Ok(definition.ruleset())
}

/// A preset's own values, laid over those of the chain of presets that it extends.
fn layered_table(texts: &[(&str, &str)], name: &str) -> Result<Table, String> {
    let mut layered = Table::new();
    let mut next = name.to_owned();
    // A chain that is longer than the list must go round in a circle.
    for _ in texts {
        let Some((_, text)) = texts.iter().find(|(listed, _)| *listed == next) else {
            return Err(format!("it extends `{next}`, which is not in the benchmark's PRESETS"));
        };
        let mut table: Table = text.parse().map_err(|error| format!("{next}.toml: {error}"))?;
        let base = table.remove("extends");
        table.extend(layered);
        layered = table;
        match base {
            Some(Value::String(base)) => next = base,
            Some(other) => return Err(format!("`extends` must be a name, but is {other}")),
            None => return Ok(layered),
        }
    }
    Err("its chain of `extends` does not end".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const FULL: &str = "width = 8\ndepth = 2\n[preset]\nkind = 'reference'\nruleset = '5.1'";

    #[test]
    fn kind_and_ruleset_are_stated_and_inherited_whatever_the_name() {
        let small = "extends = 'full'\nwidth = 4\n[preset]\nkind = 'mini'\nruleset = 'mini-1'";
        let texts = [("full", FULL), ("mini", "extends = 'full'"), ("reference", small)];
        let presets = Presets::load("bert", &texts, None).unwrap();

        let inheriting = presets.named("mini").unwrap();
        assert_eq!((inheriting.kind, inheriting.ruleset.name), (PresetKind::Reference, "5.1.0"));
        let small = presets.default_of(PresetKind::Mini);
        assert_eq!(small.name, "reference");
        assert_eq!(small.values, "width = 4\ndepth = 2".parse().unwrap());
    }

    #[test]
    fn presets_that_state_nothing_mean_what_they_did() {
        let texts = [("mini", ""), ("probe", ""), ("reference-256", "")];
        let presets = Presets::load("bert", &texts, None).unwrap();
        let found: Vec<_> =
            presets.0.iter().map(|preset| (preset.kind.name(), preset.ruleset.name)).collect();
        assert_eq!(found, [("mini", "mini-1"), ("probe", "1.0.0"), ("reference", "1.0.0")]);
    }

    #[test]
    fn a_broken_preset_is_named() {
        for (text, cause) in [
            ("extends = 'bad'", "does not end"),
            ("extends = 'gone'", "`gone`, which is not"),
            ("[preset]\nkind = 'tiny'", "unknown variant `tiny`"),
            ("[preset]\nkind = 'mini'", "names no `ruleset`"),
            ("[preset]\nkind = 'mini'\nruleset = '9.9'", "no ruleset `9.9`"),
        ] {
            let refusal = Presets::load("x", &[("full", FULL), ("bad", text)], None).err().unwrap();
            assert!(refusal.cause.starts_with("the preset `bad` is broken"), "{refusal}");
            assert!(refusal.cause.contains(cause), "{refusal}");
        }
    }
}
