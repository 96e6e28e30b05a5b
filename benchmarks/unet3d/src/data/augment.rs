//! Augments a training patch with flips, brightness and noise. The values are the reference's.

use rand::Rng;
use rand_distr::StandardNormal;
use trainmark_nn::Draws;

use super::Scan;
use crate::volume::{AXES, Volume};

/// The probability that a patch is flipped along an axis, for each of the three.
const FLIP_PROBABILITY: f64 = 1.0 / 3.0;

/// The probability that a patch is brightened.
const BRIGHTEN_PROBABILITY: f64 = 0.1;
/// The least factor by which a patch is brightened. The reference adds 1 to a draw from 0.7 to 1.3.
const MIN_BRIGHTNESS_FACTOR: f64 = 1.7;
/// The greatest factor by which a patch is brightened.
const MAX_BRIGHTNESS_FACTOR: f64 = 2.3;

/// The probability that Gaussian noise is added to a patch.
const NOISE_PROBABILITY: f64 = 0.1;
/// The greatest standard deviation of that noise.
const MAX_NOISE_DEVIATION: f64 = 0.1;

/// Applies each augmentation with its probability.
pub fn augment(mut patch: Scan, draws: &mut Draws) -> Scan {
    for axis in AXES {
        if draws.chance(FLIP_PROBABILITY) {
            patch.image.flip(axis);
            patch.labels.flip(axis);
        }
    }
    if draws.chance(BRIGHTEN_PROBABILITY) {
        brighten(&mut patch.image, draws);
    }
    if draws.chance(NOISE_PROBABILITY) {
        add_noise(&mut patch.image, draws);
    }
    patch
}

fn brighten(image: &mut Volume<f32>, draws: &mut Draws) {
    let factor = draws.between(MIN_BRIGHTNESS_FACTOR, MAX_BRIGHTNESS_FACTOR) as f32;
    for value in &mut image.values {
        *value *= factor;
    }
}

fn add_noise(image: &mut Volume<f32>, draws: &mut Draws) {
    let deviation = draws.between(0.0, MAX_NOISE_DEVIATION) as f32;
    let mut rng = draws.seed().rng();
    for value in &mut image.values {
        *value += deviation * rng.sample::<f32, _>(StandardNormal);
    }
}
