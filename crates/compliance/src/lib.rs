//! Judges one log twice: as the official checker would, and by an audit of what that one misses.
//!
//! Both watch the records go by, so a log of any size is judged in little memory.
//!
//! ```
//! use trainmark_compliance::{Official, check_log};
//! use trainmark_mllog::Log;
//! use trainmark_rules::{Code, Ruleset};
//!
//! let text = Code::StartedLate.example().log;
//! let mut log = Log::from_stream(text.as_bytes()).unwrap();
//! let report = check_log(&mut log, Ruleset::named("1.0").unwrap()).unwrap();
//! assert_eq!(report.official, Official::Pass);
//! assert_eq!(report.failure().unwrap().code, Code::StartedLate);
//! ```

#![deny(missing_docs)]

mod audit;
mod causes;
mod check;
mod clean;
mod curve;
mod finding;
mod infer;
mod official;
mod other_formats;
mod outline;
mod quality;
mod report;
mod run;
mod trace;

pub use check::check_log;
pub use clean::{Cleaned, clean, each_record};
pub use curve::{Curve, Evaluation};
pub use finding::{Finding, has_errors};
pub use infer::{Inference, infer_ruleset, ruleset_in_path};
pub use official::{Convergence, UNCONVERGED};
pub use outline::Setting;
pub use report::{LogReport, Official};
pub use run::{Run, Seed, Span};
pub use trace::Trace;
