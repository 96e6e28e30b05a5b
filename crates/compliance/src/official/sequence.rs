//! The strict pairing and numbering of intervals that round 0.6 demands.

use trainmark_mllog::{Event, Value};
use trainmark_rules::Sequence;

#[derive(Default)]
pub(super) struct Nesting {
    in_epoch: bool,
    in_evaluation: bool,
    /// The first epoch of the block that is open.
    block: Option<f64>,
    epoch: f64,
    evaluated_epoch: f64,
    result_pending: bool,
    /// As `result_pending`, but also cleared by the start of a block.
    block_result_pending: bool,
    save_pending: bool,
    run_start: f64,
    save_times: Vec<f64>,
}

/// NaN, which equals nothing, if the entry is absent or no number.
fn number(object: &Value, name: &str) -> f64 {
    object.get(name).and_then(Value::as_f64).unwrap_or(f64::NAN)
}

impl Nesting {
    pub fn allows(&self, sequence: Sequence, event: &Event) -> bool {
        let epoch = number(&event.metadata, "epoch_num");
        let first_epoch = number(&event.metadata, "first_epoch_num");
        match &*event.key {
            "run_stop" => !self.in_evaluation,
            "block_start" => {
                let expected = if self.in_epoch { self.evaluated_epoch } else { self.epoch + 1.0 };
                self.block.is_none()
                    && first_epoch == expected
                    && number(&event.metadata, "epoch_count") > 0.0
            }
            "block_stop" => self.block == Some(first_epoch) && !self.block_result_pending,
            "epoch_start" => !self.in_epoch && epoch == self.epoch + 1.0,
            "epoch_stop" => self.in_epoch && epoch == self.epoch,
            "eval_start" => {
                let is_next = match sequence {
                    Sequence::Nested => epoch > self.evaluated_epoch && !self.block_result_pending,
                    Sequence::Checkpointed => {
                        epoch == self.evaluated_epoch + 1.0 && !self.result_pending
                    }
                };
                is_next && !self.in_evaluation && epoch <= self.epoch
            }
            "eval_stop" => self.in_evaluation && epoch == self.evaluated_epoch,
            "eval_accuracy" => epoch == self.evaluated_epoch,
            "save_model" => {
                self.in_epoch
                    && self.save_pending
                    && number(&event.value, "iteration") == self.epoch
            }
            "eval_result" => self.names_a_saved_model(&event.metadata) == Some(true),
            _ => true,
        }
    }

    fn names_a_saved_model(&self, metadata: &Value) -> Option<bool> {
        let iteration = metadata
            .get("iteration")
            .filter(|value| matches!(value, Value::Int(_) | Value::Bool(_)))?;
        let iteration = iteration.as_f64()?;
        let mut index = iteration - 1.0;
        // As in Python, an index below zero counts from the end.
        if index < 0.0 {
            index += self.save_times.len() as f64;
        }
        if index < 0.0 {
            return None;
        }
        let saved = self.save_times.get(index as usize)?;
        let lag = number(metadata, "timestamp") - (saved - self.run_start);
        Some(lag < 1.5e-3 && iteration <= self.evaluated_epoch)
    }

    pub fn advance(&mut self, event: &Event) {
        let epoch = || number(&event.metadata, "epoch_num");
        match &*event.key {
            "run_start" => self.run_start = event.time.ticks(),
            "block_start" => {
                self.block = Some(number(&event.metadata, "first_epoch_num"));
                self.block_result_pending = false;
            }
            "block_stop" => self.block = None,
            "epoch_start" => {
                self.in_epoch = true;
                self.save_pending = true;
                self.epoch = epoch();
            }
            "epoch_stop" => self.in_epoch = false,
            "eval_start" => {
                self.in_evaluation = true;
                self.evaluated_epoch = epoch();
                self.result_pending = true;
                self.block_result_pending = true;
            }
            "eval_stop" => self.in_evaluation = false,
            "eval_accuracy" => {
                self.result_pending = false;
                self.block_result_pending = false;
            }
            "save_model" => {
                self.save_pending = false;
                self.save_times.push(event.time.ticks());
            }
            _ => {}
        }
    }
}
