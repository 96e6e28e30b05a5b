//! A classifier on chosen rows of the encoder's output: dense, activation, dense.

use std::sync::Arc;

use trainmark_kernels::vector::multiply;
use trainmark_kernels::{Buffer, MatrixMut};

use super::layer_norm::{LayerNorm, Normalised};
use super::{Dropout, Embeddings, Linear, gelu};
use crate::cuda::Function;
use crate::error::bail;
use crate::fused::{Backward, attach};
use crate::params::Store;
use crate::params::flat::Values;
use crate::{Activation, Init, Layout, Params, Result};

#[derive(Clone, Copy, Debug)]
pub struct Head {
    dense: Linear,
    /// With a norm the activation is GELU; without, tanh.
    norm: Option<LayerNorm>,
    output: Linear,
}

struct Saved {
    chosen: Arc<Buffer>,
    slopes: Buffer,
    normalised: Option<Normalised>,
    features: Buffer,
}

impl Head {
    /// Predicts words, with the word embeddings as its output weights.
    pub fn masked_words(
        layout: &mut Layout,
        name: &str,
        embeddings: &Embeddings,
        weights: Init,
    ) -> Self {
        let (width, words, zero) = (embeddings.width, embeddings.sizes[0], Init::Constant(0.0));
        Self {
            dense: Linear::new(
                layout,
                &format!("{name}.transform.dense"),
                [width, width],
                [weights, zero],
            ),
            norm: Some(LayerNorm::new(layout, &format!("{name}.transform"), width)),
            output: Linear::tied(
                embeddings.tables[0],
                layout.add(format!("{name}.bias"), &[words], zero),
                [width, words],
            ),
        }
    }

    pub fn pooled(pooler: Linear, output: Linear) -> Self {
        Self { dense: pooler, norm: None, output }
    }

    /// The logits, `[rows.len(), class]`, for those rows of `x`.
    pub fn forward(&self, params: &Params, x: &Activation, rows: &[usize]) -> Result<Activation> {
        let (count, width) = x.dims2()?;
        if width != self.dense.inputs || rows.is_empty() || rows.iter().any(|&row| row >= count) {
            bail!(
                "a head of width {} cannot take {} such rows of {:?}",
                self.dense.inputs,
                rows.len(),
                x.shape()
            );
        }
        let chosen = x.take_rows(&Vec::from_iter(rows.iter().copied().map(Some)))?;
        match &params.store {
            Store::Plain(plain) => {
                let hidden = self.dense.plain(plain, chosen.plain()?)?;
                let features = self.norm.map_or_else(
                    || hidden.tanh(),
                    |norm| norm.plain(plain, &gelu::plain(&hidden)?),
                )?;
                Ok(self.output.plain(plain, &features)?.into())
            }
            Store::Cuda(on) => {
                let hidden = |function| on.dense(self.dense, chosen.gpu()?, function);
                let features = match self.norm {
                    Some(norm) => {
                        on.layer_norm(norm, &hidden(Function::Gelu)?, Dropout::OFF, None)?
                    }
                    None => hidden(Function::Tanh)?,
                };
                Ok(on.dense(self.output, &features, Function::Identity)?.into())
            }
            Store::Fused(flat) => {
                let (head, chosen) = (*self, chosen.fused()?);
                let (logits, saved) = self.fused(&flat.values(), Arc::clone(&chosen.array));
                let shape = (rows.len(), self.output.outputs);
                Ok(attach(&[chosen], (logits, shape), move |pass, dy| {
                    vec![head.backward(pass, saved, &dy)]
                }))
            }
        }
    }

    fn fused(&self, values: &Values, chosen: Arc<Buffer>) -> (Buffer, Saved) {
        let (mut hidden, mut features) = (
            self.dense.output(values, &chosen),
            Buffer::stale(chosen.len() / self.dense.inputs * self.dense.outputs),
        );
        let (slopes, normalised) = match self.norm {
            Some(norm) => {
                (gelu::fused(&mut hidden), Some(norm.apply(values, hidden, &mut features)))
            }
            None => {
                for (feature, hidden) in features.iter_mut().zip(hidden.iter_mut()) {
                    *feature = hidden.tanh();
                    *hidden = 1.0 - *feature * *feature;
                }
                (hidden, None)
            }
        };
        (self.output.output(values, &features), Saved { chosen, slopes, normalised, features })
    }

    fn backward(&self, pass: Backward, saved: Saved, dy: &[f32]) -> Buffer {
        self.output.add_gradients(pass.gradients, &saved.features, dy);
        let mut gradient = saved.features;
        self.output
            .input_gradient(pass.values, dy)
            .store(MatrixMut::new(&mut gradient, self.dense.outputs));
        if let Some((norm, normalised)) = self.norm.zip(saved.normalised) {
            norm.backward(pass.values, pass.gradients, normalised, &mut gradient);
        }
        multiply(&mut gradient, &saved.slopes);
        self.dense.add_gradients(pass.gradients, &saved.chosen, &gradient);
        let mut dx = Buffer::stale(saved.chosen.len());
        self.dense
            .input_gradient(pass.values, &gradient)
            .store(MatrixMut::new(&mut dx, self.dense.inputs));
        dx
    }
}
