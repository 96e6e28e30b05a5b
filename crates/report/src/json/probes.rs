//! The JSON of several probes, and of `compare` on probes.

use serde::Serialize;
use trainmark_speed::{PROBE_FORMAT_VERSION, Probe, ProbeComparison};

use super::FORMAT_VERSION;
use super::compare::Difference;
use crate::probe_words::{name, probe_conclusion};

#[derive(Serialize)]
pub(super) struct Probes<'a> {
    version: u32,
    probes: &'a [Probe],
    failures: &'a [String],
}

impl<'a> Probes<'a> {
    pub fn of(probes: &'a [Probe], failures: &'a [String]) -> Self {
        Self { version: PROBE_FORMAT_VERSION, probes, failures }
    }
}

#[derive(Serialize)]
pub(super) struct Comparisons<'a> {
    version: u32,
    benchmarks: Vec<Comparison<'a>>,
}

impl<'a> Comparisons<'a> {
    pub fn of(comparisons: &'a [ProbeComparison]) -> Self {
        Self {
            version: FORMAT_VERSION,
            benchmarks: comparisons.iter().map(Comparison::of).collect(),
        }
    }
}

/// Each pair has A's value first.
#[derive(Serialize)]
struct Comparison<'a> {
    benchmark: String,
    mlperf: bool,
    samples_per_second: [f64; 2],
    throughput_ratio: f64,
    throughput_interval: Option<[f64; 2]>,
    same_task: bool,
    conclusion: String,
    ops: Vec<Op<'a>>,
    environment: Vec<Difference<'a>>,
}

#[derive(Serialize)]
struct Op<'a> {
    op: &'a str,
    seconds_per_sample: [f64; 2],
    explains: bool,
}

impl<'a> Comparison<'a> {
    fn of(comparison: &'a ProbeComparison) -> Self {
        let mut ops = Vec::new();
        for change in &comparison.ops {
            ops.push(Op {
                op: &change.op,
                seconds_per_sample: change.seconds,
                explains: change.explains,
            });
        }
        let mut environment = Vec::new();
        for (key, [a, b]) in &comparison.differences {
            environment.push(Difference { key, a: a.as_deref(), b: b.as_deref() });
        }
        Self {
            benchmark: name(comparison.probes[0]),
            mlperf: false,
            samples_per_second: comparison.probes.map(Probe::throughput),
            throughput_ratio: comparison.ratio,
            throughput_interval: comparison.interval,
            same_task: comparison.is_same_work,
            conclusion: probe_conclusion(comparison),
            ops,
            environment,
        }
    }
}
