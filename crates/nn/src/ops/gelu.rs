//! GELU in its tanh form.

use candle_core::{Result, Tensor};
use rayon::prelude::*;
use trainmark_kernels::vector::TASK_ELEMENTS;
use trainmark_kernels::{Buffer, rows, vectorized};

/// candle's own has a backward pass with constants of six digits.
pub(super) fn plain(x: &Tensor) -> Result<Tensor> {
    let inner = ((x + ((x.sqr()? * x)? * 0.044715)?)? * (2.0 / std::f64::consts::PI).sqrt())?;
    (x * 0.5)? * (inner.tanh()? + 1.0)?
}

/// Works in place, and returns the slopes, which are all that the backward pass needs.
pub(super) fn fused(values: &mut [f32]) -> Buffer {
    let mut slopes = Buffer::stale(values.len());
    values.par_chunks_mut(TASK_ELEMENTS).zip(slopes.par_chunks_mut(TASK_ELEMENTS)).for_each(
        |(values, slopes)| {
            vectorized(
                #[inline(always)]
                || rows::gelu(values, slopes),
            );
        },
    );
    slopes
}
