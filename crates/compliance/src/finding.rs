//! What a check has to say, and where.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use trainmark_mllog::{Event, Record, Timestamp};
use trainmark_rules::{Code, Level};

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    pub code: Code,
    pub level: Level,
    pub message: String,
    /// The file concerned, where that is not the thing being checked.
    pub path: Option<PathBuf>,
    pub line: Option<u64>,
    pub key: Option<String>,
    /// The text of the record, shortened.
    pub record: Option<String>,
    /// How many records have this fault. The line is that of the first.
    pub count: u64,
}

impl Finding {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        let (level, message) = (code.level(), message.into());
        Self { code, level, message, path: None, line: None, key: None, record: None, count: 1 }
    }

    #[must_use]
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Lowers an error to a warning where the log leaves room for doubt.
    #[must_use]
    pub fn warning_if(self, doubtful: bool) -> Self {
        if doubtful { self.level(Level::Warning) } else { self }
    }

    #[must_use]
    pub fn key(self, key: &str) -> Self {
        Self { key: Some(key.to_owned()), ..self }
    }

    #[must_use]
    pub fn path(self, path: &Path) -> Self {
        Self { path: Some(path.to_owned()), ..self }
    }

    #[must_use]
    pub fn line(self, line: u64) -> Self {
        Self { line: Some(line), ..self }
    }

    pub(crate) fn at(self, record: &Record) -> Self {
        Self { record: Some(shorten(&record.text, RECORD_CHARS)), ..self.line(record.line) }
    }

    pub(crate) fn at_mark(self, mark: &Mark) -> Self {
        Self { record: Some(mark.text.clone()), ..self.line(mark.line) }
    }
}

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
pub(crate) struct Findings(pub Vec<Finding>);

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

    pub fn add(&mut self, code: Code, key: Option<&str>, first: impl FnOnce() -> Finding) {
        match self.0.iter_mut().find(|known| known.code == code && known.key.as_deref() == key) {
            Some(known) => known.count += 1,
            None => self.0.push(Finding { key: key.map(str::to_owned), ..first() }),
        }
    }
}

const RECORD_CHARS: usize = 400;

/// A logged value, short enough for a message.
pub(crate) fn brief(value: &impl Display) -> String {
    shorten(&value.to_string(), 80)
}

fn shorten(text: &str, chars: usize) -> String {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
