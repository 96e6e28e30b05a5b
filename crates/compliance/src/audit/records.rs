//! The fields that the official checker never reads, and the pairing of intervals.

use trainmark_mllog::{Event, EventType, Record};
use trainmark_rules::Code;

use crate::finding::{Finding, Findings, brief};

/// The intervals that repeat within a run.
const INTERVALS: [&str; 3] = ["block", "epoch", "eval"];

#[derive(Default)]
pub(super) struct Records {
    pairings: [Pairing; INTERVALS.len()],
}

#[derive(Default)]
struct Pairing {
    starts: u64,
    stops: u64,
    is_open: bool,
}

impl Pairing {
    /// A run may stop inside its last interval.
    fn is_even(&self) -> bool {
        self.starts == self.stops || (self.is_open && self.starts == self.stops + 1)
    }
}

impl Records {
    pub fn observe(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        let expected = EventType::of_key(&event.key);
        let interval = event.key.strip_suffix("_start").or(event.key.strip_suffix("_stop"));
        let index = INTERVALS.iter().position(|&name| Some(name) == interval);
        if let Some(index) = index {
            let pairing = &mut self.pairings[index];
            pairing.is_open = expected == EventType::IntervalStart;
            if pairing.is_open {
                pairing.starts += 1;
            } else {
                pairing.stops += 1;
            }
        }

        // A key such as `warmup_start` may well be a plain value.
        let is_interval = index.is_some() || matches!(interval, Some("run" | "init"));
        let type_suits = event.event_type == Some(expected)
            || (event.event_type == Some(EventType::PointInTime) && !is_interval);
        if !type_suits {
            findings.add_at(Code::RecordUnusual, None, record, || {
                format!(
                    "`{}`: expected the `event_type` {}, found {}",
                    brief(&event.key),
                    expected.name(),
                    event.event_type.map_or("none that is known", EventType::name)
                )
            });
        } else if !event.has_namespace {
            findings.add_at(Code::RecordUnusual, None, record, || {
                "the record has no `namespace`".to_owned()
            });
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (name, pairing) in INTERVALS.iter().zip(&self.pairings) {
            if !pairing.is_even() {
                let Pairing { starts, stops, .. } = pairing;
                let message =
                    format!("there are {starts} `{name}_start` records and {stops} `{name}_stop`");
                let finding = Finding::new(Code::IntervalUnpaired, message);
                findings.push(finding.key(&format!("{name}_start")));
            }
        }
        findings
    }
}
