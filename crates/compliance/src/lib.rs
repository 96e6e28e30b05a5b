//! Judges one log twice: as the official checker would, and by an audit of what that one misses.

mod audit;
mod capture;
mod clean;
mod convergence;
mod curve;
mod engine;
mod finding;
mod infer;
mod outline;
mod report;
mod run;

pub use clean::{Cleaned, clean};
pub use convergence::{Convergence, UNCONVERGED};
pub use curve::{Curve, Evaluation};
pub use finding::{Finding, has_errors};
pub use infer::{Inference, infer_ruleset, ruleset_in_path};
pub use outline::Setting;
pub use report::{LogReport, Official, check_log};
pub use run::{Run, Seed, Span};
