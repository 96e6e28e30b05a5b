//! 3D convolutions as matrix products, since candle has no `conv3d`.

use candle_core::{Module, Tensor};
use candle_nn::GroupNorm;

use super::layers::{index_tensor, relu};
use super::weights::Plain;
use crate::Result;
use crate::ops::{ConvBlock, ConvUnit, Pointwise, UpBlock, Upsampling};

const DEPTH: usize = 1;
const HEIGHT: usize = 2;
const WIDTH: usize = 3;
const CHANNEL: usize = 4;

pub(super) fn pointwise(plain: &Plain, layer: Pointwise, x: &Tensor) -> Result<Tensor> {
    let (samples, depth, height, width, _) = x.dims5()?;
    let weight = plain.tensor(layer.weight).flatten_from(1)?;
    let linear = candle_nn::Linear::new(weight, Some(plain.tensor(layer.bias)));
    let y = linear.forward(&x.flatten_to(WIDTH)?)?;
    Ok(y.reshape((samples, depth, height, width, layer.outputs))?)
}

pub(super) fn conv_block(plain: &Plain, block: ConvBlock, x: &Tensor) -> Result<Tensor> {
    let middle = conv_unit(plain, block.first, x)?;
    conv_unit(plain, block.second, &middle)
}

pub(super) fn up_block(plain: &Plain, up: UpBlock, x: &Tensor, skip: &Tensor) -> Result<Tensor> {
    let upsampled = upsample(plain, up.upsampling, x)?;
    conv_block(plain, up.block, &Tensor::cat(&[&upsampled, skip], CHANNEL)?)
}

fn conv_unit(plain: &Plain, unit: ConvUnit, x: &Tensor) -> Result<Tensor> {
    let convolved = convolve(x, &plain.tensor(unit.weight), unit.stride)?;
    // Instance norm is group norm with a group for each channel, on [sample, channel, voxel].
    let channels = unit.outputs;
    let gain = plain.tensor(unit.gain);
    let norm = GroupNorm::new(gain, plain.tensor(unit.offset), channels, channels, unit.epsilon)?;
    let normalised = norm.forward(&convolved.flatten(DEPTH, WIDTH)?.transpose(1, 2)?)?;
    relu(&normalised.transpose(1, 2)?.reshape(convolved.shape())?)
}

/// The three views of `x` that the taps of a kernel see along one axis, with a padding of 1.
fn taps(x: &Tensor, axis: usize, stride: usize) -> Result<Vec<Tensor>> {
    let outputs = x.dim(axis)?.div_ceil(stride);
    let padded = x.pad_with_zeros(axis, 1, 1)?;
    let mut views = Vec::new();
    for tap in 0..3 {
        if stride == 1 {
            views.push(padded.narrow(axis, tap, outputs)?);
        } else {
            let places = index_tensor((0..outputs).map(|output| tap + stride * output))?;
            views.push(padded.contiguous()?.index_select(&places, axis)?);
        }
    }
    Ok(views)
}

/// The nine taps of a plane become channels. The three planes are three products, which takes a
/// third of the memory of one product over all 27 taps.
fn convolve(x: &Tensor, weight: &Tensor, stride: usize) -> Result<Tensor> {
    let along_width = Tensor::cat(&taps(x, WIDTH, stride)?, CHANNEL)?;
    let in_plane = Tensor::cat(&taps(&along_width, HEIGHT, stride)?, CHANNEL)?;
    let planes = taps(&in_plane, DEPTH, stride)?;
    // From [output, input, depth, height, width] to [depth, height × width × input, output].
    let outputs = weight.dim(0)?;
    let weight = weight.permute((2, 3, 4, 1, 0))?.contiguous()?.flatten(1, 3)?;

    let product = |plane: usize| planes[plane].flatten_to(WIDTH)?.matmul(&weight.get(plane)?);
    let sum = ((product(0)? + product(1)?)? + product(2)?)?;
    let (samples, depth, height, width, _) = planes[0].dims5()?;
    Ok(sum.reshape((samples, depth, height, width, outputs))?)
}

/// Each voxel becomes a cube of eight.
fn upsample(plain: &Plain, layer: Upsampling, x: &Tensor) -> Result<Tensor> {
    let (samples, depth, height, width, _) = x.dims5()?;
    let cubes = x.flatten_to(WIDTH)?.matmul(&plain.tensor(layer.weight).flatten_from(1)?)?;
    let cubes = cubes.reshape(vec![samples, depth, height, width, layer.outputs, 2, 2, 2])?;
    // Each of the cube's three axes moves behind the axis that it doubles.
    let interleaved = cubes.permute(vec![0, 1, 5, 2, 6, 3, 7, 4])?;
    let y = interleaved.reshape((samples, 2 * depth, 2 * height, 2 * width, layer.outputs))?;
    Ok(y.broadcast_add(&plain.tensor(layer.bias))?)
}
