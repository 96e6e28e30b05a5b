//! Runs a command in each of the processes that `mpirun` or `srun` started.

use std::io::Write;
use std::time::Duration;

use trainmark_harness::{Ranks, keep_freed_memory, keep_freed_memory_for_each_thread};

use crate::console::{Answer, CannotRun, Outcome, mute};

/// What must be known before the ranks are joined.
pub struct Joining {
    pub timeout: Duration,
    pub has_gpu: bool,
}

/// The launcher then ends the other ranks.
fn give_up(reason: &str) {
    let _ = std::io::stderr().write_all(format!("aborted: {reason}\n").as_bytes());
    // Other threads are stuck in MPI or NCCL, whose handlers at exit would wait for them.
    signal_hook::low_level::exit(1);
}

/// The first rank speaks for all. It learns of another's failure, and has finished speaking before
/// any rank exits, since a launcher then kills the rest.
pub fn together(joining: Joining, command: impl FnOnce(&Ranks) -> Outcome) -> Outcome {
    // This must come before any other thread starts, and MPI starts some.
    if joining.has_gpu {
        keep_freed_memory_for_each_thread();
    } else {
        keep_freed_memory();
    }
    let ranks = Ranks::join_within(joining.timeout, give_up).map_err(|error| {
        CannotRun::new(format!("cannot join the other processes: {error}")).remedy(
            "use the MPI library that belongs to the launcher; srun needs --mpi=pmix or --mpi=pmi2. \
             To train alone, as in a shell from srun --pty, set TRAINMARK_ALONE=1",
        )
    })?;
    if !ranks.is_first() {
        mute();
    }
    let outcome = command(&ranks).and_then(|answer| match answer {
        Answer::Yes => ranks.barrier().map(|()| answer).map_err(CannotRun::new),
        Answer::No => Ok(answer),
    });
    match &outcome {
        Ok(Answer::Yes) => {}
        Ok(Answer::No) => ranks.fail("the run was aborted"),
        Err(error) => ranks.fail(error.cause()),
    }
    let outcome = outcome.map_err(CannotRun::reported);
    ranks.leave();
    outcome
}

/// Under MPICH the others would wait for ever for a process that exits without joining them.
pub fn share_usage_error(error: &clap::Error) -> Option<Outcome> {
    let cause = error.to_string().lines().next()?.trim_start_matches("error: ").to_owned();
    let joining = Joining { timeout: Ranks::DEFAULT_TIMEOUT, has_gpu: false };
    (error.use_stderr() && Ranks::is_launched())
        .then(|| together(joining, |_| Err(CannotRun::new(cause).remedy("see --help"))))
}
