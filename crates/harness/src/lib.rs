//! Runs a [`Benchmark`]: resolves its configuration, refuses what cannot work, then owns the
//! loop, the clock and the log. A benchmark never logs and never reads a clock.

mod benchmark;
mod config;
mod data;
mod entry;
mod prefetch;
mod preflight;
mod probe;
mod refusal;
mod run;
mod schedule;

pub use benchmark::{
    Benchmark, Context, Failure, Interrupt, Plan, Rank, Running, Update, Workload,
};
pub use config::{Config, Invalid, require};
pub use data::{DataProgress, Embedded, Preparation};
pub use entry::{Entry, Job};
pub use prefetch::Prefetch;
pub use preflight::{Briefing, Kernels, Request, SeedChoice, check_new_file};
pub use probe::ProbeReport;
pub use refusal::Refusal;
pub use run::{Abort, Outcome, Progress};
pub use schedule::{ProgressUnit, Schedule};
pub use trainmark_mllog::{Value, open_text};
