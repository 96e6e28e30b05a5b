//! The run clock: times a training loop to its target, and writes the log that `trainmark` checks
//! and scores. It knows nothing of models or tensors, so it works with any framework.
//!
//! ```
//! use trainmark_clock::{Entry, Initialising, Task};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // Usually `include_str!` of the file that `trainmark trials --define` is given.
//! let task = Task::defined_by(
//!     "name = 'line'\nmetric = 'squared error'\nat_most = 1e-4\nruns = 5\nwork = 'steps'",
//! )?;
//! let mut setup = Initialising::begin(std::io::stdout(), task)?;
//!
//! // Building the model is off the clock.
//! let learning_rate = 0.1;
//! setup.record(Entry::new("opt_base_learning_rate", learning_rate))?;
//! let mut slope = 0.0_f64;
//!
//! // Reading data, training and evaluation are on it.
//! let mut clock = setup.start()?;
//! let (x, y) = clock.load_data(|| (1.0, 3.0));
//! for step in 1..=100 {
//!     slope -= learning_rate * 2.0 * (slope * x - y) * x;
//!     let evaluation = clock.evaluate(step, || Ok((slope * x - y).powi(2)))?;
//!     if evaluation.meets_goal {
//!         break;
//!     }
//! }
//! // This is an error, and the log says `aborted`, unless an evaluation met the goal.
//! let success = clock.stop()?;
//! assert!(success.quality <= 1e-4);
//! # Ok(())
//! # }
//! ```
//!
//! # The order of events
//!
//! Each stage is a type, and starting the next consumes it: [`Initialising`], then [`Running`],
//! then [`Stopped`]. So nothing can be evaluated before the clock starts:
//!
//! ```compile_fail,E0599
//! # fn run(mut setup: trainmark_clock::Initialising<Vec<u8>>) {
//! setup.evaluate(0, || Ok(1.0));
//! # }
//! ```
//!
//! or after it has stopped:
//!
//! ```compile_fail,E0382
//! # fn run(mut clock: trainmark_clock::Running<Vec<u8>>) {
//! clock.stop();
//! clock.evaluate(1, || Ok(1.0));
//! # }
//! ```
//!
//! A clock that is dropped while it runs, as by `?` or a panic, ends its log with `aborted`.

#![deny(missing_docs)]

mod error;
mod log;
mod machine;
mod stages;
mod task;

pub use error::{Error, Failure};
pub use machine::{CpuTime, Machine};
pub use stages::{Evaluation, Initialising, Running, Stopped, Success};
pub use task::Task;
pub use trainmark_mllog::{Entry, Value};
pub use trainmark_rules::{DefinitionError, Goal};
