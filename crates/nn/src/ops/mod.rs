//! The ops. In each file the plain form stands first, and is what the fused form is tested against.

mod binary_loss;
mod interaction;
mod linear;
mod mlp;

pub use binary_loss::binary_cross_entropy;
pub use interaction::DotInteraction;
pub use linear::Linear;
pub use mlp::{LastActivation, Mlp};

use candle_core::{Result, Tensor};

/// candle's own ReLU has a slope of 1 at zero; the references have 0.
fn relu(x: &Tensor) -> Result<Tensor> {
    x * x.detach().gt(0.0)?.to_dtype(x.dtype())?
}
