//! `check`.

use clap::{Args, ValueEnum};
use trainmark_report::{ci, json, terminal};
use trainmark_results::{Judgement, NothingToCheck, judge};
use trainmark_rules::Code;

use super::lookup::parse_code;
use super::subject::Subject;
use crate::console::{CannotRun, Outcome, print, print_json, print_plain, say};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    subject: Subject,
    /// Let a failed RCP test pass, as the official flag does
    #[arg(long)]
    rcp_bypass: bool,
    /// Skip the check of seeds, as the official flag does
    #[arg(long)]
    seed_checker_bypass: bool,
    /// Treat every warning as an error, and give the official verdict of --werror
    #[arg(long)]
    werror: bool,
    /// Leave out the warnings and notes with this code; may be repeated. Errors stay
    #[arg(long, value_name = "CODE", value_delimiter = ',', value_parser = parse_code)]
    ignore: Vec<Code>,
    /// Show every finding and every verdict, also of many sets
    #[arg(long, short)]
    verbose: bool,
    /// Print a report for a CI system or a pull request
    #[arg(long, conflicts_with = "json")]
    format: Option<Format>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Markdown,
    Junit,
    Github,
}

impl Check {
    pub fn execute(self) -> Outcome {
        let mut options = self.subject.options()?;
        options.bypass_rcp = self.rcp_bypass;
        options.bypass_seeds = self.seed_checker_bypass;
        // A repeated key is all that the official checker warns of.
        options.warnings_fail = self.werror && !self.ignore.contains(&Code::KeyRepeated);
        let (mut judgement, refusals) = judge(&self.subject.paths, &options);
        for code in judgement.ignore(&self.ignore) {
            say(format!(
                "note: some findings of {} are errors, which --ignore leaves",
                code.name()
            ));
        }
        if self.werror {
            judgement.treat_warnings_as_errors();
        }
        self.report(&judgement, &refusals)?;
        CannotRun::if_any(refusals)?;
        Ok(judgement.passes().into())
    }

    fn report(&self, judgement: &Judgement, refusals: &[NothingToCheck]) -> Result<(), CannotRun> {
        let has_many_sets = judgement.all_sets().count() > 1;
        match self.format {
            Some(Format::Markdown) => print_plain(&ci::markdown(judgement, refusals)),
            Some(Format::Junit) => print_plain(&ci::junit(judgement, refusals)),
            Some(Format::Github) => print_plain(&ci::github(judgement, refusals)),
            None if self.json => print_json(&json::check(judgement)),
            None if has_many_sets && !self.verbose => {
                print(&terminal::check_at_a_glance(judgement, refusals))
            }
            None => print(&terminal::check(judgement)),
        }
    }
}
