//! `check`.

use clap::Args;
use trainmark_report::{json, terminal};
use trainmark_results::judge;

use super::subject::Subject;
use crate::console::{CannotRun, Outcome, print, print_json};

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
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    pub fn execute(self) -> Outcome {
        let mut options = self.subject.options()?;
        options.bypass_rcp = self.rcp_bypass;
        options.bypass_seeds = self.seed_checker_bypass;
        options.warnings_fail = self.werror;
        let (mut judgement, refusals) = judge(&self.subject.paths, &options);
        if self.werror {
            judgement.treat_warnings_as_errors();
        }
        if self.json {
            print_json(&json::check(&judgement))?;
        } else {
            print(&terminal::check(&judgement))?;
        }
        CannotRun::if_any(refusals)?;
        Ok(judgement.passes().into())
    }
}
