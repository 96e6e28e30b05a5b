//! The network, with the reference's names for its parameters.

use trainmark_nn::ops::{ConvBlock, Pointwise, UpBlock};
use trainmark_nn::{Activation, Layout, Params, Result};

use crate::config::UnetConfig;

/// The channels of the input: a scan has one intensity for each voxel.
pub const INPUT_CHANNELS: usize = 1;
/// The stride of each encoder block but the first, which halves every side.
const DOWNSAMPLING_STRIDE: usize = 2;

/// A block with the reference's name for it.
struct Named<Block> {
    name: String,
    block: Block,
}

/// The layers of the U-Net. Their weights are in a [`Params`].
pub struct Model {
    /// The way down: a block for each level, from the finest to the bottleneck.
    encoder: Vec<Named<ConvBlock>>,
    /// The way up: a block for each level above the bottleneck, ending with the finest.
    decoder: Vec<Named<UpBlock>>,
    /// Turns the channels of the finest level into logits.
    output: Pointwise,
}

impl Model {
    /// Adds the model's parameters to the layout.
    pub fn new(layout: &mut Layout, config: &UnetConfig) -> Self {
        let widths: Vec<usize> = config.widths.iter().map(|&width| width as usize).collect();
        let bottleneck = widths.len() - 1;

        let name = "input_block".to_owned();
        let block = ConvBlock::new(layout, &name, [INPUT_CHANNELS, widths[0]], 1);
        let mut encoder = vec![Named { name, block }];
        for level in 1..=bottleneck {
            let name = if level == bottleneck {
                "bottleneck".to_owned()
            } else {
                format!("downsample.{}", level - 1)
            };
            let channels = [widths[level - 1], widths[level]];
            let block = ConvBlock::new(layout, &name, channels, DOWNSAMPLING_STRIDE);
            encoder.push(Named { name, block });
        }

        let mut decoder = Vec::new();
        for (index, level) in (0..bottleneck).rev().enumerate() {
            let name = format!("upsample.{index}");
            let block = UpBlock::new(layout, &name, [widths[level + 1], widths[level]]);
            decoder.push(Named { name, block });
        }

        let output = Pointwise::new(layout, "output.conv", [widths[0], config.classes as usize]);
        Self { encoder, decoder, output }
    }

    /// The forward pass, from `[sample, depth, height, width, 1]` to
    /// `[sample, depth, height, width, class]`.
    pub fn logits(&self, params: &Params, input: Activation) -> Result<Activation> {
        self.logits_with_hook(params, input, |_, output| output)
    }

    /// As [`logits`](Self::logits), but frees what each block saves for a backward pass.
    pub fn inference_logits(&self, params: &Params, input: Activation) -> Result<Activation> {
        self.logits_with_hook(params, input, |_, output| output.detach())
    }

    /// As [`logits`](Self::logits), but `hook` is given each block's name and output, and returns
    /// what is to be used in the output's place.
    pub fn logits_with_hook(
        &self,
        params: &Params,
        input: Activation,
        mut hook: impl FnMut(&str, Activation) -> Activation,
    ) -> Result<Activation> {
        let mut x = input;
        let mut skips = Vec::new();
        for Named { name, block } in &self.encoder {
            x = hook(name, block.forward(params, &x)?);
            skips.push(x.clone());
        }
        // The bottleneck has no skip connection: its output is `x` itself.
        skips.pop();
        for (Named { name, block }, skip) in self.decoder.iter().zip(skips.into_iter().rev()) {
            x = hook(name, block.forward(params, &x, &skip)?);
        }
        self.output.forward(params, &x)
    }
}
