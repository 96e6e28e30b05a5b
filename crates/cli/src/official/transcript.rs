//! The files that the official tools write as they go.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use trainmark_compliance::Finding;
use trainmark_report::terminal::{one_line, printable};
use trainmark_results::SetReport;
use trainmark_rules::Level;

use crate::console::{CannotRun, Outcome, print, say};
use crate::output::write_file;

/// Lines of the form `LEVEL - text`, for standard error and for the end of the tool's log file.
pub struct Transcript {
    path: PathBuf,
    file: File,
    /// Whether everything but errors is left out.
    is_quiet: bool,
    text: String,
}

/// A tool's last line. Scripts look for those of the official tools, so they are kept to the letter.
pub struct LastLine<'a> {
    pub success: &'a str,
    pub failure: &'a str,
}

impl Transcript {
    pub fn open(path: &Path, is_quiet: bool) -> Result<Self, CannotRun> {
        let opened = File::options().create(true).append(true).open(path);
        let file = opened.map_err(CannotRun::file("write", path))?;
        Ok(Self { path: path.to_owned(), file, is_quiet, text: String::new() })
    }

    pub fn info(&mut self, text: &str) {
        self.line("INFO", text);
    }

    fn line(&mut self, level: &str, text: &str) {
        let line = format!("{level} - {}", printable(text));
        say(&line);
        self.text += &format!("{line}\n");
    }

    /// Where the official verdict is a pass, the audit's errors are shown as warnings.
    pub fn findings(&mut self, findings: &[Finding], subject: &Path, passes: bool) {
        for finding in findings {
            let level = match finding.level {
                Level::Error if !passes => "ERROR",
                _ if self.is_quiet => continue,
                Level::Error | Level::Warning => "WARNING",
                Level::Note => "INFO",
            };
            self.line(level, &one_line(finding, subject));
        }
    }

    pub fn finish(mut self, passes: bool, last_line: LastLine) -> Outcome {
        if passes {
            self.info(last_line.success);
        } else {
            self.line("ERROR", last_line.failure);
        }
        self.file.write_all(self.text.as_bytes()).map_err(CannotRun::file("write", &self.path))?;
        print(&format!("** Logging output also at {}\n", self.path.display()))?;
        Ok(passes.into())
    }
}

/// Records the RCP test's factor.
///
/// The official tools replace a file that is there, but it may hold a review committee's ruling.
/// So here it stays, and a finding says if it differs.
pub fn write_scaling(set: &SetReport) -> Result<(), CannotRun> {
    let path = set.path.join("scaling.json");
    if let Some(factor) = set.rcp.as_ref().and_then(|rcp| rcp.scaling_factor())
        && !path.exists()
        && !set.is_nested
    {
        write_file(&path, format!(r#"{{"scaling_factor": {factor}}}"#).as_bytes())?;
    }
    Ok(())
}
