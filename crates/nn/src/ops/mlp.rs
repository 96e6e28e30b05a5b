//! Dense layers with ReLU between them.

use std::sync::Arc;

use trainmark_kernels::{Buffer, MatrixMut, vectorized};

use super::{Linear, relu};
use crate::cuda::Function;
use crate::error::bail;
use crate::fused::{Backward, attach};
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
                    let y = layer.plain(plain, x.plain()?)?;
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
                let (mlp, x) = (self.clone(), x.fused()?);
                let (mut saved, wants_input_gradient) =
                    (self.fused(&flat.values(), &x.array), x.origin.is_some());
                let y = saved.pop().expect("a layer");
                saved.extend((self.last == LastActivation::Relu).then(|| Arc::clone(&y)));
                let shape = (batch, self.layers[self.layers.len() - 1].outputs);
                Ok(attach(&[x], (y, shape), move |pass, dy| {
                    mlp.backward(pass, saved, dy, wants_input_gradient)
                }))
            }
        }
    }

    /// The input, and the output of each layer.
    fn fused(&self, values: &Values, x: &Arc<Buffer>) -> Vec<Arc<Buffer>> {
        let mut all = vec![Arc::clone(x)];
        for (index, layer) in self.layers.iter().enumerate() {
            let mut y = Buffer::stale(all[index].len() / layer.inputs * layer.outputs);
            match self.is_rectified(index) {
                true => layer.apply(
                    values,
                    &all[index],
                    &mut y,
                    #[inline(always)]
                    |_, sums| rectify(sums),
                ),
                false => layer.apply(values, &all[index], &mut y, |_, _| {}),
            }
            all.push(y.into());
        }
        all
    }

    /// `saved` has the input of each layer, and then the output if that is rectified.
    fn backward(
        &self,
        pass: Backward,
        saved: Vec<Arc<Buffer>>,
        mut dy: Buffer,
        wants_input_gradient: bool,
    ) -> Vec<Buffer> {
        if let Some(output) = saved.get(self.layers.len()) {
            keep_where_positive(&mut dy, output);
        }
        for (index, (layer, x)) in self.layers.iter().zip(saved).enumerate().rev() {
            layer.add_gradients(pass.gradients, &x, &dy);
            if index == 0 && !wants_input_gradient {
                return Vec::new();
            }
            let mut dx = Buffer::stale(x.len());
            let through_relu = |row: usize, column: usize, dx: &mut [f32]| {
                vectorized(
                    #[inline(always)]
                    || keep_where_positive(dx, &x[row * layer.inputs + column..]),
                );
            };
            let product = layer.input_gradient(pass.values, &dy);
            (if index == 0 { product } else { product.then(&through_relu) })
                .store(MatrixMut::new(&mut dx, layer.inputs));
            dy = dx;
        }
        vec![dy]
    }
}

/// Unlike `max`, this lets a NaN through to the loss.
#[inline(always)]
fn rectify(values: &mut [f32]) {
    for value in values {
        *value = if *value < 0.0 { 0.0 } else { *value };
    }
}

#[inline(always)]
fn keep_where_positive(gradients: &mut [f32], outputs: &[f32]) {
    for (gradient, &output) in gradients.iter_mut().zip(outputs) {
        *gradient = if output > 0.0 { *gradient } else { 0.0 };
    }
}
