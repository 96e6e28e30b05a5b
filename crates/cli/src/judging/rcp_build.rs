//! `rcp build`.

use std::path::PathBuf;

use clap::Args;
use trainmark_report::json;
use trainmark_results::{CheckedRun, Options, build_rcps, judge};
use trainmark_rules::Ruleset;
use trainmark_trials::Record;

use crate::console::{Answer, CannotRun, Outcome, print, say};
use crate::output::write_new_file;
use crate::rules_choice::parse_ruleset;

#[derive(Args)]
pub struct Build {
    /// Logs or folders of one benchmark: for each batch size, twice the runs that a score needs
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Write to this new file [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// The round [default: inferred]
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
}

impl Build {
    pub fn execute(self) -> Outcome {
        let mut options = Options::default();
        options.ruleset = self.ruleset;
        let (judgement, refusals) = judge(&self.logs()?, &options);
        CannotRun::if_any(refusals)?;
        CannotRun::if_any(judgement.findings.iter().map(|finding| &finding.message).collect())?;
        for run in judgement.all_logs() {
            warn_about(run);
        }
        let points = build_rcps(judgement.all_logs()).map_err(CannotRun::new)?;
        let text = json::to_text(&json::rcp_file(&points));
        match &self.out {
            Some(path) => write_new_file(path, &text)?,
            None => print(&text)?,
        }
        Ok(Answer::Yes)
    }

    /// A campaign with spare runs scores only some of them, but every one is a reference run.
    fn logs(&self) -> Result<Vec<PathBuf>, CannotRun> {
        let mut paths = Vec::new();
        for path in &self.paths {
            match Record::read(path)? {
                Some(record) => paths.extend(record.converged_logs().map(PathBuf::from)),
                None => paths.push(path.clone()),
            }
        }
        Ok(paths)
    }
}

fn warn_about(run: &CheckedRun) {
    let path = run.path.display();
    if let Err(reason) = &run.reference_work {
        say(format!("warning: {path} is left out: {reason}"));
    } else if let Err(fault) = &run.minutes {
        say(format!("warning: {path} is used, although it fails the check: {fault}"));
    }
}
