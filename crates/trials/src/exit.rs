//! How an attempt's process ended, from the system's words to the user's.

#[cfg(unix)]
use std::os::unix::process::ExitStatusExt;
#[cfg(unix)]
use std::process::ExitStatus;

use trainmark_ledger::Exit;

/// A shell reports a child's death by a signal as this plus the signal's number.
const SHELL_SIGNAL_BASE: i32 = 128;

/// The signals that have an explanation of their own.
#[derive(Clone, Copy)]
pub(crate) enum Signal {
    BusError,
    FileTooLarge,
    Kill,
    SegmentationFault,
}

impl Signal {
    #[cfg(unix)]
    fn number(self) -> Option<i32> {
        let signal = match self {
            Self::BusError => rustix::process::Signal::BUS,
            Self::FileTooLarge => rustix::process::Signal::XFSZ,
            Self::Kill => rustix::process::Signal::KILL,
            Self::SegmentationFault => rustix::process::Signal::SEGV,
        };
        Some(signal.as_raw())
    }

    #[cfg(not(unix))]
    fn number(self) -> Option<i32> {
        None
    }
}

/// `memory_kills` says whether the kernel killed any process for memory meanwhile.
#[cfg(unix)]
pub(crate) fn exit_of(status: ExitStatus, memory_kills: bool) -> Exit {
    let exit = match status.signal() {
        Some(signal) => Exit::Signal(signal),
        None => Exit::Status(status.code().unwrap_or(-1)),
    };
    if memory_kills && is_by(exit, Signal::Kill) { Exit::OutOfMemory } else { exit }
}

pub(crate) fn is_by(exit: Exit, signal: Signal) -> bool {
    let Some(number) = signal.number() else { return false };
    exit == Exit::Signal(number) || exit == Exit::Status(SHELL_SIGNAL_BASE + number)
}

/// Reads well after "the process".
pub(crate) fn describe(exit: Exit) -> String {
    let words = match exit {
        _ if is_by(exit, Signal::BusError) => {
            "died of a bus error (SIGBUS), which often means that /dev/shm is full"
        }
        _ if is_by(exit, Signal::Kill) => {
            "was killed (SIGKILL), by a person, a scheduler or an out-of-memory limit"
        }
        _ if is_by(exit, Signal::SegmentationFault) => "died of a segmentation fault (SIGSEGV)",
        Exit::Status(status) => return format!("exited with status {status}"),
        Exit::Signal(signal) => return format!("was ended by signal {signal}"),
        Exit::OutOfMemory => "ran out of memory, and the kernel killed it",
        Exit::TimeLimit => "was stopped at the time limit",
        Exit::SilenceLimit => "was stopped at the silence limit",
        Exit::Interrupted => "was interrupted",
        Exit::NotStarted => "could not be started",
        Exit::Unknown => "outlived its supervisor",
    };
    words.to_owned()
}

#[cfg(unix)]
#[test]
fn a_kill_is_blamed_on_memory_only_if_the_kernel_counted_one() {
    let killed = ExitStatus::from_raw(9);
    let killed_through_shell = ExitStatus::from_raw(137 << 8);
    assert_eq!(exit_of(killed, true), Exit::OutOfMemory);
    assert_eq!(exit_of(killed_through_shell, true), Exit::OutOfMemory);
    assert_eq!(exit_of(killed, false), Exit::Signal(9));
    assert_eq!(exit_of(ExitStatus::from_raw(1 << 8), true), Exit::Status(1));
}
