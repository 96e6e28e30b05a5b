//! The ops, parameters and optimisers of trainmark's own training engine.
//!
//! A model declares its parameters in a [`Layout`] and is written once from the [`ops`]. It then
//! runs in whichever of three forms its [`Params`] were allocated:
//!
//! | [`Backend`] | Made of |
//! |---|---|
//! | `Plain` | Stock candle and candle-nn ops. It runs in f64 too, and is the others' reference. |
//! | `Fused` | Vectorised, threaded kernels for the CPU, with hand-written backward passes |
//! | `Cuda` | CUDA kernels, cuBLAS and cuDNN, with hand-written backward passes |
//!
//! ```
//! use trainmark_nn::ops::{Linear, binary_cross_entropy};
//! use trainmark_nn::{Backend, Init, Layout, Optimiser, Params, Seed, Sgd};
//!
//! # fn main() -> trainmark_nn::Result<()> {
//! let mut layout = Layout::default();
//! let layer = Linear::new(&mut layout, "layer", [1, 1], [Init::Constant(0.0); 2]);
//! let mut params = Params::new(layout, &Backend::Fused, Seed::new(1))?;
//!
//! let x = params.input(vec![-1.0, 1.0], (2, 1))?;
//! let logits = layer.forward(&params, &x)?;
//! let objective = binary_cross_entropy(&params, &logits, vec![0.0, 1.0])?;
//! let loss = params.backward(objective)?.value()?;
//! assert!((loss - 2_f64.ln()).abs() < 1e-6);
//!
//! let share_of_batch = 1.0;
//! let learning_rate = 2.0;
//! Sgd::default().update(&mut params, share_of_batch, learning_rate)?;
//! assert_eq!(params.get("layer.weight")?.to_vec2::<f32>()?, [[1.0]]);
//! # Ok(())
//! # }
//! ```

#![deny(missing_docs)]

mod activation;
mod backend;
mod compat;
mod cpu;
mod cuda;
mod error;
mod fast_paths;
mod form;
mod init;
mod layout;
mod loss;
pub mod ops;
mod optim;
mod params;
mod peak;
mod plain;
mod profile;
mod random;
mod ranks;
mod save;
mod shard;
mod sharded;
mod staged;
mod tape;
mod watchdog;

pub use activation::Activation;
pub use backend::Backend;
pub use candle_core::{DType, Device, Tensor};
#[allow(deprecated)]
pub use compat::sgd_step;
pub use error::{Error, Result};
pub use fast_paths::disagreeing_fast_paths;
pub use init::Init;
pub use layout::{Layout, Param};
pub use loss::{Loss, Objective};
pub use optim::{
    Accumulator, AdamW, AdamWSettings, Clipping, Gradient, Lamb, LambSettings, Nesterov, Optimiser,
    Sgd,
};
pub use params::Params;
pub use profile::{OpTotal, Phase, Profiler};
pub use random::{Draws, Seed};
pub use ranks::Ranks;
pub use staged::Staged;
pub use trainmark_cuda::{Error as GpuError, FastPath, Gpu, Patience, Precision};
pub use trainmark_kernels::{
    bf16_instructions_are_right, check_instruction_choice, has_bf16_instructions, instruction_set,
    keep_freed_memory, keep_freed_memory_for_each_thread,
};
