//! Two ways to keep fewer activations: computing them twice, and computing them late.

use crate::profile::{Op, timed};
use crate::{Activation, Objective, Params, Result};

/// A loss whose forward pass is put off.
pub(crate) type Deferred = Box<dyn FnOnce(&Params) -> Result<Objective> + Send>;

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
    timed(Op::forward("recompute"), || params.form.recompute(params, Box::new(function)))
}

/// Puts off the end of a model until the backward pass, which runs it forward and back at once.
///
/// So a loss can be formed in pieces, of which only one is in memory at a time and none is computed
/// twice. Gradients flow into every activation that the closure captured. The plain form, as the
/// reference, runs the closure now.
///
/// ```
/// use trainmark_nn::ops::{Linear, cross_entropy, defer};
/// use trainmark_nn::{Activation, Objective, Params, Result};
///
/// /// The loss of one row, whose logits exist only during its own backward pass.
/// fn row_loss(params: &Params, head: Linear, x: Activation, row: usize) -> Result<Objective> {
///     defer(params, move |params| {
///         let logits = head.forward(params, &x.take_rows(&[Some(row)])?)?;
///         cross_entropy(params, &logits, &[7], 1.0)
///     })
/// }
/// ```
pub fn defer(
    params: &Params,
    function: impl FnOnce(&Params) -> Result<Objective> + Send + 'static,
) -> Result<Objective> {
    params.form.defer(params, Box::new(function))
}
