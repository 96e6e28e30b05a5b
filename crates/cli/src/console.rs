//! Output and exit statuses.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use trainmark_report::terminal::printable;

pub const EXIT_STATUS_HELP: &str =
    "Exit status: 0 yes; 1 no (target missed, check failed, no score); 2 could not run.";

/// A command's answer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
}

impl From<bool> for Answer {
    fn from(yes: bool) -> Self {
        if yes { Self::Yes } else { Self::No }
    }
}

/// Why a command has no answer.
pub struct CannotRun {
    causes: Vec<String>,
    remedy: Option<String>,
}

impl CannotRun {
    pub fn new(cause: impl Display) -> Self {
        Self { causes: vec![cause.to_string()], remedy: None }
    }

    pub fn remedy(self, remedy: impl Display) -> Self {
        Self { remedy: Some(remedy.to_string()), ..self }
    }

    /// Fails with all of the causes, if there are any.
    pub fn if_any(causes: Vec<impl Display>) -> Result<(), Self> {
        let causes: Vec<_> = causes.iter().map(ToString::to_string).collect();
        if causes.is_empty() { Ok(()) } else { Err(Self { causes, remedy: None }) }
    }

    /// For `map_err`, with a verb such as "read".
    pub fn file<E: Display>(verb: &str, path: &Path) -> impl Fn(E) -> Self {
        move |error| Self::new(format!("cannot {verb} {}: {error}", path.display()))
    }
}

pub type Outcome = Result<Answer, CannotRun>;

pub fn finish(outcome: Outcome) -> ExitCode {
    match outcome {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(CannotRun { causes, remedy }) => {
            causes.iter().for_each(|cause| say(format!("error: {cause}")));
            remedy.iter().for_each(|remedy| say(format!("  help: {remedy}")));
            ExitCode::from(2)
        }
    }
}

/// Writes to standard output. A reader that has gone away is no error, and changes no answer.
pub fn print(text: &str) -> Result<(), CannotRun> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(CannotRun::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(json: &serde_json::Value) -> Result<(), CannotRun> {
    print(&format!("{json:#}\n"))
}

/// Writes a line to standard error, where a failure could not be reported anyway.
pub fn say(line: impl AsRef<str>) {
    let _ = io::stderr().write_all(format!("{}\n", printable(line.as_ref())).as_bytes());
}

pub fn write_file(path: &Path, contents: io::Result<Vec<u8>>) -> Result<(), CannotRun> {
    contents.and_then(|bytes| std::fs::write(path, bytes)).map_err(CannotRun::file("write", path))
}
