//! Points in a square, stored as three bytes each: x, y, and 1 if the point is in the ring.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use trainmark_harness::{Context, Embedded, Failure, Refusal};
use trainmark_nn::{Draws, Seed};

const FILE: &str = "points.bin";
const POINT_BYTES: usize = 3;
/// The first so many points of the file are held out.
pub const EVAL_POINTS: usize = 500;
pub const TRAIN_POINTS: usize = 2000;

/// Real data would be in `files`, through `include_bytes!`.
///
/// The unpacked data is cached, so raise `revision` whenever you change what `unpack` writes.
pub const MINI: Embedded = Embedded {
    files: &[],
    revision: 1,
    unpack: |folder| Ok(fs::write(folder.join(FILE), generate())?),
};

/// One sample.
#[derive(Clone, Copy)]
pub struct Point {
    pub x: f32,
    pub y: f32,
    pub is_inside: bool,
}

/// From a byte to the range −2 to 2.
fn coordinate(byte: u8) -> f32 {
    f32::from(byte) / 64.0 - 2.0
}

fn generate() -> Vec<u8> {
    let mut draws = Seed::new(0).draws();
    let mut bytes = Vec::new();
    for _ in 0..EVAL_POINTS + TRAIN_POINTS {
        let x = draws.below(256) as u8;
        let y = draws.below(256) as u8;
        let radius = coordinate(x).hypot(coordinate(y));
        bytes.extend([x, y, u8::from((0.8..1.7).contains(&radius))]);
    }
    bytes
}

/// Finds the file and checks its size. Samples may be read only on the clock.
pub fn find(folder: &Path) -> Result<PathBuf, Refusal> {
    let path = folder.join(FILE);
    let expected = POINT_BYTES * (EVAL_POINTS + TRAIN_POINTS);
    let found = path.metadata().map_err(Refusal::unreadable(&path))?.len();
    if found != expected as u64 {
        return Err(Refusal::malformed(&path)(format!("it has {found} bytes, not {expected}")));
    }
    Ok(path)
}

/// Where the points are, and how they are batched.
pub struct Source {
    /// `None` for a probe, whose points are generated.
    pub file: Option<PathBuf>,
    pub batch_size: usize,
}

/// The points in memory, and the draws that make batches of them.
pub struct Loader {
    pub(crate) held_out: Vec<Point>,
    training: Vec<Point>,
    draws: Draws,
    batch_size: usize,
    /// This rank's part of each batch.
    own_part: Range<usize>,
}

impl Loader {
    pub(crate) fn open(source: &Source, context: &Context) -> Result<Self, Failure> {
        let bytes = match &source.file {
            Some(file) => fs::read(file)?,
            None => generate(),
        };
        let mut points = Vec::new();
        for &[x, y, label] in bytes.as_chunks::<POINT_BYTES>().0 {
            points.push(Point { x: coordinate(x), y: coordinate(y), is_inside: label == 1 });
        }
        if points.len() != EVAL_POINTS + TRAIN_POINTS {
            return Err(format!("{FILE} has changed since it was checked").into());
        }
        Ok(Self {
            training: points.split_off(EVAL_POINTS),
            held_out: points,
            draws: context.seed.named("order").draws(),
            batch_size: source.batch_size,
            own_part: context.ranks.share(source.batch_size),
        })
    }

    /// Every rank draws the whole batch, so that it does not depend on the number of ranks.
    pub(crate) fn next_batch(&mut self) -> Vec<Point> {
        let mut whole = Vec::new();
        for _ in 0..self.batch_size {
            whole.push(self.training[self.draws.below(TRAIN_POINTS)]);
        }
        whole[self.own_part.clone()].to_vec()
    }
}
