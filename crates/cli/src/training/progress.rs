//! A progress bar on a terminal, and otherwise a plain line now and then.

use std::io::{self, IsTerminal};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use ::console::Term;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::console::say;

const TEMPLATE: &str = "{bar:10} {percent:>3}% {wide_msg}";
/// What the template leaves of 80 columns for its message.
const MESSAGE_COLUMNS: usize = 64;
const BAR_INTERVAL: Duration = Duration::from_millis(100);
const LINE_INTERVAL: Duration = Duration::from_secs(10);

pub struct Meter {
    bar: Option<ProgressBar>,
    next: Mutex<Instant>,
}

impl Meter {
    pub fn new() -> Self {
        let bar = match ProgressStyle::with_template(TEMPLATE) {
            Ok(style) if io::stderr().is_terminal() => {
                Some(ProgressBar::hidden().with_style(style))
            }
            _ => None,
        };
        let first = Instant::now() + if bar.is_some() { Duration::ZERO } else { LINE_INTERVAL };
        Self { bar, next: Mutex::new(first) }
    }

    /// Cheap enough to call at every step: `describe` runs only when something is shown, and is
    /// given the columns that it may fill.
    pub fn show(&self, done: u64, total: u64, describe: impl FnOnce(usize) -> String) {
        let now = Instant::now();
        let mut next = self.next.lock().unwrap_or_else(PoisonError::into_inner);
        if now < *next {
            return;
        }
        *next = now + if self.bar.is_some() { BAR_INTERVAL } else { LINE_INTERVAL };
        match &self.bar {
            Some(bar) => {
                let extra_columns = usize::from(Term::stderr().size().1).saturating_sub(80);
                bar.set_message(describe(MESSAGE_COLUMNS + extra_columns));
                bar.set_length(total);
                bar.set_position(done);
                // It appears only once it has something to say.
                if bar.is_hidden() {
                    bar.set_draw_target(ProgressDrawTarget::stderr());
                    bar.tick();
                }
            }
            None => {
                let percent = 100.0 * done as f64 / total.max(1) as f64;
                say(format!("{percent:3.0}% {}", describe(usize::MAX)));
            }
        }
    }

    /// Hides the bar while something else is written to the terminal.
    pub fn suspend<R>(&self, write: impl FnOnce() -> R) -> R {
        match &self.bar {
            Some(bar) => bar.suspend(write),
            None => write(),
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
        }
    }
}
