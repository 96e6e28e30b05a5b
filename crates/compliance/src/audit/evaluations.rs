//! Whether evaluations have possible values and come as often as the rules say.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::Code;

use crate::finding::{Finding, Findings, Mark, brief};
use crate::quality::Met;

/// How far the distance between evaluations may stray, as rounding to batches makes it do.
const CADENCE_SLACK: f64 = 0.15;

pub(super) struct Evaluations {
    is_fraction: bool,
    /// The prescribed distance between evaluations, in the unit of `epoch_num`.
    interval: Option<f64>,
    first_line: Option<u64>,
    latest_epoch: Option<f64>,
    /// A distance that was too short. The last may be: training can end between evaluations.
    short_step: Option<Finding>,
    impossible: Option<Finding>,
    /// The first of the evaluations that have not been finite since.
    not_finite_since: Option<Mark>,
}

impl Evaluations {
    pub fn new(is_fraction: bool, interval: Option<f64>) -> Self {
        Self {
            is_fraction,
            interval,
            first_line: None,
            latest_epoch: None,
            short_step: None,
            impossible: None,
            not_finite_since: None,
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        self.first_line.get_or_insert(record.line);
        self.check_value(record, event, findings);
        let epoch = event.metadata.get("epoch_num").and_then(Value::as_f64);
        if let (Some(now), Some(earlier)) = (epoch, self.latest_epoch) {
            self.check_step(now - earlier, record, event, findings);
        }
        self.latest_epoch = epoch;
    }

    fn check_value(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        if !is_finite(&event.value) {
            self.not_finite_since.get_or_insert_with(|| Mark::new(record, event));
            findings.add_at(Code::QualityNotFinite, Some(&event.key), record, || {
                format!("the quality is {}", brief(&event.value))
            });
            return;
        }
        self.not_finite_since = None;
        if let Some(quality) = event.value.as_f64()
            && quality > 1.0
            && self.is_fraction
            && self.impossible.is_none()
        {
            let message = format!("a quality of {quality} exceeds 1");
            let finding = Finding::new(Code::QualityImpossible, message);
            self.impossible = Some(finding.key("eval_accuracy").at(record));
        }
    }

    fn check_step(&mut self, step: f64, record: &Record, event: &Event, findings: &mut Findings) {
        let Some(interval) = self.interval else { return };
        if step == 0.0 {
            return;
        }
        if let Some(finding) = self.short_step.take() {
            findings.add(Code::EvaluationCadence, Some(&event.key), || finding);
        }
        let describe = || {
            let step = brief(&((step * 1e4).round() / 1e4));
            format!("`epoch_num` moves by {step}, expected about {interval}")
        };
        if step > interval * (1.0 + CADENCE_SLACK) {
            findings.add_at(Code::EvaluationCadence, Some(&event.key), record, describe);
        } else if step < interval * (1.0 - CADENCE_SLACK) {
            self.short_step = Some(Finding::new(Code::EvaluationCadence, describe()).at(record));
        }
    }

    pub fn latest_epoch(&self) -> Option<f64> {
        self.latest_epoch
    }

    pub fn first_line(&self) -> Option<u64> {
        self.first_line
    }

    pub fn not_finite_since(&self) -> Option<Mark> {
        self.not_finite_since.clone()
    }

    /// It is an error only if the run's time rests on it.
    pub fn impossible_quality(&self, met: Option<&Met>) -> Option<Finding> {
        let finding = self.impossible.clone()?;
        let is_decisive = met.is_some_and(|met| Some(met.mark.line) == finding.line);
        Some(finding.warning_if(!is_decisive))
    }
}

/// Whether a quality, or each of its parts, is anything but NaN and infinity.
fn is_finite(quality: &Value) -> bool {
    match quality {
        Value::Float(number) => number.is_finite(),
        Value::Object(parts) => parts.iter().all(|(_, part)| is_finite(part)),
        _ => true,
    }
}
