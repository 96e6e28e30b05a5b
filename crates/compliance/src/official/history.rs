//! What the engine remembers of earlier records: a few values for each key that has a rule.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Record, Timestamp, Value};

pub(super) struct KeyHistory {
    pub first: Value,
    pub first_line: u64,
    pub latest: Value,
    /// Ranks log at different times; NaN counts only if there is nothing else.
    pub earliest: Timestamp,
    count: u64,
}

pub(super) struct History {
    keys: BTreeMap<String, KeyHistory>,
    pub open_division: bool,
    pub evaluations_since_batch_size: u64,
}

impl History {
    pub fn new(open_division: bool) -> Self {
        Self { keys: BTreeMap::new(), open_division, evaluations_since_batch_size: 0 }
    }

    pub fn of(&self, key: &str) -> Option<&KeyHistory> {
        self.keys.get(key)
    }

    pub fn count(&self, key: &str) -> u64 {
        self.of(key).map_or(0, |history| history.count)
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        self.of(key)?.latest.as_f64()
    }

    pub fn record(&mut self, record: &Record, event: &Event) {
        match &*event.key {
            "global_batch_size" => self.evaluations_since_batch_size = 0,
            "eval_accuracy" => self.evaluations_since_batch_size += 1,
            _ => {}
        }
        let Some(history) = self.keys.get_mut(&event.key) else {
            let history = KeyHistory {
                first: event.value.clone(),
                first_line: record.line,
                latest: event.value.clone(),
                earliest: event.time,
                count: 1,
            };
            self.keys.insert(event.key.clone(), history);
            return;
        };
        history.count += 1;
        history.latest = event.value.clone();
        if event.time.ticks() < history.earliest.ticks() || history.earliest.ticks().is_nan() {
            history.earliest = event.time;
        }
    }
}
