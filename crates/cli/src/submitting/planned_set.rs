//! One benchmark's part of `trials`: what is said before its runs, during them and after.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;

use trainmark_report::json::CampaignEnd;
use trainmark_report::terminal;
use trainmark_results::{Options, SetReport, judge_folder};
use trainmark_trials::{Campaign, Ending, Errors, Plan, Trial};

use crate::console::{CannotRun, print_plain, say};
use crate::trainer::Trainer;

/// The runs of one benchmark.
pub struct PlannedSet {
    pub trainer: Trainer,
    pub folder: PathBuf,
    pub plan: Plan,
}

impl PlannedSet {
    pub fn warn_if_too_few_runs(&self) {
        let facts = self.trainer.facts();
        let Plan { benchmark, runs, .. } = &self.plan;
        let fewest = 2 * facts.dropped + 1;
        if *runs < fewest {
            say(format!(
                "warning: {benchmark} will have no score from {runs} runs: its score drops {} at \
                 each end, and so needs at least {fewest}",
                facts.dropped
            ));
        } else if *runs < facts.runs {
            say(format!(
                "note: the score of {benchmark} will be provisional, as the rules ask for {} runs",
                facts.runs
            ));
        }
    }

    fn brief(&self) {
        for line in self.trainer.briefing() {
            say(line);
        }
    }

    /// The output of `--dry-run`.
    pub fn describe(&self) -> Result<(), CannotRun> {
        self.brief();
        match &self.plan.settings {
            Some(settings) => print_plain(settings),
            None => print_plain(&format!("{:?}\n", self.plan.command)),
        }
    }

    /// Makes the runs, and judges them if all could be made.
    pub fn run(
        &self,
        mut campaign: Campaign,
        interrupt: &AtomicBool,
    ) -> Result<CampaignEnd, CannotRun> {
        self.brief();
        let errors = if self.trainer.is_own() { Errors::Shown } else { Errors::ToLog };
        let command = |seed| self.trainer.command(seed);
        let set = match campaign.run(command, errors, interrupt, |trial| self.report(trial))? {
            Ending::Complete => Ok(self.judge()),
            Ending::Hopeless(reason) => Err(reason),
            _ => Err("interrupted; repeat the command to resume".to_owned()),
        };
        if let Err(reason) = &set {
            say(format!("no score: {reason}"));
        }
        Ok(CampaignEnd { benchmark: self.plan.benchmark.clone(), folder: self.folder.clone(), set })
    }

    fn report(&self, trial: &Trial) {
        let result = match &trial.minutes {
            Ok(minutes) => terminal::time_to_train(*minutes),
            Err(reason) => format!("failed: {reason} ({})", trial.log.display()),
        };
        let earlier = if trial.is_resumed { " (made earlier)" } else { "" };
        let number = trial.index + 1;
        say(format!("run {number} of {}, seed {}{earlier}: {result}", self.plan.runs, trial.seed));
        if let Some(warning) = &trial.seed_warning {
            say(format!("warning: {warning}"));
        }
    }

    fn judge(&self) -> SetReport {
        let mut options = Options::default();
        options.ruleset = self.trainer.ruleset;
        judge_folder(&self.folder, &options)
    }
}
