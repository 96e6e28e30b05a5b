//! `rcp build`.

use std::path::PathBuf;

use clap::Args;
use trainmark_report::json;
use trainmark_results::{Options, build_rcps, judge};
use trainmark_rules::Ruleset;
use trainmark_trials::Record;

use super::limit_threads;
use crate::console::{Answer, CannotRun, Outcome, print, say, write_new_file};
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
        limit_threads();
        let mut options = Options::default();
        options.ruleset = self.ruleset;
        // A campaign with spare runs scores only some of them, but every one is a reference run.
        let all_runs = |path: &PathBuf| {
            Record::read(path).map(|record| {
                record.map_or_else(
                    || vec![path.clone()],
                    |record| record.converged_logs().map(Into::into).collect(),
                )
            })
        };
        let paths = self.paths.iter().map(all_runs).collect::<Result<Vec<_>, _>>()?.concat();
        let (judgement, refusals) = judge(&paths, &options);
        CannotRun::if_any(refusals)?;
        CannotRun::if_any(judgement.findings.iter().map(|finding| &finding.message).collect())?;
        for (run, reason) in
            judgement.all_logs().filter_map(|run| Some((run, run.minutes.as_ref().err()?)))
        {
            say(format!("warning: {} is left out: {reason}", run.path.display()));
        }
        let points = build_rcps(judgement.all_logs()).map_err(CannotRun::new)?;
        let text = format!("{:#}\n", json::rcp_file(&points));
        self.out.map_or_else(|| print(&text), |path| write_new_file(&path, &text))?;
        Ok(Answer::Yes)
    }
}
