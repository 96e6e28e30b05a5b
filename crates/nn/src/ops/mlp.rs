//! A multi-layer perceptron, made of linear layers.

use std::sync::Arc;

use super::{Epilogue, Linear};
use crate::{Activation, Params, Result};

/// What follows the last layer of an [`Mlp`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastActivation {
    /// ReLU, as after the other layers.
    Relu,
    /// Nothing, as for logits.
    None,
}

/// Linear layers with ReLU between them.
#[derive(Clone, Debug)]
pub struct Mlp {
    layers: Arc<[Linear]>,
    last: LastActivation,
}

impl Mlp {
    /// Chains the layers.
    ///
    /// # Panics
    /// If there is no layer, or one's inputs are not the outputs of the one before.
    pub fn new(layers: Vec<Linear>, last: LastActivation) -> Self {
        assert!(!layers.is_empty(), "an MLP needs a layer");
        for pair in layers.windows(2) {
            assert_eq!(pair[0].outputs, pair[1].inputs, "the layers of an MLP must chain");
        }
        Self { layers: layers.into(), last }
    }

    /// From `[row, input]` to `[row, output]`.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let mut x = x.clone();
        for (index, layer) in self.layers.iter().enumerate() {
            let is_last = index + 1 == self.layers.len();
            let epilogue = match self.last {
                LastActivation::None if is_last => Epilogue::None,
                LastActivation::None | LastActivation::Relu => Epilogue::Relu,
            };
            x = layer.forward_with(params, &x, epilogue)?;
        }
        Ok(x)
    }
}
