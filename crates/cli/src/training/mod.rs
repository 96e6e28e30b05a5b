//! The commands that train.

mod briefing;
mod data;
mod options;
mod probe;
mod progress;
mod ranks;
mod run;
mod sweep;

use std::ffi::OsString;
use std::sync::OnceLock;

use clap::Subcommand;
use trainmark_harness::{Benchmark, Entry, Ranks, Refusal};
use trainmark_rules::Ruleset;

pub use self::briefing::benchmarks_help;
use self::briefing::{briefing_lines, resources};
pub use self::ranks::share_usage_error;
pub use self::run::Run;
use crate::console::{CannotRun, Outcome};
use crate::options::TrainerOptions;
use crate::trainer::{Preflight, Trainer};

const BUILT_IN: &[Entry] = &[
    Entry::of::<trainmark_bert::Bert>(),
    Entry::of::<trainmark_dlrm::Dlrm>(),
    Entry::of::<trainmark_rnnt::Rnnt>(),
    Entry::of::<trainmark_unet3d::Unet3d>(),
    Entry::of::<trainmark_llama::Llama>(),
    #[cfg(feature = "toy")]
    Entry::of::<trainmark_toy::Toy>(),
];

/// `trials all` is the suite of round 1.0, with a program's own benchmarks. This one is of later rounds.
const NOT_IN_SUITE: &str = trainmark_llama::Llama::NAME;

/// It is a static because clap's parsers of values take no context.
static BENCHMARKS: OnceLock<Vec<Entry>> = OnceLock::new();

/// Adds a program's own benchmarks. Only the first call counts.
pub fn register(own: &[Entry]) {
    BENCHMARKS.get_or_init(|| {
        let mut all = BUILT_IN.to_vec();
        all.retain(|built_in| own.iter().all(|entry| entry.name != built_in.name));
        all.extend(own);
        all
    });
}

fn benchmarks() -> &'static [Entry] {
    BENCHMARKS.get().map_or(BUILT_IN, Vec::as_slice)
}

#[derive(Subcommand)]
pub enum Command {
    /// Train one benchmark to its target, and write an MLLOG log
    #[command(after_help = format!("{}\n\nExample: trainmark run dlrm --log result_0.txt", benchmarks_help()))]
    Run(Run),
    /// Qualify a machine by timing updates at the reference's width; never yields a score
    #[command(
        after_help = "Examples:\n  trainmark probe all --html machine.html\n  trainmark probe bert --fit --profile\n  trainmark probe dlrm --sweep threads=1,2,4"
    )]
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
    if let Some(entry) = benchmarks().iter().find(|entry| entry.name == name) {
        return Ok(*entry);
    }
    let names: Vec<_> = benchmarks().iter().map(|entry| entry.name).collect();
    Err(format!("trainmark trains {}", names.join(", ")))
}

impl From<Refusal> for CannotRun {
    fn from(refusal: Refusal) -> Self {
        Self::new(refusal.cause).remedy(refusal.remedy)
    }
}

/// The commands with which `trials` starts one benchmark, or each, once it has passed preflight.
pub fn trainers(
    benchmark: Option<&str>,
    options: &TrainerOptions,
    ruleset: Option<&'static Ruleset>,
    first_seed: Option<u64>,
    is_verbose: bool,
) -> Result<Vec<Trainer>, CannotRun> {
    if Ranks::launched() > 1 {
        let remedy = "start it once, with the launcher after `--`: \
                      trials BENCH --out DIR -- mpirun run_and_time BENCH. \
                      In a shell from srun --pty, set TRAINMARK_ALONE=1";
        return Err(CannotRun::new("`trials` was started once for each rank").remedy(remedy));
    }
    if let Some(name) = benchmark {
        let entry = parse_benchmark(name).map_err(|cause| {
            CannotRun::new(cause).remedy("name one of these, or give a trainer after `--`")
        })?;
        return Ok(vec![trainer(&entry, options, ruleset, first_seed, is_verbose)?]);
    }
    let mut trainers = Vec::new();
    for entry in benchmarks().iter().filter(|entry| entry.name != NOT_IN_SUITE) {
        // The suite keeps each benchmark's data in a folder of its name.
        let mut options = options.clone();
        options.data = options.data.map(|folder| folder.join(entry.name));
        trainers.push(trainer(entry, &options, ruleset, first_seed, is_verbose)?);
    }
    Ok(trainers)
}

fn trainer(
    entry: &Entry,
    options: &TrainerOptions,
    ruleset: Option<&'static Ruleset>,
    first_seed: Option<u64>,
    is_verbose: bool,
) -> Result<Trainer, CannotRun> {
    let program = std::env::current_exe()
        .map_err(|error| CannotRun::new(format!("cannot find this program: {error}")))?;
    let mut request = options::request(options, first_seed)?;
    // A benchmark of one round writes that round's log, by whichever rules it is then judged.
    if !entry.other_rounds.is_empty() {
        request.ruleset = ruleset;
    }
    let job = entry.preflight(&request)?;
    let briefing = job.briefing();
    let mut arguments: Vec<OsString> = vec!["run".into(), entry.name.into()];
    arguments.extend(options.training_arguments());
    arguments.extend(options.naming_arguments());
    if let Some(ruleset) = request.ruleset {
        arguments.extend(["--ruleset".into(), ruleset.name.into()]);
    }
    arguments.extend(["--as-trial".into(), "--seed".into()]);
    let preflight = Preflight {
        settings: briefing.settings.clone(),
        resources: resources(briefing),
        division: briefing.division,
        briefing: briefing_lines(briefing, is_verbose),
    };
    Ok(Trainer {
        benchmark: entry.name.to_owned(),
        program,
        arguments,
        ruleset: Some(briefing.ruleset),
        preflight: Some(preflight),
    })
}
