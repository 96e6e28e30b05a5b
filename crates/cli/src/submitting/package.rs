//! `system` and `package`.

use std::path::{Path, PathBuf};

use clap::Args;
use trainmark_report::terminal;
use trainmark_rules::{Division, Level, Ruleset};
use trainmark_submission::{Description, Request, package};

use crate::console::{Answer, CannotRun, Outcome, print, say, write_new_file};
use crate::rules_choice::parse_ruleset;

/// What the rules want a real answer for.
const NEEDED_FIELDS: [&str; 10] = [
    "submitter",
    "division",
    "system_name",
    "host_memory_capacity",
    "host_storage_type",
    "host_storage_capacity",
    "accelerator_memory_configuration",
    "accelerator_memory_capacity",
    "framework",
    "other_software_stack",
];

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
    /// The output is always JSON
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
        self.out.map_or_else(|| print(&json), |path| write_new_file(&path, &json))?;
        let empty: Vec<_> =
            NEEDED_FIELDS.into_iter().filter(|field| description.get(field).is_none()).collect();
        say(format!("note: this describes one node; check it, and fill in {}", empty.join(", ")));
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

pub fn request(
    runs: Vec<PathBuf>,
    [org, system]: [&str; 2],
    out: &Path,
    description: Option<&Path>,
) -> Result<Request, trainmark_submission::Error> {
    let mut request = Request::default();
    (request.runs, request.out) = (runs, out.to_owned());
    (request.organisation, request.system) = (org.to_owned(), system.to_owned());
    request.description = description.map(Description::read).transpose()?;
    request.check_names().map(|()| request)
}

impl Package {
    pub fn execute(self) -> Outcome {
        let mut request =
            request(self.runs, [&self.org, &self.system], &self.out, self.system_file.as_deref())?;
        request.division = self.division.as_deref().and_then(Division::named);
        (request.ruleset, request.source, request.implementation) =
            (self.ruleset, self.source, self.implementation);
        write(&request)
    }
}

pub fn write(request: &Request) -> Outcome {
    let packaged = package(request)?;
    let report = &packaged.report;
    let of_sets =
        report.sets.iter().flat_map(|set| set.findings.iter().map(|finding| (finding, &set.path)));
    for (finding, path) in
        report.findings.iter().map(|finding| (finding, &report.path)).chain(of_sets)
    {
        if finding.level != Level::Note {
            say(format!("{}: {}", finding.level.name(), terminal::one_line(finding, path)));
        }
    }
    packaged.remaining.iter().for_each(|task| say(format!("warning: {task}")));
    let verdict = if report.passes() { "passes" } else { "fails" };
    let line =
        format!("{}: the package {verdict} ruleset {}", report.path.display(), report.ruleset);
    print(&format!("{}{}\n", terminal::scores(report.sets.iter()), terminal::printable(&line)))?;
    Ok(report.passes().into())
}
