//! Arrays on a GPU, and the kernels, products, convolutions and collectives that work on them.
//!
//! NVIDIA's libraries are loaded when a GPU is opened, and the kernels compiled then, so building
//! needs neither. Calls only queue their work, in order. [`Readback::wait`] and
//! [`Gpu::synchronise`] are the ways to wait for it.

#![cfg_attr(not(feature = "cuda"), allow(dead_code))]

mod array;
mod compat;
mod convolution;
mod driver;
mod gpu;
mod launch;
#[cfg(feature = "cuda")]
#[allow(unsafe_code)]
mod nvidia;
mod product;

pub use array::{Array, Element, Readback, Real};
#[allow(deprecated)]
pub use compat::MeetingPoint;
pub use convolution::Convolution;
pub use gpu::{Gpu, NcclUniqueId, Precision};
pub use launch::{Argument, Mask, Threads};
pub use product::Matrix;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Something that the user can mend.
    #[error("{cause}")]
    Unavailable { cause: String, remedy: &'static str },
    #[error("{0}")]
    Failed(String),
}

pub type Result<T> = std::result::Result<T, Error>;

/// Shapes that do not fit are refused before a library sees them.
fn require(fits: bool, what: &str) -> Result<()> {
    if fits { Ok(()) } else { Err(Error::Failed(format!("the arrays do not fit {what}"))) }
}
