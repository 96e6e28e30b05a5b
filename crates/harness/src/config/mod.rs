//! From a preset, a file and `--set` to one validated configuration.

mod assignment;
mod common;
mod header;
mod preset;
mod resolve;
mod validation;

pub(crate) use assignment::Assignment;
pub(crate) use common::Common;
pub(crate) use preset::{Preset, Presets};
pub(crate) use resolve::{Resolved, resolve};
pub use validation::{Config, Invalid, require};
