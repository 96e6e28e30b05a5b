//! The network, with the reference's names for its parameters.

use trainmark_nn::ops::{ConvBlock, ConvUnit, ConvUnitSpec, Pointwise, UpBlock, Upsampling};
use trainmark_nn::{Activation, Layout, Params, Result};

use crate::config::UnetConfig;

/// The channels of the input: a scan has one intensity for each voxel.
pub const INPUT_CHANNELS: usize = 1;
/// The stride of each encoder block but the first, which halves every side.
const DOWNSAMPLING_STRIDE: usize = 2;
/// PyTorch's default for instance norm.
const NORM_EPSILON: f64 = 1e-5;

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
        let block = conv_block(layout, &name, [INPUT_CHANNELS, widths[0]], 1);
        let mut encoder = vec![Named { name, block }];
        for level in 1..=bottleneck {
            let name = if level == bottleneck {
                "bottleneck".to_owned()
            } else {
                format!("downsample.{}", level - 1)
            };
            let channels = [widths[level - 1], widths[level]];
            let block = conv_block(layout, &name, channels, DOWNSAMPLING_STRIDE);
            encoder.push(Named { name, block });
        }

        let mut decoder = Vec::new();
        for (index, level) in (0..bottleneck).rev().enumerate() {
            let name = format!("upsample.{index}");
            let block = up_block(layout, &name, [widths[level + 1], widths[level]]);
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

/// The stride is that of the first convolution.
fn conv_block(
    layout: &mut Layout,
    name: &str,
    [inputs, outputs]: [usize; 2],
    stride: usize,
) -> ConvBlock {
    let first = conv_unit(layout, &format!("{name}.conv1"), [inputs, outputs], stride);
    let second = conv_unit(layout, &format!("{name}.conv2"), [outputs, outputs], 1);
    ConvBlock::of(first, second)
}

/// The reference has the convolution and the norm in a `Sequential`, which numbers them.
fn conv_unit(
    layout: &mut Layout,
    name: &str,
    [inputs, outputs]: [usize; 2],
    stride: usize,
) -> ConvUnit {
    let spec = ConvUnitSpec {
        conv_name: &format!("{name}.0"),
        norm_name: &format!("{name}.1"),
        inputs,
        outputs,
        stride,
        epsilon: NORM_EPSILON,
    };
    ConvUnit::new(layout, spec)
}

fn up_block(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> UpBlock {
    let upsampling = Upsampling::new(layout, &format!("{name}.upsample_conv.0"), [inputs, outputs]);
    UpBlock::of(upsampling, conv_block(layout, name, [2 * outputs, outputs], 1))
}
