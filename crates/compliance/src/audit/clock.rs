//! Whether the time between `run_start` and `run_stop` is really the time to train.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::Code;

use crate::Span;
use crate::finding::{Finding, Mark, brief};

/// Ranks and asynchronous evaluators disagree a little. Above this share of the run, it is an error.
const DOUBT: f64 = 0.01;
/// Below this share it is not worth a word.
const NOISE: f64 = 0.001;

/// The first and the furthest from it among the records of one key.
#[derive(Default)]
struct Repeats {
    first: Option<Mark>,
    furthest: Option<(f64, Mark)>,
}

impl Repeats {
    fn add(&mut self, mark: &Mark) {
        let seconds =
            mark.time.seconds_since(self.first.get_or_insert_with(|| mark.clone()).time).abs();
        if seconds > self.furthest.as_ref().map_or(0.0, |furthest| furthest.0) {
            self.furthest = Some((seconds, mark.clone()));
        }
    }
}

#[derive(Default)]
pub(super) struct Clock {
    start: Option<Mark>,
    starts: Repeats,
    stops: Repeats,
    failure: Option<(Value, Mark)>,
    first_evaluation: Option<Mark>,
}

impl Clock {
    pub fn observe(&mut self, record: &Record, event: &Event, is_evaluation: bool) {
        let mark = || Mark::new(record, event);
        match &*event.key {
            "run_start" => {
                self.starts.add(&mark());
                if self.stops.first.is_none() || self.start.is_none() {
                    self.start = Some(mark());
                }
            }
            "run_stop" => {
                self.stops.add(&mark());
                if let Some(status) =
                    event.metadata.get("status").filter(|s| s.as_str() != Some("success"))
                {
                    let reason = event.metadata.get("reason").and_then(Value::as_str);
                    let status = reason.map_or(status.clone(), |reason| {
                        format!("{}: {reason}", status.as_str().unwrap_or("")).into()
                    });
                    self.failure.get_or_insert_with(|| (status, mark()));
                }
            }
            _ if is_evaluation => drop(self.first_evaluation.get_or_insert_with(mark)),
            _ => {}
        }
    }

    pub fn span(&self) -> Option<Span> {
        Some(Span { start: self.start.as_ref()?.time, stop: self.stops.first.as_ref()?.time })
    }

    pub fn findings(&self, target_met: Option<&Mark>, may_stop_first: bool) -> Vec<Finding> {
        let mut findings = Vec::new();
        let at_stop =
            |code, message: String, mark| Finding::new(code, message).key("run_stop").at_mark(mark);
        if let Some((status, mark)) = &self.failure {
            findings.push(at_stop(
                Code::RunAborted,
                format!("the run failed: its status is {}", brief(status)),
                mark,
            ));
        }
        let (Some(start), Some(stop)) = (&self.start, &self.stops.first) else { return findings };
        let seconds = stop.time.seconds_since(start.time);
        if !(seconds > 0.0 && seconds.is_finite()) {
            let message = format!(
                "the run lasts {seconds} s, counted from `run_start` at line {}",
                start.line
            );
            // A run that fails at once can end within its first millisecond.
            findings.extend(
                (self.failure.is_none()).then(|| at_stop(Code::TimeImpossible, message, stop)),
            );
            return findings;
        }
        for (key, repeats) in [("run_start", &self.starts), ("run_stop", &self.stops)] {
            if let (Some(first), Some((apart, mark))) = (&repeats.first, &repeats.furthest) {
                let message = format!(
                    "the time is ambiguous: this `{key}` is {apart} s from that at line {}",
                    first.line
                );
                let finding = Finding::new(Code::TimeAmbiguous, message).key(key).at_mark(mark);
                findings.push(finding.warning_if(*apart < DOUBT * seconds));
            }
        }
        if let (Some(evaluation), Some(start)) = (&self.first_evaluation, &self.starts.first)
            && (evaluation.line < start.line
                || start.time.seconds_since(evaluation.time) > DOUBT * seconds)
        {
            let message = format!("this evaluation precedes `run_start` at line {}", start.line);
            findings.push(
                Finding::new(Code::EvaluatedBeforeStart, message)
                    .key("eval_accuracy")
                    .at_mark(evaluation),
            );
        }
        if let Some(met) = target_met {
            let lag = met.time.seconds_since(stop.time);
            if lag > NOISE * seconds {
                let message = format!(
                    "the clock stops {lag} s before the target is first met, at line {}",
                    met.line
                );
                findings.push(
                    at_stop(Code::StoppedEarly, message, stop)
                        .warning_if(may_stop_first || lag < DOUBT * seconds),
                );
            }
        }
        findings
    }
}
