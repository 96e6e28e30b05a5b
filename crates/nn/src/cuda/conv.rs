//! The blocks of a U-Net. cuDNN convolves, and kernels of our own do the rest.

use trainmark_cuda::Threads::{Each, Stripes};
use trainmark_cuda::{Convolution, Precision, Real};

use super::weights::{Cuda, Value};
use crate::Result;
use crate::ops::{ConvBlock, ConvUnit, UpBlock, Upsampling};

pub(super) fn conv_block(cuda: &Cuda, block: ConvBlock, x: &Value) -> Result<Value> {
    let hidden = norm_and_rectify(cuda, block.first, &convolve(cuda, block.first, x)?)?;
    norm_and_rectify(cuda, block.second, &convolve(cuda, block.second, &hidden)?)
}

pub(super) fn up_block(cuda: &Cuda, block: UpBlock, x: &Value, skip: &Value) -> Result<Value> {
    conv_block(cuda, block.block, &upsample_and_join(cuda, block.upsampling, x, skip)?)
}

/// cuDNN's kernels for tensor cores need channels in multiples of eight, so zeros are added.
fn padded_channels(cuda: &Cuda, channels: usize) -> usize {
    if cuda.gpu.precision() == Precision::F32 { channels } else { channels.next_multiple_of(8) }
}

fn convolve(cuda: &Cuda, unit: ConvUnit, x: &Value) -> Result<Value> {
    let ConvUnit { weight, inputs, outputs, stride, .. } = unit;
    let (samples, depth, height, width, _) = x.shape.dims5()?;
    let padded = Convolution {
        samples,
        sides: [depth, height, width],
        inputs: padded_channels(cuda, inputs),
        outputs: padded_channels(cuda, outputs),
        stride,
    };
    // cuDNN takes a filter with the channels last.
    let len = 27 * padded.inputs * padded.outputs;
    let filter = cuda.gpu.uninit::<Real>(len)?;
    cuda.gpu.launch(
        "make_filter",
        Each(len),
        &[&filter, &cuda.in_f32(weight)?, &len, &outputs, &inputs, &padded.inputs],
    )?;

    let input = x.array.with_width(inputs, padded.inputs)?;
    let [depth, height, width] = padded.output_sides();
    let y = padded.forward(&input, &filter)?.with_width(padded.outputs, outputs)?;
    let y = Value::constant(y, (samples, depth, height, width, outputs));
    Ok(y.recorded(&[x], &[weight], move |pass, dy| {
        let cuda = pass.form;
        let dy = dy.with_width(outputs, padded.outputs)?;
        if let Some(gradient) = cuda.gradient_of(weight) {
            let d_filter = padded.filter_gradient(&input, &dy)?;
            cuda.gpu.launch(
                "add_filter_gradient",
                Each(len),
                &[&gradient, &d_filter, &len, &outputs, &inputs, &padded.inputs],
            )?;
        }
        if pass.wants(0) {
            let dx = padded.input_gradient(&filter, &dy)?;
            pass.add(0, dx.with_width(padded.inputs, inputs)?)?;
        }
        Ok(())
    }))
}

/// Instance norm, then ReLU.
fn norm_and_rectify(cuda: &Cuda, unit: ConvUnit, input: &Value) -> Result<Value> {
    let gpu = &cuda.gpu;
    let x = input.array.clone();
    let samples = input.shape.dims()[0];
    let channels = unit.outputs;
    let voxels = x.len() / samples / channels;
    let stripes = Stripes { rows: voxels, width: channels };
    let gain = cuda.in_f32(unit.gain)?;
    let offset = cuda.in_f32(unit.offset)?;

    // Each sample has two moments, and then two statistics, for each channel.
    let pairs = samples * channels;
    let moments = gpu.zeros::<f64>(2 * pairs)?;
    let statistics = gpu.uninit::<f32>(2 * pairs)?;
    let y = gpu.uninit::<Real>(x.len())?;
    gpu.launch_for_each(
        samples,
        "instance_moments",
        stripes,
        &[&moments, &x, &samples, &voxels, &channels],
    )?;
    gpu.launch(
        "instance_statistics",
        Each(pairs),
        &[&statistics, &moments, &x, &samples, &voxels, &channels, &unit.epsilon],
    )?;
    gpu.launch_for_each(
        samples,
        "instance_norm",
        stripes,
        &[&y, &x, &statistics, &gain, &offset, &samples, &voxels, &channels],
    )?;

    let y = Value::constant(y, &input.shape);
    Ok(y.recorded(&[input], &[unit.gain, unit.offset], move |pass, gradient| {
        let cuda = pass.form;
        let d_gain = cuda.gradient_or_scratch(unit.gain)?;
        let d_offset = cuda.gradient_or_scratch(unit.offset)?;
        let sums = cuda.gpu.zeros::<f32>(2 * pairs)?;
        cuda.gpu.launch_for_each(
            samples,
            "instance_norm_sums",
            stripes,
            &[&sums, &gradient, &x, &statistics, &gain, &offset, &samples, &voxels, &channels],
        )?;
        #[rustfmt::skip]
        cuda.gpu.launch_for_each(samples, "instance_norm_backward", stripes, &[
            &gradient, &d_gain, &d_offset, &sums, &x, &statistics, &gain, &offset, &samples,
            &voxels, &channels,
        ])?;
        pass.add(0, gradient)
    }))
}

/// The upsampled channels are followed by those of the skip connection.
fn upsample_and_join(cuda: &Cuda, layer: Upsampling, x: &Value, skip: &Value) -> Result<Value> {
    let Upsampling { weight, bias, inputs, outputs } = layer;
    let (_, _, height, width, _) = x.shape.dims5()?;
    let input = x.array.clone();
    let voxels = x.rows();
    let fine_len = skip.array.len();
    // One product gives each coarse voxel its eight fine ones.
    let columns = 8 * outputs;
    let stripes = Stripes { rows: voxels, width: outputs };
    let products = input.matrix(inputs).times(cuda.working(weight).matrix(columns))?;
    let joined = cuda.gpu.uninit::<Real>(2 * fine_len)?;
    cuda.gpu.launch(
        "upsample",
        stripes,
        &[&joined, &products, &skip.array, &cuda.in_f32(bias)?, &voxels, &height, &width, &outputs],
    )?;

    let joined = Value::constant(joined, skip.shape_with_width(2 * outputs));
    Ok(joined.recorded(&[x, skip], &[weight, bias], move |pass, dy| {
        let cuda = pass.form;
        let d_products = cuda.gpu.uninit::<Real>(fine_len)?;
        let d_skip = cuda.gpu.uninit::<Real>(fine_len)?;
        let d_bias = cuda.gradient_or_scratch(bias)?;
        cuda.gpu.launch(
            "upsample_backward",
            stripes,
            &[&d_products, &d_skip, &d_bias, &dy, &voxels, &height, &width, &outputs],
        )?;
        let d_products = d_products.matrix(columns);
        if let Some(gradient) = cuda.gradient_of(weight) {
            gradient.add_product(input.matrix(inputs).transposed(), d_products)?;
        }
        pass.add(0, d_products.times(cuda.working(weight).matrix(columns).transposed())?)?;
        pass.add(1, d_skip)
    }))
}
