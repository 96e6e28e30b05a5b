//! Reference convergence points (RCPs): how much work the reference needs to reach the target,
//! and the test that stops a submission from converging suspiciously fast.

mod points;
mod reference;
mod statistics;

pub use points::{FileError, Point, mini, official, parse_custom};
pub use reference::{Basis, Comparison, Pruning, Reference, Sampling, Summary};
pub use statistics::trimmed_mean;
