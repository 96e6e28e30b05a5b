//! How an attempt's process ended.

use std::fmt::{self, Display, Formatter};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

/// A shell reports a child's death by a signal as this plus the signal's number.
const SHELL_SIGNAL_BASE: i32 = 128;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exit {
    Status(i32),
    Signal(i32),
    OutOfMemory,
    TimeLimit,
    SilenceLimit,
    Interrupted,
    NotStarted,
    /// The supervisor ended before the attempt did.
    Unknown,
}

impl Exit {
    /// `memory_kills` says whether the kernel killed any process for memory meanwhile.
    pub fn of(status: ExitStatus, memory_kills: bool) -> Self {
        let exit = status.signal().map_or(Self::Status(status.code().unwrap_or(-1)), Self::Signal);
        if memory_kills && exit.is_by(Signal::KILL) { Self::OutOfMemory } else { exit }
    }

    pub fn is_by(self, signal: Signal) -> bool {
        let number = signal.as_raw();
        self == Self::Signal(number) || self == Self::Status(SHELL_SIGNAL_BASE + number)
    }
}

/// Reads well after "the process".
impl Display for Exit {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match *self {
            _ if self.is_by(Signal::BUS) => {
                "died of a bus error (SIGBUS), which often means that /dev/shm is full"
            }
            _ if self.is_by(Signal::KILL) => {
                "was killed (SIGKILL), by a person, a scheduler or an out-of-memory limit"
            }
            _ if self.is_by(Signal::SEGV) => "died of a segmentation fault (SIGSEGV)",
            Self::Status(status) => return write!(out, "exited with status {status}"),
            Self::Signal(signal) => return write!(out, "was ended by signal {signal}"),
            Self::OutOfMemory => "ran out of memory, and the kernel killed it",
            Self::TimeLimit => "was stopped at the time limit",
            Self::SilenceLimit => "was stopped at the silence limit",
            Self::Interrupted => "was interrupted",
            Self::NotStarted => "could not be started",
            Self::Unknown => "outlived its supervisor",
        })
    }
}

#[test]
fn a_kill_is_blamed_on_memory_only_if_the_kernel_counted_one() {
    let (killed, through_shell) = (ExitStatus::from_raw(9), ExitStatus::from_raw(137 << 8));
    assert_eq!(
        [killed, through_shell].map(|status| Exit::of(status, true)),
        [Exit::OutOfMemory; 2]
    );
    assert_eq!(Exit::of(killed, false), Exit::Signal(9));
    assert_eq!(Exit::of(ExitStatus::from_raw(1 << 8), true), Exit::Status(1));
}
