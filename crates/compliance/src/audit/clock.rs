//! Checks that `run_start` and `run_stop` give the run an unambiguous, positive duration.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::Code;

use super::TOLERATED_SHARE;
use crate::Span;
use crate::finding::{Finding, Mark, brief};

#[derive(Default)]
pub(super) struct Clock {
    /// The last `run_start` before the first `run_stop`, which is the one that the score uses.
    start: Option<Mark>,
    starts: Repeats,
    stops: Repeats,
    failure: Option<Finding>,
}

/// A run that stops after it starts.
pub(super) struct Timed<'a> {
    pub first_start: &'a Mark,
    pub stop: &'a Mark,
    pub seconds: f64,
}

/// The records of one key: the first, and the one that is furthest from it in time.
#[derive(Default)]
struct Repeats {
    first: Option<Mark>,
    furthest: Option<Mark>,
    seconds_apart: f64,
}

impl Repeats {
    fn add(&mut self, mark: Mark) {
        let first = self.first.get_or_insert_with(|| mark.clone());
        let seconds_apart = mark.time.seconds_since(first.time).abs();
        if seconds_apart > self.seconds_apart {
            self.seconds_apart = seconds_apart;
            self.furthest = Some(mark);
        }
    }

    fn ambiguity(&self, key: &str, run_seconds: f64) -> Option<Finding> {
        let message = format!(
            "the time is ambiguous: this `{key}` is {} s from that at line {}",
            self.seconds_apart,
            self.first.as_ref()?.line
        );
        let finding = Finding::new(Code::TimeAmbiguous, message).key(key);
        let is_slight = self.seconds_apart < TOLERATED_SHARE * run_seconds;
        Some(finding.at_mark(self.furthest.as_ref()?).warning_if(is_slight))
    }
}

impl Clock {
    pub fn observe(&mut self, record: &Record, event: &Event) {
        if event.key == "run_start" {
            self.starts.add(Mark::new(record, event));
            if self.stops.first.is_none() || self.start.is_none() {
                self.start = Some(Mark::new(record, event));
            }
        } else if event.key == "run_stop" {
            self.stops.add(Mark::new(record, event));
            if self.failure.is_none() {
                self.failure = failure_in(record, event);
            }
        }
    }

    pub fn span(&self) -> Option<Span> {
        Some(Span { start: self.start.as_ref()?.time, stop: self.stops.first.as_ref()?.time })
    }

    pub fn timed(&self) -> Option<Timed<'_>> {
        let span = self.span()?;
        let timed = Timed {
            first_start: self.starts.first.as_ref()?,
            stop: self.stops.first.as_ref()?,
            seconds: span.stop.seconds_since(span.start),
        };
        (timed.seconds > 0.0 && timed.seconds.is_finite()).then_some(timed)
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        findings.extend(self.failure.clone());
        if let Some(timed) = self.timed() {
            findings.extend(self.starts.ambiguity("run_start", timed.seconds));
            findings.extend(self.stops.ambiguity("run_stop", timed.seconds));
        } else if self.failure.is_none() {
            // A run that fails at once can end within its first millisecond.
            findings.extend(self.impossible_time());
        }
        findings
    }

    fn impossible_time(&self) -> Option<Finding> {
        let start = self.start.as_ref()?;
        let stop = self.stops.first.as_ref()?;
        let message = format!(
            "the run lasts {} s, counted from `run_start` at line {}",
            stop.time.seconds_since(start.time),
            start.line
        );
        Some(Finding::new(Code::TimeImpossible, message).key("run_stop").at_mark(stop))
    }
}

fn failure_in(record: &Record, run_stop: &Event) -> Option<Finding> {
    let mut status = run_stop.metadata.get("status")?.clone();
    if status.as_str() == Some("success") {
        return None;
    }
    if let Some(reason) = run_stop.metadata.get("reason").and_then(Value::as_str) {
        status = format!("{}: {reason}", status.as_str().unwrap_or_default()).into();
    }
    let message = format!("the run failed: its status is {}", brief(&status));
    Some(Finding::new(Code::RunAborted, message).key("run_stop").at(record))
}
