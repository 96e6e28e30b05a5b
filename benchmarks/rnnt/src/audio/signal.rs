//! Operations on a waveform: resampling, trimming of silence and dither.

use std::ops::Range;

use rand::Rng;
use rand_distr::StandardNormal;
use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{
    Async, FixedAsync, Resampler, SincInterpolationParameters, SincInterpolationType,
    WindowFunction,
};
use trainmark_harness::Failure;
use trainmark_nn::Seed;

/// The number of taps in the resampler's filter.
const SINC_TAPS: usize = 64;
/// The number of points between two samples at which the filter is tabulated.
const SINC_OVERSAMPLING: usize = 64;
/// The number of samples that the resampler takes at a time.
const RESAMPLER_CHUNK: usize = 4096;
/// The factor by which the ratio may change while resampling. It never changes.
const MAX_RATIO_CHANGE: f64 = 1.0;
/// The number of channels, which have already been mixed down to one.
const CHANNELS: usize = 1;

/// The number of samples over which energy is summed to tell silence from sound.
const SILENCE_WINDOW: usize = 2048;
/// A window is silent if it has less than this share of the loudest one's energy: -60 dB.
const SILENCE_SHARE: f64 = 1e-6;
/// The standard deviation of the dither, as in the reference.
const DITHER_DEVIATION: f32 = 1e-5;

/// Resamples to `ratio` times as many samples, with a windowed sinc. At least one sample is left.
pub fn resample(samples: Vec<f32>, ratio: f64) -> Result<Vec<f32>, Failure> {
    if ratio == 1.0 {
        return Ok(samples);
    }
    let sinc = SincInterpolationParameters {
        sinc_len: SINC_TAPS,
        f_cutoff: None,
        oversampling_factor: SINC_OVERSAMPLING,
        interpolation: SincInterpolationType::Linear,
        window: WindowFunction::Hann2,
    };
    let mut resampler = Async::<f32>::new_sinc(
        ratio,
        MAX_RATIO_CHANGE,
        &sinc,
        RESAMPLER_CHUNK,
        CHANNELS,
        FixedAsync::Input,
    )?;
    let input = InterleavedSlice::new(&samples, CHANNELS, samples.len())?;
    let mut resampled = resampler.process_all(&input, samples.len(), None)?.take_data();
    if resampled.is_empty() {
        resampled.push(0.0);
    }
    Ok(resampled)
}

/// The range of samples from the start of the first window that is not silent to the end of the
/// last such window.
pub fn without_silence(samples: &[f32]) -> Range<usize> {
    let energies = window_energies(samples);
    let threshold = SILENCE_SHARE * energies.iter().copied().fold(0.0, f64::max);
    let is_loud = |&energy: &f64| energy >= threshold;
    let start = match energies.iter().position(is_loud) {
        Some(window_end) => window_end.saturating_sub(SILENCE_WINDOW - 1),
        None => 0,
    };
    let end = match energies.iter().rposition(is_loud) {
        Some(window_end) => window_end + 1,
        None => samples.len(),
    };
    start..end
}

/// For each sample, the sum of squares over the [`SILENCE_WINDOW`] that ends with it.
fn window_energies(samples: &[f32]) -> Vec<f64> {
    let square = |index: usize| f64::from(samples[index]).powi(2);
    let mut energies = Vec::with_capacity(samples.len());
    let mut energy = 0.0;
    for index in 0..samples.len() {
        let leaving = if index >= SILENCE_WINDOW { square(index - SILENCE_WINDOW) } else { 0.0 };
        energy += square(index) - leaving;
        energies.push(energy);
    }
    energies
}

/// Adds faint Gaussian noise, so that no frame is exactly silent.
pub fn dither(samples: &mut [f32], seed: Seed) {
    let mut rng = seed.rng();
    for sample in samples {
        *sample += DITHER_DEVIATION * rng.sample::<f32, _>(StandardNormal);
    }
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
    fn resampling_keeps_a_tone_and_removes_one_that_would_alias() {
        // The first and last hundred samples are left out, as the filter rings there.
        let slowed = resample(tone(0.005, 20_000), 1.15).unwrap();
        assert!(slowed.len().abs_diff(23_000) <= 1);
        for (found, expected) in slowed.iter().zip(tone(0.005 / 1.15, 22_900)).skip(100) {
            assert!((found - expected).abs() < 0.05);
        }

        let halved = resample(tone(0.4, 20_000), 0.5).unwrap();
        assert!(halved[100..9900].iter().all(|sample| sample.abs() < 1e-2));
    }
}
