//! `data prepare` and `data verify`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use trainmark_harness::{Entry, Forecast, Output, Preparation};

use super::parse_benchmark;
use super::progress::Meter;
use crate::console::{Answer, CannotRun, Outcome, print, say};

#[derive(Subcommand)]
pub enum Data {
    /// Turn raw data into what `run --data` reads; repeat the command to resume it
    #[command(
        after_help = "Example: trainmark data prepare dlrm criteo/day_*.gz --out criteo-prepared"
    )]
    Prepare(Prepare),
    /// Look for missing, equal and leaked files, and then check every sample
    #[command(after_help = "Example: trainmark data verify dlrm criteo-prepared")]
    Verify {
        #[arg(value_name = "BENCH", value_parser = parse_benchmark)]
        benchmark: Entry,
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Args)]
pub struct Prepare {
    #[arg(value_name = "BENCH", value_parser = parse_benchmark)]
    benchmark: Entry,
    /// Raw files, or a folder of them
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The folder to fill
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// For the shuffle
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// bert, llama31_8b, rnnt: an input to evaluate on; repeat it for more. bert also takes finished examples
    #[arg(long, value_name = "INPUT")]
    eval: Vec<PathBuf>,
    /// unet3d: the size of a voxel in millimetres [default: KiTS19's, or the first case's for other data]
    #[arg(long, value_name = "MM", num_args = 3)]
    spacing: Option<Vec<f64>>,
    /// rnnt: how many word pieces to learn [default: 1023]
    #[arg(long, value_name = "N", conflicts_with = "vocab")]
    word_pieces: Option<usize>,
    /// bert: the word pieces [default: vocab.txt beside the text]; rnnt: a SentencePiece model;
    /// llama31_8b: a tokenizer.json [default: the one beside the text]
    #[arg(long, value_name = "FILE")]
    vocab: Option<PathBuf>,
    /// bert: the most tokens in an example [default: 512]
    #[arg(long, value_name = "N")]
    sequence_length: Option<usize>,
    /// State the cost and the warnings, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Data {
    pub fn execute(self) -> Outcome {
        match self {
            Self::Prepare(command) => command.execute(),
            Self::Verify { benchmark, folder } => verify(&benchmark, &folder),
        }
    }
}

impl Prepare {
    fn execute(self) -> Outcome {
        let mut request = Preparation::default();
        request.inputs = self.inputs;
        request.out = self.out;
        request.seed = self.seed;
        request.vocabulary = self.vocab;
        request.sequence_length = self.sequence_length;
        request.held_out = self.eval;
        request.word_pieces = self.word_pieces;
        request.spacing = self.spacing.and_then(|sizes| sizes.try_into().ok());

        if let Some(forecast) = self.benchmark.forecast_preparation(&request)? {
            say(cost(&forecast));
            for warning in &forecast.warnings {
                say(format!("warning: {warning}"));
            }
        }
        if self.dry_run {
            return Ok(Answer::Yes);
        }
        let meter = Meter::new();
        let progress = |task: &str, done, total| meter.show(done, total, |_| task.to_owned());
        let summary = (self.benchmark.prepare_data)(&request, &progress)?;
        drop(meter);
        print(&format!("{}: {summary}\n", request.out.display()))?;
        Ok(Answer::Yes)
    }
}

fn verify(benchmark: &Entry, folder: &Path) -> Outcome {
    folder.read_dir().map_err(CannotRun::file("read", folder))?;
    let meter = Meter::new();
    let progress = |task: &str, done, total| meter.show(done, total, |_| task.to_owned());
    let summary =
        Output::check_finished(folder).and_then(|()| (benchmark.verify_data)(folder, &progress));
    drop(meter);
    match summary {
        Ok(summary) => {
            print(&format!("{}: {summary}\n", folder.display()))?;
            Ok(Answer::Yes)
        }
        Err(fault) => {
            say(format!("error: {}", fault.cause));
            say(format!("  help: {}", fault.remedy));
            Ok(Answer::No)
        }
    }
}

fn cost(forecast: &Forecast) -> String {
    let time = rounded_up(forecast.seconds, &[(1.0, "s"), (60.0, "min"), (3600.0, "h")]);
    let size = |bytes| rounded_up(bytes, &[(1e6, "MB"), (1e9, "GB"), (1e12, "TB")]);
    format!(
        "estimated cost: {time} of time if the storage keeps up, {} of memory and {} of disk",
        size(forecast.memory_bytes),
        size(forecast.disk_bytes)
    )
}

/// A whole number of the largest unit of which there are at least two, or else of the first.
fn rounded_up(amount: f64, units: &[(f64, &str)]) -> String {
    let (size, name) = units.iter().rfind(|(size, _)| amount >= 2.0 * size).unwrap_or(&units[0]);
    format!("{} {name}", (amount / size).ceil().max(1.0))
}
