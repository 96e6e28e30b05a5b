//! The network, with the reference's parameter names and initialisation.

use trainmark_nn::ops::{DotInteraction, LastActivation, Linear, Mlp, binary_cross_entropy};
use trainmark_nn::{Activation, Backend, Init, Layout, Objective, Params, Result};

use crate::config::DlrmConfig;
use crate::data::{Batch, DENSE_COLUMNS};

pub struct Model {
    pub(crate) bottom: Mlp,
    pub(crate) interaction: DotInteraction,
    top: Mlp,
    pub(crate) tables: usize,
}

impl Model {
    pub(crate) fn new(layout: &mut Layout, config: &DlrmConfig, table_rows: &[u32]) -> Self {
        let width = config.embedding_width as usize;
        let tables = table_rows.iter().enumerate().map(|(index, &rows)| {
            (
                format!("emb_l.{index}.weight"),
                rows as usize,
                Init::Uniform(f64::from(rows).sqrt().recip()),
            )
        });
        let interaction = DotInteraction::new(layout, width, tables);
        let bottom = layers(layout, "bot_l", DENSE_COLUMNS, &config.bottom_mlp, width);
        let top = layers(layout, "top_l", interaction.outputs(), &config.top_mlp, 1);
        Self {
            bottom: Mlp::new(bottom, LastActivation::Relu),
            interaction,
            top: Mlp::new(top, LastActivation::None),
            tables: table_rows.len(),
        }
    }

    /// `dense` is `[batch, 13]` and `rows` is `[batch, table]`; the result is `[batch, 1]`.
    pub(crate) fn logits(
        &self,
        params: &Params,
        dense: Vec<f32>,
        rows: &[u32],
    ) -> Result<Activation> {
        let shape = (dense.len() / DENSE_COLUMNS, DENSE_COLUMNS);
        let embedded = self.bottom.forward(params, &params.input(dense, shape)?)?;
        self.top.forward(params, &self.interaction.forward(params, &embedded, rows)?)
    }

    pub(crate) fn loss(&self, params: &Params, batch: Batch) -> Result<Objective> {
        binary_cross_entropy(params, &self.logits(params, batch.dense, &batch.rows)?, batch.labels)
    }
}

fn layers(
    layout: &mut Layout,
    name: &str,
    inputs: usize,
    hidden: &[u32],
    outputs: usize,
) -> Vec<Linear> {
    let widths: Vec<_> = [inputs]
        .into_iter()
        .chain(hidden.iter().map(|&width| width as usize))
        .chain([outputs])
        .collect();
    let layer = |(index, pair): (usize, &[usize])| {
        let (inputs, outputs) = (pair[0] as f64, pair[1] as f64);
        let init =
            [Init::Normal((2.0 / (inputs + outputs)).sqrt()), Init::Normal(outputs.sqrt().recip())];
        // The reference numbers its activations along with its layers.
        Linear::new(layout, &format!("{name}.{}", 2 * index), [pair[0], pair[1]], init)
    };
    widths.windows(2).enumerate().map(layer).collect()
}

/// The activations of one sample, with their gradients and scratch copies.
pub fn bytes_per_sample(config: &DlrmConfig, tables: usize, backend: &Backend) -> f64 {
    let vectors = (1 + tables) as f64;
    let hidden: f64 =
        config.bottom_mlp.iter().chain(&config.top_mlp).map(|&width| f64::from(width)).sum();
    let floats = (vectors + 4.0) * f64::from(config.embedding_width)
        + 2.0 * vectors * vectors
        + 2.0 * hidden;
    backend.activation_bytes() * floats * if backend.is_plain() { 5.0 } else { 1.0 }
}
