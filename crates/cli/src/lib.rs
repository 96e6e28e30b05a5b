//! The two command lines. This is the only crate that prints or exits.
//!
//! Its only API is `main_with`, which gives a benchmark of your own the whole command line.

#![deny(missing_docs)]

mod ab;
mod colour;
mod console;
mod emit;
mod judging;
mod official;
mod options;
mod output;
mod rules_choice;
mod submitting;
mod trainer;
#[cfg(feature = "train")]
mod training;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use trainmark_report::terminal::printable;

use crate::console::{Answer, CannotRun, Outcome, finish, say, write_out};

/// Measures time to train the MLPerf Training way, and judges anyone's logs.
#[derive(Parser)]
#[command(name = "trainmark", version, after_help = closing_help())]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[allow(clippy::large_enum_variant, reason = "there is one in a process")]
enum Command {
    #[cfg(feature = "train")]
    #[command(flatten)]
    Training(training::Command),
    #[command(flatten)]
    Submitting(submitting::Command),
    #[command(flatten)]
    Judging(judging::Command),
    /// Gate a regression: run two commands in pairs until it is sure whether A is too slow
    #[command(after_help = ab::HELP)]
    Ab(ab::Ab),
    #[command(flatten)]
    Official(official::Command),
    /// Print one record of a log, so that a trainer in any language can write one
    #[command(after_help = "Example: trainmark emit eval_accuracy 0.93 --meta epoch_num=4")]
    Emit(emit::Emit),
    /// Print completions for a shell
    #[command(
        after_help = "Example: trainmark completions bash > ~/.local/share/bash-completion/completions/trainmark"
    )]
    Completions { shell: clap_complete::Shell },
}

/// What follows the commands in `--help`.
fn closing_help() -> String {
    let paragraphs = [
        #[cfg(feature = "train")]
        training::benchmarks_help(),
        #[cfg(feature = "train")]
        "To begin: trainmark trials dlrm --out runs/dlrm".to_owned(),
        "`trainmark explain` says what MLPerf's terms mean.".to_owned(),
        console::EXIT_STATUS_HELP.to_owned(),
    ];
    paragraphs.join("\n\n")
}

/// Runs the `trainmark` command line, with these benchmarks beside the built-in ones.
///
/// `run`, `probe`, `trials` and `data` then take their names. One with the name of a built-in
/// benchmark replaces it.
///
/// ```no_run
/// # use trainmark_dlrm::Dlrm as MyBenchmark;
/// use trainmark_harness::Entry;
///
/// fn main() -> std::process::ExitCode {
///     trainmark::main_with(&[Entry::of::<MyBenchmark>()])
/// }
/// ```
#[cfg(feature = "train")]
pub fn main_with(benchmarks: &[trainmark_harness::Entry]) -> ExitCode {
    training::register(benchmarks);
    trainmark()
}

#[doc(hidden)]
pub fn trainmark() -> ExitCode {
    parse_and_run(official::normalised_arguments(), |Arguments { command }| match command {
        #[cfg(feature = "train")]
        Command::Training(command) => command.execute(),
        Command::Submitting(command) => command.execute(),
        Command::Judging(command) => command.execute(),
        Command::Ab(command) => command.execute(),
        Command::Official(command) => command.execute(),
        Command::Emit(command) => command.execute(),
        Command::Completions { shell } => completions(shell),
    })
}

fn parse_and_run<P: Parser>(
    words: impl IntoIterator<Item = OsString>,
    run: impl FnOnce(P) -> Outcome,
) -> ExitCode {
    finish(match P::try_parse_from(words) {
        Ok(arguments) => run(arguments),
        Err(error) => refuse_usage(&error),
    })
}

fn refuse_usage(error: &clap::Error) -> Outcome {
    #[cfg(feature = "train")]
    if let Some(outcome) = training::share_usage_error(error) {
        return outcome;
    }
    // clap repeats the faulty argument, which may hold anything.
    let text = error.render().to_string();
    if error.use_stderr() && text.lines().any(|line| printable(line) != line) {
        for line in text.lines() {
            say(line);
        }
        return Err(CannotRun::said());
    }
    error.exit()
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "trainmark", &mut script);
    write_out(&script)?;
    Ok(Answer::Yes)
}

#[cfg(feature = "train")]
#[doc(hidden)]
pub fn run_and_time() -> ExitCode {
    /// Trains one benchmark to its target and writes an MLLOG log.
    #[derive(Parser)]
    #[command(name = "run_and_time", version)]
    #[command(after_help = format!(
        "{}\n\nExample: run_and_time dlrm --log result_0.txt\n\n{}",
        training::benchmarks_help(),
        console::EXIT_STATUS_HELP
    ))]
    struct Arguments {
        #[command(flatten)]
        run: training::Run,
    }
    parse_and_run(std::env::args_os(), |Arguments { run }| run.execute())
}
