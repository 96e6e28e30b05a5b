//! Faults in how a log was written or captured, as opposed to what it says.

use trainmark_mllog::{Fault, JsonError, Record, Value, Wrapping};
use trainmark_rules::Code;

use crate::finding::{Finding, Findings, brief};

const UNFINISHED: Fault = Fault::Json(JsonError::Unfinished);

pub(crate) struct Capture {
    findings: Findings,
    /// An unfinished record, until it is known whether it is the last.
    unfinished: Option<Record>,
}

impl Capture {
    pub fn new(wrapping: Option<Wrapping>) -> Self {
        let mut findings = Findings::default();
        if let Some(wrapping) = wrapping {
            let message = format!(
                "the log is {wrapping}, which the official tools cannot read; \
                 `trainmark clean` converts it"
            );
            findings.push(Finding::new(Code::CaptureWrapped, message));
        }
        Self { findings, unfinished: None }
    }

    pub fn observe(&mut self, record: &Record) {
        if let Some(earlier) = self.unfinished.take() {
            self.report_malformed(&earlier, &UNFINISHED);
        }
        match &record.fault {
            Some(UNFINISHED) => self.unfinished = Some(record.clone()),
            Some(fault) => self.report_malformed(record, fault),
            None => {}
        }
        if record.shadowed {
            self.findings.add_at(Code::CaptureJoined, None, record, || describe_joined(record));
        } else if !record.trailing.is_empty() {
            self.findings.add_at(Code::CaptureTrailing, None, record, || describe_trailing(record));
        }
    }

    fn report_malformed(&mut self, record: &Record, fault: &Fault) {
        self.findings.add_at(Code::MalformedRecord, None, record, || {
            format!("cannot read the record: {fault}")
        });
    }

    pub fn finish(mut self) -> Vec<Finding> {
        if let Some(last) = self.unfinished {
            let message =
                format!("the log ends mid-record at line {}, so the run is incomplete", last.line);
            self.findings.push(Finding::new(Code::Truncated, message).at(&last));
        }
        self.findings.into_vec()
    }
}

fn describe_joined(record: &Record) -> String {
    let lost = match &record.event {
        Some(event) => format!(" (`{}`)", brief(&event.key)),
        None => String::new(),
    };
    format!(
        "two records share this line and the official tools lose the first{lost}; \
         `trainmark clean` separates them"
    )
}

fn describe_trailing(record: &Record) -> String {
    let what = if record.trailing.starts_with('\x1b') {
        "an ANSI colour code".to_owned()
    } else {
        format!("other text, {},", brief(&Value::from(record.trailing.as_str())))
    };
    format!(
        "{what} follows the record, so the official tools cannot parse it; \
         `trainmark clean` removes it"
    )
}
