//! 3D convolutions on `[sample, depth, height, width, channel]`, with PyTorch's weights and initialisation.

use candle_core::Tensor;
use trainmark_kernels::Buffer;
use trainmark_kernels::conv::{Convolution, Grid};
use trainmark_kernels::instance_norm::{add_channel_sums, add_to_channels};

use super::Linear;
use crate::cuda::Function;
use crate::error::bail;
use crate::fused::{Backward, attach};
use crate::params::Store;
use crate::params::flat::Values;
use crate::params::plain::Plain;
use crate::{Activation, Init, Layout, Param, Params, Result};

pub(super) fn grid_of(x: &Activation, channels: usize) -> Result<Grid> {
    match *x.shape().dims() {
        [samples, depth, height, width, found]
            if found == channels && x.shape().elem_count() > 0 =>
        {
            Ok(Grid { samples, sides: [depth, height, width], channels })
        }
        _ => bail!("{:?} is not a batch of volumes with {channels} channels", x.shape()),
    }
}

pub(super) fn shape_of(
    Grid { samples, sides: [depth, height, width], channels }: Grid,
) -> Vec<usize> {
    vec![samples, depth, height, width, channels]
}

pub(super) fn uniform(fan_in: usize) -> Init {
    Init::Uniform((fan_in as f64).sqrt().recip())
}

/// A 3×3×3 convolution with padding 1, as products of shifted copies.
pub(super) fn plain_3x3x3(
    x: &Tensor,
    weight: &Tensor,
    stride: usize,
) -> candle_core::Result<Tensor> {
    let (samples, depth, height, width, _) = x.dims5()?;
    let sides = [samples, depth.div_ceil(stride), height.div_ceil(stride), width.div_ceil(stride)];
    let taps = |x: &Tensor, axis: usize| {
        let x = x.pad_with_zeros(axis, 1, 1)?;
        let tap = |first: usize| match stride {
            1 => x.narrow(axis, first, sides[axis]),
            _ => x.contiguous()?.index_select(
                &Tensor::from_iter(
                    (0..sides[axis]).map(|i| (first + stride * i) as u32),
                    x.device(),
                )?,
                axis,
            ),
        };
        (0..3).map(tap).collect::<candle_core::Result<Vec<_>>>()
    };
    let across = Tensor::cat(&taps(&Tensor::cat(&taps(x, 3)?, 4)?, 2)?, 4)?;
    let (outputs, weight) =
        (weight.dim(0)?, weight.permute((2, 3, 4, 1, 0))?.contiguous()?.flatten(1, 3)?);
    let terms = taps(&across, 1)?
        .into_iter()
        .enumerate()
        .map(|(index, tap)| tap.flatten_to(3)?.matmul(&weight.get(index)?));
    let [first, second, third] =
        terms.collect::<candle_core::Result<Vec<_>>>()?.try_into().expect("three taps");
    ((first + second)? + third)?.reshape([&sides[..], &[outputs]].concat())
}

/// A transposed convolution with kernel 2, stride 2 and a bias.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Upsampling {
    pub weight: Param,
    pub bias: Param,
    pub inputs: usize,
    pub outputs: usize,
}

impl Upsampling {
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> Self {
        let weight =
            layout.add(format!("{name}.weight"), &[inputs, outputs, 2, 2, 2], uniform(8 * outputs));
        Self {
            weight,
            bias: layout.add(format!("{name}.bias"), &[outputs], uniform(8 * outputs)),
            inputs,
            outputs,
        }
    }

    pub fn plain(&self, plain: &Plain, x: &Tensor) -> candle_core::Result<Tensor> {
        let (samples, depth, height, width, _) = x.dims5()?;
        let blocks = x.flatten_to(3)?.matmul(&plain.tensor(self.weight).flatten_from(1)?)?;
        let blocks = blocks
            .reshape(vec![samples, depth, height, width, self.outputs, 2, 2, 2])?
            .permute(vec![0, 1, 5, 2, 6, 3, 7, 4])?;
        blocks
            .reshape((samples, 2 * depth, 2 * height, 2 * width, self.outputs))?
            .broadcast_add(plain.tensor(self.bias))
    }

    /// The convolution that this is the transpose of.
    fn adjoint(&self, output: Grid) -> Convolution {
        Convolution {
            input: Grid { channels: self.outputs, ..output },
            outputs: self.inputs,
            kernel: 2,
            stride: 2,
        }
    }

    pub fn output(&self, values: &Values, x: &[f32], output: Grid) -> Buffer {
        let mut y = Buffer::stale(self.adjoint(output).input.elements());
        self.adjoint(output).input_gradient(x, values.of(self.weight), &mut [&mut y]);
        add_to_channels(&mut y, values.of(self.bias));
        y
    }

    pub fn backward(&self, pass: &mut Backward, x: &[f32], output: Grid, dy: &[f32]) -> Buffer {
        let ([weight, bias], mut dx) =
            (pass.gradients.of([self.weight, self.bias]), Buffer::stale(x.len()));
        self.adjoint(output).add_weight_gradient(dy, x, weight);
        add_channel_sums(bias, dy);
        self.adjoint(output).forward(dy, pass.values.of(self.weight), &mut dx);
        dx
    }
}

/// A 1×1×1 convolution with a bias.
#[derive(Clone, Copy, Debug)]
pub struct Pointwise {
    weight: Param,
    bias: Param,
    inputs: usize,
    outputs: usize,
}

impl Pointwise {
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> Self {
        let weight =
            layout.add(format!("{name}.weight"), &[outputs, inputs, 1, 1, 1], uniform(inputs));
        Self {
            weight,
            bias: layout.add(format!("{name}.bias"), &[outputs], uniform(inputs)),
            inputs,
            outputs,
        }
    }

    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let Self { weight, bias, inputs, outputs } = *self;
        let convolution = Convolution { input: grid_of(x, inputs)?, outputs, kernel: 1, stride: 1 };
        let shape = shape_of(convolution.output());
        let flat = match &params.store {
            Store::Fused(flat) => flat,
            Store::Plain(plain) => {
                let y = x
                    .plain()?
                    .flatten_to(3)?
                    .matmul(&plain.tensor(weight).flatten_from(1)?.t()?)?;
                return Ok(y.broadcast_add(plain.tensor(bias))?.reshape(shape)?.into());
            }
            Store::Cuda(on) => {
                let layer = Linear::tied(weight, bias, [inputs, outputs]);
                return Ok(on.dense(layer, x.gpu()?, Function::Identity)?.into());
            }
        };
        let (x, mut y) = (x.fused()?, Buffer::stale(convolution.output().elements()));
        let input = x.array.clone();
        convolution.forward(&input, flat.values().of(weight), &mut y);
        add_to_channels(&mut y, flat.values().of(bias));
        Ok(attach(&[x], (y, shape), move |pass, dy| {
            let ([d_weight, d_bias], mut dx) =
                (pass.gradients.of([weight, bias]), Buffer::stale(input.len()));
            convolution.add_weight_gradient(&input, &dy, d_weight);
            add_channel_sums(d_bias, &dy);
            convolution.input_gradient(&dy, pass.values.of(weight), &mut [&mut dx]);
            vec![dx]
        }))
    }
}
