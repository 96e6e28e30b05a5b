//! Whether the clock starts before the work does.

use trainmark_mllog::{Event, Record, Timestamp};
use trainmark_rules::Code;

use super::clock::Timed;
use super::{NOISE, TOLERATED_SHARE, is_evaluation};
use crate::finding::{Finding, Mark};

/// The keys that show training or its data at work.
const TRAINING_KEYS: [&str; 8] = [
    "staging_start",
    "staging_stop",
    "block_start",
    "block_stop",
    "epoch_start",
    "epoch_stop",
    "eval_start",
    "eval_stop",
];
/// A record this long before the start is stamped by another clock. Some published logs count
/// from the start of the process, or in seconds, in a few of their records.
const OTHER_CLOCK_SECONDS: f64 = 30.0 * 86_400.0;
/// By how much the clocks of two nodes may differ unremarkably.
const SKEW_SECONDS: f64 = 1.0;
/// A shorter pause between `init_stop` and `run_start` is no more than a barrier.
const BARRIER_SECONDS: f64 = 0.1;

pub(super) struct Start {
    /// The time of `run_start`, which the first reading of the log found.
    started: Option<Timestamp>,
    init_stop: Option<Mark>,
    /// The record of training with the earliest time.
    earliest_training: Option<Training>,
    first_evaluation: Option<Mark>,
}

struct Training {
    key: String,
    mark: Mark,
}

impl Start {
    pub fn new(started: Option<Timestamp>) -> Self {
        Self { started, init_stop: None, earliest_training: None, first_evaluation: None }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        if event.key == "init_stop" {
            self.init_stop = Some(Mark::new(record, event));
        } else if is_evaluation(event) {
            self.first_evaluation.get_or_insert_with(|| Mark::new(record, event));
        } else if TRAINING_KEYS.contains(&event.key.as_str()) && self.is_earliest(event.time) {
            let mark = Mark::new(record, event);
            self.earliest_training = Some(Training { key: event.key.clone(), mark });
        }
    }

    fn is_earliest(&self, time: Timestamp) -> bool {
        let is_on_same_clock =
            self.started.is_some_and(|start| start.seconds_since(time) < OTHER_CLOCK_SECONDS);
        let known = self.earliest_training.as_ref();
        is_on_same_clock && known.is_none_or(|known| known.mark.time.seconds_since(time) > 0.0)
    }

    pub fn findings(&self, timed: &Timed) -> Vec<Finding> {
        let late_start = self.training_before(timed).or_else(|| self.pause_before(timed));
        self.evaluation_before(timed).into_iter().chain(late_start).collect()
    }

    fn evaluation_before(&self, timed: &Timed) -> Option<Finding> {
        let evaluation = self.first_evaluation.as_ref()?;
        let start = timed.first_start;
        let is_stamped_before =
            start.time.seconds_since(evaluation.time) > TOLERATED_SHARE * timed.seconds;
        if evaluation.line >= start.line && !is_stamped_before {
            return None;
        }
        let message = format!("this evaluation precedes `run_start` at line {}", start.line);
        let finding = Finding::new(Code::EvaluatedBeforeStart, message);
        Some(finding.key("eval_accuracy").at_mark(evaluation))
    }

    fn training_before(&self, timed: &Timed) -> Option<Finding> {
        let Training { key, mark } = self.earliest_training.as_ref()?;
        let start = timed.first_start;
        let lead = start.time.seconds_since(mark.time);
        if lead <= NOISE * timed.seconds {
            return None;
        }
        // Initialisation may warm up on dummy data, and log that like training.
        let is_warm_up = self.init_stop.as_ref().is_some_and(|stop| mark.line < stop.line);
        // Two nodes' clocks explain nothing if `init_stop` lies that far back too.
        let may_be_skew = lead < SKEW_SECONDS
            && self.pause(timed).is_some_and(|pause| pause < TOLERATED_SHARE * timed.seconds);
        let is_doubtful = lead < TOLERATED_SHARE * timed.seconds || is_warm_up || may_be_skew;
        let message = format!(
            "training began before the clock: the `{key}` at line {} is stamped {lead} s earlier",
            mark.line
        );
        let finding = Finding::new(Code::StartedLate, message).key("run_start").at_mark(start);
        Some(finding.warning_if(is_doubtful))
    }

    /// The seconds from the end of initialisation to the start of the clock.
    fn pause(&self, timed: &Timed) -> Option<f64> {
        let pause = timed.first_start.time.seconds_since(self.init_stop.as_ref()?.time);
        (pause < OTHER_CLOCK_SECONDS).then_some(pause)
    }

    fn pause_before(&self, timed: &Timed) -> Option<Finding> {
        let pause = self.pause(timed)?;
        if pause <= BARRIER_SECONDS.max(TOLERATED_SHARE * timed.seconds) {
            return None;
        }
        let message = format!(
            "the clock starts {pause} s after `init_stop`, and the log does not show what was done then"
        );
        let finding = Finding::new(Code::StartedLate, message).key("run_start");
        Some(finding.at_mark(timed.first_start).warning_if(true))
    }
}
