//! `data prepare` and `data verify`.

use std::path::PathBuf;

use clap::Subcommand;
use trainmark_harness::{Entry, Output, Preparation};

use super::parse_benchmark;
use super::progress::Meter;
use crate::console::{Answer, CannotRun, Outcome, print, say};

#[derive(Subcommand)]
pub enum Data {
    /// Turn raw data into what `run --data` reads; repeat the command to resume it
    #[command(
        after_help = "Example: trainmark data prepare dlrm criteo/day_*.gz --out criteo-prepared"
    )]
    Prepare {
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
        /// bert, rnnt: an input to evaluate on; repeat it for more
        #[arg(long, value_name = "INPUT")]
        eval: Vec<PathBuf>,
        /// unet3d: the size of a voxel in millimetres [default: KiTS19's, or the first case's for other data]
        #[arg(long, value_name = "MM", num_args = 3)]
        spacing: Option<Vec<f64>>,
        /// rnnt: how many word pieces to learn [default: 1023]
        #[arg(long, value_name = "N", conflicts_with = "vocab")]
        word_pieces: Option<usize>,
        /// bert: the word pieces [default: vocab.txt beside the text]; rnnt: a SentencePiece model
        #[arg(long, value_name = "FILE")]
        vocab: Option<PathBuf>,
        /// bert: the most tokens in an example [default: 512]
        #[arg(long, value_name = "N")]
        sequence_length: Option<usize>,
    },
    /// Read a prepared set from end to end, and check every sample
    #[command(after_help = "Example: trainmark data verify dlrm criteo-prepared")]
    Verify {
        #[arg(value_name = "BENCH", value_parser = parse_benchmark)]
        benchmark: Entry,
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

impl Data {
    pub fn execute(self) -> Outcome {
        let meter = Meter::new();
        let progress = |task: &str, done, total| meter.show(done, total, || task.to_owned());
        let (folder, summary) = match self {
            Self::Prepare {
                benchmark,
                inputs,
                out,
                seed,
                eval,
                spacing,
                word_pieces,
                vocab,
                sequence_length,
            } => {
                let mut request = Preparation::default();
                request.inputs = inputs;
                request.out.clone_from(&out);
                request.seed = seed;
                request.vocabulary = vocab;
                request.sequence_length = sequence_length;
                request.held_out = eval;
                request.word_pieces = word_pieces;
                request.spacing = spacing.and_then(|sizes| sizes.try_into().ok());
                (out, Ok((benchmark.prepare_data)(&request, &progress)?))
            }
            Self::Verify { benchmark, folder } => {
                folder.read_dir().map_err(CannotRun::file("read", &folder))?;
                let summary = Output::check_finished(&folder)
                    .and_then(|()| (benchmark.verify_data)(&folder, &progress));
                (folder, summary)
            }
        };
        drop(meter);
        match summary {
            Ok(summary) => {
                print(&format!("{}: {summary}\n", folder.display())).map(|()| Answer::Yes)
            }
            Err(fault) => {
                say(format!("error: {}", fault.cause));
                say(format!("  help: {}", fault.remedy));
                Ok(Answer::No)
            }
        }
    }
}
