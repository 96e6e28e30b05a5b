//! The ops. In each file the plain form stands first, and is what the others are tested against.

mod attention;
mod binary_loss;
mod class_loss;
mod conv;
mod conv_block;
mod dice_loss;
mod dropout;
mod embeddings;
mod encoder;
mod gelu;
mod head;
mod interaction;
mod layer_norm;
mod linear;
mod lookup;
mod lstm;
mod mlp;
mod sequences;
mod transducer;
mod transducer_pass;

pub use binary_loss::binary_cross_entropy;
pub use class_loss::cross_entropy;
pub use conv::Pointwise;
pub use conv_block::{ConvBlock, UpBlock};
pub use dice_loss::{DICE_SMOOTHING, dice_and_cross_entropy};
pub use dropout::Dropout;
pub use embeddings::{Embeddings, Tokens};
pub use encoder::{EncoderLayer, EncoderShape};
pub use head::Head;
pub use interaction::DotInteraction;
pub use linear::Linear;
pub use lookup::Lookup;
pub use lstm::{Lstm, LstmState};
pub use mlp::{LastActivation, Mlp};
pub use sequences::Sequences;
pub use transducer::Joint;

pub(crate) use attention::Attention;
pub(crate) use conv::Upsampling;
pub(crate) use conv_block::Unit;
pub(crate) use layer_norm::LayerNorm;
pub(crate) use transducer::Lattices;

use candle_core::{Result, Tensor};

/// candle's own ReLU has a slope of 1 at zero; the references have 0.
fn relu(x: &Tensor) -> Result<Tensor> {
    x * x.detach().gt(0.0)?.to_dtype(x.dtype())?
}
