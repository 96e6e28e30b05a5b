//! Output, signals and exit statuses.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use trainmark_report::json;
use trainmark_report::terminal::printable;
use trainmark_speed::Verdict;

use crate::colour;

pub const EXIT_STATUS_HELP: &str = "Exit status: 0 yes; 1 no (target missed, check failed, no score); 2 could not run, or could not tell.";

static IS_MUTE: AtomicBool = AtomicBool::new(false);

/// From now on `print` and `say` write nothing.
#[cfg(feature = "train")]
pub fn mute() {
    IS_MUTE.store(true, Ordering::Relaxed);
}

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

    #[cfg(feature = "train")]
    pub fn cause(&self) -> &str {
        self.causes.first().map_or("", String::as_str)
    }

    /// Says it, and returns an error with nothing left to say.
    pub fn reported(self) -> Self {
        for cause in &self.causes {
            say(format!("error: {cause}"));
        }
        if let Some(remedy) = &self.remedy {
            say(format!("  help: {remedy}"));
        }
        Self::said()
    }

    /// An error that has been said already.
    pub fn said() -> Self {
        Self { causes: Vec::new(), remedy: None }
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

/// A gate that could not tell has the status of a command that could not run.
pub fn outcome_of(verdict: Verdict) -> Outcome {
    match verdict {
        Verdict::Pass => Ok(Answer::Yes),
        Verdict::Slower => Ok(Answer::No),
        Verdict::Undecided => Err(CannotRun::said()),
    }
}

pub fn finish(outcome: Outcome) -> ExitCode {
    match outcome {
        Ok(Answer::Yes) => ExitCode::SUCCESS,
        Ok(Answer::No) => ExitCode::from(1),
        Err(error) => {
            error.reported();
            ExitCode::from(2)
        }
    }
}

/// Writes to standard output, with escapes for whatever could steer a terminal.
///
/// A reader that has gone away is no error, and changes no answer.
pub fn print(text: &str) -> Result<(), CannotRun> {
    print_lines(text, colour::is_wanted_on(&io::stdout()))
}

/// As [`print`], for a format that must stay free of colour even where colour is forced.
pub fn print_plain(text: &str) -> Result<(), CannotRun> {
    print_lines(text, false)
}

fn print_lines(text: &str, has_colour: bool) -> Result<(), CannotRun> {
    if IS_MUTE.load(Ordering::Relaxed) {
        return Ok(());
    }
    let lines: Vec<_> = text.split('\n').map(|line| shown(line, has_colour)).collect();
    write_out(lines.join("\n").as_bytes())
}

fn shown(line: &str, has_colour: bool) -> String {
    let line = printable(line);
    if has_colour { colour::paint(&line) } else { line }
}

/// As [`print`], for text that is trainmark's own and is for a program to read.
pub fn write_out(bytes: &[u8]) -> Result<(), CannotRun> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(CannotRun::new(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

pub fn print_json(value: &serde_json::Value) -> Result<(), CannotRun> {
    print_plain(&json::to_text(value))
}

/// Writes a line to standard error, where a failure could not be reported anyway.
pub fn say(line: impl AsRef<str>) {
    if !IS_MUTE.load(Ordering::Relaxed) {
        let line = shown(line.as_ref(), colour::is_wanted_on(&io::stderr()));
        let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    }
}

/// The first Ctrl-C ends the run in good order, after the current step. A second ends it at once.
pub fn catch_interrupts() -> Result<Arc<AtomicBool>, CannotRun> {
    let interrupt = Arc::default();
    register_signals(&interrupt)
        .map_err(|error| CannotRun::new(format!("cannot catch signals: {error}")))?;
    Ok(interrupt)
}

fn register_signals(interrupt: &Arc<AtomicBool>) -> io::Result<()> {
    let pressed_before = Arc::<AtomicBool>::default();
    flag::register_conditional_shutdown(SIGINT, 1, Arc::clone(&pressed_before))?;
    flag::register(SIGINT, pressed_before)?;
    flag::register(SIGINT, Arc::clone(interrupt))?;
    flag::register(SIGTERM, Arc::clone(interrupt))?;
    // Under nohup the hang-up is ignored, and has to stay so.
    #[cfg(unix)]
    if io::IsTerminal::is_terminal(&io::stderr()) {
        flag::register(signal_hook::consts::SIGHUP, Arc::clone(interrupt))?;
    }
    Ok(())
}
