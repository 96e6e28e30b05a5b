//! Follows a log's evaluations towards a target.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Code, Range, Target};

use crate::finding::{Finding, Findings, Mark, brief};

/// Where metrics come in separate records, this many complete evaluations are required.
const MIN_SPLIT_EVALUATIONS: usize = 2;

pub(crate) struct Quality<'a> {
    target: &'a Target,
    batch_size: Option<f64>,
    /// Metrics logged so far, by the progress at which they were measured.
    split: BTreeMap<String, (Vec<(String, Value)>, Mark)>,
    met: Option<Mark>,
    /// The evaluation that came closest, and by how much it missed.
    best: Option<(f64, String, Mark)>,
    findings: Findings,
}

pub(crate) struct Outcome {
    /// The first evaluation that meets the target.
    pub met: Option<Mark>,
    pub findings: Vec<Finding>,
}

impl<'a> Quality<'a> {
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            batch_size: None,
            split: BTreeMap::new(),
            met: None,
            best: None,
            findings: Findings::default(),
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        if event.key == "global_batch_size" {
            self.batch_size = event.value.as_f64();
        } else if event.key != self.target.key {
        } else if !self.target.one_record_per_metric {
            self.judge(&event.value, || Mark::new(record, event));
        } else if event.metadata.contains("metric") {
            self.collect(record, event);
        }
    }

    fn collect(&mut self, record: &Record, event: &Event) {
        let entry = |name| event.metadata.get(name);
        let (Some(progress), Some(metric)) = (entry(&self.target.progress), entry("metric")) else {
            let describe = || {
                format!("a record with a `metric` needs `{}` in its metadata", self.target.progress)
            };
            return self.findings.add_at(
                Code::QualityNotANumber,
                Some(&event.key),
                record,
                describe,
            );
        };
        let progress =
            progress.as_f64().map_or_else(|| progress.to_string(), |number| number.to_string());
        let (metrics, mark) =
            self.split.entry(progress).or_insert_with(|| (Vec::new(), Mark::new(record, event)));
        *mark = Mark::new(record, event);
        if let Some((name, _)) =
            self.target.metrics.iter().find(|(name, _)| metric.as_str() == Some(name))
        {
            metrics.retain(|(known, _)| known != name);
            metrics.push((name.clone(), event.value.clone()));
        }
    }

    fn judge(&mut self, value: &Value, mark: impl Fn() -> Mark) {
        let key = &self.target.key;
        match self.shortfall(value) {
            Ok(None) => drop(self.met.get_or_insert_with(mark)),
            Ok(Some(gap)) if self.best.as_ref().is_none_or(|best| gap < best.0) => {
                self.best = Some((gap, brief(value), mark()));
            }
            Ok(Some(_)) => {}
            Err(expected) => self.findings.add(Code::QualityNotANumber, Some(key), || {
                let message = format!("`{key}`: expected {expected}, found {}", brief(value));
                Finding::new(Code::QualityNotANumber, message).at_mark(&mark())
            }),
        }
    }

    /// `None` if the target is met. Metrics are looked at in order, as far as the first that misses.
    fn shortfall(&self, value: &Value) -> Result<Option<f64>, String> {
        let miss = |range: &Range, number: f64| {
            let gap = (number - range.threshold().unwrap_or(number)).abs();
            (!range.contains(number)).then_some(if gap.is_nan() { f64::INFINITY } else { gap })
        };
        if self.target.metrics.is_empty() {
            let range =
                self.target.range_at(self.batch_size).ok_or("`global_batch_size` to come first")?;
            return Ok(miss(&range, value.as_f64().ok_or("a number")?));
        }
        for (name, range) in &self.target.metrics {
            let number = value
                .get(name)
                .and_then(Value::as_f64)
                .ok_or_else(|| format!("a number for `{name}`"))?;
            if let Some(gap) = miss(range, number) {
                return Ok(Some(gap));
            }
        }
        Ok(None)
    }

    pub fn finish(mut self) -> Outcome {
        let target = self.target;
        let mut split: Vec<_> = std::mem::take(&mut self.split).into_values().collect();
        if target.one_record_per_metric && split.len() < MIN_SPLIT_EVALUATIONS {
            let message = format!(
                "expected at least {MIN_SPLIT_EVALUATIONS} evaluations, found {}",
                split.len()
            );
            self.findings.0.push(Finding::new(Code::KeyMissing, message).key(&target.key));
        }
        split.sort_by_key(|(_, mark)| mark.line);
        for (metrics, mark) in split {
            if metrics.len() < target.metrics.len() {
                let message = "this evaluation lacks one of its metrics";
                let incomplete = || Finding::new(Code::ValueWrongForm, message).at_mark(&mark);
                self.findings.add(Code::ValueWrongForm, Some(&target.key), incomplete);
            }
            self.judge(&Value::Object(metrics), || mark.clone());
        }
        // A value that could not be read may well have been the one to meet the target.
        let all_read =
            self.findings.0.iter().all(|finding| finding.code != Code::QualityNotANumber);
        if let (None, Some((_, best, mark)), true) = (&self.met, &self.best, all_read) {
            let message = format!(
                "the best `{}` is {best}, at line {}; the target is {target}",
                target.key, mark.line
            );
            self.findings
                .0
                .push(Finding::new(Code::TargetMissed, message).key(&target.key).at_mark(mark));
        }
        Outcome { met: self.met, findings: self.findings.0 }
    }
}
