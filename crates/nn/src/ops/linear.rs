//! A dense layer: the part that larger ops are built from.

use candle_core::{Result, Tensor};
use trainmark_kernels::vector::add_column_sums;
use trainmark_kernels::{Matrix, MatrixMut, Product};

use crate::params::flat::{Gradients, Values};
use crate::params::plain::Plain;
use crate::{Init, Layout, Param};

/// `x · weightᵀ + bias`, with the weight stored as `[outputs, inputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    weight: Param,
    bias: Param,
    pub(super) inputs: usize,
    pub(super) outputs: usize,
}

impl Linear {
    pub fn new(
        layout: &mut Layout,
        name: &str,
        [inputs, outputs]: [usize; 2],
        [weight, bias]: [Init; 2],
    ) -> Self {
        let weight = layout.add(format!("{name}.weight"), &[outputs, inputs], weight);
        Self { weight, bias: layout.add(format!("{name}.bias"), &[outputs], bias), inputs, outputs }
    }

    pub(super) fn plain(&self, plain: &Plain, x: &Tensor) -> Result<Tensor> {
        x.matmul(&plain.tensor(self.weight).t()?)?.broadcast_add(plain.tensor(self.bias))
    }

    /// Sets `y`, then applies `activation` to each element.
    pub(super) fn apply(
        &self,
        values: &Values,
        x: &[f32],
        y: &mut [f32],
        activation: impl Fn(f32) -> f32 + Sync,
    ) {
        let (weight, bias) =
            (Matrix::new(values.of(self.weight), self.inputs), values.of(self.bias));
        let finish = |_, column: usize, sums: &mut [f32]| {
            sums.iter_mut()
                .zip(&bias[column..])
                .for_each(|(sum, bias)| *sum = activation(*sum + bias));
        };
        Product::new(Matrix::new(x, self.inputs), weight.transposed())
            .then(&finish)
            .store(MatrixMut::new(y, self.outputs));
    }

    pub(super) fn add_gradients(&self, gradients: &mut Gradients, x: &[f32], dy: &[f32]) {
        let [weight, bias] = gradients.of([self.weight, self.bias]);
        Product::new(Matrix::new(dy, self.outputs).transposed(), Matrix::new(x, self.inputs))
            .add_to(MatrixMut::new(weight, self.inputs));
        add_column_sums(bias, dy);
    }

    /// The gradient of `x`, for the caller to store or add.
    pub(super) fn input_gradient<'a>(&self, values: &'a Values, dy: &'a [f32]) -> Product<'a> {
        Product::new(
            Matrix::new(dy, self.outputs),
            Matrix::new(values.of(self.weight), self.inputs),
        )
    }
}
