//! The first reading of a log: what it says of itself, which decides the rules for the second.

use std::collections::BTreeMap;
use std::io;

use trainmark_mllog::{Dialect, Event, Log, Record, Timestamp, Value};
use trainmark_rules::{Division, Rules, Ruleset};

/// Bounds on the settings that are remembered, so that no log can fill memory with them.
const MAX_SETTINGS: usize = 512;
const MAX_SETTING_BYTES: usize = 4096;
/// Keys that choose rules or qualify a score are remembered whatever came before them.
const DECISIVE_KEYS: [&str; 7] = [
    "submission_benchmark",
    "submission_division",
    "opt_name",
    "scheduler_type",
    "trainmark_irregularity",
    "trainmark_preset_kind",
    "trainmark_ruleset",
];

/// Which records are taken into account.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum View {
    Whole,
    /// Those that the official tools see.
    Official,
}

impl View {
    pub fn scan(
        self,
        log: &mut Log,
        dialect: Dialect,
        mut visit: impl FnMut(&Record),
    ) -> io::Result<()> {
        match self {
            Self::Whole => log.scan(dialect, visit),
            Self::Official if log.wrapping().is_some() => Ok(()),
            Self::Official => log.scan(dialect, |record| {
                if !record.shadowed {
                    visit(record);
                }
            }),
        }
    }
}

/// The first value logged under a key.
#[derive(Clone, Debug)]
pub struct Setting {
    /// The value.
    pub value: Value,
    /// The line of its record.
    pub line: u64,
}

/// Where a further run begins.
#[derive(Clone, Copy)]
pub(crate) struct Boundary {
    /// How many records precede it.
    pub index: u64,
    pub line: u64,
}

#[derive(Default)]
pub(crate) struct Outline {
    pub records: u64,
    pub settings: BTreeMap<String, Setting>,
    pub started: Option<Timestamp>,
    pub later_runs: Vec<Boundary>,
    forgot_some: bool,
    stopped: bool,
    /// The first record since the last sign of training that could be a new run's.
    opening: Option<Boundary>,
    reinitialised: bool,
}

impl Outline {
    pub fn read(log: &mut Log, dialect: Dialect, view: View) -> io::Result<Self> {
        let mut outline = Self::default();
        view.scan(log, dialect, |record| {
            if let Some(event) = &record.event {
                outline.remember(record, event);
                outline.follow_runs(record, event);
            }
            outline.records += 1;
        })?;
        Ok(outline)
    }

    /// Reads the log in whichever line format it has.
    pub fn sniff(log: &mut Log) -> io::Result<(Self, Dialect)> {
        let outline = Self::read(log, Dialect::Json, View::Whole)?;
        if outline.records == 0 {
            let legacy = Self::read(log, Dialect::Legacy, View::Whole)?;
            if !legacy.settings.is_empty() {
                return Ok((legacy, Dialect::Legacy));
            }
        }
        Ok((outline, Dialect::Json))
    }

    fn remember(&mut self, record: &Record, event: &Event) {
        let fits = self.settings.len() < MAX_SETTINGS && record.text.len() <= MAX_SETTING_BYTES;
        if self.settings.contains_key(&event.key) {
            return;
        }
        if fits || DECISIVE_KEYS.contains(&&*event.key) {
            let setting = Setting { value: event.value.clone(), line: record.line };
            self.settings.insert(event.key.clone(), setting);
        } else {
            self.forgot_some = true;
        }
    }

    /// Many ranks may each log `run_start`. It begins a new run only after a stop, or
    /// after an `init_start` that is stamped later than the run before began.
    fn follow_runs(&mut self, record: &Record, event: &Event) {
        let here = Boundary { index: self.records, line: record.line };
        match (&*event.key, self.started) {
            ("run_start", started) => {
                if started.is_some() && (self.stopped || self.reinitialised) {
                    self.later_runs.push(self.opening.unwrap_or(here));
                }
                self.started = Some(event.time);
                self.stopped = false;
                self.reinitialised = false;
                self.opening = None;
            }
            ("run_stop", Some(_)) => {
                self.stopped = true;
                self.opening = None;
            }
            ("block_start" | "epoch_start" | "eval_accuracy", _) => {
                self.reinitialised = false;
                self.opening = None;
            }
            (key, Some(started)) => {
                self.reinitialised |=
                    key == "init_start" && event.time.seconds_since(started) > 0.0;
                let opens = matches!(key, "cache_clear" | "init_start")
                    || (self.stopped && (key == "seed" || key.starts_with("submission_")));
                if opens {
                    self.opening.get_or_insert(here);
                }
            }
            _ => {}
        }
    }

    /// Whether the key is certainly not in the log.
    pub fn lacks(&self, key: &str) -> bool {
        !self.forgot_some && !self.settings.contains_key(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.settings.get(key)?.value.as_str()
    }

    /// The benchmark's name as the rules would spell it. Reference logs have hyphens and capitals.
    pub fn meant_benchmark(&self) -> String {
        meant_benchmark(self.text("submission_benchmark").unwrap_or_default())
    }

    pub fn batch_size(&self) -> Option<f64> {
        self.settings.get("global_batch_size")?.value.as_f64()
    }

    pub fn division(&self) -> Option<Division> {
        Division::named(self.text("submission_division")?)
    }

    /// The rules that the official checker picks for this log.
    pub fn rules(&self, ruleset: &Ruleset) -> Rules {
        ruleset.rules(self.division(), self.text("submission_benchmark"), |key| self.text(key))
    }
}

pub(crate) fn meant_benchmark(logged: &str) -> String {
    logged.trim().to_lowercase().replace('-', "_")
}

/// A record's event, unless the rules skip it, as those of round 0.6 do with one that has no value.
pub(crate) fn event_in(record: &Record, dialect: Dialect) -> Option<&Event> {
    if record.fault.is_some() && dialect == Dialect::Legacy {
        return None;
    }
    record.event.as_ref()
}

pub(crate) fn dialect_of(ruleset: &Ruleset) -> Dialect {
    if ruleset.legacy_format { Dialect::Legacy } else { Dialect::Json }
}
