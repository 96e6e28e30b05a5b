//! Whether evaluations have possible values and come as often as the rules say.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Cadence, Code, Target};

use crate::finding::{Finding, Findings, Mark, brief};

/// How far the distance between evaluations may stray, as rounding to batches makes it do.
const CADENCE_SLACK: f64 = 0.15;

pub(super) struct Evaluations {
    bounded_by_one: bool,
    interval: Option<f64>,
    progress: Option<f64>,
    /// A distance that was too short. The last may be: training can end between evaluations.
    short_step: Option<Finding>,
    impossible: Option<(f64, Mark)>,
}

impl Evaluations {
    pub fn new(goal: Option<&Target>, fraction: bool, cadence: Option<(Cadence, f64)>) -> Self {
        Self {
            // Round 0.6 has no targets, and no agreement on fractions or percentages either.
            bounded_by_one: fraction && goal.is_some(),
            interval: cadence.map(|(cadence, batch_size)| cadence.interval(batch_size)),
            progress: None,
            short_step: None,
            impossible: None,
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        let key = Some(&*event.key);
        match event.value.as_f64() {
            Some(quality) if !quality.is_finite() => {
                findings.add_at(Code::QualityNotFinite, key, record, || {
                    format!("the quality is {}", event.value)
                });
            }
            Some(quality) if quality > 1.0 && self.bounded_by_one => {
                self.impossible.get_or_insert_with(|| (quality, Mark::new(record, event)));
            }
            _ => {}
        }
        let progress = event.metadata.get("epoch_num").and_then(Value::as_f64);
        let earlier = std::mem::replace(&mut self.progress, progress);
        let (Some(interval), Some(now), Some(earlier)) = (self.interval, progress, earlier) else {
            return;
        };
        let step = now - earlier;
        if step == 0.0 {
            return;
        }
        if let Some(finding) = self.short_step.take() {
            findings.add(Code::EvaluationCadence, key, || finding);
        }
        let describe = || {
            format!(
                "`epoch_num` moves by {}, expected about {interval}",
                brief(&((step * 1e4).round() / 1e4))
            )
        };
        if step > interval * (1.0 + CADENCE_SLACK) {
            findings.add_at(Code::EvaluationCadence, key, record, describe);
        } else if step < interval * (1.0 - CADENCE_SLACK) {
            self.short_step = Some(Finding::new(Code::EvaluationCadence, describe()).at(record));
        }
    }

    pub fn finish(self, target_met: Option<&Mark>, findings: &mut Findings) {
        if let Some((quality, mark)) = self.impossible {
            let finding =
                Finding::new(Code::QualityImpossible, format!("a quality of {quality} exceeds 1"));
            let decisive = target_met.is_some_and(|met| met.line == mark.line);
            findings.0.push(finding.key("eval_accuracy").at_mark(&mark).warning_if(!decisive));
        }
    }
}
