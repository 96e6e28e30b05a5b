//! `trials`.

use std::path::PathBuf;
use std::process::Command;

use clap::Args;
use trainmark_report::terminal;
use trainmark_results::{Options, judge_folder};
use trainmark_rules::{Code, Facts, Level};
use trainmark_trials::{Campaign, Ending, Error, Trial};

use super::options::RunOptions;
use super::{announce, catch_interrupts};
use crate::console::{Answer, CannotRun, Outcome, print, say};

#[derive(Args)]
pub struct Trials {
    #[command(flatten)]
    options: RunOptions,
    /// The folder for result_<i>.txt; it must hold no runs yet
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// With more than a score needs, the consecutive runs with the median score count [default: what it needs]
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// Make every check, print the configuration, and stop
    #[arg(long)]
    dry_run: bool,
}

impl From<Error> for CannotRun {
    fn from(error: Error) -> Self {
        let is_occupied = matches!(error, Error::Occupied(_));
        if is_occupied {
            Self::new(error).remedy("choose another --out, or remove that folder")
        } else {
            Self::new(error)
        }
    }
}

impl Trials {
    pub fn execute(self) -> Outcome {
        let briefing =
            self.options.benchmark.preflight(&self.options.request())?.briefing().clone();
        let facts = Facts::of(briefing.benchmark)
            .ok_or_else(|| CannotRun::new("the rules do not know this benchmark"))?;
        let runs = self.runs.map_or(facts.runs, usize::from);
        let campaign =
            Campaign::plan(&self.out, runs, [facts.runs, facts.dropped], self.options.seed)?;
        announce(&briefing);
        if self.dry_run {
            return print(&briefing.settings).map(|()| Answer::Yes);
        }

        let program = std::env::current_exe()
            .map_err(|error| CannotRun::new(format!("cannot find this program: {error}")))?;
        let seed_flag = if self.options.seed.is_some() { "--seed" } else { "--drawn-seed" };
        let command = |seed: u64| {
            let mut command = Command::new(&program);
            command.arg("run").args(self.options.to_arguments()).args([
                "--as-trial",
                seed_flag,
                &seed.to_string(),
            ]);
            command
        };
        let report = |trial: &Trial| {
            let result = trial
                .minutes
                .as_ref()
                .map_or_else(String::clone, |minutes| format!("{:.3} s", minutes * 60.0));
            say(format!("run {} of {runs}, seed {}: {result}", trial.index + 1, trial.seed));
        };
        match campaign.run(command, &*catch_interrupts()?, report)? {
            Ending::Complete => self.judge(briefing.ruleset),
            ending => {
                say(if ending == Ending::Interrupted {
                    "no score: interrupted"
                } else {
                    "no score: too many runs failed"
                });
                Ok(Answer::No)
            }
        }
    }

    fn judge(&self, ruleset: &'static trainmark_rules::Ruleset) -> Outcome {
        let mut options = Options::default();
        options.ruleset = Some(ruleset);
        let set = judge_folder(&self.out, &options);
        print(&terminal::summary([&set].into_iter()))?;
        // Too few runs were asked for on purpose, and the score says that it is provisional.
        let passes = set
            .findings
            .iter()
            .all(|finding| finding.level != Level::Error || finding.code == Code::RunCount);
        let good = set.runs.iter().filter(|run| run.passes()).count();
        print(&format!("check: {good} of {} logs pass ruleset {ruleset}\n", set.runs.len()))?;
        Ok((passes && set.score.minutes.is_some()).into())
    }
}
