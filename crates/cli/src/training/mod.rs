//! The commands that train.

mod data;
mod options;
mod probe;
mod progress;
mod run;
mod trials;

use clap::Subcommand;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use trainmark_harness::{Briefing, Entry, Interrupt, Refusal};

pub use self::run::Run;
use crate::console::{CannotRun, Outcome, say};

const BENCHMARKS: &[Entry] = &[
    Entry::of::<trainmark_bert::Bert>(),
    Entry::of::<trainmark_dlrm::Dlrm>(),
    Entry::of::<trainmark_rnnt::Rnnt>(),
    Entry::of::<trainmark_unet3d::Unet3d>(),
];

#[derive(Subcommand)]
pub enum Command {
    /// Train one benchmark to its target, and write an MLLOG log
    #[command(after_help = "Example: trainmark run dlrm --log result_0.txt")]
    Run(Run),
    /// Make the runs that a score needs, then check and score them
    #[command(after_help = "Example: trainmark trials dlrm --out runs/dlrm")]
    Trials(trials::Trials),
    /// Time single updates of the reference architecture; never yields a score
    #[command(after_help = "Example: trainmark probe dlrm --threads 2")]
    Probe(probe::Probe),
    /// Prepare or verify a benchmark's data
    #[command(subcommand)]
    Data(data::Data),
}

impl Command {
    pub fn execute(self) -> Outcome {
        match self {
            Self::Run(command) => command.execute(),
            Self::Trials(command) => command.execute(),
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

/// The first Ctrl-C ends the run in good order, after the current step. A second ends it at once.
fn catch_interrupts() -> Result<Interrupt, CannotRun> {
    let (interrupt, pressed_before) = (Interrupt::default(), Interrupt::default());
    let register = || {
        signal_hook::flag::register_conditional_shutdown(SIGINT, 1, pressed_before.clone())?;
        signal_hook::flag::register(SIGINT, pressed_before)?;
        // Under nohup the hang-up is ignored, and has to stay so.
        let on_terminal = std::io::IsTerminal::is_terminal(&std::io::stderr());
        let signals = [SIGINT, SIGTERM].into_iter().chain(on_terminal.then_some(SIGHUP));
        signals
            .into_iter()
            .try_for_each(|signal| signal_hook::flag::register(signal, interrupt.clone()).map(drop))
    };
    register().map_err(|error| CannotRun::new(format!("cannot catch signals: {error}")))?;
    Ok(interrupt)
}

fn announce(briefing: &Briefing) {
    let Briefing { benchmark, preset, threads, kernels, target, parameters, total_steps, .. } =
        briefing;
    say(format!(
        "{benchmark} {preset}, {} division: target {target} within {total_steps} steps; {parameters} parameters, \
         about {:.2} GB; {kernels} kernels on {threads} threads",
        briefing.division.name(),
        briefing.memory_bytes / 1e9
    ));
    briefing.notes.iter().for_each(|note| say(format!("note: {note}")));
    briefing.warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
}
