//! The matrix product, and what is fused to its end.

use super::{Dropout, Lookup};
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Init, Layout, Param, Params, Result};

/// What a [`Linear`] layer does to its output while that is still in cache.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Epilogue<'a> {
    /// Nothing.
    None,
    /// `max(y, 0)`, with a slope of 0 at 0. A NaN stays a NaN.
    Relu,
    /// GELU in its tanh form.
    Gelu,
    /// `tanh(y)`
    Tanh,
    /// `skip + dropout(y)`, which ends a residual branch.
    Residual {
        /// What the branch is added to. It has the shape of the output.
        skip: &'a Activation,
        /// Applies to the branch alone.
        dropout: Dropout,
    },
}

/// A dense layer: `x · weightᵀ + bias`, with the weight stored as `[outputs, inputs]`.
///
/// ```
/// use trainmark_nn::ops::{Epilogue, Linear};
/// use trainmark_nn::{Backend, Init, Layout, Params, Seed};
///
/// # fn main() -> trainmark_nn::Result<()> {
/// let mut layout = Layout::default();
/// let layer = Linear::without_bias(&mut layout, "sum", [2, 1], Init::Constant(1.0));
/// let params = Params::new(layout, &Backend::Fused, Seed::new(1))?;
/// let x = params.input(vec![1.0, 2.0, -3.0, 1.0], (2, 2))?;
/// assert_eq!(layer.forward(&params, &x)?.to_vec::<f32>()?, [3.0, -2.0]);
/// assert_eq!(layer.forward_with(&params, &x, Epilogue::Relu)?.to_vec::<f32>()?, [3.0, 0.0]);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    pub(crate) weight: Param,
    pub(crate) bias: Option<Param>,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl Linear {
    /// Declares `{name}.weight` and `{name}.bias`, each with its own initialisation.
    pub fn new(
        layout: &mut Layout,
        name: &str,
        [inputs, outputs]: [usize; 2],
        [weight, bias]: [Init; 2],
    ) -> Self {
        let layer = Self::without_bias(layout, name, [inputs, outputs], weight);
        layer.with_bias(layout, name, bias)
    }

    /// Declares `{name}.weight` alone.
    pub fn without_bias(
        layout: &mut Layout,
        name: &str,
        [inputs, outputs]: [usize; 2],
        init: Init,
    ) -> Self {
        let weight = layout.add(format!("{name}.weight"), &[outputs, inputs], init);
        Self { weight, bias: None, inputs, outputs }
    }

    /// A layer without a bias whose weight is an embedding table, so it has an output for each row.
    pub fn tied_to(table: &Lookup) -> Self {
        Self { weight: table.table, bias: None, inputs: table.width, outputs: table.count }
    }

    /// Gives a layer that has none the bias `{name}.bias`.
    #[must_use]
    pub fn with_bias(self, layout: &mut Layout, name: &str, init: Init) -> Self {
        Self { bias: Some(layout.add(format!("{name}.bias"), &[self.outputs], init)), ..self }
    }

    /// From `[row, input]` to `[row, output]`.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        self.forward_with(params, x, Epilogue::None)
    }

    /// As [`forward`](Self::forward), for the few rows of one step of decoding. The output is detached.
    ///
    /// A CPU packs the weights for the first call, and keeps that copy until they change.
    pub fn step(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let op = Op::forward("linear").with_flops(self.flops(self.checked_rows(params, x)?));
        timed(op, || params.form.linear_step(*self, x))
    }

    /// As [`forward`](Self::forward), followed by the epilogue.
    pub fn forward_with(
        &self,
        params: &Params,
        x: &Activation,
        epilogue: Epilogue,
    ) -> Result<Activation> {
        let outputs = self.outputs;
        let rows = self.checked_rows(params, x)?;
        if let Epilogue::Residual { skip, .. } = epilogue {
            ensure_shape!(
                skip.shape().dims() == [rows, outputs],
                "linear",
                "{:?} cannot be added to an output of [{rows}, {outputs}]",
                skip.shape()
            );
        }
        timed(Op::forward("linear").with_flops(self.flops(rows)), || {
            params.form.linear(*self, x, epilogue)
        })
    }

    /// The output of each layer for the same input. A GPU makes them in one product if the layers
    /// have one shape and were declared in a row.
    pub fn forward_each<const N: usize>(
        layers: [Self; N],
        params: &Params,
        x: &Activation,
    ) -> Result<[Activation; N]> {
        let mut flops = 0.0;
        for layer in &layers {
            flops += layer.flops(layer.checked_rows(params, x)?);
        }
        let op = Op::forward("linear").with_flops(flops);
        let outputs = timed(op, || params.form.linear_each(&layers, x))?;
        Ok(std::array::from_fn(|index| outputs[index].clone()))
    }

    /// The rows of an input that fits the layer.
    fn checked_rows(&self, params: &Params, x: &Activation) -> Result<usize> {
        let Self { inputs, outputs, .. } = *self;
        let (rows, width) = x.matrix_sides("linear")?;
        ensure_shape!(
            width == inputs && outputs > 0,
            "linear",
            "`{}` maps {inputs} to {outputs} columns, but was given {:?}",
            params.layout.name_of(self.weight),
            x.shape()
        );
        Ok(rows)
    }

    /// The FLOPs of its product with so many rows.
    pub(crate) fn flops(&self, rows: usize) -> f64 {
        2.0 * rows as f64 * self.inputs as f64 * self.outputs as f64
    }

    /// The weight, and the bias if there is one.
    pub(crate) fn params(&self) -> Vec<Param> {
        [self.weight].into_iter().chain(self.bias).collect()
    }
}
