//! The mini data: two slabs of one embedded scan. scripts/derive_unet3d_mini.py makes the files.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use flate2::read::GzDecoder;
use trainmark_harness::{Embedded, Failure};

use super::dataset::SPLIT_FILE;

/// The embedded files, compressed with gzip.
static FILES: [&[u8]; 4] = [
    include_bytes!("../../data/back_x.npy.gz"),
    include_bytes!("../../data/back_y.npy.gz"),
    include_bytes!("../../data/front_x.npy.gz"),
    include_bytes!("../../data/front_y.npy.gz"),
];
/// The names under which [`FILES`] are unpacked, in the same order.
const FILE_NAMES: [&str; 4] = ["back_x.npy", "back_y.npy", "front_x.npy", "front_y.npy"];
/// The slab that is held out for evaluation.
const HELD_OUT_CASE: &str = "front";

/// The data of the mini preset.
pub const MINI: Embedded = Embedded { files: &FILES, revision: 1, unpack };

/// Fills a folder with both cases and their split.
fn unpack(folder: &Path) -> Result<(), Failure> {
    for (name, compressed) in FILE_NAMES.into_iter().zip(FILES) {
        let mut file = File::create_new(folder.join(name))?;
        io::copy(&mut GzDecoder::new(compressed), &mut file)?;
    }
    fs::write(folder.join(SPLIT_FILE), format!("{HELD_OUT_CASE}\n"))?;
    Ok(())
}
