//! What an attempt counts as, from its process's exit and its log.

use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use trainmark_ledger::{Exit, Start, Verdict};
use trainmark_results::LoadedRun;

use crate::exit::describe;

/// The trainer may run on another node. Its clock may be off by as long as the attempt lasts, but
/// within these bounds: the ledger has whole seconds, and Slurm's own credentials expire after
/// five minutes.
const MIN_SKEW_SECONDS: f64 = 1.0;
const MAX_SKEW_SECONDS: f64 = 300.0;
/// By how much a run may seem to outlast its attempt, as two clocks tick and round differently.
const RATE_SLACK: f64 = 1.01;
const ROUNDING_SECONDS: f64 = 0.05;

/// When an attempt's process ran, in seconds since the Unix epoch.
#[derive(Clone, Copy)]
pub(crate) struct Lifetime {
    began: f64,
    ended: f64,
}

pub(crate) fn unix_seconds() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

impl Lifetime {
    pub fn until_now(began: f64) -> Self {
        Self { began, ended: unix_seconds() }
    }

    /// For an attempt whose supervisor died, and which may have run at any time since.
    pub fn since(start: &Start) -> Self {
        Self::until_now(start.unix_seconds as f64)
    }

    /// Why a run with these instants cannot have been made by the attempt.
    fn excludes(self, run_start: f64, run_stop: f64) -> Option<String> {
        let lasted = self.ended - self.began;
        let skew = lasted.clamp(MIN_SKEW_SECONDS, MAX_SKEW_SECONDS);
        let fault = if run_start < self.began - skew {
            format!("it starts {:.0} s before the trainer did", self.began - run_start)
        } else if run_stop > self.ended + skew {
            format!("it stops {:.0} s after the trainer did", run_stop - self.ended)
        } else if run_stop - run_start > RATE_SLACK * lasted + ROUNDING_SECONDS {
            format!("it lasts {:.2} s, and the trainer ran for {lasted:.2} s", run_stop - run_start)
        } else {
            return None;
        };
        Some(format!(
            "the log's instants lie outside the attempt: {fault}, so it is an old log or a clock is wrong"
        ))
    }
}

/// The time to train that an attempt's log shows, or why it shows none.
pub(crate) fn minutes_in(
    log: &io::Result<LoadedRun>,
    benchmark: &str,
    lifetime: Lifetime,
) -> Result<f64, String> {
    let log = log.as_ref().map_err(|error| format!("the log cannot be read: {error}"))?;
    let minutes = log.minutes()?;
    if let Some(other) = log.benchmark()
        && other != benchmark
    {
        return Err(format!("the log is of {other}"));
    }
    if let Some(span) = log.report.run.span
        && let Some(fault) =
            lifetime.excludes(span.start.millis() / 1000.0, span.stop.millis() / 1000.0)
    {
        return Err(fault);
    }
    Ok(minutes)
}

pub(crate) fn verdict(exit: Exit, minutes: Result<f64, String>) -> Verdict {
    let process = format!("the process {}", describe(exit));
    match (exit, minutes) {
        (Exit::Status(0) | Exit::Unknown | Exit::Interrupted, Ok(minutes)) => {
            Verdict::Minutes(minutes)
        }
        (Exit::Unknown | Exit::Interrupted | Exit::NotStarted, _) => Verdict::Void(process),
        (Exit::Status(0), Err(fault)) => Verdict::Failed(fault),
        (_, Ok(_)) => Verdict::Failed(format!("{process}, although its log converged")),
        (_, Err(fault)) => Verdict::Failed(format!("{process}; {fault}")),
    }
}

#[test]
fn a_run_lies_within_its_attempt_but_for_the_skew_of_another_nodes_clock() {
    let hour = Lifetime { began: 10_000.0, ended: 13_600.0 };
    assert_eq!(hour.excludes(10_100.0, 13_500.0), None);
    assert_eq!(hour.excludes(9_800.0, 13_200.0), None);
    assert!(hour.excludes(9_000.0, 12_400.0).unwrap().contains("starts 1000 s before"));
    assert!(hour.excludes(11_000.0, 14_400.0).unwrap().contains("stops 800 s after"));
    assert!(hour.excludes(9_800.0, 13_800.0).unwrap().contains("lasts 4000.00 s"));

    let instant = Lifetime { began: 10_000.0, ended: 10_000.02 };
    assert!(instant.excludes(9_997.0, 9_997.01).is_some());
}
