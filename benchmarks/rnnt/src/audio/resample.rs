//! Resampling by any ratio, with a windowed sinc.

use std::f64::consts::PI;

use trainmark_kernels::vectorized;

/// The input samples that go into one output sample.
const TAPS: usize = 64;
/// The filter is tabulated at so many points between two samples, and interpolated between them.
const PHASES: usize = 64;
/// The cutoff as a share of the Nyquist frequency. It leaves room for the filter's slope.
const CUTOFF: f64 = 0.915;
/// Independent partial sums, which the compiler turns into vectors.
const LANES: usize = 8;
/// The output samples that are worked on together.
const BLOCK: usize = 64;
/// A place in the input is a fixed-point number with so many bits after the point.
const FRACTION_BITS: u32 = 32;

/// The filter at one point between two samples, and how it changes up to the next point.
#[repr(align(64))]
struct Phase {
    taps: [f32; TAPS],
    slopes: [f32; TAPS],
}

/// Resamples to `ratio` times as many samples. At least one sample is left.
pub fn resample(samples: Vec<f32>, ratio: f64) -> Vec<f32> {
    if ratio == 1.0 {
        return samples;
    }
    let phases = tabulate(CUTOFF * ratio.min(1.0));
    let padded = [&[0.0; TAPS / 2 - 1][..], &samples, &[0.0; TAPS]].concat();
    let step = ((1_u64 << FRACTION_BITS) as f64 / ratio).round() as u64;
    let len = (samples.len() as f64 * ratio).ceil() as usize;
    let mut resampled = vec![0.0; len.max(1)];
    vectorized(
        #[inline(always)]
        || {
            // A whole block's lanes are summed afterwards, which is vectorised across its samples.
            let mut lane_sums = [[0.0; LANES]; BLOCK];
            for (block, samples) in resampled.chunks_mut(BLOCK).enumerate() {
                for (index, sums) in (block * BLOCK..).zip(&mut lane_sums[..samples.len()]) {
                    let place = index as u64 * step;
                    let inputs = &padded[(place >> FRACTION_BITS) as usize..][..TAPS];
                    let fraction = u64::from(place as u32) * PHASES as u64;
                    let phase = &phases[(fraction >> FRACTION_BITS) as usize];
                    let beyond_phase = fraction as u32 as f32 / (1_u64 << FRACTION_BITS) as f32;
                    *sums = phase.filter(inputs, beyond_phase);
                }
                for (sample, sums) in samples.iter_mut().zip(&lane_sums) {
                    *sample = sums.iter().sum();
                }
            }
        },
    );
    resampled
}

impl Phase {
    /// The output at this share of the way to the next phase, as partial sums.
    #[inline(always)]
    fn filter(&self, inputs: &[f32], share: f32) -> [f32; LANES] {
        let mut sums = [0.0; LANES];
        for start in (0..TAPS).step_by(LANES) {
            for (lane, sum) in sums.iter_mut().enumerate() {
                let tap = start + lane;
                *sum += inputs[tap] * (self.taps[tap] + share * self.slopes[tap]);
            }
        }
        sums
    }
}

fn tabulate(cutoff: f64) -> Vec<Phase> {
    let filters: Vec<_> = (0..=PHASES).map(|phase| filter_at(phase, cutoff)).collect();
    let mut phases = Vec::new();
    for pair in filters.windows(2) {
        let slopes = std::array::from_fn(|tap| pair[1][tap] - pair[0][tap]);
        phases.push(Phase { taps: pair[0], slopes });
    }
    phases
}

/// A sinc under a squared Hann window, scaled so that a constant passes unchanged.
fn filter_at(phase: usize, cutoff: f64) -> [f32; TAPS] {
    let centre = (TAPS / 2 - 1) as f64 + phase as f64 / PHASES as f64;
    let weights: [f64; TAPS] = std::array::from_fn(|tap| {
        let distance = tap as f64 - centre;
        let angle = PI * cutoff * distance;
        let sinc = if angle == 0.0 { 1.0 } else { angle.sin() / angle };
        sinc * (PI * distance / TAPS as f64).cos().powi(4)
    });
    let sum: f64 = weights.iter().sum();
    weights.map(|weight| (weight / sum) as f32)
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::resample;

    fn tone(cycles_per_sample: f64, samples: u32) -> Vec<f32> {
        let sample = |index| (TAU * cycles_per_sample * f64::from(index)).sin() as f32;
        (0..samples).map(sample).collect()
    }

    #[test]
    fn a_tone_keeps_its_shape_and_its_timing() {
        for (frequency, ratio) in [(0.005, 1.15), (0.3, 1.15), (0.3, 0.85), (0.05, 16.0 / 44.1)] {
            let resampled = resample(tone(frequency, 20_000), ratio);
            assert_eq!(resampled.len(), (20_000.0 * ratio).ceil() as usize);
            // The first and last hundred samples are left out, as the filter rings there.
            let expected = tone(frequency / ratio, resampled.len() as u32 - 100);
            for (found, expected) in resampled.iter().zip(expected).skip(100) {
                assert!((found - expected).abs() < 1e-3, "{frequency} at {ratio}");
            }
        }
    }

    #[test]
    fn a_tone_that_would_alias_is_removed() {
        for (frequency, ratio) in [(0.4, 0.5), (0.46, 0.85)] {
            let resampled = resample(tone(frequency, 20_000), ratio);
            assert!(resampled[100..9900].iter().all(|sample| sample.abs() < 1e-2));
        }
    }

    #[test]
    fn a_single_sample_is_enough() {
        assert_eq!(resample(vec![1.0], 0.04).len(), 1);
        assert_eq!(resample(vec![1.0], 4.5).len(), 5);
    }
}
