//! Activation checkpointing.

use crate::{Activation, Params, Result};

/// A part of a model that is run twice.
pub(crate) type Recomputed = Box<dyn Fn(&Params) -> Result<Activation> + Send>;

/// Runs a part of a model without keeping what its ops save for the backward pass. That pass runs
/// the part again when it gets there, which trades one more forward pass for the memory.
///
/// The closure owns clones of its inputs, and must compute the same thing both times. Gradients
/// flow into every activation that it captured. The plain form, as the reference, simply runs it
/// once and keeps everything.
///
/// ```
/// use trainmark_nn::ops::{Epilogue, Linear, recompute};
/// use trainmark_nn::{Activation, Params, Result};
///
/// fn feed_forward(params: &Params, up: Linear, down: Linear, x: Activation) -> Result<Activation> {
///     recompute(params, move |params| {
///         let hidden = up.forward_with(params, &x, Epilogue::Gelu)?;
///         down.forward(params, &hidden)
///     })
/// }
/// ```
pub fn recompute(
    params: &Params,
    function: impl Fn(&Params) -> Result<Activation> + Send + 'static,
) -> Result<Activation> {
    params.form.recompute(params, Box::new(function))
}
