//! The data: preparing scans and their labels, finding them in a folder, and loading patches.

mod augment;
mod case;
mod checks;
mod crop;
mod dataset;
mod generated;
mod kits;
mod loader;
mod mini;
mod npy;
mod prepare;
mod scalar;
mod survey;
#[cfg(test)]
mod tests;
mod verify;

pub use dataset::Dataset;
pub use generated::write_generated;
pub use loader::{EvaluationCase, Loader, MicroBatch, batches_ahead};
pub use mini::MINI;
pub use prepare::{forecast, prepare};
pub use survey::Survey;
pub use verify::verify;

use crate::volume::Volume;

/// The most classes that there can be, since a label is one byte.
pub const MAX_CLASSES: u32 = 256;

/// An image with its labels: a whole case, or a patch of one.
pub struct Scan {
    /// The intensity of each voxel.
    pub(crate) image: Volume<f32>,
    /// The class of each voxel. The background is class 0.
    pub(crate) labels: Volume<u8>,
}
