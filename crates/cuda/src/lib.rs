//! Arrays on a GPU, and the kernels, products, convolutions and collectives that work on them.
//!
//! NVIDIA's libraries are loaded when a GPU is opened, and the kernels compiled then, so building
//! needs neither. Calls only queue their work, in order. [`Readback::wait`] and
//! [`Gpu::synchronise`] are the ways to wait for it.

#![deny(missing_docs)]
#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

mod array;
mod collectives;
mod compat;
mod convolution;
mod driver;
mod fast_path;
mod gpu;
mod launch;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod nvidia;
mod product;
mod signature;
mod transfer;

pub use array::{Array, Element, Real};
pub use collectives::{NcclUniqueId, Patience};
#[allow(deprecated)]
pub use compat::MeetingPoint;
pub use convolution::Convolution;
pub use fast_path::FastPath;
pub use gpu::{Gpu, Precision};
pub use launch::{Argument, Mask, Threads};
pub use product::Matrix;
pub use transfer::{Readback, Upload};

/// Why a GPU could not be opened, or why work on it failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something that the user can mend.
    #[error("{cause}")]
    Unavailable {
        /// What is missing or does not fit.
        cause: String,
        /// What to do about it.
        remedy: &'static str,
    },
    /// The GPU or a library has failed, or was asked for something impossible.
    #[error("{0}")]
    Failed(String),
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

fn unavailable<T>(cause: impl Into<String>, remedy: &'static str) -> Result<T> {
    Err(Error::Unavailable { cause: cause.into(), remedy })
}

/// Shapes that do not fit are refused before a library sees them.
fn require(fits: bool, what: &str) -> Result<()> {
    if fits { Ok(()) } else { Err(Error::Failed(format!("the arrays do not fit {what}"))) }
}
