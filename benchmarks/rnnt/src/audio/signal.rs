//! What is done to the waveform.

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

const SILENCE_WINDOW: usize = 2048;
/// 60 dB.
const SILENCE_SHARE: f64 = 1e-6;
const DITHER: f32 = 1e-5;

/// To `ratio` times as many samples, with a windowed sinc.
pub fn resample(samples: Vec<f32>, ratio: f64) -> Result<Vec<f32>, Failure> {
    if ratio == 1.0 {
        return Ok(samples);
    }
    let sinc = SincInterpolationParameters {
        sinc_len: 64,
        f_cutoff: None,
        oversampling_factor: 64,
        interpolation: SincInterpolationType::Linear,
        window: WindowFunction::Hann2,
    };
    let mut resampler = Async::<f32>::new_sinc(ratio, 1.0, &sinc, 4096, 1, FixedAsync::Input)?;
    let mut resampled = resampler
        .process_all(&InterleavedSlice::new(&samples, 1, samples.len())?, samples.len(), None)?
        .take_data();
    resampled.resize(resampled.len().max(1), 0.0);
    Ok(resampled)
}

/// From the first window that is not silent to the last.
pub fn without_silence(samples: &[f32]) -> Range<usize> {
    let square = |index: usize| f64::from(samples[index]).powi(2);
    let slide = |sum: &mut f64, end: usize| {
        *sum += square(end) - end.checked_sub(SILENCE_WINDOW).map_or(0.0, square);
        Some(*sum)
    };
    let powers: Vec<_> = (0..samples.len()).scan(0.0, slide).collect();
    let threshold = SILENCE_SHARE * powers.iter().copied().fold(0.0, f64::max);
    let is_loud = |&power: &f64| power >= threshold;
    let (first, last) = (powers.iter().position(is_loud), powers.iter().rposition(is_loud));
    first.unwrap_or(0).saturating_sub(SILENCE_WINDOW - 1)
        ..last.map_or(samples.len(), |last| last + 1)
}

pub fn dither(samples: &mut [f32], seed: Seed) {
    let mut rng = seed.rng();
    samples.iter_mut().for_each(|sample| *sample += DITHER * rng.sample::<f32, _>(StandardNormal));
}

#[test]
fn resampling_keeps_a_tone_and_removes_one_that_would_alias() {
    let tone = |cycles_per_sample: f64, count| {
        Vec::from_iter(
            (0..count)
                .map(|i| (std::f64::consts::TAU * cycles_per_sample * f64::from(i)).sin() as f32),
        )
    };
    let slow = resample(tone(0.005, 20_000), 1.15).unwrap();
    assert!(slow.len().abs_diff(23_000) <= 1);
    assert!(
        slow.iter()
            .zip(tone(0.005 / 1.15, 22_900))
            .skip(100)
            .all(|(found, expected)| (found - expected).abs() < 0.05)
    );
    assert!(
        resample(tone(0.4, 20_000), 0.5).unwrap()[100..9900]
            .iter()
            .all(|sample| sample.abs() < 1e-2)
    );
}
