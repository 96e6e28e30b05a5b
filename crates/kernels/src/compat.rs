//! Names of earlier releases, kept so that their callers still compile.

use crate::conv::Convolution;
use crate::{Arithmetic, Buffer, Matrix, PackedWeights, vector};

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

impl PackedWeights {
    /// Packs a row-major matrix for products in f32.
    #[deprecated(note = "use `PackedWeights::pack`")]
    pub fn new(values: &[f32], columns: usize) -> Self {
        Self::pack(Matrix::new(values, columns), Arithmetic::F32)
    }

    /// Packs the transpose of a row-major matrix for products in f32.
    #[deprecated(note = "use `PackedWeights::pack`")]
    pub fn transposed(values: &[f32], columns: usize) -> Self {
        Self::pack(Matrix::new(values, columns).transposed(), Arithmetic::F32)
    }
}

impl Convolution {
    /// [`Passes::forward`](crate::conv::Passes::forward) in f32.
    #[deprecated(note = "call it on `using(Arithmetic::F32)`")]
    pub fn forward(self, x: &[f32], weights: &[f32], y: &mut [f32]) {
        self.using(Arithmetic::F32).forward(x, weights, y);
    }

    /// [`Passes::input_gradient`](crate::conv::Passes::input_gradient) in f32.
    #[deprecated(note = "call it on `using(Arithmetic::F32)`")]
    pub fn input_gradient(self, dy: &[f32], weights: &[f32], parts: &mut [&mut [f32]]) {
        self.using(Arithmetic::F32).input_gradient(dy, weights, parts);
    }

    /// [`Passes::add_weight_gradient`](crate::conv::Passes::add_weight_gradient) in f32.
    #[deprecated(note = "call it on `using(Arithmetic::F32)`")]
    pub fn add_weight_gradient(self, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        self.using(Arithmetic::F32).add_weight_gradient(x, dy, gradient);
    }
}

/// The earlier home of the crate `trainmark-mpi`.
#[deprecated(note = "moved to the crate `trainmark-mpi`")]
pub mod mpi {
    pub use trainmark_mpi::{World, launched_processes};
}
