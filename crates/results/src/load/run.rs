//! One log, read and checked.

use std::io;
use std::path::{Path, PathBuf};

use trainmark_compliance::{LogReport, check_log, infer_ruleset, ruleset_in_path};
use trainmark_mllog::{Log, Value};
use trainmark_rules::{Definition, Ruleset};

use super::files::{has_result_name, name_of, open_log};

/// A log with everything that the checks of its set need, so that they never read it again.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LoadedRun {
    /// The log's file.
    pub path: PathBuf,
    /// The verdicts on the log alone.
    pub report: LogReport,
}

impl LoadedRun {
    /// Checks a file or a pipe (`-` is standard input). Without a ruleset, one is inferred.
    pub fn read(path: &Path, ruleset: Option<&'static Ruleset>) -> io::Result<Self> {
        let is_stdin = path == Path::new("-");
        let mut log =
            if is_stdin { Log::from_stream(io::stdin().lock())? } else { Log::open(path)? };
        if let Some(ruleset) = ruleset {
            return Ok(Self { path: path.to_owned(), report: check_log(&mut log, ruleset)? });
        }
        let from_path = if is_stdin { None } else { ruleset_in_path(path) };
        let inferred = infer_ruleset(&mut log, from_path.as_ref())?;
        let mut report = check_log(&mut log, inferred.ruleset)?;
        let logged_ruleset = report.run.setting("trainmark_ruleset").and_then(Value::as_str);
        if logged_ruleset == Some(Definition::RULESET_NAME) {
            let cause = "it is of a benchmark of your own, so give its definition with --define";
            return Err(io::Error::other(cause));
        }
        report.findings.push(inferred.note());
        Ok(Self { path: path.to_owned(), report })
    }

    /// Checks a file of a folder. If it cannot be read, that is the run's finding.
    pub(super) fn in_folder(path: PathBuf, ruleset: &'static Ruleset) -> Self {
        let report = open_log(&path).and_then(|mut log| check_log(&mut log, ruleset));
        let report = report.unwrap_or_else(|error| LogReport::unreadable(ruleset, &error));
        Self { path, report }
    }

    /// The time to train, or why the run does not count.
    pub fn minutes(&self) -> Result<f64, String> {
        self.report.minutes().ok_or_else(|| match self.report.failure() {
            Some(finding) => finding.message.clone(),
            None => "it has no time".to_owned(),
        })
    }

    /// The log's benchmark, or that of the definition that judged it.
    pub fn benchmark(&self) -> Option<&str> {
        match self.report.ruleset.definition() {
            Some(definition) => Some(&definition.name),
            None => self.report.run.benchmark(),
        }
    }

    /// Says so if the log has seeds, and this is not among them.
    pub fn other_seed_than(&self, given: u64) -> Option<String> {
        let run = &self.report.run;
        let first = run.setting("seed")?.to_integer()?;
        let given = i128::from(given);
        if first == given || run.seeds.iter().any(|seed| seed.value == given) {
            return None;
        }
        Some(format!("{} logs the seed {first}, but was given {given}", self.name()))
    }

    pub(crate) fn name(&self) -> String {
        name_of(&self.path)
    }

    pub(crate) fn has_result_name(&self) -> bool {
        has_result_name(&self.path)
    }
}
