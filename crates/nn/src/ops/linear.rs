//! A dense layer: the part that larger ops are built from.

use candle_core::Tensor;
use trainmark_kernels::vector::{add_column_sums, add_scaled};
use trainmark_kernels::{Buffer, Matrix, MatrixMut, Product, vectorized};

use super::{LastActivation, Mlp};
use crate::params::flat::{Gradients, Values};
use crate::params::plain::Plain;
use crate::{Activation, Init, Layout, Param, Params, Result};

/// `x · weightᵀ + bias`, with the weight stored as `[outputs, inputs]`.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub(crate) weight: Param,
    pub(crate) bias: Param,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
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

    /// A layer whose weight is an existing parameter.
    pub(super) fn tied(weight: Param, bias: Param, [inputs, outputs]: [usize; 2]) -> Self {
        Self { weight, bias, inputs, outputs }
    }

    /// `[row, input]` to `[row, output]`.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        Mlp::new(vec![*self], LastActivation::None).forward(params, x)
    }

    pub(super) fn plain(&self, plain: &Plain, x: &Tensor) -> candle_core::Result<Tensor> {
        x.matmul(&plain.tensor(self.weight).t()?)?.broadcast_add(plain.tensor(self.bias))
    }

    /// Sets `y`, and lets `then` change each stretch of it, given by its index, while it is in cache.
    pub(super) fn apply(
        &self,
        values: &Values,
        x: &[f32],
        y: &mut [f32],
        then: impl Fn(usize, &mut [f32]) + Sync,
    ) {
        let (weight, bias) =
            (Matrix::new(values.of(self.weight), self.inputs), values.of(self.bias));
        let finish = |row: usize, column: usize, sums: &mut [f32]| {
            vectorized(
                #[inline(always)]
                || {
                    add_scaled(sums, 1.0, &bias[column..]);
                    then(row * self.outputs + column, sums);
                },
            );
        };
        Product::new(Matrix::new(x, self.inputs), weight.transposed())
            .then(&finish)
            .store(MatrixMut::new(y, self.outputs));
    }

    pub(super) fn output(&self, values: &Values, x: &[f32]) -> Buffer {
        let mut y = Buffer::stale(x.len() / self.inputs * self.outputs);
        self.apply(values, x, &mut y, |_, _| {});
        y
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
