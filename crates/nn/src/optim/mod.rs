//! The optimisers: one trait, over a shared accumulation, clipping and sum across ranks.

mod accumulator;
mod adam;
mod sgd;

pub use accumulator::{Accumulator, Clipping, Gradient};
pub(crate) use accumulator::{NormLimit, Scaling};
pub(crate) use adam::{AdamStep, TensorRule};
pub use adam::{AdamW, AdamWSettings, Lamb, LambSettings};
pub(crate) use sgd::NesterovStep;
pub use sgd::{Nesterov, Sgd};

use crate::{Params, Result};

/// A rule that turns gradients into an update of the weights.
///
/// A batch may be split among ranks, and each rank's part into micro-batches. After the backward
/// pass of each micro-batch, call [`accumulate`](Self::accumulate), or [`update`](Self::update) if
/// it is the last. `share` is the micro-batch's fraction of the whole batch, and scales its
/// gradient. So one process that takes its batch in one piece only calls `update` with a share of 1.
///
/// An optimiser of your own supplies the last two methods, and gets the rest:
///
/// ```
/// use trainmark_nn::{Accumulator, Gradient, Optimiser, Result};
///
/// /// Moves each weight by the learning rate, against the sign of its gradient.
/// #[derive(Default)]
/// struct SignSgd(Accumulator);
///
/// impl Optimiser for SignSgd {
///     fn accumulator(&mut self) -> &mut Accumulator {
///         &mut self.0
///     }
///
///     fn apply(&mut self, gradient: Gradient, rate: f64) -> Result<()> {
///         gradient.apply_each(|_name, weights, gradient| weights - gradient.sign()? * rate)
///     }
/// }
/// ```
pub trait Optimiser {
    /// Sets the gradients of a micro-batch aside, and clears them.
    fn accumulate(&mut self, params: &mut Params, share: f64) -> Result<()> {
        self.accumulator().add(params, share)
    }

    /// Takes in the last micro-batch, sums over the ranks, clips, and updates the weights in place.
    fn update(&mut self, params: &mut Params, share: f64, rate: f64) -> Result<()> {
        let gradient = self.accumulator().finish(params, share)?;
        self.apply(gradient, rate)
    }

    /// Where this optimiser keeps the sum of the micro-batches and its rule for clipping.
    fn accumulator(&mut self) -> &mut Accumulator;

    /// Applies the gradient of a whole batch, at this learning rate.
    fn apply(&mut self, gradient: Gradient<'_>, rate: f64) -> Result<()>;
}
