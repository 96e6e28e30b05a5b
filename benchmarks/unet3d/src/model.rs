//! The network, with the reference's names for its parameters.

use trainmark_nn::ops::{ConvBlock, Pointwise, UpBlock};
use trainmark_nn::{Activation, Backend, Layout, Params, Result};

use crate::config::UnetConfig;

pub struct Model {
    down: Vec<(String, ConvBlock)>,
    up: Vec<(String, UpBlock)>,
    output: Pointwise,
}

impl Model {
    pub fn new(layout: &mut Layout, config: &UnetConfig) -> Self {
        let (widths, mut down, mut up) = (
            Vec::from_iter(config.widths.iter().map(|&width| width as usize)),
            Vec::new(),
            Vec::new(),
        );
        for (level, &width) in widths.iter().enumerate() {
            let (name, inputs, stride) = match level.checked_sub(1) {
                None => ("input_block".to_owned(), 1, 1),
                Some(above) if level + 1 == widths.len() => {
                    ("bottleneck".to_owned(), widths[above], 2)
                }
                Some(above) => (format!("downsample.{above}"), widths[above], 2),
            };
            down.push((name.clone(), ConvBlock::new(layout, &name, [inputs, width], stride)));
        }
        for (index, pair) in widths.windows(2).rev().enumerate() {
            let name = format!("upsample.{index}");
            up.push((name.clone(), UpBlock::new(layout, &name, [pair[1], pair[0]])));
        }
        Self {
            down,
            up,
            output: Pointwise::new(layout, "output.conv", [widths[0], config.classes as usize]),
        }
    }

    /// From `[sample, depth, height, width, 1]` to `[…, class]`. Each block's output passes through `tap`, with its name.
    pub fn logits(
        &self,
        params: &Params,
        mut x: Activation,
        mut tap: impl FnMut(&str, Activation) -> Activation,
    ) -> Result<Activation> {
        let mut skips = Vec::new();
        for (name, block) in &self.down {
            x = tap(name, block.forward(params, &x)?);
            skips.push(x.clone());
        }
        for ((name, block), skip) in self.up.iter().zip(skips.into_iter().rev().skip(1)) {
            x = tap(name, block.forward(params, &x, &skip)?);
        }
        self.output.forward(params, &x)
    }
}

/// What one patch takes on its way forward and back.
pub fn bytes_per_patch(config: &UnetConfig, backend: &Backend) -> f64 {
    let channels: f64 = config
        .widths
        .iter()
        .zip(0..)
        .map(|(&width, level)| f64::from(width) / 8_f64.powi(level))
        .sum();
    let copies = if backend.is_plain() { 180.0 } else { 18.0 };
    backend.activation_bytes()
        * config.patch.map(f64::from).iter().product::<f64>()
        * (copies * channels + 6.0 * f64::from(config.classes))
}
