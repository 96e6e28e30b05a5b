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

/// The program's arguments. Releases of the official tools spell their options with `_` or with `-`,
/// and the summarizer also takes `-csv` and `-xlsx`; all are brought to one form.
pub fn normalised_arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if arguments.get(1).and_then(|name| name.to_str()).is_some_and(Command::has_subcommand) {
        for argument in arguments.iter_mut().take_while(|argument| *argument != "--") {
            let Some(text) = argument.to_str() else { continue };
            let (name, value) = text.split_at(text.find('=').unwrap_or(text.len()));
            match name {
                "-csv" | "-xlsx" => *argument = format!("-{text}").into(),
                _ if name.starts_with("--") => {
                    *argument = format!("{}{value}", name.replace('_', "-")).into()
                }
                _ => {}
            }
        }
    }
    arguments
}

const USAGES: [&str; 2] = ["training", "hpc"];

fn ruleset_of(usage: &str, version: &str) -> Result<&'static Ruleset, CannotRun> {
    Ruleset::named(&if usage == "hpc" { format!("hpc-{version}") } else { version.to_owned() })
        .map_err(CannotRun::new)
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
