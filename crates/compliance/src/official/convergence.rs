//! Reads a run as the official RCP checker does: it picks records by searching their text.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Fault, Record, Value};
use trainmark_rules::{Definition, Division, Facts, Ruleset, Target};

/// The work that stands for a run that did not converge.
pub const UNCONVERGED: f64 = 1e9;

/// What the official RCP checker reads from one run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Convergence {
    /// The last benchmark that the log names.
    pub benchmark: Option<String>,
    /// The last batch size that the log gives.
    pub batch_size: Option<Value>,
    /// Epochs or samples at a successful stop, or the line at which the official tool crashes.
    pub work: Result<Option<f64>, u64>,
    /// The same for BERT, when read from `train_samples`.
    pub work_by_train_samples: Result<Option<f64>, u64>,
    /// Whether there are evaluations, and all give `epoch_num` as 1.
    pub epoch_is_always_one: bool,
}

impl Default for Convergence {
    fn default() -> Self {
        Self {
            benchmark: None,
            batch_size: None,
            work: Ok(None),
            work_by_train_samples: Ok(None),
            epoch_is_always_one: false,
        }
    }
}

pub(super) struct ConvergenceReader {
    ruleset: &'static Ruleset,
    result: Convergence,
    by_evaluation: Option<f64>,
    by_train_samples: Option<f64>,
    /// Set where a benchmark's metrics come in separate records.
    split_target: Option<Target>,
    metrics_by_work: BTreeMap<u64, BTreeMap<String, f64>>,
    other_epoch_seen: bool,
}

impl ConvergenceReader {
    pub fn new(ruleset: &'static Ruleset) -> Self {
        Self {
            ruleset,
            result: Convergence::default(),
            by_evaluation: None,
            by_train_samples: None,
            split_target: None,
            metrics_by_work: BTreeMap::new(),
            other_epoch_seen: false,
        }
    }

    /// `is_parsable` is false where the official tool would choke on what follows the record.
    pub fn observe(&mut self, record: &Record, is_parsable: bool) {
        if let Some(definition) = self.ruleset.definition() {
            return self.observe_custom(definition, record);
        }
        let mentions = |word| record.text.contains(word) || record.trailing.contains(word);
        let event = if is_parsable { record.event.as_ref() } else { None };
        let has_value = record.fault != Some(Fault::MissingField("value"));
        let value = if has_value { event.map(|event| &event.value) } else { None };

        if mentions("global_batch_size") {
            self.result.batch_size = value.cloned();
            self.crash_unless(value.is_some(), record);
        }
        if mentions("submission_benchmark") {
            self.set_benchmark(value.and_then(Value::as_str));
            self.crash_unless(value.is_some(), record);
        }
        if (mentions("eval_accuracy") || mentions("eval_error"))
            && event.and_then(|event| self.read_evaluation(event)).is_none()
        {
            settle(&mut self.result.work, Err(record.line));
        }
        if mentions("train_samples") {
            self.by_train_samples = value.and_then(Value::as_f64);
            if value.is_none() {
                settle(&mut self.result.work_by_train_samples, Err(record.line));
            }
        }
        if mentions("run_stop") && event.is_none_or(|event| event.key == "run_stop") {
            match event.and_then(|event| event.metadata.get("status")) {
                Some(status) => self.stop(status.as_str() == Some("success"), record),
                None => self.crash_unless(false, record),
            }
        }
    }

    fn crash_unless(&mut self, is_readable: bool, record: &Record) {
        if !is_readable {
            settle(&mut self.result.work, Err(record.line));
            settle(&mut self.result.work_by_train_samples, Err(record.line));
        }
    }

    /// A run that succeeds before any work is known crashes the tool.
    fn stop(&mut self, succeeded: bool, record: &Record) {
        let outcome = |latest: Option<f64>| match latest {
            _ if !succeeded => Ok(None),
            Some(work) => Ok(Some(work)),
            None => Err(record.line),
        };
        let by_evaluation = outcome(self.work_by_evaluation());
        settle(&mut self.result.work, by_evaluation);
        settle(&mut self.result.work_by_train_samples, outcome(self.by_train_samples));
    }

    /// The work of a user's own benchmark is that of its last evaluation on the clock.
    fn observe_custom(&mut self, definition: &Definition, record: &Record) {
        let (Some(work_key), Some(event)) = (&definition.work, &record.event) else { return };
        if event.key == "eval_accuracy" {
            let work = event.metadata.get(work_key).and_then(Value::as_f64);
            self.by_evaluation = work.filter(|work| work.is_finite());
        } else if event.key == "run_stop" {
            let status = event.metadata.get("status");
            if status.is_none_or(|status| status.as_str() == Some("success")) {
                self.result.work = Ok(self.by_evaluation);
            }
        }
    }

    fn set_benchmark(&mut self, benchmark: Option<&str>) {
        if self.result.benchmark.as_deref() != benchmark {
            self.result.benchmark = benchmark.map(str::to_owned);
            let target = self.ruleset.rules(Some(Division::Closed), benchmark, |_| None).target;
            self.split_target = target.filter(|target| target.one_record_per_metric);
        }
    }

    fn read_evaluation(&mut self, event: &Event) -> Option<()> {
        if let Some(target) = &self.split_target {
            let work = event.metadata.get(&target.progress)?.as_f64()?;
            let metric = event.metadata.get("metric")?.as_str()?.to_owned();
            self.metrics_by_work
                .entry(work.to_bits())
                .or_default()
                .insert(metric, event.value.as_f64()?);
            return Some(());
        }
        let facts = self.result.benchmark.as_deref().and_then(Facts::of);
        let work = event.metadata.get(facts.map_or("epoch_num", |facts| &facts.work))?.as_f64()?;
        // Going through decimal rounds as Python does.
        self.by_evaluation =
            if work.fract() == 0.0 { Some(work) } else { format!("{work:.3}").parse().ok() };
        self.other_epoch_seen |= work != 1.0;
        self.result.epoch_is_always_one = !self.other_epoch_seen;
        Some(())
    }

    fn work_by_evaluation(&self) -> Option<f64> {
        let Some(target) = &self.split_target else { return self.by_evaluation };
        let mut passing = Vec::new();
        'evaluations: for (&work, metrics) in &self.metrics_by_work {
            for (name, range) in &target.metrics {
                let value = *metrics.get(name)?;
                let goal = range.threshold()?;
                let is_met = if range.lower_is_better() { value <= goal } else { value >= goal };
                if !is_met {
                    continue 'evaluations;
                }
            }
            passing.push(f64::from_bits(work));
        }
        passing.into_iter().min_by(f64::total_cmp)
    }

    pub fn finish(self) -> Convergence {
        self.result
    }
}

/// Takes the new outcome, unless the tool has crashed already.
fn settle(work: &mut Result<Option<f64>, u64>, outcome: Result<Option<f64>, u64>) {
    if work.is_ok() {
        *work = outcome;
    }
}
