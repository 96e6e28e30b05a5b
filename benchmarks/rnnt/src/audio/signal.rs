//! Operations on a waveform: trimming of silence and dither.

use std::f32::consts::FRAC_PI_2;
use std::ops::Range;

use rand::RngCore;
use trainmark_kernels::rows::ln;
use trainmark_kernels::vectorized;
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
    let before_window = |window_end: usize| window_end.saturating_sub(SILENCE_WINDOW - 1);
    let leading = window_energies(samples.iter()).position(is_loud).map_or(0, before_window);
    let trailing = window_energies(samples.iter().rev()).position(is_loud).map_or(0, before_window);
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
    const BLOCK: usize = 256;
    let mut rng = seed.rng();
    for block in samples.chunks_mut(BLOCK) {
        let draws: [u64; BLOCK] = std::array::from_fn(|_| rng.next_u64());
        vectorized(
            #[inline(always)]
            || {
                for (sample, draw) in block.iter_mut().zip(draws) {
                    *sample += DITHER_DEVIATION * standard_normal(draw);
                }
            },
        );
    }
}

/// A Gaussian number from 64 random bits, by Box and Muller's method. Unlike the usual ziggurat it
/// has no branches, and so is vectorised.
#[inline(always)]
fn standard_normal(bits: u64) -> f32 {
    // In (0, 1], so that its logarithm is finite. Only a cast through i32 is vectorised.
    let numerator = (bits as u32 >> 8) + 1;
    let uniform = numerator as i32 as f32 / (1 << 24) as f32;
    let radius = (-2.0 * ln(uniform)).sqrt();
    // Half a turn is enough to give the sine every value, and its series is accurate there.
    let angle = (bits >> 32) as i32 as f32 * (FRAC_PI_2 / (1_u32 << 31) as f32);
    let q = angle * angle;
    let sine =
        angle * (1.0 - q * (1.0 / 6.0 - q * (1.0 / 120.0 - q * (1.0 / 5040.0 - q / 362_880.0))));
    radius * sine
}

#[test]
fn dither_is_gaussian_with_the_references_deviation() {
    let mut noise = vec![0.0; 200_001];
    dither(&mut noise, Seed::new(1));
    let moment = |power: i32| {
        let terms = noise.iter().map(|sample| f64::from(sample / DITHER_DEVIATION).powi(power));
        terms.sum::<f64>() / noise.len() as f64
    };
    assert!(moment(1).abs() < 0.01);
    assert!((moment(2) - 1.0).abs() < 0.01);
    assert!((moment(4) - 3.0).abs() < 0.1);
}

#[test]
fn silence_is_cut_up_to_a_window_from_the_sound() {
    let mut samples = vec![0.0; 20_000];
    samples[5_000..9_000].fill(0.5);
    assert_eq!(without_silence(&samples), 5_000 - 2047..9_000 + 2047);
    assert_eq!(without_silence(&samples[4_000..9_100]), 0..5_100);
    assert_eq!(without_silence(&[0.0; 10]), 0..10);
}
