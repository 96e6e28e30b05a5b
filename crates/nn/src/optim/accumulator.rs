//! From the gradients of micro-batches on several ranks to the gradient of one batch.

use candle_core::Tensor;

use crate::error::ensure_shape;
use crate::form::{Extent, State};
use crate::profile::{Op, timed};
use crate::{Params, Result};

/// Which gradients are clipped to a global norm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clipping {
    /// That of each micro-batch, before it is weighed by its share.
    EachMicroBatch,
    /// That of the whole batch, after the sum over micro-batches and ranks.
    TheirMean,
}

/// What is still to be done to the gradients that a form holds: clip them, then multiply them.
///
/// Each kernel does so as it reads them, which saves a pass over memory. A GPU also keeps the norm
/// to itself, so that the host never waits for it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaling {
    pub limit: Option<NormLimit>,
    pub factor: f64,
}

/// Clips gradients by multiplying them by `min(1, max_norm / (norm + margin))`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NormLimit {
    pub max_norm: f64,
    /// PyTorch has one, and TensorFlow has none.
    pub margin: f64,
}

impl Scaling {
    /// The one factor that does both. `norm` is called only if there is a limit.
    pub fn total_factor(self, norm: impl FnOnce() -> Result<f64>) -> Result<f64> {
        let Some(NormLimit { max_norm, margin }) = self.limit else { return Ok(self.factor) };
        Ok(self.factor * ((norm()? + margin) / max_norm).max(1.0).recip())
    }
}

impl NormLimit {
    /// The limit that has the same effect on gradients which are yet to be multiplied by `share`.
    fn before_scaling(self, share: f64) -> Self {
        Self { max_norm: self.max_norm / share, margin: self.margin / share }
    }
}

/// Sums the gradients of micro-batches and of ranks, and clips them. The default does not clip.
#[derive(Default)]
pub struct Accumulator {
    micro_batch_limit: Option<NormLimit>,
    batch_limit: Option<NormLimit>,
    /// The sum of the micro-batches set aside. It takes memory only once it is needed.
    sum: Option<State>,
}

impl Accumulator {
    /// An accumulator that clips these gradients to a global norm of at most `max_norm`.
    pub fn clipping(which: Clipping, max_norm: f64) -> Self {
        Self::limiting(which, NormLimit { max_norm, margin: 0.0 })
    }

    pub(super) fn limiting(which: Clipping, limit: NormLimit) -> Self {
        match which {
            Clipping::EachMicroBatch => Self { micro_batch_limit: Some(limit), ..Self::default() },
            Clipping::TheirMean => Self { batch_limit: Some(limit), ..Self::default() },
        }
    }

    pub(super) fn add(&mut self, params: &mut Params, share: f64) -> Result<()> {
        params.require_dense()?;
        let sum = match &mut self.sum {
            Some(sum) => sum,
            empty => empty.insert(params.form.zero_state(Extent::All)?),
        };
        let scaling = Scaling { limit: self.micro_batch_limit, factor: share };
        timed(Op::optimiser("accumulate"), || params.form.accumulate(sum, scaling))
    }

    /// Takes in the last micro-batch, and leaves the batch's gradient in the parameters.
    pub(super) fn finish<'a>(
        &mut self,
        params: &'a mut Params,
        share: f64,
    ) -> Result<Gradient<'a>> {
        if self.micro_batch_limit.is_some() || self.batch_limit.is_some() {
            params.require_dense()?;
        }
        if self.sum.is_none() && params.ranks().count() == 1 {
            // There is nothing to sum, so the gradients are used where they are.
            let before_scaling = self.batch_limit.map(|limit| limit.before_scaling(share));
            let limit = self.micro_batch_limit.or(before_scaling);
            return Ok(Gradient { params, scaling: Scaling { limit, factor: share } });
        }

        let is_ready_to_reduce =
            self.sum.is_none() && share == 1.0 && self.micro_batch_limit.is_none();
        if !is_ready_to_reduce {
            self.add(params, share)?;
        }
        if let Some(sum) = &mut self.sum {
            // The gradients have just been cleared, so this also clears the sum for the next batch.
            params.form.swap_gradients(sum)?;
        }
        if params.ranks().count() > 1 {
            timed(Op::communication("reduce_gradients"), || params.form.reduce_gradients())?;
        }
        Ok(Gradient { params, scaling: Scaling { limit: self.batch_limit, factor: 1.0 } })
    }
}

/// The gradient of a whole batch, which an [`Optimiser`](super::Optimiser) is about to apply.
#[must_use = "until it is applied, it adds to the next batch's gradient"]
pub struct Gradient<'a> {
    pub(super) params: &'a mut Params,
    pub(super) scaling: Scaling,
}

impl Gradient<'_> {
    /// Updates each parameter that is not frozen by a rule in plain candle.
    ///
    /// The rule is given the parameter's name, its weights and its gradient, and returns the new
    /// weights. They are copied to the host and back, so this is slower than the built-in rules.
    pub fn apply_each(
        self,
        rule: impl FnMut(&str, Tensor, Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<()> {
        timed(Op::optimiser("apply_each"), || self.apply_on_host(rule))
    }

    fn apply_on_host(
        self,
        mut rule: impl FnMut(&str, Tensor, Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<()> {
        self.params.require_dense()?;
        self.params.require_whole()?;
        let Params { layout, form } = self.params;
        let factor = self.scaling.total_factor(|| form.gradient_norm())?;
        for spec in layout.trained() {
            let gradient = (form.read_gradient(spec)? * factor)?;
            let weights = rule(&spec.name, form.read(spec)?, gradient)?;
            ensure_shape!(
                weights.dims() == spec.shape,
                "apply_each",
                "`{}` has the shape {:?}, but the rule gave {:?}",
                spec.name,
                spec.shape,
                weights.shape()
            );
            form.write(spec, &weights)?;
        }
        form.clear_gradients()
    }
}
