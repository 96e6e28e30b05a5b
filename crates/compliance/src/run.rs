//! What the checks of a whole set need to know about each of its runs.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Timestamp, Value};
use trainmark_rules::{Division, PresetKind};

use crate::{Convergence, Curve, Setting, Trace};

/// The time on the clock: the first `run_stop`, and the last `run_start` before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    /// The time of `run_start`.
    pub start: Timestamp,
    /// The time of `run_stop`.
    pub stop: Timestamp,
}

impl Span {
    /// The time to train.
    pub fn minutes(self) -> f64 {
        (self.stop.millis() - self.start.millis()) / 60.0 / 1000.0
    }

    /// The official summarizer takes every time for milliseconds, even the seconds of round 0.6.
    pub fn official_minutes(self) -> f64 {
        (self.stop.ticks() - self.start.ticks()) / 60.0 / 1000.0
    }
}

/// One `seed` record.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seed {
    /// The seed.
    pub value: i128,
    /// The source file and line that logged it.
    pub site: String,
}

impl Seed {
    pub(crate) fn of(event: &Event) -> Option<Self> {
        let file = event.metadata.get("file")?;
        let line = event.metadata.get("lineno")?;
        Some(Self { value: event.value.to_integer()?, site: format!("{file}:{line}") })
    }
}

/// One run, as its log tells it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    /// The first value logged under each key.
    pub settings: BTreeMap<String, Setting>,
    /// The time on the clock, if the run has a start and a stop.
    pub span: Option<Span>,
    /// Every seed that it logs.
    pub seeds: Vec<Seed>,
    /// The first line that stops the official seed check: a bad seed, or a record it cannot parse.
    pub seeds_unreadable_at: Option<u64>,
    /// What the official RCP checker reads from it.
    pub convergence: Convergence,
    /// The work at the first evaluation that meets the target, whatever else the log lacks.
    pub work_to_target: Option<f64>,
    /// The line of its first evaluation.
    pub first_evaluation_line: Option<u64>,
    /// Its evaluations.
    pub curve: Curve,
    /// What tells it from other runs.
    pub trace: Trace,
}

impl Run {
    /// The first value logged under a key.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.settings.get(key).map(|setting| &setting.value)
    }

    /// The benchmark, as the log spells it.
    pub fn benchmark(&self) -> Option<&str> {
        self.setting("submission_benchmark")?.as_str()
    }

    /// The benchmark as the rules would spell it: in lower case, with `_` for `-`.
    pub fn meant_benchmark(&self) -> Option<String> {
        self.benchmark().map(crate::outline::meant_benchmark)
    }

    /// The division, if the log names one exactly.
    pub fn division(&self) -> Option<Division> {
        Division::named(self.setting("submission_division")?.as_str()?)
    }

    /// The name of the trainmark preset, if it is one whose figures are no MLPerf result.
    pub fn non_mlperf_preset(&self) -> Option<&str> {
        let name = self.setting("trainmark_preset")?.as_str()?;
        let logged_kind = self.setting("trainmark_preset_kind").and_then(Value::as_str);
        match PresetKind::of_logged(name, logged_kind) {
            Some(PresetKind::Reference) => None,
            Some(PresetKind::Mini | PresetKind::Probe) | None => Some(name),
        }
    }
}
