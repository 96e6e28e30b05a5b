//! The commands that read logs.

mod check;
mod clean;
mod compare;
mod compare_probes;
mod lookup;
mod rank;
mod rcp_build;
mod records;
mod subject;
mod summarize;

use clap::Subcommand;

pub use self::subject::{limit_threads, read_custom_rcps};
pub use self::summarize::write_workbook;
use crate::console::Outcome;

#[derive(Subcommand)]
pub enum Command {
    /// Check logs, run folders, an organisation or a whole round
    #[command(after_help = "Example: trainmark check training_results_v1.0/NVIDIA")]
    Check(check::Check),
    /// Score run folders, an organisation or a whole round
    #[command(after_help = "Example: trainmark summarize training_results_v1.0 --csv scores.csv")]
    Summarize(summarize::Summarize),
    /// Rank systems on each benchmark, across rounds, and place your own runs
    #[command(after_help = rank::HELP)]
    Rank(rank::Rank),
    /// Say why one system's runs, or saved probes, are slower than another's
    #[command(after_help = "Example: trainmark compare runs/new runs/old --max-slowdown 5%")]
    Compare(compare::Compare),
    /// Extract the records of a raw capture, and split it into its runs
    #[command(after_help = "Example: trainmark clean slurm-1234.out.gz --out runs/")]
    Clean(clean::Clean),
    /// Print the records of a log as JSON, one to a line
    #[command(after_help = "Example: trainmark records result_0.txt")]
    Records(records::Records),
    /// Reference convergence points: the least work that runs may need to reach their target
    #[command(subcommand, after_help = "Example: trainmark rcp show bert --batch 3072")]
    Rcp(Rcp),
    /// List the rulesets and codes, or the rules of one round
    #[command(after_help = "Example: trainmark rules --ruleset 5.1 llama31_8b")]
    Rules(lookup::Rules),
    /// Say what a term, a benchmark or a finding's code means
    #[command(
        after_help = "Examples:\n  trainmark explain olympic mean\n  trainmark explain dlrm\n  trainmark explain stopped-early"
    )]
    Explain {
        /// [default: every term]
        #[arg(value_name = "NAME")]
        words: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum Rcp {
    /// Show a benchmark's points, and the limit that a batch size would be held to
    #[command(after_help = "Example: trainmark rcp show bert --batch 1024")]
    Show(lookup::Show),
    /// Make a file for --custom-rcps from reference runs
    #[command(
        after_help = "Example: trainmark rcp build runs/batch-256 runs/batch-512 --out rcps.json"
    )]
    Build(rcp_build::Build),
}

impl Command {
    pub fn execute(self) -> Outcome {
        limit_threads();
        match self {
            Self::Check(command) => command.execute(),
            Self::Summarize(command) => command.execute(),
            Self::Rank(command) => command.execute(),
            Self::Records(command) => command.execute(),
            Self::Compare(command) => command.execute(),
            Self::Clean(command) => command.execute(),
            Self::Rcp(Rcp::Show(command)) => command.execute(),
            Self::Rcp(Rcp::Build(command)) => command.execute(),
            Self::Rules(command) => command.execute(),
            Self::Explain { words } => lookup::explain(&words.join(" ")),
        }
    }
}
