//! Instance norm followed by ReLU, on one channels-last volume.

use rayon::prelude::*;

use crate::vector::rows_per_task;
use crate::vectorized;

/// Per-channel coefficients are repeated to at least this length, so that any number of channels vectorises.
const MIN_PERIOD: usize = 128;

/// Each channel's mean, and the reciprocal of its deviation.
pub struct Statistics {
    means: Vec<f32>,
    scales: Vec<f32>,
}

#[derive(Clone, Copy)]
pub struct InstanceNorm<'a> {
    pub gains: &'a [f32],
    pub offsets: &'a [f32],
    pub epsilon: f64,
}

impl InstanceNorm<'_> {
    pub fn forward(self, x: &[f32], y: &mut [f32]) -> Statistics {
        let count = (x.len() / self.gains.len()) as f64;
        let [sums, _] = sum(x, x, [self.gains], |x, _, _| [x, 0.0]);
        let means = Vec::from_iter(sums.iter().map(|sum| (sum / count) as f32));
        let [squares, _] = sum(x, x, [&means], |x, _, [mean]| [(x - mean) * (x - mean), 0.0]);
        let scales = Vec::from_iter(
            squares.iter().map(|sum| (sum / count + self.epsilon).sqrt().recip() as f32),
        );
        map(
            y,
            x,
            [&means, &scales, self.gains, self.offsets],
            |_, x, [mean, scale, gain, offset]| {
                let y = (x - mean) * scale * gain + offset;
                // Not `max`, which would hide a NaN.
                if y < 0.0 { 0.0 } else { y }
            },
        );
        Statistics { means, scales }
    }

    /// Replaces `x` by its gradient, and adds to those of the gains and offsets.
    pub fn backward(
        self,
        Statistics { means, scales }: &Statistics,
        x: &mut [f32],
        dy: &[f32],
        gradients: [&mut [f32]; 2],
    ) {
        #[inline(always)]
        fn through_relu(x: f32, dy: f32, [mean, scale, gain, offset]: [f32; 4]) -> (f32, f32) {
            let normalised = (x - mean) * scale;
            (normalised, if normalised * gain + offset > 0.0 { dy } else { 0.0 })
        }
        let sums = sum(x, dy, [means, scales, self.gains, self.offsets], |x, dy, coefficients| {
            let (normalised, dy) = through_relu(x, dy, coefficients);
            [dy * normalised, dy]
        });
        for (gradient, sums) in gradients.into_iter().zip(&sums) {
            gradient.iter_mut().zip(sums).for_each(|(gradient, &sum)| *gradient += sum as f32);
        }
        let count = (x.len() / self.gains.len()) as f64;
        let [along, level] =
            sums.map(|sums| Vec::from_iter(sums.iter().map(|sum| (sum / count) as f32)));
        map(
            x,
            dy,
            [means, scales, self.gains, self.offsets, &along, &level],
            |x, dy, [mean, scale, gain, offset, along, level]| {
                let (normalised, dy) = through_relu(x, dy, [mean, scale, gain, offset]);
                gain * scale * (dy - level - normalised * along)
            },
        );
    }
}

fn repeated<const N: usize>(coefficients: [&[f32]; N]) -> ([Vec<f32>; N], usize) {
    let times = MIN_PERIOD.div_ceil(coefficients[0].len());
    (coefficients.map(|values| values.repeat(times)), times * coefficients[0].len())
}

/// The sum of each channel, for the bias of a convolution.
pub fn add_channel_sums(sums: &mut [f32], x: &[f32]) {
    let [found, _] = sum(x, x, [sums], |x, _, _| [x, 0.0]);
    sums.iter_mut().zip(found).for_each(|(sum, found)| *sum += found as f32);
}

pub fn add_to_channels(x: &mut [f32], biases: &[f32]) {
    let ([biases], period) = repeated([biases]);
    x.par_chunks_mut(period)
        .with_min_len(rows_per_task(period))
        .for_each(|x| crate::vector::add_scaled(x, 1.0, &biases));
}

/// Two sums for each channel.
fn sum<const N: usize>(
    a: &[f32],
    b: &[f32],
    coefficients: [&[f32]; N],
    terms: impl Fn(f32, f32, [f32; N]) -> [f32; 2] + Sync,
) -> [Vec<f64>; 2] {
    let (channels, (coefficients, period)) = (coefficients[0].len(), repeated(coefficients));
    let task = rows_per_task(period) * period;
    let of_task = |(a, b): (&[f32], &[f32])| {
        let (mut first, mut second) = (vec![0.0; period], vec![0.0; period]);
        vectorized(
            #[inline(always)]
            || {
                for (a, b) in a.chunks(period).zip(b.chunks(period)) {
                    add_terms([a, b], &coefficients, &mut first, &mut second, &terms);
                }
            },
        );
        [first, second]
    };
    let partial: Vec<_> = a.par_chunks(task).zip(b.par_chunks(task)).map(of_task).collect();
    [0, 1].map(|which| {
        let mut sums = vec![0.0; channels];
        for part in partial.iter().flat_map(|sums| sums[which].chunks_exact(channels)) {
            sums.iter_mut().zip(part).for_each(|(sum, &part)| *sum += f64::from(part));
        }
        sums
    })
}

#[inline(always)]
fn add_terms<const N: usize>(
    [a, b]: [&[f32]; 2],
    coefficients: &[Vec<f32>; N],
    first: &mut [f32],
    second: &mut [f32],
    terms: impl Fn(f32, f32, [f32; N]) -> [f32; 2],
) {
    let len = a.len();
    let (b, first, second, coefficients) =
        (&b[..len], &mut first[..len], &mut second[..len], cut(coefficients, len));
    for i in 0..len {
        let terms = terms(a[i], b[i], std::array::from_fn(|n| coefficients[n][i]));
        first[i] += terms[0];
        second[i] += terms[1];
    }
}

/// Slices of a known length, which spares the loops their bounds checks.
#[inline(always)]
fn cut<const N: usize>(coefficients: &[Vec<f32>; N], len: usize) -> [&[f32]; N] {
    let mut slices = [&[][..]; N];
    for (slice, values) in slices.iter_mut().zip(coefficients) {
        *slice = &values[..len];
    }
    slices
}

fn map<const N: usize>(
    target: &mut [f32],
    other: &[f32],
    coefficients: [&[f32]; N],
    value: impl Fn(f32, f32, [f32; N]) -> f32 + Sync,
) {
    let (coefficients, period) = repeated(coefficients);
    let task = rows_per_task(period) * period;
    target.par_chunks_mut(task).zip(other.par_chunks(task)).for_each(|(target, other)| {
        vectorized(
            #[inline(always)]
            || {
                for (target, other) in target.chunks_mut(period).zip(other.chunks(period)) {
                    let (other, coefficients) =
                        (&other[..target.len()], cut(&coefficients, target.len()));
                    for i in 0..target.len() {
                        target[i] =
                            value(target[i], other[i], std::array::from_fn(|n| coefficients[n][i]));
                    }
                }
            },
        );
    });
}
