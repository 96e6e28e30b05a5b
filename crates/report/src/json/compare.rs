//! The JSON of `compare`.

use std::borrow::Cow;

use serde::Serialize;
use trainmark_results::{SetComparison, SetReport};

use super::{FORMAT_VERSION, Phases, Verdict, text_of};
use crate::words::conclusion;

#[derive(Serialize)]
pub(super) struct Comparisons<'a> {
    version: u32,
    benchmarks: Vec<Comparison<'a>>,
}

impl<'a> Comparisons<'a> {
    pub fn of(comparisons: &'a [SetComparison]) -> Self {
        Self {
            version: FORMAT_VERSION,
            benchmarks: comparisons.iter().map(Comparison::of).collect(),
        }
    }
}

/// Each pair has A's value first.
#[derive(Serialize)]
struct Comparison<'a> {
    benchmark: &'a str,
    paths: [Cow<'a, str>; 2],
    minutes: [f64; 2],
    verdicts: [Verdict; 2],
    mlperf: bool,
    irregularities: [Option<&'a str>; 2],
    time_ratio: f64,
    time_interval: [f64; 2],
    work_ratio: Option<f64>,
    work_interval: Option<[f64; 2]>,
    throughput_ratio: Option<f64>,
    throughput_interval: Option<[f64; 2]>,
    paired_runs: usize,
    phase_seconds: [Option<Phases>; 2],
    same_task: bool,
    task: Vec<Difference<'a>>,
    distinguishable: bool,
    conclusion: String,
    hyperparameters: Vec<Difference<'a>>,
    environment: Vec<Difference<'a>>,
}

impl<'a> Comparison<'a> {
    fn of(comparison: &'a SetComparison) -> Self {
        let SetComparison { sets, minutes, time, work, throughput, .. } = *comparison;
        Self {
            benchmark: &sets[0].benchmark,
            paths: sets.map(|set| text_of(&set.path)),
            minutes,
            verdicts: sets.map(|set| Verdict::of(set.passes())),
            mlperf: sets.iter().all(|set| set.non_mlperf_preset.is_none()),
            irregularities: sets.map(SetReport::irregularity),
            time_ratio: time.value,
            time_interval: time.interval,
            work_ratio: work.map(|ratio| ratio.value),
            work_interval: work.map(|ratio| ratio.interval),
            throughput_ratio: throughput.map(|ratio| ratio.value),
            throughput_interval: throughput.map(|ratio| ratio.interval),
            paired_runs: comparison.paired_runs,
            phase_seconds: sets.map(Phases::of),
            same_task: comparison.is_same_task,
            task: comparison.task_differences.iter().map(Difference::of).collect(),
            distinguishable: time.is_clear(),
            conclusion: conclusion(comparison),
            hyperparameters: comparison.hyperparameters.iter().map(Difference::of).collect(),
            environment: comparison.environment.iter().map(Difference::of).collect(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Difference<'a> {
    pub key: &'a str,
    pub a: Option<&'a str>,
    pub b: Option<&'a str>,
}

impl<'a> Difference<'a> {
    fn of(difference: &'a trainmark_results::Difference) -> Self {
        let [a, b] = &difference.values;
        Self { key: &difference.key, a: a.as_deref(), b: b.as_deref() }
    }
}
