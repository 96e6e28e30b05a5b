//! Points in a square, as three bytes each: x, y, and 1 if the point is in the ring.

use std::fs;
use std::path::{Path, PathBuf};

use trainmark_harness::{Embedded, Failure, Refusal};
use trainmark_nn::Seed;

pub const FILE: &str = "points.bin";
/// The first so many are held out.
pub const EVAL_POINTS: usize = 500;
pub const TRAIN_POINTS: usize = 2000;

/// Real data would be in `files`, through `include_bytes!`.
pub const MINI: Embedded = Embedded {
    files: &[],
    revision: 1,
    unpack: |folder| Ok(fs::write(folder.join(FILE), generate().as_flattened())?),
};

pub type Point = [u8; 3];

pub fn coordinates([x, y, _]: Point) -> [f32; 2] {
    [x, y].map(|byte| f32::from(byte) / 64.0 - 2.0)
}

fn generate() -> Vec<Point> {
    let mut draws = Seed::new(0).draws();
    let point = |_| {
        let [x, y] = [(); 2].map(|()| draws.below(256) as u8);
        let [across, up] = coordinates([x, y, 0]);
        [x, y, (0.8..1.7).contains(&across.hypot(up)).into()]
    };
    (0..EVAL_POINTS + TRAIN_POINTS).map(point).collect()
}

/// Preflight may look at sizes, but not at samples.
pub fn find(folder: &Path) -> Result<PathBuf, Refusal> {
    let (path, expected) = (folder.join(FILE), size_of::<Point>() * (EVAL_POINTS + TRAIN_POINTS));
    match path.metadata().map_err(Refusal::reading(&path))?.len() {
        bytes if bytes == expected as u64 => Ok(path),
        bytes => Err(Refusal::damaged(&path)(format!("it has {bytes} bytes, not {expected}"))),
    }
}

/// With no file, as for a probe, the points are generated.
pub fn read(file: Option<&Path>) -> Result<Vec<Point>, Failure> {
    Ok(file.map(fs::read).transpose()?.map_or_else(generate, |bytes| bytes.as_chunks().0.to_vec()))
}
