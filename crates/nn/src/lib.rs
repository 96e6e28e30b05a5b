//! Ops, parameters and optimisers.
//!
//! Every op has three forms. The plain one is composed of stock candle ops, and is the reference:
//! it runs in f64 too. The fused one and the one in `cuda` have hand-written backward passes,
//! which add their parameters' gradients straight to a flat buffer.
//! A model is written once, against [`Params`], and runs in whichever form those were allocated.

mod activation;
mod backend;
mod compat;
mod cuda;
mod error;
mod fused;
mod lamb;
mod loss;
mod nesterov;
pub mod ops;
mod params;
mod random;
mod ranks;
mod sgd;
mod tape;

pub use activation::Activation;
pub use backend::Backend;
pub use candle_core::{DType, Device, Tensor};
pub use error::{Error, Result};
pub use lamb::{Clipping, Lamb, LambSettings};
pub use loss::{Loss, Objective};
pub use nesterov::Nesterov;
pub use params::{Init, Layout, Param, Params};
pub use random::{Draws, Seed};
pub use ranks::Ranks;
pub use sgd::sgd_step;
pub use trainmark_cuda::{Error as GpuError, Gpu, Precision};
pub use trainmark_kernels::{instruction_set, keep_freed_memory};
