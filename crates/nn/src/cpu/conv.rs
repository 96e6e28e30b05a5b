//! The blocks of a U-Net.
//!
//! A convolution reads a copy of its input that has a border of zeros. That copy also joins the
//! channels of two inputs, and is all that the backward pass keeps of them.

use std::sync::Arc;

use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::conv::{Convolution, Grid, Passes, with_border};
use trainmark_kernels::instance_norm::{
    InstanceNorm, Statistics, add_channel_sums, add_to_channels,
};

use super::weights::{Cpu, Value, Weights};
use crate::Result;
use crate::ops::{ConvBlock, ConvUnit, Pointwise, UpBlock, Upsampling};

fn grid_of(x: &Value) -> Result<Grid> {
    let (samples, depth, height, width, channels) = x.shape.dims5()?;
    Ok(Grid { samples, sides: [depth, height, width], channels })
}

fn value_on(grid: Grid, elements: Buffer) -> Value {
    let [depth, height, width] = grid.sides;
    Value::constant(elements, (grid.samples, depth, height, width, grid.channels))
}

pub(super) fn pointwise(cpu: &Cpu, layer: Pointwise, x: &Value) -> Result<Value> {
    let Pointwise { weight, bias, outputs, .. } = layer;
    let convolution = Convolution { input: grid_of(x)?, outputs, kernel: 1, stride: 1 };
    let passes = convolution.using(cpu.weights.arithmetic);
    let input = Arc::clone(&x.array);
    let mut y = Buffer::uninit(convolution.output().elements());
    passes.forward(&input, cpu.weights.of(weight), &mut y);
    add_to_channels(&mut y, cpu.weights.of(bias));

    Ok(value_on(convolution.output(), y).recorded(&[x], &[weight, bias], move |pass, dy| {
        let cpu = pass.form;
        let mut gradients = cpu.gradients();
        if let Some(gradient) = gradients.of(weight) {
            passes.add_weight_gradient(&input, &dy, gradient);
        }
        if let Some(gradient) = gradients.of(bias) {
            add_channel_sums(gradient, &dy);
        }
        let mut dx = Buffer::uninit(input.len());
        passes.input_gradient(&dy, cpu.weights.of(weight), &mut [&mut dx]);
        pass.add(0, dx)
    }))
}

pub(super) fn conv_block(cpu: &Cpu, block: ConvBlock, x: &Value) -> Result<Value> {
    let grid = grid_of(x)?;
    let (y, saved) = block_forward(&cpu.weights, block, grid, &[&x.array]);
    Ok(y.recorded(&[x], &block.params(), move |pass, dy| {
        if !pass.wants(0) {
            block_backward(pass.form, saved, dy, &mut []);
            return Ok(());
        }
        let mut dx = Buffer::uninit(grid.elements());
        block_backward(pass.form, saved, dy, &mut [&mut dx]);
        pass.add(0, dx)
    }))
}

pub(super) fn up_block(cpu: &Cpu, up: UpBlock, x: &Value, skip: &Value) -> Result<Value> {
    let UpBlock { upsampling, block } = up;
    let grid = grid_of(skip)?;
    let input = Arc::clone(&x.array);
    let upsampled = upsample(&cpu.weights, upsampling, &input, grid);
    let (y, saved) = block_forward(&cpu.weights, block, grid, &[&upsampled, &skip.array]);

    let params = [block.params(), vec![upsampling.weight, upsampling.bias]].concat();
    Ok(y.recorded(&[x, skip], &params, move |pass, dy| {
        let mut d_upsampled = Buffer::uninit(grid.elements());
        let mut d_skip = Buffer::uninit(grid.elements());
        block_backward(pass.form, saved, dy, &mut [&mut d_upsampled, &mut d_skip]);
        let dx = upsample_backward(pass.form, upsampling, &input, grid, &d_upsampled);
        pass.add(0, dx)?;
        pass.add(1, d_skip)
    }))
}

/// What the backward pass of a unit needs.
struct SavedUnit {
    unit: ConvUnit,
    passes: Passes,
    bordered_input: Buffer,
    /// The input of the norm.
    convolved: Buffer,
    /// Of each sample.
    statistics: Vec<Statistics>,
}

struct SavedBlock {
    first: SavedUnit,
    second: SavedUnit,
}

/// The block's input is the `parts`, joined along their channels. Each lies on `grid`.
fn block_forward(
    weights: &Weights,
    block: ConvBlock,
    grid: Grid,
    parts: &[&[f32]],
) -> (Value, SavedBlock) {
    let convolution = convolution_of(block.first, grid);
    let output = convolution.output();
    // It holds the first unit's output until that has been copied, and then the second's.
    let mut y = Buffer::uninit(output.elements());
    let first =
        unit_forward(weights, block.first, grid, with_border(convolution.input, parts), &mut y);
    let second = unit_forward(weights, block.second, output, with_border(output, &[&y]), &mut y);
    (value_on(output, y), SavedBlock { first, second })
}

/// `d_parts` gets the gradient of each part of the input. It is empty if none is wanted.
fn block_backward(cpu: &Cpu, saved: SavedBlock, dy: Buffer, d_parts: &mut [&mut [f32]]) {
    let mut d_middle = Buffer::uninit(dy.len());
    unit_backward(cpu, saved.second, dy, &mut [&mut d_middle]);
    unit_backward(cpu, saved.first, d_middle, d_parts);
}

fn convolution_of(unit: ConvUnit, grid: Grid) -> Convolution {
    let input = Grid { channels: unit.inputs, ..grid };
    Convolution { input, outputs: unit.outputs, kernel: 3, stride: unit.stride }
}

/// This kernel includes the ReLU.
fn norm_of(weights: &Weights, unit: ConvUnit) -> InstanceNorm<'_> {
    InstanceNorm {
        gains: weights.of(unit.gain),
        offsets: weights.of(unit.offset),
        epsilon: unit.epsilon,
    }
}

fn unit_forward(
    weights: &Weights,
    unit: ConvUnit,
    grid: Grid,
    bordered_input: Buffer,
    y: &mut [f32],
) -> SavedUnit {
    let passes = convolution_of(unit, grid).using(weights.arithmetic);
    let mut convolved = Buffer::uninit(y.len());
    passes.forward(&bordered_input, weights.of(unit.weight), &mut convolved);
    let sample_len = y.len() / grid.samples;
    let samples = convolved.par_chunks(sample_len).zip(y.par_chunks_mut(sample_len));
    let statistics = samples.map(|(x, y)| norm_of(weights, unit).forward(x, y)).collect();
    SavedUnit { unit, passes, bordered_input, convolved, statistics }
}

fn unit_backward(cpu: &Cpu, saved: SavedUnit, dy: Buffer, d_parts: &mut [&mut [f32]]) {
    // The norm's backward pass replaces its input by the gradient of that.
    let SavedUnit { unit, passes, bordered_input, convolved: mut d_convolved, statistics } = saved;
    let mut gradients = cpu.gradients();

    // The kernel always adds to both, so a frozen norm gives it sums that nobody reads.
    let mut unused_gain = vec![0.0; unit.outputs];
    let mut unused_offset = vec![0.0; unit.outputs];
    let mut of_norm = gradients.of_each(&[unit.gain, unit.offset]);
    let d_gain = of_norm[0].take().unwrap_or(&mut unused_gain);
    let d_offset = of_norm[1].take().unwrap_or(&mut unused_offset);
    let sample_len = dy.len() / statistics.len();
    let samples = d_convolved.chunks_mut(sample_len).zip(dy.chunks(sample_len));
    for ((x, dy), statistics) in samples.zip(&statistics) {
        norm_of(&cpu.weights, unit).backward(statistics, x, dy, [d_gain, d_offset]);
    }
    drop(dy);

    let d_weight = gradients.of(unit.weight);
    let weight = cpu.weights.of(unit.weight);
    rayon::join(
        || {
            if let Some(d_weight) = d_weight {
                passes.add_weight_gradient(&bordered_input, &d_convolved, d_weight);
            }
        },
        || passes.input_gradient(&d_convolved, weight, d_parts),
    );
}

/// The strided convolution that an upsampling is the transpose of. Its forward pass is the
/// upsampling's backward pass, and the other way round.
fn adjoint_of(weights: &Weights, layer: Upsampling, fine_grid: Grid) -> Passes {
    let convolution = Convolution { input: fine_grid, outputs: layer.inputs, kernel: 2, stride: 2 };
    convolution.using(weights.arithmetic)
}

fn upsample(weights: &Weights, layer: Upsampling, x: &[f32], fine_grid: Grid) -> Buffer {
    let mut y = Buffer::uninit(fine_grid.elements());
    adjoint_of(weights, layer, fine_grid).input_gradient(
        x,
        weights.of(layer.weight),
        &mut [&mut y],
    );
    add_to_channels(&mut y, weights.of(layer.bias));
    y
}

fn upsample_backward(
    cpu: &Cpu,
    layer: Upsampling,
    x: &[f32],
    fine_grid: Grid,
    dy: &[f32],
) -> Buffer {
    let adjoint = adjoint_of(&cpu.weights, layer, fine_grid);
    let mut gradients = cpu.gradients();
    if let Some(gradient) = gradients.of(layer.weight) {
        adjoint.add_weight_gradient(dy, x, gradient);
    }
    if let Some(gradient) = gradients.of(layer.bias) {
        add_channel_sums(gradient, dy);
    }
    let mut dx = Buffer::uninit(x.len());
    adjoint.forward(dy, cpu.weights.of(layer.weight), &mut dx);
    dx
}
