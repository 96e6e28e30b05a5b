//! Operations on a waveform: trimming of silence and dither.

use std::ops::Range;

use rand::Rng;
use rand_distr::StandardNormal;
use trainmark_nn::Seed;

/// The number of samples over which energy is summed to tell silence from sound.
const SILENCE_WINDOW: usize = 2048;
/// A window is silent if it has less than this share of the loudest one's energy: -60 dB.
const SILENCE_SHARE: f64 = 1e-6;
/// The standard deviation of the dither, as in the reference.
const DITHER_DEVIATION: f32 = 1e-5;

/// The range of samples from the start of the first window that is not silent to the end of the
/// last such window.
pub fn without_silence(samples: &[f32]) -> Range<usize> {
    let loudest = window_energies(samples.iter())
        .fold(0.0, |most, energy| if energy > most { energy } else { most });
    let is_loud = |energy: f64| energy >= SILENCE_SHARE * loudest;
    // How far the first loud window starts from that end of the sound.
    let silence = |window_end: usize| window_end.saturating_sub(SILENCE_WINDOW - 1);
    let leading = window_energies(samples.iter()).position(is_loud).map_or(0, silence);
    let trailing = window_energies(samples.iter().rev()).position(is_loud).map_or(0, silence);
    leading..samples.len() - trailing
}

/// For each sample, the sum of squares over the [`SILENCE_WINDOW`] that ends with it.
fn window_energies<'a>(
    samples: impl Iterator<Item = &'a f32> + Clone,
) -> impl Iterator<Item = f64> {
    let entering = samples.map(|&sample| f64::from(sample).powi(2));
    let leaving = std::iter::repeat_n(0.0, SILENCE_WINDOW).chain(entering.clone());
    entering.zip(leaving).scan(0.0, |energy, (entering, leaving)| {
        *energy += entering - leaving;
        Some(*energy)
    })
}

/// Adds faint Gaussian noise, so that no frame is exactly silent.
pub fn dither(samples: &mut [f32], seed: Seed) {
    let mut rng = seed.rng();
    for sample in samples {
        *sample += DITHER_DEVIATION * rng.sample::<f32, _>(StandardNormal);
    }
}

#[test]
fn silence_is_cut_up_to_a_window_from_the_sound() {
    let mut samples = vec![0.0; 20_000];
    samples[5_000..9_000].fill(0.5);
    assert_eq!(without_silence(&samples), 5_000 - 2047..9_000 + 2047);
    assert_eq!(without_silence(&samples[4_000..9_100]), 0..5_100);
    assert_eq!(without_silence(&[0.0; 10]), 0..10);
}
