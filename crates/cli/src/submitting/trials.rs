//! `trials`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use clap::Args;
use trainmark_report::json::{self, CampaignEnd};
use trainmark_report::terminal;
use trainmark_rules::{Definition, Facts, Ruleset};
use trainmark_submission::{Description, Request};
use trainmark_trials::{Campaign, Plan};

use super::package;
use super::planned_set::PlannedSet;
use crate::console::{Answer, CannotRun, Outcome, catch_interrupts, print, print_json};
use crate::options::{TrainerOptions, parse_seconds};
use crate::rules_choice::RulesChoice;
use crate::trainer::Trainer;

const ALL: &str = "all";

const EXAMPLES: &str = "Examples:
  trainmark trials dlrm --out runs/dlrm
  trainmark trials bert --out runs/bert -- srun ./run_and_time.sh --seed {seed}
  trainmark trials my_llm --define my_llm.toml --out runs/my_llm -- python train.py";

pub fn help() -> String {
    let paragraphs = [
        #[cfg(feature = "train")]
        crate::training::benchmarks_help(),
        EXAMPLES.to_owned(),
    ];
    paragraphs.join("\n\n")
}

#[derive(Args)]
pub struct Trials {
    /// A benchmark, or `all` for the four of round 1.0, in folders of their names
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
    #[command(flatten)]
    rules: RulesChoice,
    /// Then write a submission to DIR/<org>, as `package` does
    #[arg(long, value_name = "DIR", requires_all = ["org", "system"], conflicts_with = "define")]
    package: Option<PathBuf>,
    /// Make every check, print what would run, and stop
    #[arg(long)]
    dry_run: bool,
    /// Print the scores as JSON
    #[arg(long, conflicts_with = "dry_run")]
    json: bool,
    /// Also show the model's size, the kernels, the seeds, the phases and the convergence check
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    options: TrainerOptions,
    /// Another trainer. It gets the seed as SEED and in place of {seed}; its output is the log
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

impl Trials {
    pub fn execute(self) -> Outcome {
        let stated_ruleset = self.rules.ruleset()?;
        let mut sets = Vec::new();
        for trainer in self.trainers(stated_ruleset)? {
            let is_suite = self.benchmark == ALL;
            let folder =
                if is_suite { self.out.join(&trainer.benchmark) } else { self.out.clone() };
            sets.push(PlannedSet { plan: self.plan(&trainer), trainer, folder });
        }
        let packaging = self.packaging(&sets)?;
        for set in &sets {
            Campaign::check(&set.folder, &set.plan)?;
            if let Some(request) = &packaging {
                let division = set.trainer.preflight.as_ref().map(|preflight| preflight.division);
                request.check_plan(&set.plan, division)?;
            }
        }
        for set in &sets {
            set.warn_if_too_few_runs();
        }
        if self.dry_run {
            for set in &sets {
                set.describe()?;
            }
            return Ok(Answer::Yes);
        }

        // All are opened first, so that a refusal does not come hours into the suite.
        let mut campaigns = Vec::new();
        for set in &sets {
            campaigns.push(Campaign::open(&set.folder, set.plan.clone())?);
        }
        let interrupt = catch_interrupts()?;
        let mut ends = Vec::new();
        for (set, campaign) in sets.iter().zip(campaigns) {
            let end = set.run(campaign, &interrupt)?;
            self.show(&end)?;
            ends.push(end);
            if !ends.iter().all(CampaignEnd::is_scored) && interrupt.load(Ordering::Relaxed) {
                break;
            }
        }
        let mut packaging = if ends.iter().all(CampaignEnd::is_scored) { packaging } else { None };
        if let Some(request) = &mut packaging {
            request.ruleset = stated_ruleset;
        }
        self.conclude(&ends, packaging.as_ref())
    }

    fn show(&self, end: &CampaignEnd) -> Result<(), CannotRun> {
        match &end.set {
            Ok(set) if !self.json => {
                let sets = [set].into_iter();
                let summary = if self.verbose {
                    terminal::summary(sets)
                } else {
                    terminal::summary_at_a_glance(sets)
                };
                print(&format!("\n{summary}"))
            }
            _ => Ok(()),
        }
    }

    /// Writes the package, if there is to be one, and gives the answer.
    fn conclude(&self, ends: &[CampaignEnd], packaging: Option<&Request>) -> Outcome {
        let package = packaging.map(package::write).transpose()?;
        if self.json {
            print_json(&json::trials(ends, package.as_ref()))?;
        } else if let Some(report) = &package {
            package::print_standing(report)?;
        }
        let all_scored = ends.iter().all(CampaignEnd::is_scored);
        Ok((all_scored && package.is_none_or(|report| report.passes())).into())
    }

    fn trainers(&self, ruleset: Option<&'static Ruleset>) -> Result<Vec<Trainer>, CannotRun> {
        if let Some((program, arguments)) = self.command.split_first() {
            return Ok(vec![self.outside_trainer(program, arguments, ruleset)?]);
        }
        if ruleset.and_then(Ruleset::definition).is_some() {
            let cause = "--define needs the command that trains your benchmark";
            return Err(CannotRun::new(cause).remedy("give it after `--`"));
        }
        let mut trainers = self.own_trainers(ruleset)?;
        for trainer in &mut trainers {
            trainer.ruleset = ruleset.or(trainer.ruleset);
        }
        Ok(trainers)
    }

    #[cfg(feature = "train")]
    fn own_trainers(&self, ruleset: Option<&'static Ruleset>) -> Result<Vec<Trainer>, CannotRun> {
        let named = if self.benchmark == ALL { None } else { Some(self.benchmark.as_str()) };
        crate::training::trainers(
            named,
            &self.options,
            ruleset,
            self.seed,
            self.verbose || self.dry_run,
        )
    }

    #[cfg(not(feature = "train"))]
    fn own_trainers(&self, _: Option<&'static Ruleset>) -> Result<Vec<Trainer>, CannotRun> {
        Err(CannotRun::new("this build does not train").remedy("give a trainer after `--`"))
    }

    fn outside_trainer(
        &self,
        program: &str,
        arguments: &[String],
        ruleset: Option<&'static Ruleset>,
    ) -> Result<Trainer, CannotRun> {
        self.check_benchmark_name(ruleset.and_then(Ruleset::definition))?;
        if let Some(option) = self.options.training_arguments().first() {
            let cause = format!("{} is an option of trainmark's own trainer", option.display());
            return Err(CannotRun::new(cause).remedy("put your trainer's options after `--`"));
        }
        if which::which(program).is_err() {
            let cause = if program.contains('/') && Path::new(program).is_file() {
                format!("cannot run `{program}`: Permission denied, as it is not executable")
            } else {
                format!("cannot run `{program}`: there is no such program")
            };
            return Err(CannotRun::new(cause).remedy("check the command after `--`"));
        }
        Ok(Trainer {
            benchmark: self.benchmark.clone(),
            program: program.into(),
            arguments: arguments.iter().map(OsString::from).collect(),
            ruleset,
            preflight: None,
        })
    }

    fn check_benchmark_name(&self, definition: Option<&Definition>) -> Result<(), CannotRun> {
        let name = &self.benchmark;
        match definition {
            Some(definition) if definition.name != *name => {
                let cause = format!("the definition is of `{}`, not `{name}`", definition.name);
                Err(CannotRun::new(cause).remedy("use the same name in both places"))
            }
            None if Facts::of(name).is_none() => {
                let cause = format!(
                    "a command trains one benchmark, and the rules have none named `{name}`"
                );
                let remedy = "`trainmark rules` lists them; for one of your own, add --define FILE";
                Err(CannotRun::new(cause).remedy(remedy))
            }
            _ => Ok(()),
        }
    }

    fn plan(&self, trainer: &Trainer) -> Plan {
        let mut plan = Plan::default();
        plan.benchmark.clone_from(&trainer.benchmark);
        plan.runs = self.runs.map_or(trainer.facts().runs, usize::from);
        plan.first_seed = self.seed;
        plan.command = trainer.words();
        plan.before.clone_from(&self.before);
        plan.time_limit_seconds = self.time_limit;
        plan.silence_limit_seconds = self.silence_limit;
        match &trainer.preflight {
            Some(preflight) => {
                plan.settings = Some(preflight.settings.clone());
                plan.resources = Some(preflight.resources.clone());
            }
            None => {
                plan.directory =
                    std::env::current_dir().ok().map(|path| path.display().to_string());
            }
        }
        match trainer.ruleset.and_then(Ruleset::definition) {
            Some(definition) => plan.definition = Some(definition.to_string()),
            None => plan.ruleset = trainer.ruleset.map(|ruleset| ruleset.name.to_owned()),
        }
        plan
    }

    /// What `--package` asks for.
    fn packaging(&self, sets: &[PlannedSet]) -> Result<Option<Request>, CannotRun> {
        let TrainerOptions { org, system, system_file, .. } = &self.options;
        let (Some(out), Some(org), Some(system)) = (&self.package, org, system) else {
            return Ok(None);
        };
        let mut request = Request::default();
        request.runs = sets.iter().map(|set| set.folder.clone()).collect();
        request.organisation.clone_from(org);
        request.system.clone_from(system);
        request.out.clone_from(out);
        if let Some(path) = system_file {
            request.description = Some(Description::read(path)?);
        }
        request.check_names()?;
        Ok(Some(request))
    }
}
