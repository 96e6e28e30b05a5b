//! The six tools of `mlperf-logging`, with their arguments and their files. They give the official
//! verdict alone, and unlike some of the originals they exit with 1 when that is a failure.

mod checkers;
mod summarizer;
mod transcript;

use std::ffi::OsString;

use clap::{Args, Subcommand};
use trainmark_rules::Ruleset;

use crate::console::{CannotRun, Outcome};

#[derive(Subcommand)]
#[command(rename_all = "snake_case")]
pub enum Command {
    /// As the official tool: check one log
    ComplianceChecker(checkers::Compliance),
    /// As the official tool: test a folder's convergence
    RcpChecker(checkers::Rcp),
    /// As the official tool: check an organisation's submission
    PackageChecker(checkers::Package),
    /// As the official tool: check a system description
    SystemDescChecker(checkers::SystemDescription),
    /// As the official tool: write the result tables
    ResultSummarizer(summarizer::Summarizer),
    /// As the official tool: check file names, sizes and links
    RepoChecker(checkers::Repository),
}

impl Command {
    pub fn execute(self) -> Outcome {
        crate::judging::limit_threads();
        match self {
            Self::ComplianceChecker(command) => command.execute(),
            Self::RcpChecker(command) => command.execute(),
            Self::PackageChecker(command) => command.execute(),
            Self::SystemDescChecker(command) => command.execute(),
            Self::ResultSummarizer(command) => command.execute(),
            Self::RepoChecker(command) => command.execute(),
        }
    }
}

/// The program's arguments, with the options of an official tool brought to one spelling.
pub fn normalised_arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let subcommand = arguments.get(1).and_then(|name| name.to_str());
    if subcommand.is_some_and(Command::has_subcommand) {
        for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
            if let Some(option) = argument.to_str().and_then(normalised_option) {
                *argument = option.into();
            }
        }
    }
    arguments
}

/// Releases of the official tools spell their options with `_` or with `-`, and the summarizer
/// also takes `-csv` and `-xlsx`.
fn normalised_option(argument: &str) -> Option<String> {
    let (name, value) = argument.split_at(argument.find('=').unwrap_or(argument.len()));
    if name == "-csv" || name == "-xlsx" {
        Some(format!("-{argument}"))
    } else if name.starts_with("--") {
        Some(format!("{}{value}", name.replace('_', "-")))
    } else {
        None
    }
}

const USAGES: [&str; 2] = ["training", "hpc"];

fn ruleset_of(usage: &str, version: &str) -> Result<&'static Ruleset, CannotRun> {
    let name = if usage == "hpc" { format!("hpc-{version}") } else { version.to_owned() };
    Ruleset::named(&name).map_err(CannotRun::new)
}

#[derive(Args)]
struct Round {
    #[arg(value_parser = USAGES)]
    usage: String,
    /// Such as 1.0.0
    ruleset: String,
}

impl Round {
    fn ruleset(&self) -> Result<&'static Ruleset, CannotRun> {
        ruleset_of(&self.usage, &self.ruleset)
    }
}

#[derive(Args, Clone, Copy, Default)]
struct Warnings {
    /// Fail a log that repeats a key
    #[arg(long)]
    werror: bool,
    /// Leave out warnings
    #[arg(long)]
    quiet: bool,
}
