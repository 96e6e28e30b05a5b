//! The checks that every volume passes, whether it comes from a `.npy` or from a NIfTI file.

use std::error::Error;
use std::fmt::{self, Display, Formatter};

use crate::volume::Volume;

/// The most voxels in a volume. That is 2 GiB as f32, or over 2,000 slices of a CT scanner.
const MAX_VOXELS: usize = 1 << 29;
/// How far a label may be from a whole number. One that is stored with a scaling is not exact.
const LABEL_TOLERANCE: f32 = 1e-2;

/// Why an array cannot serve as an image or as labels. Its text is meant to follow the file's name.
#[derive(Debug)]
pub enum VolumeError {
    /// The array does not have three axes.
    NotOneVolume { shape: Vec<usize> },
    /// The volume is empty, or has more than [`MAX_VOXELS`].
    Size { sides: [usize; 3] },
    /// The labels have another shape than their image.
    Mismatch { label_sides: [usize; 3], image_sides: [usize; 3] },
    /// An intensity is infinite or NaN.
    NotFinite,
    /// A label is not a whole number below the number of classes.
    UnknownLabel { label: f32, classes: u32 },
}

impl Display for VolumeError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotOneVolume { shape } => {
                write!(out, "it has the shape {shape:?}, not that of one volume")
            }
            Self::Size { sides } => {
                write!(
                    out,
                    "it has the shape {sides:?}, where 1 to {MAX_VOXELS} voxels are allowed"
                )
            }
            Self::Mismatch { label_sides, image_sides } => {
                write!(out, "it has the shape {label_sides:?}, but its image has {image_sides:?}")
            }
            Self::NotFinite => write!(out, "it holds a value that is not finite"),
            Self::UnknownLabel { label, classes } => {
                let last = classes - 1;
                write!(out, "it holds the label {label}, where the classes are 0 to {last}")
            }
        }
    }
}

impl Error for VolumeError {}

/// The sides of an array, if it has three axes and an acceptable number of voxels.
pub fn checked_sides(shape: &[usize]) -> Result<[usize; 3], VolumeError> {
    let &[depth, height, width] = shape else {
        return Err(VolumeError::NotOneVolume { shape: shape.to_vec() });
    };
    let sides = [depth, height, width];
    let voxels = depth.saturating_mul(height).saturating_mul(width);
    if !(1..=MAX_VOXELS).contains(&voxels) {
        return Err(VolumeError::Size { sides });
    }
    Ok(sides)
}

/// Checks that labels have the shape of their image.
pub fn check_same_sides(
    image_sides: [usize; 3],
    label_sides: [usize; 3],
) -> Result<(), VolumeError> {
    if image_sides != label_sides {
        return Err(VolumeError::Mismatch { label_sides, image_sides });
    }
    Ok(())
}

/// The image, if all its intensities are finite.
pub fn checked_image(image: Volume<f32>) -> Result<Volume<f32>, VolumeError> {
    // Without an early exit, the loop is vectorised.
    if !image.values.iter().fold(true, |all, value| all & value.is_finite()) {
        return Err(VolumeError::NotFinite);
    }
    Ok(image)
}

/// The labels as bytes, if each of them names one of the classes.
pub fn checked_labels(labels: Volume<f32>, classes: u32) -> Result<Volume<u8>, VolumeError> {
    let Volume { sides, values } = labels;
    if let Some(&label) = values.iter().find(|&&label| !names_a_class(label, classes)) {
        return Err(VolumeError::UnknownLabel { label, classes });
    }
    Ok(Volume { sides, values: values.into_iter().map(nearest_class).collect() })
}

/// As [`checked_labels`], for labels that were stored as bytes.
pub fn checked_byte_labels(labels: Volume<u8>, classes: u32) -> Result<Volume<u8>, VolumeError> {
    let largest = labels.values.iter().copied().fold(0, u8::max);
    if u32::from(largest) >= classes {
        return Err(VolumeError::UnknownLabel { label: largest.into(), classes });
    }
    Ok(labels)
}

fn names_a_class(label: f32, classes: u32) -> bool {
    let class = nearest_class(label);
    let is_whole = (f32::from(class) - label).abs() < LABEL_TOLERANCE;
    is_whole && u32::from(class) < classes
}

fn nearest_class(label: f32) -> u8 {
    (label + 0.5) as u8
}
