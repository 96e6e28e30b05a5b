//! Scans with their labels, and the ways to come by them.

mod dataset;
mod loader;
mod mini;
mod npy;
mod patch;
mod prepare;
mod scalar;
#[cfg(test)]
mod tests;

pub use dataset::{Dataset, verify};
pub use loader::{Loader, waiting_bytes};
pub use mini::MINI;
pub use prepare::prepare;

use crate::volume::Volume;

/// A whole case, or a patch of one.
pub struct Scan {
    pub(crate) image: Volume<f32>,
    pub(crate) labels: Volume<u8>,
}

/// 2 GiB as f32, and over 2,000 slices of a CT scanner.
const MAX_VOXELS: usize = 1 << 29;

/// The three sides of an array that has no other axis longer than 1.
fn checked_sides(sides: &[usize]) -> Result<[usize; 3], String> {
    let voxels = sides.iter().fold(1_usize, |voxels, &side| voxels.saturating_mul(side));
    let sides = sides
        .try_into()
        .map_err(|_| format!("it has the shape {sides:?}, not that of one volume"))?;
    if (1..=MAX_VOXELS).contains(&voxels) {
        Ok(sides)
    } else {
        Err(format!("it has the shape {sides:?}, where 1 to {MAX_VOXELS} voxels are allowed"))
    }
}

fn checked_image(image: Volume<f32>) -> Result<Volume<f32>, String> {
    if image.values.iter().all(|value| value.is_finite()) {
        Ok(image)
    } else {
        Err("it holds a value that is not finite".to_owned())
    }
}

fn checked_labels(
    Volume { sides, values }: Volume<f32>,
    classes: u32,
) -> Result<Volume<u8>, String> {
    // Labels stored with a scaling are only nearly whole.
    let nearest = |value: f32| (value + 0.5) as u8;
    match values.iter().find(|&&value| {
        !((f32::from(nearest(value)) - value).abs() < 1e-2 && u32::from(nearest(value)) < classes)
    }) {
        Some(value) => {
            Err(format!("it holds the label {value}, where the classes are 0 to {}", classes - 1))
        }
        None => Ok(Volume { sides, values: values.into_iter().map(nearest).collect() }),
    }
}
