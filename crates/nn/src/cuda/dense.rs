//! Dense layers and layer norm.

use trainmark_cuda::Threads::{Stripes, Warps};
use trainmark_cuda::{Array, Real};

use super::{Resident, Value};
use crate::Result;
use crate::ops::{Dropout, LayerNorm, Linear};

/// In the order of `dense.cu`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Function {
    Identity,
    Relu,
    Gelu,
    Tanh,
}

impl Resident {
    /// Along the last axis.
    pub fn dense(&self, layer: Linear, x: &Value, function: Function) -> Result<Value> {
        let (y, saved) = self.apply(layer, &x.array, function)?;
        let (input, wants_input_gradient) = (x.array.clone(), x.origin.is_some());
        Ok(Value::derived(y, x.shape_with_width(layer.outputs), &[x], move |on, dy| {
            on.add_gradients(layer, &input, &dy, (function, saved))?;
            wants_input_gradient.then(|| on.input_gradient(layer, &dy)).into_iter().collect()
        }))
    }

    /// The output, and what the function's slope follows from.
    pub(super) fn apply(
        &self,
        layer: Linear,
        x: &Array<Real>,
        function: Function,
    ) -> Result<(Array<Real>, Option<Array<Real>>)> {
        let (rows, width) = (x.len() / layer.inputs, layer.outputs);
        let y = x
            .matrix(layer.inputs)
            .times(self.working(layer.weight).matrix(layer.inputs).transposed())?;
        let before =
            (function == Function::Gelu).then(|| self.gpu.stale::<Real>(y.len())).transpose()?;
        let bias = self.values(layer.bias);
        self.gpu.launch(
            "activate",
            Stripes { rows, width },
            &[&y, &before, &bias, &rows, &width, &(function as u32)],
        )?;
        let saved = before.or_else(|| (function != Function::Identity).then(|| y.clone()));
        Ok((y, saved))
    }

    /// Takes `dy` back through the function, in place.
    pub(super) fn add_gradients(
        &self,
        layer: Linear,
        x: &Array<Real>,
        dy: &Array<Real>,
        (function, saved): (Function, Option<Array<Real>>),
    ) -> Result<()> {
        let (rows, width, d_bias) =
            (dy.len() / layer.outputs, layer.outputs, self.gradient_of(layer.bias));
        self.gpu.launch(
            "activate_backward",
            Stripes { rows, width },
            &[dy, &d_bias, &saved, &rows, &width, &(function as u32)],
        )?;
        Ok(self
            .gradient_of(layer.weight)
            .add_product(dy.matrix(width).transposed(), x.matrix(layer.inputs))?)
    }

    pub(super) fn input_gradient(&self, layer: Linear, dy: &Array<Real>) -> Result<Array<Real>> {
        Ok(dy.matrix(layer.outputs).times(self.working(layer.weight).matrix(layer.inputs))?)
    }

    /// norm(skip + dropout(x))
    pub fn layer_norm(
        &self,
        norm: LayerNorm,
        x: &Value,
        dropout: Dropout,
        skip: Option<&Value>,
    ) -> Result<Value> {
        let ((rows, width), mask) = (x.rows_and_width(), dropout.gpu_mask());
        let (y, normalised) =
            (self.gpu.stale::<Real>(rows * width)?, self.gpu.stale::<Real>(rows * width)?);
        let (scales, skipped) = (self.gpu.stale::<f32>(rows)?, skip.map(|skip| skip.array.clone()));
        let [gain, offset] = [norm.gain, norm.offset].map(|param| self.values(param));
        self.gpu.launch(
            "layer_norm",
            Warps(rows),
            &[
                &y,
                &normalised,
                &scales,
                &x.array,
                &skipped,
                &gain,
                &offset,
                &rows,
                &width,
                &LayerNorm::EPSILON,
                &mask,
            ],
        )?;
        let inputs = Vec::from_iter([x].into_iter().chain(skip));
        Ok(Value::derived(y, &x.shape, &inputs, move |on, dy| {
            let [d_gain, d_offset] = [norm.gain, norm.offset].map(|param| on.gradient_of(param));
            on.gpu.launch(
                "layer_norm_sums",
                Stripes { rows, width },
                &[&d_gain, &d_offset, &dy, &normalised, &rows, &width],
            )?;
            on.gpu.launch(
                "layer_norm_backward",
                Warps(rows),
                &[&dy, &normalised, &scales, &gain, &rows, &width, &mask],
            )?;
            Ok(vec![normalised, dy])
        }))
    }
}
