//! Runs a command in each of the processes that `mpirun` or `srun` started.

use std::io::Write;

use trainmark_harness::{Ranks, keep_freed_memory};

use crate::console::{Answer, CannotRun, Outcome, mute};

/// The launcher then ends the other ranks.
fn give_up(reason: &str) {
    let _ = writeln!(std::io::stderr(), "aborted: {reason}; the other ranks do not answer");
    std::process::exit(1);
}

/// The first rank speaks for all. It learns of another's failure, and has finished speaking before
/// any rank exits, since a launcher then kills the rest.
pub fn together(command: impl FnOnce(&Ranks) -> Outcome) -> Outcome {
    // This must come before any other thread starts, and MPI starts some.
    keep_freed_memory();
    let ranks = Ranks::join(give_up).map_err(|error| {
        CannotRun::new(format!("cannot join the other processes: {error}")).remedy(
            "use the MPI library that belongs to the launcher; srun needs --mpi=pmix or --mpi=pmi2",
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
    (error.use_stderr() && Ranks::launched() > 1)
        .then(|| together(|_| Err(CannotRun::new(cause).remedy("see --help"))))
}
