//! Instance norm followed by ReLU, and a convolution's bias, on one channels-last volume.

use rayon::prelude::*;

use crate::channels::Coefficients;
use crate::vector::{add_scaled, rows_per_task};

/// What the forward pass found out about each channel, for the backward pass.
pub struct Statistics {
    means: Vec<f32>,
    /// The reciprocals of the standard deviations.
    scales: Vec<f32>,
}

/// Brings each channel to mean 0 and variance 1, applies a gain and an offset, and then ReLU.
#[derive(Clone, Copy)]
pub struct InstanceNorm<'a> {
    /// One for each channel.
    pub gains: &'a [f32],
    /// One for each channel.
    pub offsets: &'a [f32],
    /// What is added to the variance.
    pub epsilon: f64,
}

impl InstanceNorm<'_> {
    /// Sets `y` from `x`.
    pub fn forward(self, x: &[f32], y: &mut [f32]) -> Statistics {
        let channels = self.gains.len();
        let voxels = x.len() / channels;
        let means = averages(&channel_sums(x, channels), voxels);
        let squares =
            Coefficients::new(channels, [&means]).sum(x, |x, [mean]| (x - mean) * (x - mean));
        let scale_of =
            |squares: &f64| (squares / voxels as f64 + self.epsilon).sqrt().recip() as f32;
        let scales: Vec<f32> = squares.iter().map(scale_of).collect();

        let coefficients = Coefficients::new(channels, [&means, &scales, self.gains, self.offsets]);
        coefficients.map(y, x, |_, x, [mean, scale, gain, offset]| {
            let y = (x - mean) * scale * gain + offset;
            // Not `max`, which would hide a NaN.
            if y < 0.0 { 0.0 } else { y }
        });
        Statistics { means, scales }
    }

    /// Replaces `x` by its gradient, and adds to the `gradients` of the gains and of the offsets.
    pub fn backward(
        self,
        statistics: &Statistics,
        x: &mut [f32],
        dy: &[f32],
        gradients: [&mut [f32]; 2],
    ) {
        let Statistics { means, scales } = statistics;
        let channels = self.gains.len();
        let voxels = x.len() / channels;

        let coefficients = Coefficients::new(channels, [means, scales, self.gains, self.offsets]);
        let [d_gains, d_offsets] =
            coefficients.two_sums(x, dy, |x, dy, [mean, scale, gain, offset]| {
                let normalised = (x - mean) * scale;
                let dy = through_relu(dy, normalised * gain + offset);
                [dy * normalised, dy]
            });
        let [gain_gradient, offset_gradient] = gradients;
        add_sums(gain_gradient, &d_gains);
        add_sums(offset_gradient, &d_offsets);

        // The norm removes a channel's mean and its length, so the gradient loses its parts along both.
        let projections = averages(&d_gains, voxels);
        let dy_means = averages(&d_offsets, voxels);
        let per_channel = [means, scales, self.gains, self.offsets, &projections, &dy_means];
        let coefficients = Coefficients::new(channels, per_channel);
        coefficients.map(x, dy, |x, dy, [mean, scale, gain, offset, projection, dy_mean]| {
            let normalised = (x - mean) * scale;
            let dy = through_relu(dy, normalised * gain + offset);
            gain * scale * (dy - dy_mean - normalised * projection)
        });
    }
}

/// Adds the sum of each channel of `x` to `sums`, which is the gradient of a convolution's bias.
pub fn add_channel_sums(sums: &mut [f32], x: &[f32]) {
    add_sums(sums, &channel_sums(x, sums.len()));
}

/// Adds each channel's bias to every voxel.
pub fn add_to_channels(x: &mut [f32], biases: &[f32]) {
    /// Enough for the loop to be vectorised however few the channels are.
    const VOXELS_AT_ONCE: usize = 32;
    let biases = biases.repeat(VOXELS_AT_ONCE);
    let stretches = x.par_chunks_mut(biases.len()).with_min_len(rows_per_task(biases.len()));
    stretches.for_each(|x| add_scaled(x, 1.0, &biases));
}

#[inline(always)]
fn through_relu(gradient: f32, relu_input: f32) -> f32 {
    if relu_input > 0.0 { gradient } else { 0.0 }
}

fn channel_sums(x: &[f32], channels: usize) -> Vec<f64> {
    Coefficients::new(channels, []).sum(x, |x, []| x)
}

fn averages(sums: &[f64], count: usize) -> Vec<f32> {
    sums.iter().map(|sum| (sum / count as f64) as f32).collect()
}

fn add_sums(target: &mut [f32], sums: &[f64]) {
    for (target, &sum) in target.iter_mut().zip(sums) {
        *target += sum as f32;
    }
}
