//! `system` and `package`.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_compliance::Finding;
use trainmark_report::terminal;
use trainmark_results::PackageReport;
use trainmark_rules::{Division, Level, Ruleset};
use trainmark_submission::{Description, Request, package};

use crate::console::{Answer, CannotRun, Outcome, print, print_json, say};
use crate::output::write_new_file;
use crate::rules_choice::parse_ruleset;

#[derive(Args)]
pub struct System {
    /// The submitter
    #[arg(long, value_name = "NAME")]
    org: Option<String>,
    /// The system's name
    #[arg(long, visible_alias = "system", value_name = "NAME")]
    name: Option<String>,
    /// Describe the storage of this folder
    #[arg(long, value_name = "DIR", default_value = ".")]
    data: PathBuf,
    /// Write to this new file [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Accepted for scripts that ask every command for JSON; the output is JSON anyway
    #[arg(long, hide = true)]
    json: bool,
}

impl System {
    pub fn execute(self) -> Outcome {
        self.data.read_dir().map_err(CannotRun::file("read", &self.data))?;
        let mut description = Description::detect(&self.data);
        description.set("submitter", &self.org.unwrap_or_default());
        description.set("system_name", &self.name.unwrap_or_default());
        let json = description.to_json();
        match &self.out {
            Some(path) => write_new_file(path, &json)?,
            None => print_json(&serde_json::from_str(&json).map_err(CannotRun::new)?)?,
        }
        let unanswered = description.unanswered_fields().join(", ");
        say(format!("note: this describes one node; check it, and fill in {unanswered}"));
        Ok(Answer::Yes)
    }
}

#[derive(Args)]
pub struct Package {
    /// Folders of result_<i>.txt, or folders that hold such
    #[arg(required = true, value_name = "RUN_DIR")]
    runs: Vec<PathBuf>,
    /// The submitter, and the name of the package's folder
    #[arg(long, value_name = "NAME")]
    org: String,
    /// The system's name in file names
    #[arg(long, value_name = "NAME")]
    system: String,
    /// The package is DIR/<org>; files that are there already are never replaced
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The system description [default: that of this machine]
    #[arg(long, value_name = "FILE")]
    system_file: Option<PathBuf>,
    /// [default: the description's, or else the logs']
    #[arg(long, value_parser = ["closed", "open"])]
    division: Option<String>,
    /// The round [default: inferred]
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
    /// The trainer's source code, to be copied in
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// The name of the folder for that code [default: trainmark, or trainer]
    #[arg(long, value_name = "NAME")]
    implementation: Option<String>,
}

impl Package {
    pub fn execute(self) -> Outcome {
        let mut request = Request::default();
        request.runs = self.runs;
        request.organisation = self.org;
        request.system = self.system;
        request.out = self.out;
        if let Some(path) = &self.system_file {
            request.description = Some(Description::read(path)?);
        }
        request.division = self.division.as_deref().and_then(Division::named);
        request.ruleset = self.ruleset;
        request.source = self.source;
        request.implementation = self.implementation;
        let report = write(&request)?;
        print_standing(&report)?;
        Ok(report.passes().into())
    }
}

/// Writes the package, and says what was found in it.
pub fn write(request: &Request) -> Result<PackageReport, CannotRun> {
    let packaged = package(request)?;
    let report = &packaged.report;
    say_findings(&report.findings, &report.path);
    for set in &report.sets {
        say_findings(&set.findings, &set.path);
    }
    for task in &packaged.remaining {
        say(format!("warning: {task}"));
    }
    Ok(packaged.report)
}

pub fn print_standing(report: &PackageReport) -> Result<(), CannotRun> {
    print(&terminal::scores(report.sets.iter()))?;
    let verdict = if report.passes() { "passes" } else { "fails" };
    let path = terminal::printable(&report.path.to_string_lossy());
    print(&format!("{path}: the package {verdict} ruleset {}\n", report.ruleset))
}

fn say_findings(findings: &[Finding], subject: &Path) {
    for finding in findings.iter().filter(|finding| finding.level != Level::Note) {
        say(format!("{}: {}", finding.level.name(), terminal::one_line(finding, subject)));
    }
}
