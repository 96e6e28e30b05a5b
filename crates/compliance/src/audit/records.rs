//! The fields that the official checker never reads, and the pairing of intervals.

use trainmark_mllog::{Event, EventType, Record};
use trainmark_rules::Code;

use crate::finding::{Finding, Findings, brief};

const INTERVALS: [&str; 3] = ["block", "epoch", "eval"];

#[derive(Default)]
struct Pairing {
    starts: u64,
    stops: u64,
    ends_open: bool,
}

#[derive(Default)]
pub(super) struct Records([Pairing; INTERVALS.len()]);

impl Records {
    pub fn observe(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        let expected = EventType::of_key(&event.key);
        let interval = event
            .key
            .rsplit_once('_')
            .map(|(name, _)| name)
            .filter(|_| expected != EventType::PointInTime);
        if let Some(index) = INTERVALS.iter().position(|&name| Some(name) == interval) {
            let pairing = &mut self.0[index];
            pairing.ends_open = expected == EventType::IntervalStart;
            *(if pairing.ends_open { &mut pairing.starts } else { &mut pairing.stops }) += 1;
        }
        // A key such as `warmup_start` may well be a plain value.
        let is_interval = interval
            .is_some_and(|name| INTERVALS.contains(&name) || name == "run" || name == "init");
        let suits = event.event_type == Some(expected)
            || (event.event_type == Some(EventType::PointInTime) && !is_interval);
        if !suits || !event.has_namespace {
            findings.add_at(Code::RecordUnusual, None, record, || {
                match (suits, event.event_type) {
                    (true, _) => "the record has no `namespace`".to_owned(),
                    (false, found) => format!(
                        "`{}`: expected the `event_type` {}, found {}",
                        brief(&event.key),
                        expected.name(),
                        found.map_or("none that is known", EventType::name)
                    ),
                }
            });
        }
    }

    /// A run may stop inside its last interval.
    pub fn finish(self) -> impl Iterator<Item = Finding> {
        INTERVALS.into_iter().zip(self.0).filter_map(
            |(name, Pairing { starts, stops, ends_open })| {
                let message =
                    format!("there are {starts} `{name}_start` records and {stops} `{name}_stop`");
                (starts != stops && !(ends_open && starts == stops + 1)).then(|| {
                    Finding::new(Code::IntervalUnpaired, message).key(&format!("{name}_start"))
                })
            },
        )
    }
}
