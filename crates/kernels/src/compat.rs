//! Names of earlier releases, kept so that their callers still compile.

use crate::{Buffer, vector};

impl Buffer {
    /// The earlier name of [`Buffer::uninit`].
    #[deprecated(note = "renamed to `uninit`")]
    pub fn stale(len: usize) -> Self {
        Self::uninit(len)
    }
}

/// The earlier name of [`vector::sgd_update`].
#[deprecated(note = "renamed to `sgd_update`")]
pub fn descend(values: &mut [f32], gradients: &mut [f32], rate: f32) {
    vector::sgd_update(values, gradients, rate);
}

/// The earlier name of [`vector::lerp`].
#[deprecated(note = "renamed to `lerp`")]
pub fn approach(values: &mut [f32], goals: &[f32], share: f32) {
    vector::lerp(values, goals, share);
}
