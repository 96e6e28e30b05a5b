//! What a model calls. Every op runs in all three forms, and has a backward pass in each.
//!
//! Most activations are matrices, `[row, width]`. Sequences lie end to end in the rows, with no
//! padding, and a [`Packing`] says where each ends.
//!
//! | Primitive | Computes |
//! |---|---|
//! | [`Linear`] | A matrix product, with an optional bias and an [`Epilogue`] |
//! | [`Norm`] | Layer norm or RMS norm |
//! | [`Attention`] | Multi-head attention, with a causal mask or shared key-value heads if asked |
//! | [`Rotary`] | Rotary positions |
//! | [`gate`], [`add`] | `silu(gate) · x`, and `a + b` |
//! | [`Lookup`], [`Activation::take_rows`] | Rows of a table, and rows of an activation |
//! | [`Dropout`] | Dropout, with masks that follow from a seed |
//! | [`cross_entropy`], [`binary_cross_entropy`], [`mean`] | Losses |
//! | [`custom`], [`parameter`] | An op of your own, in plain candle, and weights for it |
//! | [`recompute`] | Any of these, without keeping their activations |
//! | [`defer`] | A piece of a loss, only once the backward pass needs it |
//!
//! The other items are larger blocks. [`Mlp`] is made of primitives, and the rest are fused by hand:
//! [`DotInteraction`], [`Lstm`], [`Joint`], [`ConvBlock`], [`UpBlock`], [`Pointwise`] and
//! [`dice_and_cross_entropy`]. [`SlidingWindows`] predicts a volume that is too large for one pass.
//!
//! A pre-norm decoder layer, for example:
//!
//! ```
//! use trainmark_nn::ops::{Attention, Dropout, Epilogue, Linear, Norm, Packing, Rotary};
//! use trainmark_nn::{Backend, Init, Layout, Params, Seed};
//!
//! # fn main() -> trainmark_nn::Result<()> {
//! let mut layout = Layout::default();
//! let init = Init::Normal(0.02);
//! let norm = Norm::rms(&mut layout, "norm", 32, 1e-5);
//! let to_query = Linear::without_bias(&mut layout, "query", [32, 32], init);
//! let to_key = Linear::without_bias(&mut layout, "key", [32, 16], init);
//! let to_value = Linear::without_bias(&mut layout, "value", [32, 16], init);
//! let to_output = Linear::without_bias(&mut layout, "output", [32, 32], init);
//! let attention = Attention::new(4).with_key_value_heads(2).causal();
//! let params = Params::new(layout, &Backend::Fused, Seed::new(1))?;
//!
//! let packing = Packing::new([3, 5]);
//! let rotary = Rotary::new(&Rotary::frequencies(10_000.0, 8), &packing);
//! let x = params.input(vec![0.5; 8 * 32], (8, 32))?;
//!
//! let normed = norm.forward(&params, &x)?;
//! let query = rotary.forward(&params, &to_query.forward(&params, &normed)?)?;
//! let key = rotary.forward(&params, &to_key.forward(&params, &normed)?)?;
//! let value = to_value.forward(&params, &normed)?;
//! let context = attention.forward(&params, [&query, &key, &value], &packing, Dropout::OFF)?;
//! let residual = Epilogue::Residual { skip: &x, dropout: Dropout::OFF };
//! let y = to_output.forward_with(&params, &context, residual)?;
//! assert_eq!(y.shape().dims(), [8, 32]);
//! # Ok(())
//! # }
//! ```
//!
//! [`Activation::take_rows`]: crate::Activation::take_rows

mod attention;
mod conv;
mod custom;
mod dropout;
mod elementwise;
mod interaction;
mod linear;
mod lookup;
mod losses;
mod lstm;
mod mlp;
mod norm;
mod packing;
mod recompute;
mod rotary;
mod sequences;
mod transducer;
mod windows;

pub use attention::Attention;
pub(crate) use attention::{AttentionCall, HeadPart, QueryBlock};
pub use conv::{ConvBlock, ConvUnit, ConvUnitSpec, Pointwise, UpBlock, Upsampling};
pub(crate) use custom::CustomOp;
pub use custom::{custom, parameter};
pub use dropout::Dropout;
pub use elementwise::{add, gate};
pub use interaction::{CheckedRows, DotInteraction};
pub use linear::{Epilogue, Linear};
pub use lookup::Lookup;
pub(crate) use lookup::TableRows;
pub(crate) use losses::SegmentationLabels;
pub use losses::{
    DICE_SMOOTHING, binary_cross_entropy, cross_entropy, dice_and_cross_entropy, mean,
};
pub use lstm::{Lstm, LstmState};
pub use mlp::{LastActivation, Mlp};
pub use norm::Norm;
pub use packing::Packing;
pub(crate) use recompute::{Deferred, Recomputed};
pub use recompute::{defer, recompute};
pub use rotary::Rotary;
pub use sequences::Sequences;
pub(crate) use sequences::Step;
pub use transducer::Joint;
pub(crate) use transducer::{Cell, JointInput, Lattice};
pub(crate) use windows::WindowShape;
pub use windows::{Overlap, SlidingWindows, WindowSpec};

#[allow(deprecated)]
pub use crate::compat::bert::{Embeddings, EncoderLayer, EncoderShape, Head, Tokens};
