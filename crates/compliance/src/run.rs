//! What the checks of a whole set need to know about each of its runs.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Timestamp, Value};
use trainmark_rules::{Division, PresetKind};

use crate::{Convergence, Curve, Setting};

/// The time on the clock: the first `run_stop`, and the last `run_start` before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: Timestamp,
    pub stop: Timestamp,
}

impl Span {
    pub fn minutes(self) -> f64 {
        (self.stop.millis() - self.start.millis()) / 60.0 / 1000.0
    }

    /// The official summarizer takes every time for milliseconds, even the seconds of round 0.6.
    pub fn official_minutes(self) -> f64 {
        (self.stop.ticks() - self.start.ticks()) / 60.0 / 1000.0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seed {
    pub value: i128,
    /// The source file and line that logged it.
    pub site: String,
}

impl Seed {
    pub(crate) fn of(event: &Event) -> Option<Self> {
        let (file, line) = (event.metadata.get("file")?, event.metadata.get("lineno")?);
        Some(Self { value: event.value.to_integer()?, site: format!("{file}:{line}") })
    }
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Run {
    pub settings: BTreeMap<String, Setting>,
    pub span: Option<Span>,
    pub seeds: Vec<Seed>,
    /// The first line that stops the official seed check: a bad seed, or a record it cannot parse.
    pub seeds_unreadable_at: Option<u64>,
    pub convergence: Convergence,
    pub curve: Curve,
}

impl Run {
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.settings.get(key).map(|setting| &setting.value)
    }

    pub fn benchmark(&self) -> Option<&str> {
        self.setting("submission_benchmark")?.as_str()
    }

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
