//! The blocks of a 3D U-Net: twice a convolution, instance norm and ReLU.

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::conv::{Convolution, Grid, with_border};
use trainmark_kernels::instance_norm::{InstanceNorm, Statistics};

use super::conv::{Upsampling, grid_of, plain_3x3x3, shape_of, uniform};
use crate::cuda::{Resident, Value};
use crate::error::bail;
use crate::fused::{Backward, attach};
use crate::params::Store;
use crate::params::flat::Values;
use crate::params::plain::Plain;
use crate::{Activation, Init, Layout, Param, Params, Result};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Unit {
    pub weight: Param,
    pub gain: Param,
    pub offset: Param,
    pub inputs: usize,
    pub outputs: usize,
    pub stride: usize,
}

struct Saved {
    convolution: Convolution,
    bordered_input: Buffer,
    convolved: Buffer,
    statistics: Vec<Statistics>,
}

impl Unit {
    pub const EPSILON: f64 = 1e-5;

    fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2], stride: usize) -> Self {
        Self {
            weight: layout.add(
                format!("{name}.0.weight"),
                &[outputs, inputs, 3, 3, 3],
                uniform(27 * inputs),
            ),
            gain: layout.add(format!("{name}.1.weight"), &[outputs], Init::Constant(1.0)),
            offset: layout.add(format!("{name}.1.bias"), &[outputs], Init::Constant(0.0)),
            inputs,
            outputs,
            stride,
        }
    }

    fn plain(&self, plain: &Plain, x: &Tensor) -> candle_core::Result<Tensor> {
        let convolved = plain_3x3x3(x, plain.tensor(self.weight), self.stride)?;
        let voxels = convolved.flatten(1, 3)?;
        let centred = voxels.broadcast_sub(&voxels.mean_keepdim(1)?)?;
        let scale = (centred.sqr()?.mean_keepdim(1)? + Self::EPSILON)?
            .sqrt()?
            .recip()?
            .broadcast_mul(plain.tensor(self.gain))?;
        super::relu(&centred.broadcast_mul(&scale)?.broadcast_add(plain.tensor(self.offset))?)?
            .reshape(convolved.shape())
    }

    fn convolution(&self, input: Grid) -> Convolution {
        Convolution {
            input: Grid { channels: self.inputs, ..input },
            outputs: self.outputs,
            kernel: 3,
            stride: self.stride,
        }
    }

    fn norm<'a>(&self, values: &'a Values) -> InstanceNorm<'a> {
        InstanceNorm {
            gains: values.of(self.gain),
            offsets: values.of(self.offset),
            epsilon: Self::EPSILON,
        }
    }

    fn apply(&self, values: &Values, grid: Grid, bordered_input: Buffer, y: &mut [f32]) -> Saved {
        let (convolution, sample_len) = (self.convolution(grid), y.len() / grid.samples);
        let mut convolved = Buffer::stale(y.len());
        convolution.forward(&bordered_input, values.of(self.weight), &mut convolved);
        let samples = convolved.par_chunks(sample_len).zip(y.par_chunks_mut(sample_len));
        let statistics = samples.map(|(x, y)| self.norm(values).forward(x, y)).collect();
        Saved { convolution, bordered_input, convolved, statistics }
    }

    /// The gradient of the input is cut by channels into `parts`, which are of equal size.
    fn backward(&self, pass: &mut Backward, saved: Saved, dy: Buffer, parts: &mut [&mut [f32]]) {
        let Saved { convolution, bordered_input, convolved: mut gradient, statistics } = saved;
        let ([weight, gain, offset], sample_len) =
            (pass.gradients.of([self.weight, self.gain, self.offset]), dy.len() / statistics.len());
        for ((x, dy), statistics) in
            gradient.chunks_mut(sample_len).zip(dy.chunks(sample_len)).zip(&statistics)
        {
            self.norm(pass.values).backward(statistics, x, dy, [gain, offset]);
        }
        drop(dy);
        let weights = pass.values.of(self.weight);
        rayon::join(
            || convolution.add_weight_gradient(&bordered_input, &gradient, weight),
            || convolution.input_gradient(&gradient, weights, parts),
        );
    }
}

#[derive(Clone, Copy, Debug)]
pub struct ConvBlock([Unit; 2]);

impl ConvBlock {
    /// The stride is that of the first convolution.
    pub fn new(
        layout: &mut Layout,
        name: &str,
        [inputs, outputs]: [usize; 2],
        stride: usize,
    ) -> Self {
        Self([
            Unit::new(layout, &format!("{name}.conv1"), [inputs, outputs], stride),
            Unit::new(layout, &format!("{name}.conv2"), [outputs; 2], 1),
        ])
    }

    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let (block, grid) = (*self, grid_of(x, self.0[0].inputs)?);
        let flat = match &params.store {
            Store::Plain(plain) => return Ok(self.plain(plain, x.plain()?)?.into()),
            Store::Cuda(on) => return self.cuda(on, x.gpu()?),
            Store::Fused(flat) => flat,
        };
        let x = x.fused()?;
        let ((output, saved), wants_input_gradient) =
            (self.fused(&flat.values(), grid, &[&x.array]), x.origin.is_some());
        Ok(attach(&[x], output, move |mut pass, dy| {
            let mut dx = wants_input_gradient.then(|| Buffer::stale(grid.elements()));
            block.backward(&mut pass, saved, dy, dx.as_deref_mut().as_mut_slice());
            Vec::from_iter(dx)
        }))
    }

    fn plain(&self, plain: &Plain, x: &Tensor) -> candle_core::Result<Tensor> {
        self.0[1].plain(plain, &self.0[0].plain(plain, x)?)
    }

    fn cuda(&self, on: &Resident, x: &Value) -> Result<Activation> {
        Ok(on.conv_unit(self.0[1], &on.conv_unit(self.0[0], x)?)?.into())
    }

    fn fused(
        &self,
        values: &Values,
        grid: Grid,
        parts: &[&[f32]],
    ) -> ((Buffer, Vec<usize>), [Saved; 2]) {
        let output = self.0[0].convolution(grid).output();
        let mut y = Buffer::stale(output.elements());
        let first = self.0[0].apply(
            values,
            grid,
            with_border(self.0[0].convolution(grid).input, parts),
            &mut y,
        );
        let second = self.0[1].apply(values, output, with_border(output, &[&y]), &mut y);
        ((y, shape_of(output)), [first, second])
    }

    fn backward(
        &self,
        pass: &mut Backward,
        [first, second]: [Saved; 2],
        dy: Buffer,
        parts: &mut [&mut [f32]],
    ) {
        let mut d_middle = Buffer::stale(dy.len());
        self.0[1].backward(pass, second, dy, &mut [&mut d_middle]);
        self.0[0].backward(pass, first, d_middle, parts);
    }
}

/// Doubles the resolution, joins the result and the skip connection in that order, and applies a [`ConvBlock`].
#[derive(Clone, Copy, Debug)]
pub struct UpBlock {
    upsampling: Upsampling,
    block: ConvBlock,
}

impl UpBlock {
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> Self {
        let upsampling =
            Upsampling::new(layout, &format!("{name}.upsample_conv.0"), [inputs, outputs]);
        Self { upsampling, block: ConvBlock::new(layout, name, [2 * outputs, outputs], 1) }
    }

    pub fn forward(
        &self,
        params: &Params,
        x: &Activation,
        skip: &Activation,
    ) -> Result<Activation> {
        let Self { upsampling, block } = *self;
        let (coarse, grid) = (grid_of(x, upsampling.inputs)?, grid_of(skip, block.0[1].outputs)?);
        if (coarse.samples, coarse.sides.map(|side| 2 * side)) != (grid.samples, grid.sides) {
            bail!("{:?} is not twice the size of {:?}", skip.shape(), x.shape());
        }
        let flat = match &params.store {
            Store::Plain(plain) => {
                let joined =
                    Tensor::cat(&[&upsampling.plain(plain, x.plain()?)?, skip.plain()?], 4)?;
                return Ok(block.plain(plain, &joined)?.into());
            }
            Store::Cuda(on) => {
                return block.cuda(on, &on.upsample(upsampling, x.gpu()?, skip.gpu()?)?);
            }
            Store::Fused(flat) => flat,
        };
        let (x, skip) = (x.fused()?, skip.fused()?);
        let (input, upsampled) =
            (x.array.clone(), upsampling.output(&flat.values(), &x.array, grid));
        let (output, saved) = block.fused(&flat.values(), grid, &[&upsampled, &skip.array]);
        Ok(attach(&[x, skip], output, move |mut pass, dy| {
            let [mut d_upsampled, mut d_skip] = [(); 2].map(|()| Buffer::stale(grid.elements()));
            block.backward(&mut pass, saved, dy, &mut [&mut d_upsampled, &mut d_skip]);
            vec![upsampling.backward(&mut pass, &input, grid, &d_upsampled), d_skip]
        }))
    }
}
