//! Follows a log's evaluations towards a target.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Code, Range, Target};

use crate::finding::{Finding, Findings, Mark, brief};

/// Where metrics come in separate records, this many evaluations are required.
const MIN_SPLIT_EVALUATIONS: usize = 2;
/// A run that has lost all its progress has collapsed if that takes it this many times further from
/// the target than it once was. Less than that is the noise of a run that never learnt.
const COLLAPSE_FACTOR: f64 = 2.0;

pub(crate) struct Quality<'a> {
    target: &'a Target,
    batch_size: Option<f64>,
    /// The evaluations whose metrics come in separate records, by how far training had come.
    split: BTreeMap<String, SplitEvaluation>,
    met: Option<Met>,
    closest: Option<Miss>,
    /// By how much the first evaluation missed.
    first_gap: Option<f64>,
    collapsed_at: Option<Mark>,
    findings: Findings,
}

/// The first evaluation that meets the target.
pub(crate) struct Met {
    pub mark: Mark,
    pub metadata: Value,
}

struct Miss {
    gap: f64,
    quality: String,
    mark: Mark,
}

struct SplitEvaluation {
    metrics: Vec<(String, Value)>,
    /// The latest of its records.
    mark: Mark,
    metadata: Value,
}

/// How one evaluation stands to the target.
enum Standing {
    Meets,
    MissesBy(f64),
}

pub(crate) struct Outcome {
    pub met: Option<Met>,
    /// Where the run lost all its progress, if it never regained any.
    pub collapsed_at: Option<Mark>,
    pub findings: Vec<Finding>,
}

impl<'a> Quality<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            batch_size: None,
            split: BTreeMap::new(),
            met: None,
            closest: None,
            first_gap: None,
            collapsed_at: None,
            findings: Findings::default(),
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        if event.key == "global_batch_size" {
            self.batch_size = event.value.as_f64();
        }
        if event.key != self.target.key {
            return;
        }
        if !self.target.one_record_per_metric {
            self.judge(&event.value, &event.metadata, Mark::new(record, event));
        } else if event.metadata.contains("metric") {
            self.collect(record, event);
        }
    }

    /// Files one metric under its evaluation, which is judged when the log has ended.
    fn collect(&mut self, record: &Record, event: &Event) {
        let progress_key = &self.target.progress;
        let (Some(progress), Some(metric)) =
            (event.metadata.get(progress_key), event.metadata.get("metric"))
        else {
            self.findings.add_at(Code::QualityNotANumber, Some(&event.key), record, || {
                format!("a record with a `metric` needs `{progress_key}` in its metadata")
            });
            return;
        };
        // 5 and 5.0 are the same evaluation.
        let progress = match progress.as_f64() {
            Some(number) => number.to_string(),
            None => progress.to_string(),
        };
        let mut metrics = self.split.remove(&progress).map_or(Vec::new(), |known| known.metrics);
        for (name, _) in &self.target.metrics {
            if metric.as_str() == Some(name) {
                metrics.retain(|(known, _)| known != name);
                metrics.push((name.clone(), event.value.clone()));
            }
        }
        let mark = Mark::new(record, event);
        let metadata = event.metadata.clone();
        self.split.insert(progress, SplitEvaluation { metrics, mark, metadata });
    }

    fn judge(&mut self, quality: &Value, metadata: &Value, mark: Mark) {
        match self.standing(quality) {
            Ok(Standing::Meets) => {
                self.met.get_or_insert_with(|| Met { mark, metadata: metadata.clone() });
            }
            Ok(Standing::MissesBy(gap)) => {
                self.watch_for_collapse(gap, &mark);
                if self.closest.as_ref().is_none_or(|closest| gap < closest.gap) {
                    self.closest = Some(Miss { gap, quality: brief(quality), mark });
                }
            }
            Err(expected) => {
                let key = &self.target.key;
                self.findings.add(Code::QualityNotANumber, Some(key), || {
                    let message = format!("`{key}`: expected {expected}, found {}", brief(quality));
                    Finding::new(Code::QualityNotANumber, message).at_mark(&mark)
                });
            }
        }
    }

    fn watch_for_collapse(&mut self, gap: f64, mark: &Mark) {
        let first_gap = *self.first_gap.get_or_insert(gap);
        let closest_gap = self.closest.as_ref().map_or(gap, |closest| closest.gap);
        if gap >= first_gap && gap > COLLAPSE_FACTOR * closest_gap {
            self.collapsed_at.get_or_insert_with(|| mark.clone());
        } else {
            self.collapsed_at = None;
        }
    }

    /// An error says what was expected. Metrics are looked at in order, up to the first that misses.
    fn standing(&self, quality: &Value) -> Result<Standing, String> {
        if self.target.metrics.is_empty() {
            let range =
                self.target.range_at(self.batch_size).ok_or("`global_batch_size` to come first")?;
            return Ok(standing_in(&range, quality.as_f64().ok_or("a number")?));
        }
        for (name, range) in &self.target.metrics {
            let Some(number) = quality.get(name).and_then(Value::as_f64) else {
                return Err(format!("a number for `{name}`"));
            };
            if let miss @ Standing::MissesBy(_) = standing_in(range, number) {
                return Ok(miss);
            }
        }
        Ok(Standing::Meets)
    }

    fn judge_split_evaluations(&mut self) {
        let target = self.target;
        let mut evaluations: Vec<_> = std::mem::take(&mut self.split).into_values().collect();
        if evaluations.len() < MIN_SPLIT_EVALUATIONS {
            let found = evaluations.len();
            let message =
                format!("expected at least {MIN_SPLIT_EVALUATIONS} evaluations, found {found}");
            self.findings.push(Finding::new(Code::KeyMissing, message).key(&target.key));
        }
        evaluations.sort_by_key(|evaluation| evaluation.mark.line);
        for SplitEvaluation { metrics, mark, metadata } in evaluations {
            if metrics.len() < target.metrics.len() {
                self.findings.add(Code::ValueWrongForm, Some(&target.key), || {
                    Finding::new(Code::ValueWrongForm, "this evaluation lacks one of its metrics")
                        .at_mark(&mark)
                });
            }
            self.judge(&Value::Object(metrics), &metadata, mark);
        }
    }

    pub fn finish(mut self) -> Outcome {
        let target = self.target;
        if target.one_record_per_metric {
            self.judge_split_evaluations();
        }
        // A value that could not be read may well have been the one to meet the target.
        let is_missed = self.met.is_none() && !self.findings.has(Code::QualityNotANumber);
        if is_missed && let Some(Miss { quality, mark, .. }) = &self.closest {
            let message = format!(
                "the best `{}` is {quality}, at line {}; the target is {target}",
                target.key, mark.line
            );
            let finding = Finding::new(Code::TargetMissed, message).key(&target.key).at_mark(mark);
            self.findings.push(finding);
        }
        Outcome {
            met: self.met,
            collapsed_at: self.collapsed_at,
            findings: self.findings.into_vec(),
        }
    }
}

fn standing_in(range: &Range, quality: f64) -> Standing {
    if range.contains(quality) {
        return Standing::Meets;
    }
    let gap = (quality - range.threshold().unwrap_or(quality)).abs();
    Standing::MissesBy(if gap.is_nan() { f64::INFINITY } else { gap })
}
