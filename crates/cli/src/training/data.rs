//! `data prepare` and `data verify`.

use std::path::PathBuf;

use clap::Subcommand;
use trainmark_harness::{Entry, Preparation};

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
            Self::Prepare { benchmark, inputs, out, seed } => {
                let mut request = Preparation::default();
                (request.inputs, request.out, request.seed) = (inputs, out.clone(), seed);
                (out, Ok((benchmark.prepare_data)(&request, &progress)?))
            }
            Self::Verify { benchmark, folder } => {
                folder.read_dir().map_err(CannotRun::file("read", &folder))?;
                let summary = (benchmark.verify_data)(&folder, &progress);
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
