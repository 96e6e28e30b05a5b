//! The throughput of one run, from whatever it printed: any trainer's log, or a probe's JSON.

use std::io::{self, Read, Seek};

use trainmark_mllog::{Dialect, Event, Reader, Timestamp, Value, open_text};
use trainmark_rules::Facts;

use crate::{BadProbes, is_probe_json, parse_probes};

/// The metadata in which an evaluation may count the work so far, the most exact first.
const WORK_KEYS: [&str; 4] = ["samples_count", "step_num", "epoch_num", "epoch_count"];

/// The JSON of a probe has a few kilobytes, and that of a long sweep a few hundred.
const MAX_JSON_BYTES: u64 = 16 << 20;

/// How much work a run did in a second.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Throughput {
    /// It is positive and finite. Of several probes, it is the geometric mean.
    pub per_second: f64,
    /// What is counted: `samples`, the key of a log, or `runs` if the log counts nothing.
    pub unit: &'static str,
    /// The benchmark or benchmarks that the output names. It may be empty.
    pub benchmark: String,
}

/// Why an output gives no throughput.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NoThroughput {
    /// It cannot be read.
    #[error("its output cannot be read: {0}")]
    Read(#[from] io::Error),
    /// It looks like JSON, but is no probe's.
    #[error("its output is of no use: {0}")]
    Probes(#[from] BadProbes),
    /// It has no record at all.
    #[error("it printed neither an MLLOG log nor the JSON of a probe")]
    Nothing,
    /// Its clock never starts, or never stops.
    #[error("its log has no `run_start` that is followed by a `run_stop`")]
    NoSpan,
    /// Its log says that it failed.
    #[error("its `run_stop` on line {line} has the status {status}")]
    Aborted {
        /// The line of the record.
        line: u64,
        /// The status.
        status: String,
    },
    /// Its clock stops no later than it starts.
    #[error("its `run_stop` on line {0} is no later than its `run_start`")]
    NoTime(u64),
}

impl Throughput {
    /// Reads a command's standard output. `work_key` is the metadata in which a log's evaluations
    /// count their work, if that is none of the usual ones.
    pub fn of_output(
        mut output: impl Read + Seek + Send,
        work_key: Option<&'static str>,
    ) -> Result<Self, NoThroughput> {
        let mut start = Vec::new();
        open_text(&mut output)?.0.take(MAX_JSON_BYTES).read_to_end(&mut start)?;
        let start = String::from_utf8_lossy(&start);
        if is_probe_json(&start) {
            return Self::of_probes(&start);
        }
        output.rewind()?;
        Self::of_log(open_text(output)?.0, work_key)
    }

    fn of_probes(text: &str) -> Result<Self, NoThroughput> {
        let probes = parse_probes(text)?;
        let sum_of_logs: f64 = probes.iter().map(|probe| probe.throughput().ln()).sum();
        let benchmarks: Vec<_> = probes.iter().map(|probe| probe.benchmark.as_str()).collect();
        Ok(Self {
            per_second: (sum_of_logs / probes.len() as f64).exp(),
            unit: "samples",
            benchmark: benchmarks.join(", "),
        })
    }

    fn of_log(text: impl Read, work_key: Option<&'static str>) -> Result<Self, NoThroughput> {
        let work_keys = work_key.into_iter().chain(WORK_KEYS);
        let mut run = Run { work: work_keys.map(|key| (key, None)).collect(), ..Run::default() };
        for record in Reader::new(text, Dialect::Json) {
            let record = record?;
            if let Some(event) = &record.event {
                run.observe(event, record.line)?;
            }
        }
        run.throughput()
    }
}

/// What a log has told so far. As for a score, the first `run_stop` ends the time.
#[derive(Default)]
struct Run {
    has_records: bool,
    benchmark: String,
    start: Option<Timestamp>,
    seconds: Option<f64>,
    /// Each key that may count the work, with its value at the last evaluation on the clock.
    work: Vec<(&'static str, Option<f64>)>,
    train_samples: Option<f64>,
    logged_throughput: Option<f64>,
}

impl Run {
    fn observe(&mut self, event: &Event, line: u64) -> Result<(), NoThroughput> {
        self.has_records = true;
        let is_stopped = self.seconds.is_some();
        match &*event.key {
            "submission_benchmark" => {
                self.benchmark = event.value.as_str().unwrap_or_default().to_owned();
            }
            "train_samples" => self.train_samples = event.value.as_f64(),
            "throughput" => self.logged_throughput = event.value.as_f64(),
            "run_start" if !is_stopped => self.start = Some(event.time),
            "eval_accuracy" if !is_stopped => {
                for (key, work) in &mut self.work {
                    *work = event.metadata.get(key).and_then(Value::as_f64);
                }
            }
            "run_stop" => self.stop(event, line)?,
            _ => {}
        }
        Ok(())
    }

    fn stop(&mut self, event: &Event, line: u64) -> Result<(), NoThroughput> {
        if let Some(status) = event.metadata.get("status")
            && status.as_str() != Some("success")
        {
            return Err(NoThroughput::Aborted { line, status: status.to_string() });
        }
        if self.seconds.is_none() {
            let seconds = event.time.seconds_since(self.start.ok_or(NoThroughput::NoSpan)?);
            if !is_positive(seconds) {
                return Err(NoThroughput::NoTime(line));
            }
            self.seconds = Some(seconds);
        }
        Ok(())
    }

    fn throughput(self) -> Result<Throughput, NoThroughput> {
        if !self.has_records {
            return Err(NoThroughput::Nothing);
        }
        let seconds = self.seconds.ok_or(NoThroughput::NoSpan)?;
        let facts = Facts::of(&self.benchmark);

        let mut candidates = Vec::new();
        if facts.is_some_and(|facts| facts.work_may_be_train_samples) {
            candidates.push(("samples", self.train_samples.map(|samples| samples / seconds)));
        }
        for (key, work) in self.work {
            let counted_from = facts.filter(|facts| facts.work == key);
            let at_start = counted_from.map_or(0.0, |facts| facts.work_at_start);
            candidates.push((key, work.map(|work| (work - at_start) / seconds)));
        }
        candidates.push(("throughput", self.logged_throughput));

        let usable = candidates.into_iter().find_map(|(unit, per_second)| {
            Some((unit, per_second.filter(|&per_second| is_positive(per_second))?))
        });
        let (unit, per_second) = usable.unwrap_or(("runs", 1.0 / seconds));
        Ok(Throughput { per_second, unit, benchmark: self.benchmark })
    }
}

fn is_positive(number: f64) -> bool {
    number.is_normal() && number > 0.0
}
