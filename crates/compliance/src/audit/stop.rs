//! Whether the clock stops when the target is met, and neither before nor long after.

use std::collections::HashMap;

use trainmark_mllog::{Event, Record, Timestamp, Value};
use trainmark_rules::{Code, Target};

use super::clock::Timed;
use super::{NOISE, TOLERATED_SHARE, is_evaluation};
use crate::finding::{Finding, Mark};
use crate::quality::Met;

pub(super) struct Stop<'a> {
    target: Option<&'a Target>,
    last_evaluation: Option<Mark>,
    /// When training first reached each checkpoint, by the bits of its progress. It is kept only
    /// where the metrics come in separate records, from an evaluator that runs afterwards.
    checkpoints: HashMap<u64, Timestamp>,
}

impl<'a> Stop<'a> {
    pub fn new(target: Option<&'a Target>) -> Self {
        Self { target, last_evaluation: None, checkpoints: HashMap::new() }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        if is_evaluation(event) || self.target.is_some_and(|target| target.key == event.key) {
            self.last_evaluation = Some(Mark::new(record, event));
        } else if matches!(event.key.as_str(), "block_stop" | "checkpoint")
            && let Some(checkpoint) = self.checkpoint_in(&event.metadata)
        {
            self.checkpoints.entry(checkpoint).or_insert(event.time);
        }
    }

    fn checkpoint_in(&self, metadata: &Value) -> Option<u64> {
        let target = self.target.filter(|target| target.one_record_per_metric)?;
        Some(metadata.get(&target.progress)?.as_f64()?.to_bits())
    }

    /// `may_stop_first` is true where the rules let the last evaluation be made off the clock.
    pub fn too_early(
        &self,
        timed: &Timed,
        met: Option<&Met>,
        may_stop_first: bool,
    ) -> Option<Finding> {
        let (evaluation, what) = match met {
            Some(met) if self.was_saved_on_the_clock(met, timed) => return None,
            Some(met) => (&met.mark, "the target is first met"),
            None => (self.last_evaluation.as_ref()?, "the last evaluation"),
        };
        let lag = evaluation.time.seconds_since(timed.stop.time);
        if lag.is_nan() || lag <= NOISE * timed.seconds {
            return None;
        }
        let message = format!("the clock stops {lag} s before {what}, at line {}", evaluation.line);
        let finding = Finding::new(Code::StoppedEarly, message).key("run_stop").at_mark(timed.stop);
        let is_doubtful = met.is_none() || may_stop_first || lag < TOLERATED_SHARE * timed.seconds;
        Some(finding.warning_if(is_doubtful))
    }

    fn was_saved_on_the_clock(&self, met: &Met, timed: &Timed) -> bool {
        let saved = self.checkpoint_in(&met.metadata).and_then(|key| self.checkpoints.get(&key));
        saved.is_some_and(|saved| {
            saved.seconds_since(timed.stop.time) < TOLERATED_SHARE * timed.seconds
        })
    }

    /// A run that trains on past its target is only slower than it need be, so this is a warning.
    pub fn too_late(&self, timed: &Timed, met: &Met) -> Option<Finding> {
        let last = self.last_evaluation.as_ref()?;
        let evaluated_on = last.time.seconds_since(met.mark.time);
        let ran_on = timed.stop.time.seconds_since(met.mark.time);
        let is_late = evaluated_on > TOLERATED_SHARE * timed.seconds
            && ran_on > TOLERATED_SHARE * timed.seconds;
        if !is_late {
            return None;
        }
        let message = format!(
            "the target was met earlier, at line {}, but the run went on for {ran_on} s",
            met.mark.line
        );
        let finding = Finding::new(Code::StoppedLate, message).key("run_stop").at_mark(timed.stop);
        Some(finding.warning_if(true))
    }
}
