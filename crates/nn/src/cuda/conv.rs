//! The blocks of a U-Net. cuDNN convolves, and kernels of our own do the rest.

use trainmark_cuda::Threads::{Each, Stripes};
use trainmark_cuda::{Convolution, Real};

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

fn convolve(cuda: &Cuda, unit: ConvUnit, x: &Value) -> Result<Value> {
    let ConvUnit { weight, inputs, outputs, stride, .. } = unit;
    let (samples, depth, height, width, _) = x.shape.dims5()?;
    let sides = [depth, height, width];
    let convolution = Convolution { samples, sides, inputs, outputs, stride };
    // cuDNN takes a filter with the channels last.
    let len = weight.range().len();
    let filter = cuda.gpu.uninit::<Real>(len)?;
    cuda.gpu.launch("make_filter", Each(len), &[&filter, &cuda.in_f32(weight)?, &len, &inputs])?;

    let input = x.array.clone();
    let [depth, height, width] = convolution.output_sides();
    let y = convolution.forward(&input, &filter)?;
    let y = Value::constant(y, (samples, depth, height, width, outputs));
    Ok(y.recorded(&[x], &[weight], move |pass, dy| {
        let cuda = pass.form;
        if let Some(gradient) = cuda.gradient_of(weight) {
            let d_filter = convolution.filter_gradient(&input, &dy)?;
            cuda.gpu.launch(
                "add_filter_gradient",
                Each(len),
                &[&gradient, &d_filter, &len, &inputs],
            )?;
        }
        if pass.wants(0) {
            pass.add(0, convolution.input_gradient(&filter, &dy)?)?;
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
    let sample_len = x.len() / samples;
    let voxels = sample_len / channels;
    let stripes = Stripes { rows: voxels, width: channels };
    let gain = cuda.in_f32(unit.gain)?;
    let offset = cuda.in_f32(unit.offset)?;

    // Each sample has two moments, and then two statistics, for each channel.
    let pairs_len = 2 * channels;
    let moments = gpu.zeros::<f64>(samples * pairs_len)?;
    let statistics = gpu.uninit::<f32>(samples * pairs_len)?;
    let y = gpu.uninit::<Real>(x.len())?;
    for index in 0..samples {
        let sample = index..index + 1;
        let x = x.rows(&sample, sample_len);
        let y = y.rows(&sample, sample_len);
        let moments = moments.rows(&sample, pairs_len);
        let statistics = statistics.rows(&sample, pairs_len);
        gpu.launch("instance_moments", stripes, &[&moments, &x, &voxels, &channels])?;
        gpu.launch(
            "instance_statistics",
            Each(channels),
            &[&statistics, &moments, &x, &voxels, &channels, &unit.epsilon],
        )?;
        gpu.launch(
            "instance_norm",
            stripes,
            &[&y, &x, &statistics, &gain, &offset, &voxels, &channels],
        )?;
    }

    let y = Value::constant(y, &input.shape);
    Ok(y.recorded(&[input], &[unit.gain, unit.offset], move |pass, gradient| {
        let cuda = pass.form;
        let d_gain = cuda.gradient_or_scratch(unit.gain)?;
        let d_offset = cuda.gradient_or_scratch(unit.offset)?;
        let sums = cuda.gpu.zeros::<f32>(samples * pairs_len)?;
        for index in 0..samples {
            let sample = index..index + 1;
            let x = x.rows(&sample, sample_len);
            let dy = gradient.rows(&sample, sample_len);
            let sums = sums.rows(&sample, pairs_len);
            let statistics = statistics.rows(&sample, pairs_len);
            cuda.gpu.launch(
                "instance_norm_sums",
                stripes,
                &[&sums, &dy, &x, &statistics, &gain, &offset, &voxels, &channels],
            )?;
            #[rustfmt::skip]
            cuda.gpu.launch("instance_norm_backward", stripes, &[
                &dy, &d_gain, &d_offset, &sums, &x, &statistics, &gain, &offset, &voxels, &channels,
            ])?;
        }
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
    let stripes = Stripes { rows: voxels, width: columns };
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
