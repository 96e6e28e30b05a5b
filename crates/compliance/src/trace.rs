//! What tells one run from another, however its log was copied, cleaned or renamed.

use std::hash::{DefaultHasher, Hash, Hasher};

use trainmark_mllog::{Event, Timestamp, Value};

use crate::audit::is_evaluation;

/// Hashes of a run's course. They can be compared only within one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Trace {
    /// How many evaluations there are.
    pub evaluations: u64,
    /// The hash of their results.
    pub qualities: u64,
    /// The hash of the milliseconds between the start, each evaluation and the stop. Shifting the
    /// whole run in time leaves it as it is.
    pub intervals: u64,
}

#[derive(Default)]
pub(crate) struct TraceReader {
    evaluations: u64,
    qualities: DefaultHasher,
    intervals: DefaultHasher,
    previous: Option<Timestamp>,
}

impl TraceReader {
    pub fn observe(&mut self, event: &Event) {
        if is_evaluation(event) {
            self.evaluations += 1;
            match &event.value {
                Value::Float(quality) => quality.to_bits().hash(&mut self.qualities),
                other => other.to_string().hash(&mut self.qualities),
            }
        } else if event.key != "run_start" && event.key != "run_stop" {
            return;
        }
        if let Some(previous) = self.previous.replace(event.time) {
            let millis = (event.time.millis() - previous.millis()).round() as i64;
            millis.hash(&mut self.intervals);
        }
    }

    pub fn finish(self) -> Trace {
        Trace {
            evaluations: self.evaluations,
            qualities: self.qualities.finish(),
            intervals: self.intervals.finish(),
        }
    }
}
