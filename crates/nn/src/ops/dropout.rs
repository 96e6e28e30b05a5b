//! Dropout. All forms draw the same masks, so they can be compared with it switched on.

use candle_core::{Result, Tensor};
use rayon::prelude::*;
use trainmark_kernels::vector::TASK_ELEMENTS;
use trainmark_kernels::{Mask, vectorized};

use crate::Seed;

#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    rate: f64,
    seed: Seed,
}

impl Dropout {
    pub const OFF: Self = Self::new(0.0, Seed::new(0));

    pub const fn new(rate: f64, seed: Seed) -> Self {
        Self { rate, seed }
    }

    /// The same rate, with masks of its own for each index.
    #[must_use]
    pub fn at(self, index: usize) -> Self {
        Self { seed: self.seed.at(index as u64), ..self }
    }

    pub(super) fn mask(self) -> Mask {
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
    pub(super) fn kept_scale(self) -> f32 {
        (1.0 / (1.0 - self.rate)) as f32
    }

    pub(super) fn apply(self, values: &mut [f32]) {
        let mask = self.mask();
        if mask.is_off() {
            return;
        }
        values.par_chunks_mut(TASK_ELEMENTS).enumerate().for_each(|(task, values)| {
            vectorized(
                #[inline(always)]
                || mask.apply(values, task * TASK_ELEMENTS),
            );
        });
    }

    pub(super) fn plain(self, x: &Tensor) -> Result<Tensor> {
        let mask = self.mask();
        if mask.is_off() {
            return Ok(x.clone());
        }
        let factors = Tensor::from_iter(
            (0..x.elem_count()).map(|index| mask.factor(index as u32)),
            x.device(),
        )?;
        x * factors.reshape(x.shape())?.to_dtype(x.dtype())?
    }
}
