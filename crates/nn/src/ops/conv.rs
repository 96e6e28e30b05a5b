//! The blocks of a 3D U-Net, on volumes of `[sample, depth, height, width, channel]`.
//!
//! Weights have PyTorch's shapes and initialisation.

use super::Linear;
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Init, Layout, Param, Params, Result};

fn check_volumes(x: &Activation, channels: usize) -> Result<()> {
    ensure_shape!(
        matches!(*x.shape().dims(), [(1..), (1..), (1..), (1..), found] if found == channels),
        "convolution",
        "{:?} is not a batch of volumes with {channels} channels",
        x.shape()
    );
    Ok(())
}

/// The voxels of a whole batch of volumes.
fn voxels_of(volumes: &Activation) -> usize {
    volumes.shape().dims()[..4].iter().product()
}

/// PyTorch's default for a convolution.
fn uniform_for(fan_in: usize) -> Init {
    Init::Uniform((fan_in as f64).sqrt().recip())
}

/// A 1×1×1 convolution with a bias, which is a linear layer on each voxel.
#[derive(Clone, Copy, Debug)]
pub struct Pointwise {
    pub(crate) weight: Param,
    pub(crate) bias: Param,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl Pointwise {
    /// Declares `{name}.weight` and `{name}.bias`.
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> Self {
        let init = uniform_for(inputs);
        let weight = layout.add(format!("{name}.weight"), &[outputs, inputs, 1, 1, 1], init);
        let bias = layout.add(format!("{name}.bias"), &[outputs], init);
        Self { weight, bias, inputs, outputs }
    }

    /// Changes the number of channels, and keeps the other axes.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        check_volumes(x, self.inputs)?;
        let op = Op::forward("pointwise").with_flops(self.as_linear().flops(voxels_of(x)));
        timed(op, || params.form.pointwise(*self, x))
    }

    pub(crate) fn as_linear(&self) -> Linear {
        let Self { weight, bias, inputs, outputs } = *self;
        Linear { weight, bias: Some(bias), inputs, outputs }
    }
}

/// The names and sizes of a [`ConvUnit`].
#[derive(Clone, Copy, Debug)]
pub struct ConvUnitSpec<'a> {
    /// The convolution has the parameter `{conv_name}.weight`.
    pub conv_name: &'a str,
    /// The norm has `{norm_name}.weight` and `{norm_name}.bias`.
    pub norm_name: &'a str,
    /// The channels of the input.
    pub inputs: usize,
    /// The channels of the output.
    pub outputs: usize,
    /// 1, or 2 to halve each side.
    pub stride: usize,
    /// What the norm adds to the variance.
    pub epsilon: f64,
}

/// A 3×3×3 convolution with a padding of 1 and no bias, then instance norm, then ReLU.
#[derive(Clone, Copy, Debug)]
pub struct ConvUnit {
    pub(crate) weight: Param,
    pub(crate) gain: Param,
    pub(crate) offset: Param,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) stride: usize,
    pub(crate) epsilon: f64,
}

impl ConvUnit {
    /// Declares the unit's parameters.
    pub fn new(layout: &mut Layout, spec: ConvUnitSpec) -> Self {
        let ConvUnitSpec { conv_name, norm_name, inputs, outputs, stride, epsilon } = spec;
        let weight_shape = [outputs, inputs, 3, 3, 3];
        let init = uniform_for(27 * inputs);
        let weight = layout.add(format!("{conv_name}.weight"), &weight_shape, init);
        let gain = layout.add(format!("{norm_name}.weight"), &[outputs], Init::Constant(1.0));
        let offset = layout.add(format!("{norm_name}.bias"), &[outputs], Init::Constant(0.0));
        Self { weight, gain, offset, inputs, outputs, stride, epsilon }
    }
}

/// Two [`ConvUnit`]s, one after the other.
#[derive(Clone, Copy, Debug)]
pub struct ConvBlock {
    pub(crate) first: ConvUnit,
    pub(crate) second: ConvUnit,
}

impl ConvBlock {
    /// Joins two units.
    ///
    /// # Panics
    /// Unless the second keeps the size and the channels of the first one's output.
    pub fn of(first: ConvUnit, second: ConvUnit) -> Self {
        assert!(second.inputs == first.outputs && second.outputs == first.outputs);
        assert_eq!(second.stride, 1);
        Self { first, second }
    }

    /// Applies both units.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        check_volumes(x, self.first.inputs)?;
        let op = Op::forward("conv_block").with_flops(self.flops(x));
        timed(op, || params.form.conv_block(*self, x))
    }

    /// The FLOPs of both convolutions, on volumes with the sides of these.
    fn flops(&self, volumes: &Activation) -> f64 {
        let sides = volumes.shape().dims();
        let output_sides = sides[1..4].iter().map(|side| side.div_ceil(self.first.stride));
        let voxels = sides[0] * output_sides.product::<usize>();
        let weights = 27 * self.first.outputs * (self.first.inputs + self.second.inputs);
        2.0 * voxels as f64 * weights as f64
    }

    pub(crate) fn params(&self) -> Vec<Param> {
        let of_unit = |unit: ConvUnit| [unit.weight, unit.gain, unit.offset];
        [of_unit(self.first), of_unit(self.second)].concat()
    }
}

/// A transposed convolution with a kernel of 2, a stride of 2 and a bias. It doubles each side.
#[derive(Clone, Copy, Debug)]
pub struct Upsampling {
    pub(crate) weight: Param,
    pub(crate) bias: Param,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
}

impl Upsampling {
    /// Declares `{name}.weight` and `{name}.bias`.
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> Self {
        // PyTorch takes the fan-in of a transposed convolution from its outputs.
        let init = uniform_for(8 * outputs);
        let weight = layout.add(format!("{name}.weight"), &[inputs, outputs, 2, 2, 2], init);
        let bias = layout.add(format!("{name}.bias"), &[outputs], init);
        Self { weight, bias, inputs, outputs }
    }
}

/// Upsamples its input, appends the channels of a skip connection, and applies a [`ConvBlock`].
#[derive(Clone, Copy, Debug)]
pub struct UpBlock {
    pub(crate) upsampling: Upsampling,
    pub(crate) block: ConvBlock,
}

impl UpBlock {
    /// Joins the two parts. The skip connection has as many channels as the upsampling gives.
    ///
    /// # Panics
    /// Unless the block takes twice that many channels.
    pub fn of(upsampling: Upsampling, block: ConvBlock) -> Self {
        assert_eq!(block.first.inputs, 2 * upsampling.outputs);
        Self { upsampling, block }
    }

    /// Each side of `skip` is twice that of `x`.
    pub fn forward(
        &self,
        params: &Params,
        x: &Activation,
        skip: &Activation,
    ) -> Result<Activation> {
        check_volumes(x, self.upsampling.inputs)?;
        let (samples, depth, height, width, _) = x.shape().dims5()?;
        let expected = [samples, 2 * depth, 2 * height, 2 * width, self.upsampling.outputs];
        ensure_shape!(
            skip.shape().dims() == expected,
            "convolution",
            "expected a skip connection of {expected:?}, but was given {:?}",
            skip.shape()
        );
        let Upsampling { inputs, outputs, .. } = self.upsampling;
        let upsampling_flops = 2.0 * voxels_of(skip) as f64 * (inputs * outputs) as f64;
        let op = Op::forward("up_block").with_flops(upsampling_flops + self.block.flops(skip));
        timed(op, || params.form.up_block(*self, x, skip))
    }
}
