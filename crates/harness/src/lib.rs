//! Runs a [`Benchmark`]: resolves its configuration, refuses what cannot work, and then owns the
//! training loop and the log. A benchmark never logs and never reads a clock.
//!
//! A run has two steps. [`Entry::preflight`] makes every check that can be made beforehand, and
//! [`Job::run`] trains on the clock of `trainmark-clock`:
//!
//! ```
//! use trainmark_harness::{Benchmark, Entry, Failure, Interrupt, Request};
//!
//! fn time_to_train<B: Benchmark>() -> Result<std::time::Duration, Failure> {
//!     let job = Entry::of::<B>().preflight(&Request::default())?;
//!     let outcome = job.run(&mut std::io::stdout(), &mut |_progress| {}, Interrupt::default());
//!     outcome.result?;
//!     Ok(outcome.time_to_train)
//! }
//! ```
//!
//! The crate `trainmark-toy` is a whole benchmark to copy.

#![deny(missing_docs)]

mod benchmark;
mod compat;
mod config;
mod context;
mod embedded;
mod entry;
mod files;
mod fingerprint;
mod fitting;
mod lines;
mod memory;
mod nvidia;
mod page_cache;
mod prefetch;
mod preflight;
mod prepare;
mod probe;
mod refusal;
mod request;
mod run;
mod safetensors;
mod schedule;
mod set_faults;
mod workload;

pub use benchmark::{Benchmark, Plan, Update, preset_config};
pub use config::{Config, Invalid, require};
pub use context::{Context, Interrupt, Running};
pub use embedded::Embedded;
pub use entry::{Entry, Job};
pub use files::{check_new_file, file_name, files_in, format_of, locate, read_text, require_file};
pub use fingerprint::hash_of_file;
pub use fitting::{Fitting, PublishedRate, Setting};
pub use lines::TextLines;
pub use nvidia::{NvidiaCluster, NvidiaVariables};
pub use prefetch::Prefetch;
pub use preflight::{Briefing, Preview};
pub use prepare::{DataProgress, Forecast, Output, Preparation, Workers};
pub use probe::{ProbeLength, ProbeOptions, ProbeReport};
pub use refusal::{Failure, Refusal, RefusalKind, without_panics};
pub use request::{Fit, Kernels, Request, SeedChoice};
pub use run::{Abort, Outcome, Progress};
pub use safetensors::Safetensors;
pub use schedule::{ProgressUnit, Schedule};
pub use set_faults::SetFaults;
pub use trainmark_mllog::{Value, open_text};
pub use trainmark_nn::{Precision, Ranks, keep_freed_memory, keep_freed_memory_for_each_thread};
pub use trainmark_rules::PresetKind;
pub use workload::Workload;
