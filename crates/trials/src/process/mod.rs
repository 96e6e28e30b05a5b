//! Runs a command so that none of its processes outlives the attempt, or the supervisor.
//!
//! That takes process groups and signals. Other systems build without it, for the sake of the
//! commands that only read logs.

#[cfg(unix)]
mod unix;

use std::fs::File;
use std::sync::atomic::AtomicBool;

#[cfg(unix)]
pub(crate) use self::unix::kill_leftovers;

/// The limits on one process and its descendants.
#[cfg_attr(not(unix), expect(dead_code))]
pub(crate) struct Supervision<'a> {
    /// The value of [`MARK_VARIABLE`](crate::MARK_VARIABLE) by which they are known.
    pub mark: &'a str,
    pub time_limit_seconds: Option<f64>,
    pub silence: Option<Silence<'a>>,
    pub interrupt: &'a AtomicBool,
}

/// A limit on how long a log may go without growing.
#[cfg_attr(not(unix), expect(dead_code))]
pub(crate) struct Silence<'a> {
    pub limit_seconds: f64,
    pub log: &'a File,
}

#[cfg(not(unix))]
impl Supervision<'_> {
    pub fn run(&self, _: std::process::Command) -> std::io::Result<trainmark_ledger::Exit> {
        let cause = "only Linux and macOS can supervise a trainer; on Windows, use WSL";
        Err(std::io::Error::new(std::io::ErrorKind::Unsupported, cause))
    }
}

/// No attempt can have been started here, so nothing is left of one.
#[cfg(not(unix))]
pub(crate) fn kill_leftovers(_: &str) {}
