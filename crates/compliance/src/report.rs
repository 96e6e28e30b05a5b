//! The verdicts on one log.

use std::io;

use trainmark_rules::{Code, Level, Ruleset};

use crate::Run;
use crate::finding::{Finding, has_errors};

/// What the official compliance checker does with a log, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Official {
    /// It accepts the log.
    Pass,
    /// It rejects the log.
    Fail,
    /// It dies, and takes the package checker or the summarizer with it.
    Crash,
}

/// Everything that is known about one log.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LogReport {
    /// The rules that it was judged by.
    pub ruleset: &'static Ruleset,
    /// The official checker's verdict.
    pub official: Official,
    /// Whether the official checker warns, and so would fail the log under `--werror`.
    pub official_warns: bool,
    /// Errors first, each level in file order.
    pub findings: Vec<Finding>,
    /// The run, from all of the log's records.
    pub run: Run,
    /// Present if the official tools see less of the log than there is.
    pub(crate) official_run: Option<Run>,
}

impl LogReport {
    /// The report on a log that could not be read.
    pub fn unreadable(ruleset: &'static Ruleset, error: &io::Error) -> Self {
        Self {
            ruleset,
            official: Official::Crash,
            official_warns: false,
            findings: vec![Finding::new(Code::Unreadable, format!("cannot read the log: {error}"))],
            run: Run::default(),
            official_run: None,
        }
    }

    /// Whether the log passes both the official checker and the audit.
    pub fn passes(&self) -> bool {
        self.official == Official::Pass && !has_errors(&self.findings)
    }

    /// The run as the official tools see it.
    pub fn official_run(&self) -> &Run {
        self.official_run.as_ref().unwrap_or(&self.run)
    }

    /// The first error in the run itself, as opposed to how its log was captured.
    pub fn failure(&self) -> Option<&Finding> {
        let mut errors = self.findings.iter().filter(|finding| finding.level == Level::Error);
        errors.find(|finding| !finding.is_about_capture())
    }

    /// The time to train, if the run counts.
    pub fn minutes(&self) -> Option<f64> {
        if self.failure().is_some() {
            return None;
        }
        Some(self.run.span?.minutes())
    }
}
