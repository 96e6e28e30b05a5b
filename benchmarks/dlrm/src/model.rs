//! The network, with the reference's parameter names and initialisation.

use trainmark_nn::ops::{
    CheckedRows, DotInteraction, LastActivation, Linear, Mlp, binary_cross_entropy,
};
use trainmark_nn::{Activation, Backend, Init, Layout, Objective, Params, Result, Staged};

use crate::config::DlrmConfig;
use crate::data::{DENSE_COLUMNS, StagedBatch, Stager};

/// The copies of a hidden or pairwise activation that exist at once: its value and its gradient.
const VALUE_AND_GRADIENT: f64 = 2.0;

/// An allowance for further copies of the bottom MLP's output, such as its gradient and its place
/// in the input of the top MLP.
const SCRATCH_VECTORS: f64 = 4.0;

/// An allowance for the plain kernels, which keep every intermediate tensor.
const PLAIN_KERNELS_FACTOR: f64 = 5.0;

/// The layers of DLRM. Their weights are in [`Params`].
pub struct Model {
    /// Turns the dense features into one more embedding.
    pub(crate) bottom: Mlp,
    /// Looks up an embedding in each table, and takes the dot product of every two embeddings.
    pub(crate) interaction: DotInteraction,
    /// Turns the interactions into a logit.
    top: Mlp,
    /// The number of embedding tables.
    pub(crate) tables: usize,
}

impl Model {
    /// Declares the parameters in the layout, with an embedding table of each of these sizes.
    pub(crate) fn new(layout: &mut Layout, config: &DlrmConfig, table_rows: &[u32]) -> Self {
        let width = config.embedding_width as usize;
        let tables = table_rows.iter().enumerate().map(|(index, &rows)| {
            let name = format!("emb_l.{index}.weight");
            let init = Init::Uniform(f64::from(rows).sqrt().recip());
            (name, rows as usize, init)
        });
        let interaction = DotInteraction::new(layout, width, tables);
        let bottom = linear_layers(layout, "bot_l", DENSE_COLUMNS, &config.bottom_mlp, width);
        let top = linear_layers(layout, "top_l", interaction.outputs(), &config.top_mlp, 1);
        Self {
            bottom: Mlp::new(bottom, LastActivation::Relu),
            interaction,
            top: Mlp::new(top, LastActivation::None),
            tables: table_rows.len(),
        }
    }

    /// What readies batches for this model.
    pub(crate) fn stager(&self, backend: &Backend) -> Stager {
        let interaction = self.interaction.clone();
        Stager { backend: backend.clone(), interaction, tables: self.tables }
    }

    /// The logit of a click for each sample, as `[batch, 1]`.
    pub(crate) fn logits(
        &self,
        params: &Params,
        dense: Staged,
        rows: CheckedRows,
    ) -> Result<Activation> {
        let embedded = self.bottom.forward(params, &params.staged_input(dense)?)?;
        let interactions = self.interaction.forward_checked(params, &embedded, rows)?;
        self.top.forward(params, &interactions)
    }

    /// The mean binary cross-entropy of a batch.
    pub(crate) fn loss(&self, params: &Params, batch: StagedBatch) -> Result<Objective> {
        let logits = self.logits(params, batch.dense, batch.rows)?;
        binary_cross_entropy(params, &logits, batch.labels)
    }
}

/// Declares the layers of an MLP that goes from `inputs` through the `hidden` widths to `outputs`.
fn linear_layers(
    layout: &mut Layout,
    name: &str,
    inputs: usize,
    hidden: &[u32],
    outputs: usize,
) -> Vec<Linear> {
    let widths = hidden.iter().map(|&width| width as usize).chain([outputs]);
    let mut layers = Vec::new();
    let mut fan_in = inputs;
    for (index, fan_out) in widths.enumerate() {
        // The reference numbers its activations along with its layers, so these are 0, 2, 4, ….
        let layer_name = format!("{name}.{}", 2 * index);
        let weight_init = Init::Normal((2.0 / (fan_in + fan_out) as f64).sqrt());
        let bias_init = Init::Normal((fan_out as f64).sqrt().recip());
        layers.push(Linear::new(layout, &layer_name, [fan_in, fan_out], [weight_init, bias_init]));
        fan_in = fan_out;
    }
    layers
}

/// An estimate of the memory for one sample's activations, their gradients and scratch copies.
pub fn bytes_per_sample(config: &DlrmConfig, tables: usize, backend: &Backend) -> f64 {
    // Each table gives one vector, and so does the bottom MLP.
    let vectors = (tables + 1) as f64;
    let hidden_units: f64 =
        config.bottom_mlp.iter().chain(&config.top_mlp).map(|&width| f64::from(width)).sum();

    let embeddings = (vectors + SCRATCH_VECTORS) * f64::from(config.embedding_width);
    let dot_products = VALUE_AND_GRADIENT * vectors * vectors;
    let hidden = VALUE_AND_GRADIENT * hidden_units;
    let bytes = backend.activation_bytes() * (embeddings + dot_products + hidden);
    if backend.is_plain() { bytes * PLAIN_KERNELS_FACTOR } else { bytes }
}
