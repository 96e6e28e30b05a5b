//! Runs a [`Benchmark`]: resolves its configuration, refuses what cannot work, then owns the
//! loop, the clock and the log. A benchmark never logs and never reads a clock.

mod benchmark;
mod compat;
mod config;
mod data;
mod entry;
mod files;
mod nvidia;
mod prefetch;
mod preflight;
mod prepare;
mod probe;
mod refusal;
mod run;
mod schedule;

pub use benchmark::{Benchmark, Context, Interrupt, Plan, Running, Update, Workload};
pub use config::{Config, Invalid, require};
pub use data::Embedded;
pub use entry::{Entry, Job};
pub use files::{file_name, files_in, locate, read_text};
pub use nvidia::NvidiaVariables;
pub use prefetch::Prefetch;
pub use preflight::{Briefing, Kernels, Request, SeedChoice, check_new_file};
pub use prepare::{DataProgress, Output, Preparation};
pub use probe::ProbeReport;
pub use refusal::{Failure, Refusal, RefusalKind, without_panics};
pub use run::{Abort, Outcome, Progress};
pub use schedule::{ProgressUnit, Schedule};
pub use trainmark_mllog::{Value, open_text};
pub use trainmark_nn::{Precision, Ranks};
