//! From the gradients of micro-batches on several ranks to the gradient of one batch.

use candle_core::Tensor;

use crate::error::ensure_shape;
use crate::form::State;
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
    pub max_norm: Option<f64>,
    pub factor: f64,
}

impl Scaling {
    /// The one factor that does both. `norm` is called only if there is a limit.
    pub fn total_factor(self, norm: impl FnOnce() -> Result<f64>) -> Result<f64> {
        match self.max_norm {
            Some(max_norm) => Ok(self.factor * (norm()? / max_norm).max(1.0).recip()),
            None => Ok(self.factor),
        }
    }
}

/// Sums the gradients of micro-batches and of ranks, and clips them. The default does not clip.
#[derive(Default)]
pub struct Accumulator {
    micro_batch_max_norm: Option<f64>,
    batch_max_norm: Option<f64>,
    /// The sum of the micro-batches set aside. It takes memory only once it is needed.
    sum: Option<State>,
}

impl Accumulator {
    /// An accumulator that clips these gradients to a global norm of at most `max_norm`.
    pub fn clipping(which: Clipping, max_norm: f64) -> Self {
        match which {
            Clipping::EachMicroBatch => {
                Self { micro_batch_max_norm: Some(max_norm), ..Self::default() }
            }
            Clipping::TheirMean => Self { batch_max_norm: Some(max_norm), ..Self::default() },
        }
    }

    pub(super) fn add(&mut self, params: &mut Params, share: f64) -> Result<()> {
        params.require_dense()?;
        let sum = match &mut self.sum {
            Some(sum) => sum,
            empty => empty.insert(params.form.zero_state()?),
        };
        params.form.accumulate(sum, Scaling { max_norm: self.micro_batch_max_norm, factor: share })
    }

    /// Takes in the last micro-batch, and leaves the batch's gradient in the parameters.
    pub(super) fn finish<'a>(
        &mut self,
        params: &'a mut Params,
        share: f64,
    ) -> Result<Gradient<'a>> {
        if self.micro_batch_max_norm.is_some() || self.batch_max_norm.is_some() {
            params.require_dense()?;
        }
        if self.sum.is_none() && params.ranks().count() == 1 {
            // There is nothing to sum, so the gradients are used where they are.
            let before_scaling = self.batch_max_norm.map(|max_norm| max_norm / share);
            let max_norm = self.micro_batch_max_norm.or(before_scaling);
            return Ok(Gradient { params, scaling: Scaling { max_norm, factor: share } });
        }

        let is_ready_to_reduce =
            self.sum.is_none() && share == 1.0 && self.micro_batch_max_norm.is_none();
        if !is_ready_to_reduce {
            self.add(params, share)?;
        }
        if let Some(sum) = &mut self.sum {
            // The gradients have just been cleared, so this also clears the sum for the next batch.
            params.form.swap_gradients(sum)?;
        }
        params.form.all_reduce_gradients()?;
        Ok(Gradient { params, scaling: Scaling { max_norm: self.batch_max_norm, factor: 1.0 } })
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
        mut rule: impl FnMut(&str, Tensor, Tensor) -> candle_core::Result<Tensor>,
    ) -> Result<()> {
        self.params.require_dense()?;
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
