//! The files that the official tools write as they go.

use std::fs::{File, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use trainmark_compliance::Finding;
use trainmark_report::terminal::{one_line, printable};
use trainmark_results::SetReport;
use trainmark_rules::Level;

use crate::console::{CannotRun, Outcome, print, say, write_file};

/// Lines of the form `LEVEL - text`, for standard error and for the end of the tool's log file.
pub struct Transcript {
    path: PathBuf,
    file: File,
    quiet: bool,
    text: String,
}

impl Transcript {
    pub fn open(path: &Path, quiet: bool) -> Result<Self, CannotRun> {
        let file = OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)
            .map_err(CannotRun::file("write", path))?;
        Ok(Self { path: path.to_owned(), file, quiet, text: String::new() })
    }

    pub fn line(&mut self, level: &str, text: &str) {
        let line = format!("{level} - {}", printable(text));
        say(&line);
        self.text += &format!("{line}\n");
    }

    /// Where the official verdict is a pass, the audit's errors are shown as warnings.
    pub fn findings(&mut self, findings: &[Finding], subject: &Path, passes: bool) {
        for finding in findings {
            match finding.level {
                Level::Error if !passes => self.line("ERROR", &one_line(finding, subject)),
                _ if self.quiet => {}
                Level::Note => self.line("INFO", &one_line(finding, subject)),
                _ => self.line("WARNING", &one_line(finding, subject)),
            }
        }
    }

    /// Scripts look for the official tools' last lines, so those are kept to the letter.
    pub fn finish(mut self, passes: bool, [success, failure]: [&str; 2]) -> Outcome {
        let (level, text) = if passes { ("INFO", success) } else { ("ERROR", failure) };
        self.line(level, text);
        self.file.write_all(self.text.as_bytes()).map_err(CannotRun::file("write", &self.path))?;
        print(&format!("** Logging output also at {}\n", self.path.display()))?;
        Ok(passes.into())
    }
}

/// Records the RCP test's factor. The official tools replace a file that is there, but it may hold
/// a review committee's ruling, so here it stays, and a finding says if it differs.
pub fn write_scaling(set: &SetReport) -> Result<(), CannotRun> {
    let path = set.path.join("scaling.json");
    match set.rcp.as_ref().and_then(|rcp| rcp.scaling_factor()) {
        Some(factor) if !path.exists() => {
            write_file(&path, Ok(format!("{{\"scaling_factor\": {factor}}}").into_bytes()))
        }
        _ => Ok(()),
    }
}
