//! The commands that make a submission, with any trainer.

mod package;
mod planned_set;
mod trials;

use clap::Subcommand;

use crate::console::{CannotRun, Outcome};

#[derive(Subcommand)]
pub enum Command {
    /// Make the runs that a score needs, then check and score them; repeat the command to resume
    #[command(after_help = trials::help())]
    Trials(Box<trials::Trials>),
    /// Describe this machine in the 33 fields of a submission, for you to amend
    #[command(
        after_help = "Example: trainmark system --org Example --name workstation --out system.json"
    )]
    System(package::System),
    /// Lay run folders out as a submission, and check it
    #[command(
        after_help = "Example: trainmark package runs --org Example --system workstation --out submission"
    )]
    Package(package::Package),
}

impl Command {
    pub fn execute(self) -> Outcome {
        match self {
            Self::Trials(command) => command.execute(),
            Self::System(command) => command.execute(),
            Self::Package(command) => command.execute(),
        }
    }
}

impl From<trainmark_submission::Error> for CannotRun {
    fn from(error: trainmark_submission::Error) -> Self {
        Self::new(error.cause).remedy(error.remedy)
    }
}

impl From<trainmark_trials::Error> for CannotRun {
    fn from(error: trainmark_trials::Error) -> Self {
        Self::new(&error).remedy(error.remedy())
    }
}
