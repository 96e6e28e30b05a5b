//! One prepared case: an image and its labels, in a pair of `.npy` files.

use std::path::{Path, PathBuf};

use trainmark_harness::Refusal;

use super::Scan;
use super::checks::{check_same_sides, checked_byte_labels, checked_image, checked_labels};
use super::npy::Npy;
use crate::volume::{Region, Volume};

/// What follows a case's name in the name of its image file.
pub const IMAGE_SUFFIX: &str = "_x.npy";
/// What follows a case's name in the name of its labels file.
pub const LABELS_SUFFIX: &str = "_y.npy";

/// A case whose files have been checked. It holds only their headers.
#[derive(Clone, Debug)]
pub struct Case {
    /// The name that its two files begin with.
    pub name: String,
    image: Npy,
    labels: Npy,
    /// The number of classes, which every label is checked against when it is read.
    classes: u32,
}

impl Case {
    /// Reads both headers.
    pub fn open(folder: &Path, name: &str, classes: u32) -> Result<Self, Refusal> {
        let image = Npy::open(&folder.join(format!("{name}{IMAGE_SUFFIX}")))?;
        let labels = Npy::open(&folder.join(format!("{name}{LABELS_SUFFIX}")))?;
        check_same_sides(image.sides, labels.sides).map_err(Refusal::malformed(&labels.path))?;
        Ok(Self { name: name.to_owned(), image, labels, classes })
    }

    /// The depth, height and width of the image and of its labels.
    pub fn sides(&self) -> [usize; 3] {
        self.image.sides
    }

    /// The path of its image.
    pub fn image_file(&self) -> PathBuf {
        self.image.path.clone()
    }

    /// The paths of its two files.
    pub fn files(&self) -> [PathBuf; 2] {
        [self.image.path.clone(), self.labels.path.clone()]
    }

    /// Reads a region of the image and of the labels.
    pub fn read(&self, region: Region) -> Result<Scan, Refusal> {
        let image = self.image.read(region.clone())?;
        let image = checked_image(image).map_err(Refusal::malformed(&self.image.path))?;
        Ok(Scan { image, labels: self.read_labels(region)? })
    }

    /// Reads the whole image and all its labels.
    pub fn read_whole(&self) -> Result<Scan, Refusal> {
        self.read(self.whole_region())
    }

    /// Reads all the labels, without the image.
    pub fn read_all_labels(&self) -> Result<Volume<u8>, Refusal> {
        self.read_labels(self.whole_region())
    }

    fn read_labels(&self, region: Region) -> Result<Volume<u8>, Refusal> {
        let labels = match self.labels.read_bytes(region.clone())? {
            Some(bytes) => checked_byte_labels(bytes, self.classes),
            None => checked_labels(self.labels.read(region)?, self.classes),
        };
        labels.map_err(Refusal::malformed(&self.labels.path))
    }

    fn whole_region(&self) -> Region {
        self.sides().map(|side| 0..side)
    }
}
