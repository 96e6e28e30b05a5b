//! Converts one raw case: resamples, pads and normalises it, and writes its `.npy` pair.
//!
//! NIfTI files are column-major, so a volume is read and resampled with its axes reversed, and is
//! transposed only afterwards.

use trainmark_harness::{Output, Refusal};

use super::inputs::RawCase;
use super::nifti::Nifti;
use super::resample;
use crate::data::case::{IMAGE_SUFFIX, LABELS_SUFFIX};
use crate::data::checks::{checked_image, checked_labels, checked_sides};
use crate::data::{MAX_CLASSES, kits, npy};
use crate::volume::Volume;

/// Converts a case to voxels of this size in millimetres, unless the output already has it.
pub fn convert(case: &RawCase, spacing: [f64; 3], output: &Output) -> Result<(), Refusal> {
    let image_name = format!("{}{IMAGE_SUFFIX}", case.name);
    let labels_name = format!("{}{LABELS_SUFFIX}", case.name);
    if output.has(&image_name) && output.has(&labels_name) {
        return Ok(());
    }
    let raw_image = Nifti::open(&case.image)?;
    let reversed_sides = reversed_target_sides(case, &raw_image, spacing)?;
    let labels = convert_labels(case, reversed_sides)?;
    let image = convert_image(case, raw_image, reversed_sides)?;
    output.write(&labels_name, |file| npy::write(file, &labels))?;
    output.write(&image_name, |file| npy::write(file, &image))
}

/// The sides that the case has after resampling, with the axes reversed.
fn reversed_target_sides(
    case: &RawCase,
    image: &Nifti,
    spacing: [f64; 3],
) -> Result<[usize; 3], Refusal> {
    // The reference rounds down. Other data is rounded to the nearest, so that a volume whose
    // spacing is already right but for a rounding error does not lose a voxel.
    let rounding = if case.is_from_kits() { 0.0 } else { 0.5 };
    let side = |axis: usize| {
        let exact = image.spacing[axis] / spacing[axis] * image.sides[axis] as f64;
        (exact + rounding) as usize
    };
    checked_sides(&[side(2), side(1), side(0)]).map_err(|error| {
        let cause = format!("{}: once resampled, {error}", case.image.display());
        Refusal::bad_setting(cause, "give another --spacing").with_source(error)
    })
}

fn convert_labels(case: &RawCase, reversed_sides: [usize; 3]) -> Result<Volume<u8>, Refusal> {
    let classes = if case.is_from_kits() { kits::CLASSES } else { MAX_CLASSES };
    let raw = Nifti::open(&case.labels)?.read_reversed()?;
    let raw = checked_labels(raw, classes).map_err(Refusal::malformed(&case.labels))?;
    let labels = resample::nearest(&raw, reversed_sides).transposed();
    Ok(pad(case, labels))
}

fn convert_image(
    case: &RawCase,
    file: Nifti,
    reversed_sides: [usize; 3],
) -> Result<Volume<f32>, Refusal> {
    let raw = checked_image(file.read_reversed()?).map_err(Refusal::malformed(&case.image))?;
    let resampled = resample::trilinear(&raw, reversed_sides).transposed();
    let mut image = pad(case, resampled);
    let normalisation = if case.is_from_kits() {
        Normalisation::KITS
    } else {
        Normalisation::standardising(&image.values)
    };
    normalisation.apply(&mut image.values);
    Ok(image)
}

/// Pads a case of KiTS19 to the size of a patch, as the reference does. Other data is left alone.
fn pad<T: Copy>(case: &RawCase, volume: Volume<T>) -> Volume<T> {
    if case.is_from_kits() { volume.padded_to([kits::MIN_SIDE; 3]) } else { volume }
}

/// How intensities are clamped to a range, and then shifted and scaled.
struct Normalisation {
    min: f32,
    max: f32,
    mean: f32,
    deviation: f32,
}

impl Normalisation {
    /// The reference's fixed values for KiTS19.
    const KITS: Self = Self {
        min: kits::MIN_INTENSITY,
        max: kits::MAX_INTENSITY,
        mean: kits::MEAN_INTENSITY,
        deviation: kits::INTENSITY_DEVIATION,
    };

    /// The one that brings these values to mean 0 and standard deviation 1, without clamping.
    fn standardising(values: &[f32]) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().map(|&value| f64::from(value)).sum::<f64>() / count;
        let squared_errors = values.iter().map(|&value| (f64::from(value) - mean).powi(2));
        let variance = squared_errors.sum::<f64>() / count;
        // The floor keeps a constant image from being divided by zero.
        let deviation = (variance.sqrt() as f32).max(f32::MIN_POSITIVE);
        Self { min: f32::MIN, max: f32::MAX, mean: mean as f32, deviation }
    }

    fn apply(&self, values: &mut [f32]) {
        for value in values {
            *value = (value.clamp(self.min, self.max) - self.mean) / self.deviation;
        }
    }
}
