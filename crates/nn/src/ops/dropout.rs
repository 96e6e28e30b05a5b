//! Dropout.

use trainmark_kernels::Mask;

use crate::profile::{Op, timed};
use crate::{Activation, Params, Result, Seed};

/// A dropout rate with the seed of its mask.
///
/// The mask is a function of the seed and an element's index. So it is never stored, a recomputed
/// layer draws it again, and all forms draw the same one.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    rate: f64,
    seed: Seed,
}

impl Dropout {
    /// Drops nothing, as in evaluation.
    pub const OFF: Self = Self::new(0.0, Seed::new(0));

    /// Drops this share of the elements, which must be below 1, and scales the others up.
    pub const fn new(rate: f64, seed: Seed) -> Self {
        Self { rate, seed }
    }

    /// The same rate with an independent mask. Use another index for each step and each layer.
    #[must_use]
    pub fn at(self, index: usize) -> Self {
        Self { seed: self.seed.at(index as u64), ..self }
    }

    /// Applies the mask to an activation of any shape.
    pub fn forward(self, params: &Params, x: &Activation) -> Result<Activation> {
        if self.is_off() {
            return Ok(x.clone());
        }
        timed(Op::forward("dropout"), || params.form.dropout(self, x))
    }

    pub(crate) fn is_off(self) -> bool {
        self.mask().is_off()
    }

    pub(crate) fn mask(self) -> Mask {
        Mask::new(self.rate, self.seed.bits())
    }

    pub(crate) fn gpu_mask(self) -> trainmark_cuda::Mask {
        trainmark_cuda::Mask {
            key: self.seed.bits(),
            threshold: self.mask().threshold(),
            scale: self.kept_scale(),
        }
    }

    /// What the elements that stay are multiplied by.
    pub(crate) fn kept_scale(self) -> f32 {
        (1.0 / (1.0 - self.rate)) as f32
    }
}
