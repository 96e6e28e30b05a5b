//! Ops, parameters and optimisers on candle.
//!
//! Every op has two forms. The plain one is composed of stock candle ops, and is the reference:
//! it runs on any device and in f64. The fused one is a single coarse node of candle's graph,
//! with a hand-written backward pass that adds its parameters' gradients straight to a flat buffer.
//! A model is written once, against [`Params`], and runs in whichever form those were allocated.

mod fused;
mod lamb;
mod nesterov;
pub mod ops;
mod params;
mod random;
mod ranks;
mod sgd;

pub use candle_core::{DType, Device, Error, Result, Tensor, Var};
pub use lamb::{Clipping, Lamb, LambSettings};
pub use nesterov::Nesterov;
pub use params::{Backend, Init, Layout, Param, Params};
pub use random::{Draws, Seed};
pub use ranks::Ranks;
pub use sgd::sgd_step;
pub use trainmark_kernels::{instruction_set, keep_freed_memory};
