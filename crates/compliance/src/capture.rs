//! Faults in how a log was written or captured, as opposed to what it says.

use trainmark_mllog::{Dialect, Fault, JsonError, Record, Value, Wrapping};
use trainmark_rules::Code;

use crate::finding::{Finding, Findings, brief};
use crate::report::Official;

pub(crate) struct Capture {
    dialect: Dialect,
    findings: Findings,
    /// An unfinished record, until it is known whether it is the last.
    unfinished: Option<Record>,
    official: Official,
}

impl Capture {
    pub fn new(dialect: Dialect, wrapping: Option<Wrapping>) -> Self {
        let wrapped = wrapping.map(|wrapping| {
            let message = format!(
                "the log is {wrapping}, which the official tools cannot read; `trainmark clean` converts it"
            );
            Finding::new(Code::CaptureWrapped, message)
        });
        let findings = Findings(wrapped.into_iter().collect());
        Self { dialect, findings, unfinished: None, official: Official::Pass }
    }

    pub fn observe(&mut self, record: &Record) {
        if let Some(earlier) = self.unfinished.take() {
            self.malformed(&earlier, &Fault::Json(JsonError::Unfinished));
        }
        self.official = self.official.max(official_reading(record, self.dialect));
        match &record.fault {
            Some(Fault::Json(JsonError::Unfinished)) => self.unfinished = Some(record.clone()),
            Some(fault) => self.malformed(record, fault),
            None => {}
        }
        if record.shadowed {
            self.findings.add_at(Code::CaptureJoined, None, record, || {
                let lost = record
                    .event
                    .as_ref()
                    .map_or(String::new(), |event| format!(" (`{}`)", brief(&event.key)));
                format!(
                    "two records share this line and the official tools lose the first{lost}; \
                     `trainmark clean` separates them"
                )
            });
        } else if !record.trailing.is_empty() {
            self.findings.add_at(Code::CaptureTrailing, None, record, || {
                let what = match record.trailing.starts_with('\x1b') {
                    true => "an ANSI colour code".to_owned(),
                    false => format!("other text, {},", brief(&Value::from(&*record.trailing))),
                };
                format!(
                    "{what} follows the record, so the official tools cannot parse it; \
                     `trainmark clean` removes it"
                )
            });
        }
    }

    fn malformed(&mut self, record: &Record, fault: &Fault) {
        self.findings.add_at(Code::MalformedRecord, None, record, || {
            format!("cannot read the record: {fault}")
        });
    }

    /// The findings, and what the official parser makes of the records that it was shown.
    pub fn finish(mut self) -> (Vec<Finding>, Official) {
        if let Some(last) = self.unfinished {
            let message =
                format!("the log ends mid-record at line {}, so the run is incomplete", last.line);
            self.findings.0.push(Finding::new(Code::Truncated, message).at(&last));
        }
        (self.findings.0, self.official)
    }
}

pub(crate) fn official_reading(record: &Record, dialect: Dialect) -> Official {
    match &record.fault {
        _ if !record.trailing.is_empty() => Official::Fail,
        None => Official::Pass,
        // The parser of round 0.6 takes any JSON, and the checker skips what has no value.
        Some(Fault::Null | Fault::NotAnObject | Fault::MissingField(_))
            if dialect == Dialect::Legacy =>
        {
            Official::Pass
        }
        Some(Fault::NotAnObject | Fault::MissingField(_) | Fault::TimeIsNotANumber) => {
            Official::Crash
        }
        Some(_) => Official::Fail,
    }
}
