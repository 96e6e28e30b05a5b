//! Dense layers with ReLU between them.

use std::sync::Arc;

use trainmark_kernels::{Buffer, MatrixMut};

use super::{Linear, relu};
use crate::cuda::Function;
use crate::error::bail;
use crate::fused::{Backward, attach, with_values};
use crate::params::Store;
use crate::params::flat::Values;
use crate::{Activation, Params, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastActivation {
    Relu,
    None,
}

#[derive(Clone, Debug)]
pub struct Mlp {
    layers: Arc<[Linear]>,
    last: LastActivation,
}

impl Mlp {
    /// # Panics
    /// If there is no layer, or their sizes do not chain.
    pub fn new(layers: Vec<Linear>, last: LastActivation) -> Self {
        assert!(
            !layers.is_empty() && layers.windows(2).all(|pair| pair[0].outputs == pair[1].inputs)
        );
        Self { layers: layers.into(), last }
    }

    fn is_rectified(&self, layer: usize) -> bool {
        layer + 1 < self.layers.len() || self.last == LastActivation::Relu
    }

    /// `[batch, inputs]` to `[batch, outputs]`.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let (batch, width) = x.dims2()?;
        if width != self.layers[0].inputs {
            bail!("an MLP with {} inputs was given {:?}", self.layers[0].inputs, x.shape());
        }
        match &params.store {
            Store::Plain(plain) => {
                self.layers.iter().enumerate().try_fold(x.clone(), |x, (index, layer)| {
                    let y = layer.plain(plain, x.host()?)?;
                    Ok(if self.is_rectified(index) { relu(&y)? } else { y }.into())
                })
            }
            Store::Cuda(on) => {
                self.layers.iter().enumerate().try_fold(x.clone(), |x, (index, &layer)| {
                    let function =
                        if self.is_rectified(index) { Function::Relu } else { Function::Identity };
                    Ok(on.dense(layer, x.gpu()?, function)?.into())
                })
            }
            Store::Fused(flat) => {
                let x = x.host()?;
                let (hidden, y) = with_values(x, |x| self.fused(&flat.values(), x, batch))?;
                let (mlp, shape) = (self.clone(), (batch, y.len() / batch));
                attach(flat, x, (y, shape), move |pass| mlp.backward(pass, hidden))
            }
        }
    }

    /// The outputs of the hidden layers, and that of the last.
    fn fused(&self, values: &Values, x: &[f32], batch: usize) -> (Vec<Buffer>, Vec<f32>) {
        let apply = |index: usize, x: &[f32], y: &mut [f32]| match self.is_rectified(index) {
            true => self.layers[index].apply(
                values,
                x,
                y,
                #[inline(always)]
                |_, sums| rectify(sums),
            ),
            false => self.layers[index].apply(values, x, y, |_, _| {}),
        };
        let (mut hidden, last) = (Vec::<Buffer>::new(), self.layers.len() - 1);
        for index in 0..last {
            let mut y = Buffer::stale(batch * self.layers[index].outputs);
            apply(index, hidden.last().map_or(x, |x| x), &mut y);
            hidden.push(y);
        }
        let mut y = vec![0.0; batch * self.layers[last].outputs];
        apply(last, hidden.last().map_or(x, |x| x), &mut y);
        (hidden, y)
    }

    fn backward(&self, pass: Backward, hidden: Vec<Buffer>) -> Vec<f32> {
        let mut dy = Buffer::copy_of(pass.output_gradient);
        if self.last == LastActivation::Relu {
            keep_where_positive(&mut dy, pass.output);
        }
        for (layer, x) in self.layers[1..].iter().zip(hidden).rev() {
            layer.add_gradients(pass.gradients, &x, &dy);
            let mut dx = Buffer::stale(x.len());
            let through_relu = |row: usize, column: usize, dx: &mut [f32]| {
                keep_where_positive(dx, &x[row * layer.inputs + column..])
            };
            layer
                .input_gradient(pass.values, &dy)
                .then(&through_relu)
                .store(MatrixMut::new(&mut dx, layer.inputs));
            dy = dx;
        }
        let first = &self.layers[0];
        first.add_gradients(pass.gradients, pass.input, &dy);
        if !pass.wants_input_gradient {
            return Vec::new();
        }
        let mut dx = vec![0.0; pass.input.len()];
        first.input_gradient(pass.values, &dy).store(MatrixMut::new(&mut dx, first.inputs));
        dx
    }
}

/// Unlike `max`, this lets a NaN through to the loss.
#[inline(always)]
fn rectify(values: &mut [f32]) {
    for value in values {
        *value = if *value < 0.0 { 0.0 } else { *value };
    }
}

fn keep_where_positive(gradients: &mut [f32], outputs: &[f32]) {
    for (gradient, &output) in gradients.iter_mut().zip(outputs) {
        *gradient = if output > 0.0 { *gradient } else { 0.0 };
    }
}
