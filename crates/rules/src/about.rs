//! A benchmark in plain words: what it trains, what it measures, and how it counts work.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::{Definition, Ruleset};

/// What people need to know of a benchmark to read its figures. No verdict depends on it.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct About {
    name: String,
    /// The rulesets that this describes it in. Empty for all.
    #[serde(default)]
    rounds: Vec<String>,
    renamed_to: Option<String>,
    /// What is trained on what, as a sentence without its full stop. A user's benchmark has none.
    pub task: Option<String>,
    /// What an evaluation measures. Of a quality with several parts, it names the first.
    pub metric: String,
    /// Whether the metric has to fall.
    #[serde(default)]
    pub lower_is_better: bool,
    /// The plural of what the logs count their work in, such as `epochs`.
    pub work_unit: Option<String>,
}

#[derive(Deserialize)]
struct Table {
    benchmark: Vec<About>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../data/about.toml")).expect("tested to be well formed")
});

impl About {
    /// The name that the same task has in its latest round, by which rounds are joined.
    pub fn latest_name(&self) -> &str {
        self.renamed_to.as_deref().unwrap_or(&self.name)
    }

    fn of_definition(definition: &Definition) -> Self {
        let work_unit = match definition.work.as_deref() {
            None | Some("epoch_num") => "epochs",
            Some("samples_count") => "samples",
            Some("step_num") => "steps",
            Some(own_name) => own_name,
        };
        Self {
            metric: definition.metric.clone(),
            lower_is_better: definition.goal.lower_is_better(),
            work_unit: Some(work_unit.to_owned()),
            ..Self::unknown(&definition.name)
        }
    }

    fn unknown(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            rounds: Vec::new(),
            renamed_to: None,
            task: None,
            metric: "quality".to_owned(),
            lower_is_better: false,
            work_unit: None,
        }
    }
}

impl Ruleset {
    /// A benchmark of this ruleset in plain words. One that is not known has no task and no unit.
    pub fn about(&self, benchmark: &str) -> About {
        if let Some(definition) = self.definition() {
            return About::of_definition(definition);
        }
        let applies = |about: &&About| {
            let in_round = about.rounds.is_empty() || about.rounds.iter().any(|it| it == self.name);
            about.name == benchmark && in_round
        };
        TABLE.benchmark.iter().find(applies).cloned().unwrap_or_else(|| About::unknown(benchmark))
    }

    /// The round as people write it, such as `v5.0` or `HPC v3.0`. Other rulesets keep their names.
    pub fn title(&self) -> String {
        let name = self.name.strip_suffix(".0").unwrap_or(self.name);
        match name.strip_prefix("hpc-") {
            Some(version) => format!("HPC v{version}"),
            None if self.is_mlperf() => format!("v{name}"),
            None => self.name.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Division, Ruleset};

    #[test]
    fn every_benchmark_is_described_with_the_direction_of_its_target() {
        for ruleset in Ruleset::all() {
            let division = if ruleset.is_mlperf() { Division::Closed } else { Division::Open };
            for benchmark in &ruleset.benchmarks {
                let about = ruleset.about(benchmark);
                assert!(about.task.is_some(), "{benchmark} in {ruleset}");
                let rules = ruleset.rules(Some(division), Some(benchmark), |_| None);
                let Some(target) = rules.target else { continue };
                let range = target.metrics.first().map_or(target.range, |(_, range)| *range);
                assert_eq!(about.lower_is_better, range.lower_is_better(), "{benchmark}");
            }
        }
    }

    #[test]
    fn ssd_is_retinanet_only_from_round_two() {
        let latest_name =
            |round| Ruleset::named(round).unwrap().about("ssd").latest_name().to_owned();
        assert_eq!(["1.1", "2.0", "4.1"].map(latest_name), ["ssd", "retinanet", "retinanet"]);
    }
}
