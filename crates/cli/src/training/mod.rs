//! The commands that train.

mod data;
mod options;
mod probe;
mod progress;
mod ranks;
mod run;

use clap::Subcommand;
use trainmark_harness::{Briefing, Entry, Ranks, Refusal};

pub use self::ranks::share_usage_error;
pub use self::run::Run;
use crate::console::{CannotRun, Outcome};
use crate::options::TrainerOptions;
use crate::submitting::Trainer;

const BENCHMARKS: &[Entry] = &[
    Entry::of::<trainmark_bert::Bert>(),
    Entry::of::<trainmark_dlrm::Dlrm>(),
    Entry::of::<trainmark_rnnt::Rnnt>(),
    Entry::of::<trainmark_unet3d::Unet3d>(),
    #[cfg(feature = "toy")]
    Entry::of::<trainmark_toy::Toy>(),
];

#[derive(Subcommand)]
pub enum Command {
    /// Train one benchmark to its target, and write an MLLOG log
    #[command(after_help = "Example: trainmark run dlrm --log result_0.txt")]
    Run(Run),
    /// Time single updates of the reference architecture; never yields a score
    #[command(after_help = "Example: trainmark probe dlrm --threads 2")]
    Probe(probe::Probe),
    /// Prepare or verify a benchmark's data
    #[command(subcommand, after_help = "Example: trainmark data verify dlrm /datasets/criteo")]
    Data(data::Data),
}

impl Command {
    pub fn execute(self) -> Outcome {
        match self {
            Self::Run(command) => command.execute(),
            Self::Probe(command) => command.execute(),
            Self::Data(command) => command.execute(),
        }
    }
}

fn parse_benchmark(name: &str) -> Result<Entry, String> {
    let names: Vec<_> = BENCHMARKS.iter().map(|entry| entry.name).collect();
    BENCHMARKS
        .iter()
        .copied()
        .find(|entry| entry.name == name)
        .ok_or_else(|| format!("trainmark trains {}", names.join(", ")))
}

impl From<Refusal> for CannotRun {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.cause).remedy(refusal.remedy)
    }
}

fn resources(Briefing { kernels, threads, ranks, .. }: &Briefing) -> String {
    let each = if *ranks > 1 { format!(" in each of {ranks} ranks") } else { String::new() };
    format!("{kernels} kernels on {threads} threads{each}")
}

fn briefing_lines(briefing: &Briefing) -> Vec<String> {
    let Briefing { benchmark, preset, target, parameters, total_steps, .. } = briefing;
    let headline = format!(
        "{benchmark} {preset}, {} division: target {target} within {total_steps} steps; {parameters} parameters, \
         about {:.2} GB; {}",
        briefing.division.name(),
        briefing.memory_bytes / 1e9,
        resources(briefing)
    );
    let notes = briefing.notes.iter().map(|note| format!("note: {note}"));
    let warnings = briefing.warnings.iter().map(|warning| format!("warning: {warning}"));
    [headline].into_iter().chain(notes).chain(warnings).collect()
}

/// The commands with which `trials` starts one benchmark, or each, once it has passed preflight.
pub fn trainers(
    benchmark: Option<&str>,
    options: &TrainerOptions,
    first_seed: Option<u64>,
) -> Result<Vec<Trainer>, CannotRun> {
    if Ranks::launched() > 1 {
        return Err(CannotRun::new("`trials` was started once for each rank")
            .remedy("start it once, with the launcher after `--`: trials BENCH --out DIR -- mpirun run_and_time BENCH"));
    }
    let unknown =
        |cause| CannotRun::new(cause).remedy("name one of these, or give a trainer after `--`");
    let named = benchmark.map(parse_benchmark).transpose().map_err(unknown)?;
    let program = std::env::current_exe()
        .map_err(|error| CannotRun::new(format!("cannot find this program: {error}")))?;
    let trainer = |entry: &Entry| {
        let mut own = options.clone();
        // The suite keeps each benchmark's data in a folder of its name.
        own.data = own.data.map(|data| if named.is_some() { data } else { data.join(entry.name) });
        let briefing = entry.preflight(&options::request(&own, first_seed)?)?.briefing().clone();

        let arguments = [
            vec!["run".into(), entry.name.into()],
            own.training_arguments(),
            own.naming_arguments(),
            vec!["--as-trial".into(), "--seed".into()],
        ];
        Ok(Trainer {
            benchmark: entry.name.to_owned(),
            program: program.clone(),
            arguments: arguments.concat(),
            settings: Some(briefing.settings.clone()),
            ruleset: Some(briefing.ruleset),
            is_open: briefing.division == trainmark_rules::Division::Open,
            briefing: briefing_lines(&briefing),
        })
    };
    named.as_ref().map_or(BENCHMARKS, std::slice::from_ref).iter().map(trainer).collect()
}
