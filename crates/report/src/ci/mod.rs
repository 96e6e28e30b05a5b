//! A check in the forms that CI systems and pull requests show.
//!
//! Each takes the paths that could not be judged too, and shows them as failures.

mod github;
mod junit;
mod markdown;

pub use github::github;
pub use junit::junit;
pub use markdown::markdown;
