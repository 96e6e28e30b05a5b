//! The model: two linear layers, with an op of our own between them.

use trainmark_nn::ops::{Linear, custom, parameter};
use trainmark_nn::{Activation, Init, Layout, Param, Params, Result};

use crate::data::Point;

/// Handles to the parameters. Their values are in a [`Params`].
pub struct Model {
    hidden: Linear,
    /// How narrow each hidden unit's bump is.
    sharpness: Param,
    output: Linear,
}

impl Model {
    /// Declares the parameters. Nothing is allocated yet.
    pub fn new(layout: &mut Layout, width: usize) -> Self {
        let init = |inputs: usize| [Init::Uniform((inputs as f64).sqrt().recip()); 2];
        Self {
            hidden: Linear::new(layout, "hidden", [2, width], init(2)),
            sharpness: layout.add("sharpness", &[width], Init::Constant(1.0)),
            output: Linear::new(layout, "output", [width, 1], init(width)),
        }
    }

    /// One logit for each point, which is positive for "inside the ring".
    pub fn logits(&self, params: &Params, points: &[Point]) -> Result<Activation> {
        let coordinates = points.iter().flat_map(|point| [point.x, point.y]).collect();
        let input = params.input(coordinates, (points.len(), 2))?;
        let hidden = self.hidden.forward(params, &input)?;
        let bumps = bump(params, &hidden, self.sharpness)?;
        self.output.forward(params, &bumps)
    }
}

/// `exp(−(sharpness · x)²)`, which no primitive computes. candle derives its backward pass.
fn bump(params: &Params, x: &Activation, sharpness: Param) -> Result<Activation> {
    let sharpness = parameter(params, sharpness)?;
    custom(params, "bump", [x, &sharpness], |[x, sharpness]| {
        x.broadcast_mul(sharpness)?.sqr()?.neg()?.exp()
    })
}
