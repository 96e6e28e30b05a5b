//! The embedded scan, as two slabs. scripts/derive_unet3d_mini.py makes the files.

use std::fs::{self, File};
use std::path::Path;

use flate2::read::GzDecoder;
use trainmark_harness::{Embedded, Failure};

use super::dataset::SPLIT_FILE;

const NAMES: [&str; 4] = ["back_x.npy", "back_y.npy", "front_x.npy", "front_y.npy"];
static FILES: [&[u8]; 4] = [
    include_bytes!("../../data/back_x.npy.gz"),
    include_bytes!("../../data/back_y.npy.gz"),
    include_bytes!("../../data/front_x.npy.gz"),
    include_bytes!("../../data/front_y.npy.gz"),
];

pub const MINI: Embedded = Embedded { files: &FILES, revision: 1, unpack };

fn unpack(folder: &Path) -> Result<(), Failure> {
    for (name, packed) in NAMES.into_iter().zip(FILES) {
        std::io::copy(&mut GzDecoder::new(packed), &mut File::create_new(folder.join(name))?)?;
    }
    Ok(fs::write(folder.join(SPLIT_FILE), "front\n")?)
}
