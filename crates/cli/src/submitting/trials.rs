//! `trials`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use trainmark_report::terminal;
use trainmark_results::{Options, judge_folder};
use trainmark_rules::{Code, Facts, Level, Ruleset};
use trainmark_submission::Request;
use trainmark_trials::{Campaign, Ending, Errors, Plan, Trial};

use super::package;
use crate::console::{Answer, CannotRun, Outcome, catch_interrupts, print, say};
use crate::judging::parse_ruleset;
use crate::options::TrainerOptions;

const ALL: &str = "all";
const SEED_PLACEHOLDER: &str = "{seed}";

#[derive(Args)]
pub struct Trials {
    /// A benchmark, or `all` for each that trainmark trains, in folders of their names
    #[arg(value_name = "BENCH")]
    benchmark: String,
    /// The folder for result_<i>.txt, the ledger and the log of every attempt
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// With more than a score needs, the consecutive runs with the median score count [default: what it needs]
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u16).range(1..))]
    runs: Option<u16>,
    /// Seeds count up from it [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// A shell command to run before each trial, such as one that drops caches
    #[arg(long, value_name = "COMMAND")]
    before: Option<String>,
    /// Fail a trial that takes longer: seconds, or such as 90m or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    time_limit: Option<f64>,
    /// Fail a trial whose log does not grow for so long
    #[arg(long, value_name = "TIME", value_parser = parse_seconds)]
    silence_limit: Option<f64>,
    /// The round to check the logs against [default: inferred]
    #[arg(long, value_parser = parse_ruleset)]
    ruleset: Option<&'static Ruleset>,
    /// Then write a submission to DIR/<org>, as `package` does
    #[arg(long, value_name = "DIR", requires_all = ["org", "system"])]
    package: Option<PathBuf>,
    /// Make every check, print what would run, and stop
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    options: TrainerOptions,
    /// Another trainer. It gets the seed as SEED and in place of {seed}; its output is the log
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

fn parse_seconds(text: &str) -> Result<f64, String> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86400.0)];
    let with_unit =
        units.into_iter().find_map(|(unit, seconds)| Some((text.strip_suffix(unit)?, seconds)));
    let (number, unit) = with_unit.unwrap_or((text, 1.0));
    (number.parse::<f64>().ok().map(|number| number * unit))
        .filter(|seconds| seconds.is_finite() && *seconds > 0.0)
        .ok_or_else(|| "expected a positive number, followed by s, m, h, d or nothing".to_owned())
}

/// One benchmark's command, known to be able to start.
pub struct Trainer {
    pub benchmark: String,
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
    /// Only trainmark's own trainer has these.
    pub settings: Option<String>,
    pub ruleset: Option<&'static Ruleset>,
    pub is_open: bool,
    pub briefing: Vec<String>,
}

impl Trainer {
    fn command(&self, seed: u64) -> Command {
        let (mut command, seed) = (Command::new(&self.program), seed.to_string());
        if self.settings.is_some() {
            command.args(&self.arguments).arg(seed);
        } else {
            command.args(
                self.arguments
                    .iter()
                    .map(|word| word.to_string_lossy().replace(SEED_PLACEHOLDER, &seed)),
            );
        }
        command
    }

    /// Leaves out where trainmark lies, which may change between two invocations.
    fn words(&self) -> Vec<String> {
        let is_own = self.settings.is_some();
        let program = if is_own { Path::new("trainmark") } else { &self.program };
        let words =
            [program.as_os_str()].into_iter().chain(self.arguments.iter().map(OsString::as_os_str));
        words
            .map(|word| word.to_string_lossy().into_owned())
            .chain(is_own.then(|| SEED_PLACEHOLDER.to_owned()))
            .collect()
    }
}

impl Trials {
    pub fn execute(self) -> Outcome {
        let trainers = self.trainers()?;
        let folders: Vec<_> = (trainers.iter())
            .map(|trainer| {
                if self.benchmark == ALL {
                    self.out.join(&trainer.benchmark)
                } else {
                    self.out.clone()
                }
            })
            .collect();
        let TrainerOptions { org, system, system_file, .. } = &self.options;
        let request = (self.package.as_ref().zip(org.as_deref().zip(system.as_deref())))
            .map(|(out, (org, system))| {
                package::request(folders.clone(), [org, system], out, system_file.as_deref())
            })
            .transpose()?;
        for (trainer, folder) in trainers.iter().zip(&folders) {
            Campaign::check(folder, &self.plan(trainer))?;
            request.as_ref().map(|request| self.check_packaging(trainer, request)).transpose()?;
        }
        if self.dry_run {
            for trainer in &trainers {
                trainer.briefing.iter().for_each(say);
                print(
                    &trainer.settings.clone().unwrap_or_else(|| format!("{:?}\n", trainer.words())),
                )?;
            }
            return Ok(Answer::Yes);
        }
        // All are opened first, so that a refusal does not come hours into the suite.
        let open =
            |(trainer, folder): (&Trainer, &PathBuf)| Campaign::open(folder, self.plan(trainer));
        let campaigns = trainers.iter().zip(&folders).map(open).collect::<Result<Vec<_>, _>>()?;
        let (interrupt, mut all_scored) = (catch_interrupts()?, true);
        for ((trainer, folder), campaign) in trainers.iter().zip(&folders).zip(campaigns) {
            all_scored &= self.run(trainer, folder, campaign, &interrupt)?;
            if !all_scored && interrupt.load(Ordering::Relaxed) {
                break;
            }
        }
        match request.filter(|_| all_scored) {
            Some(mut request) => {
                request.ruleset = self.ruleset;
                package::write(&request)
            }
            None => Ok(all_scored.into()),
        }
    }

    fn trainers(&self) -> Result<Vec<Trainer>, CannotRun> {
        let Some((program, arguments)) = self.command.split_first() else {
            #[cfg(feature = "train")]
            return crate::training::trainers(
                Some(&*self.benchmark).filter(|&name| name != ALL),
                &self.options,
                self.seed,
            );
            #[cfg(not(feature = "train"))]
            return Err(
                CannotRun::new("this build does not train").remedy("give a trainer after `--`")
            );
        };
        if Facts::of(&self.benchmark).is_none() {
            let cause = format!(
                "a command trains one benchmark, and the rules have none named `{}`",
                self.benchmark
            );
            return Err(CannotRun::new(cause).remedy("`trainmark rules` lists them"));
        }
        if let Some(option) = self.options.training_arguments().first() {
            let cause = format!("{} is an option of trainmark's own trainer", option.display());
            return Err(CannotRun::new(cause).remedy("put your trainer's options after `--`"));
        }
        let search =
            std::env::var_os("PATH").filter(|_| !program.contains('/')).unwrap_or_default();
        if !std::env::split_paths(&search).any(|folder| folder.join(program).is_file()) {
            return Err(CannotRun::new(format!(
                "cannot run `{program}`: there is no such program"
            ))
            .remedy("check the command after `--`"));
        }
        let (benchmark, arguments) =
            (self.benchmark.clone(), arguments.iter().map(OsString::from).collect());
        Ok(vec![Trainer {
            benchmark,
            program: program.into(),
            arguments,
            settings: None,
            ruleset: None,
            is_open: false,
            briefing: Vec::new(),
        }])
    }

    /// Refuses now what `package` would refuse after the runs.
    fn check_packaging(&self, trainer: &Trainer, request: &Request) -> Result<(), CannotRun> {
        let needed = Facts::of(&trainer.benchmark).map_or(0, |facts| facts.runs);
        if self.plan(trainer).runs < needed {
            return Err(CannotRun::new(format!(
                "a package needs {needed} runs of {}",
                trainer.benchmark
            ))
            .remedy("leave out --runs"));
        }
        let described =
            request.description.as_ref().and_then(|description| description.get("division"));
        if trainer.is_open
            && described.is_some_and(|division| division.eq_ignore_ascii_case("closed"))
        {
            return Err(CannotRun::new(
                "these runs will be of the open division, but the system description says closed",
            )
            .remedy("write `open` there"));
        }
        Ok(())
    }

    fn plan(&self, trainer: &Trainer) -> Plan {
        let mut plan = Plan::default();
        plan.benchmark.clone_from(&trainer.benchmark);
        plan.runs = self
            .runs
            .map_or(Facts::of(&trainer.benchmark).map_or(0, |facts| facts.runs), usize::from);
        (plan.first_seed, plan.command) = (self.seed, trainer.words());
        (plan.settings, plan.before) = (trainer.settings.clone(), self.before.clone());
        plan.directory = std::env::current_dir()
            .ok()
            .filter(|_| trainer.settings.is_none())
            .map(|path| path.display().to_string());
        plan.ruleset = self.ruleset.or(trainer.ruleset).map(|ruleset| ruleset.name.to_owned());
        (plan.time_limit_seconds, plan.silence_limit_seconds) =
            (self.time_limit, self.silence_limit);
        plan
    }

    /// Whether the set ends with a valid score.
    fn run(
        &self,
        trainer: &Trainer,
        folder: &Path,
        mut campaign: Campaign,
        interrupt: &AtomicBool,
    ) -> Result<bool, CannotRun> {
        trainer.briefing.iter().for_each(say);
        let runs = self.plan(trainer).runs;
        let report = |trial: &Trial| {
            let result = match &trial.minutes {
                Ok(minutes) => format!("{:.3} s", minutes * 60.0),
                Err(reason) => format!("failed: {reason} ({})", trial.log.display()),
            };
            let earlier = if trial.is_resumed { " (made earlier)" } else { "" };
            say(format!(
                "run {} of {runs}, seed {}{earlier}: {result}",
                trial.index + 1,
                trial.seed
            ));
        };
        let errors = if trainer.settings.is_some() { Errors::Shown } else { Errors::ToLog };
        match campaign.run(|seed| trainer.command(seed), errors, interrupt, report)? {
            Ending::Complete => return judge(folder, self.ruleset.or(trainer.ruleset)),
            Ending::Hopeless(reason) => say(format!("no score: {reason}")),
            _ => say("no score: interrupted; repeat the command to resume"),
        }
        Ok(false)
    }
}

fn judge(folder: &Path, ruleset: Option<&'static Ruleset>) -> Result<bool, CannotRun> {
    let mut options = Options::default();
    options.ruleset = ruleset;
    let set = judge_folder(folder, &options);
    print(&terminal::summary([&set].into_iter()))?;
    // Too few runs were asked for on purpose, and the score says that it is provisional.
    let passes = set
        .findings
        .iter()
        .all(|finding| finding.level != Level::Error || finding.code == Code::RunCount);
    let good = set.runs.iter().filter(|run| run.passes()).count();
    print(&format!("check: {good} of {} logs pass ruleset {}\n", set.runs.len(), set.ruleset))?;
    Ok(passes && set.score.minutes.is_some())
}
