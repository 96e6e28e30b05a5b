//! Why one set is slower than another: time is work to converge over throughput.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use trainmark_mllog::Value;
use trainmark_rules::Facts;

use crate::SetReport;
use crate::consistency::{agree, is_hyperparameter};
use crate::score::{olympic_mean, standings};

const RESAMPLES: usize = 10_000;
/// Left out at each end, for a 95% interval.
const TAIL: f64 = 0.025;
const ENVIRONMENT_KEYS: [&str; 9] = [
    "submission_org",
    "submission_platform",
    "submission_division",
    "submission_status",
    "number_of_nodes",
    "accelerators_per_node",
    "trainmark_preset",
    "trainmark_data",
    "eval_samples",
];

/// A over B, with its 95% bootstrap interval.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ratio {
    pub value: f64,
    pub interval: [f64; 2],
}

impl Ratio {
    /// Whether the runs tell the two apart.
    pub fn is_clear(self) -> bool {
        self.interval[0] > 1.0 || self.interval[1] < 1.0
    }
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference {
    pub key: String,
    /// In A and in B; `None` where it is not stated.
    pub values: [Option<String>; 2],
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetComparison<'a> {
    pub sets: [&'a SetReport; 2],
    /// The olympic means, before any scaling factor.
    pub minutes: [f64; 2],
    /// False if the rounds or presets give the benchmark different targets, and so perhaps different models and data.
    pub is_same_task: bool,
    pub time: Ratio,
    /// `None` if a run that counts does not say how much work it did.
    pub work: Option<Ratio>,
    pub throughput: Option<Ratio>,
    pub hyperparameters: Vec<Difference>,
    pub environment: Vec<Difference>,
}

/// A run's minutes and work, or `None` for the minutes if it failed.
type Run = (Option<f64>, Option<f64>);

/// Work is counted in samples where epochs can differ in size.
fn runs_of(set: &SetReport, facts: &Facts) -> Vec<Run> {
    let number = |key| set.setting(key).and_then(Value::as_f64).filter(|&value| value > 0.0);
    let epoch = facts.samples_in_epoch(number("global_batch_size").unwrap_or(1.0));
    let unit = epoch.map_or(1.0, |official| number("samples_per_epoch").unwrap_or(official));
    let done = |work: f64| Some(unit * (work - facts.work_at_start)).filter(|&done| done > 0.0);
    set.runs
        .iter()
        .map(|run| (run.minutes.as_ref().ok().copied(), run.work.and_then(done)))
        .collect()
}

/// The mean time of the runs that count, and their mean work.
fn means(runs: &[Run], dropped: usize) -> Option<(f64, Option<f64>)> {
    let (times, work): (Vec<_>, Vec<_>) = runs.iter().copied().unzip();
    let standings = standings(&times, dropped);
    Some((olympic_mean(&times, &standings, dropped)?, olympic_mean(&work, &standings, dropped)))
}

/// Of time, work and throughput.
fn ratios([a, b]: [(f64, Option<f64>); 2]) -> [Option<f64>; 3] {
    let (time, work) = (a.0 / b.0, a.1.zip(b.1).map(|(a, b)| a / b));
    [Some(time), work, work.map(|work| work / time)]
}

/// `None` if either set has no score. The same logs always give the same intervals.
pub fn compare<'a>(a: &'a SetReport, b: &'a SetReport) -> Option<SetComparison<'a>> {
    let facts = [a.ruleset.facts(&a.benchmark)?, b.ruleset.facts(&b.benchmark)?];
    a.score.minutes.and(b.score.minutes)?;
    let runs = [runs_of(a, facts[0]), runs_of(b, facts[1])];
    let observed = [means(&runs[0], facts[0].dropped)?, means(&runs[1], facts[1].dropped)?];

    let mut rng = StdRng::seed_from_u64(0);
    let mut resample = |side: usize| {
        let runs = &runs[side];
        let drawn: Vec<_> = runs.iter().map(|_| runs[rng.random_range(0..runs.len())]).collect();
        means(&drawn, facts[side].dropped)
    };
    // A resample with too many failed runs has no score, and is left out.
    let resampled: Vec<_> =
        (0..RESAMPLES).filter_map(|_| Some(ratios([resample(0)?, resample(1)?]))).collect();
    let [time, work, throughput] = [0, 1, 2].map(|part| {
        let mut values: Vec<_> = resampled.iter().filter_map(|ratios| ratios[part]).collect();
        values.sort_by(f64::total_cmp);
        let tail = (TAIL * values.len() as f64) as usize;
        Some(Ratio {
            value: ratios(observed)[part]?,
            interval: [*values.get(tail)?, values[values.len() - 1 - tail]],
        })
    });
    Some(SetComparison {
        sets: [a, b],
        minutes: observed.map(|(minutes, _)| minutes),
        is_same_task: task(a) == task(b) && measure(a) == measure(b) && a.caveat() == b.caveat(),
        time: time?,
        work,
        throughput,
        hyperparameters: differences([a, b].map(hyperparameters)),
        environment: differences([a, b].map(environment)),
    })
}

fn task(set: &SetReport) -> (Option<f64>, &Option<String>) {
    (set.typical_run().and_then(|run| run.curve.target), &set.non_mlperf_preset)
}

/// What a user's own benchmark measures. Two definitions of one name may differ in it.
fn measure(set: &SetReport) -> Stated {
    let mut stated = Stated::new();
    if let Some(definition) = set.ruleset.definition() {
        let better = if definition.goal.lower_is_better() { "lower" } else { "higher" };
        stated.insert("metric".to_owned(), definition.metric.as_str().into());
        stated.insert("better".to_owned(), better.into());
        if let Some(work) = &definition.work {
            stated.insert("work".to_owned(), work.as_str().into());
        }
    }
    stated
}

type Stated = BTreeMap<String, Value>;

fn logged(set: &SetReport, is_wanted: impl Fn(&str) -> bool) -> Stated {
    let settings = set.typical_run().into_iter().flat_map(|run| &run.settings);
    settings
        .filter(|(key, _)| is_wanted(key))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

fn hyperparameters(set: &SetReport) -> Stated {
    let is_tuned = |key: &str| {
        key.starts_with("model_")
            || key.starts_with("data_")
            || key == "gradient_accumulation_steps"
    };
    let mut stated = logged(set, |key| is_hyperparameter(key) || is_tuned(key));
    let config = set.setting("trainmark_config").and_then(Value::as_str).unwrap_or_default();
    let own = config.lines().filter_map(|line| line.split_once(" = "));
    stated.extend(own.map(|(key, value)| (format!("config.{key}"), value.into())));
    stated
}

fn environment(set: &SetReport) -> Stated {
    let mut stated = logged(set, |key| ENVIRONMENT_KEYS.contains(&key));
    stated.extend(task(set).0.map(|target| ("target".to_owned(), target.into())));
    stated.extend(measure(set));
    stated.insert("ruleset".to_owned(), set.ruleset.name.into());
    for part in ["version", "profile", "target", "kernels", "threads", "ranks"] {
        let value = set.setting("trainmark_build").and_then(|build| build.get(part));
        stated.extend(value.map(|value| (format!("build.{part}"), value.clone())));
    }
    for field in crate::SYSTEM_FIELDS {
        let value = set.system.as_ref().and_then(|system| system.field(field));
        stated.extend(value.map(|value| (format!("system.{field}"), value.clone())));
    }
    stated
}

fn differences(stated: [Stated; 2]) -> Vec<Difference> {
    let keys: BTreeSet<_> = stated.iter().flat_map(Stated::keys).collect();
    let difference = |key: &String| {
        let values = stated.each_ref().map(|stated| stated.get(key));
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        (!values[0].zip(values[1]).is_some_and(|(a, b)| agree(a, b)))
            .then(|| Difference { key: key.clone(), values: values.map(|value| value.map(text)) })
    };
    keys.into_iter().filter_map(difference).collect()
}
