//! What a check has to say, and where.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use trainmark_mllog::{Event, Record, Timestamp};
use trainmark_rules::{Code, Level};

/// How much of a record a finding quotes.
const RECORD_CHARS: usize = 400;
/// How much of a value a message quotes.
const VALUE_CHARS: usize = 80;

/// One fault or remark, with its place.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// Its kind, which has a meaning and a remedy.
    pub code: Code,
    /// How serious it is here, which may be milder than the code's usual level.
    pub level: Level,
    /// What was expected and what was found.
    pub message: String,
    /// The file concerned, where that is not the thing being checked.
    pub path: Option<PathBuf>,
    /// The line of the file, from 1.
    pub line: Option<u64>,
    /// The key of the log or the field of the description concerned.
    pub key: Option<String>,
    /// The text of the record, shortened.
    pub record: Option<String>,
    /// How many records have this fault. The line is that of the first.
    pub count: u64,
}

impl Finding {
    /// A finding at the code's usual level, with no place yet.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            level: code.level(),
            message: message.into(),
            path: None,
            line: None,
            key: None,
            record: None,
            count: 1,
        }
    }

    /// Sets the level.
    #[must_use]
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Lowers an error to a warning where the log leaves room for doubt.
    #[must_use]
    pub fn warning_if(self, doubtful: bool) -> Self {
        if doubtful { self.level(Level::Warning) } else { self }
    }

    /// Sets the key.
    #[must_use]
    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }

    /// Sets the path.
    #[must_use]
    pub fn path(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    /// Sets the line.
    #[must_use]
    pub fn line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Whether it is about how the log was captured, and so takes nothing from the run itself.
    pub(crate) fn is_about_capture(&self) -> bool {
        matches!(self.code, Code::CaptureWrapped | Code::CaptureTrailing | Code::CaptureJoined)
    }

    pub(crate) fn at(self, record: &Record) -> Self {
        Self { record: Some(shorten(&record.text, RECORD_CHARS)), ..self.line(record.line) }
    }

    pub(crate) fn at_mark(self, mark: &Mark) -> Self {
        Self { record: Some(mark.text.clone()), ..self.line(mark.line) }
    }
}

/// Whether any of the findings is an error.
pub fn has_errors(findings: &[Finding]) -> bool {
    findings.iter().any(|finding| finding.level == Level::Error)
}

/// A record that a later finding may point back to.
#[derive(Clone, Debug)]
pub(crate) struct Mark {
    pub line: u64,
    pub time: Timestamp,
    text: String,
}

impl Mark {
    pub fn new(record: &Record, event: &Event) -> Self {
        Self { line: record.line, time: event.time, text: shorten(&record.text, RECORD_CHARS) }
    }
}

/// Keeps the first finding of each code and key, and counts the rest.
#[derive(Default)]
pub(crate) struct Findings {
    list: Vec<Finding>,
    /// Where in the list each code and key stands.
    places: HashMap<(Code, Option<String>), usize>,
}

impl Findings {
    /// Adds a finding about a record. The message is only put together for the first.
    pub fn add_at(
        &mut self,
        code: Code,
        key: Option<&str>,
        record: &Record,
        message: impl FnOnce() -> String,
    ) {
        self.add(code, key, || Finding::new(code, message()).at(record));
    }

    /// Adds the finding that `first` makes, or counts it if its code and key are known.
    pub fn add(&mut self, code: Code, key: Option<&str>, first: impl FnOnce() -> Finding) {
        let key = key.map(str::to_owned);
        match self.places.entry((code, key.clone())) {
            Entry::Occupied(place) => self.list[*place.get()].count += 1,
            Entry::Vacant(place) => {
                place.insert(self.list.len());
                self.list.push(Finding { key, ..first() });
            }
        }
    }

    /// Adds a finding that is made only once.
    pub fn push(&mut self, finding: Finding) {
        self.list.push(finding);
    }

    pub fn has(&self, code: Code) -> bool {
        self.list.iter().any(|finding| finding.code == code)
    }

    pub fn into_vec(self) -> Vec<Finding> {
        self.list
    }
}

/// A logged value, short enough for a message.
pub(crate) fn brief(value: &impl Display) -> String {
    shorten(&value.to_string(), VALUE_CHARS)
}

fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
