//! The layout of a batch of volumes, and the border of zeros that a convolution reads.

use rayon::prelude::*;

use crate::Buffer;
use crate::vector::rows_per_task;

/// The sizes of a batch of volumes, laid out as `[sample, depth, height, width, channel]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// The volumes in the batch.
    pub samples: usize,
    /// Depth, height and width.
    pub sides: [usize; 3],
    /// The values at each voxel.
    pub channels: usize,
}

impl Grid {
    /// Depth times height times width.
    pub fn voxels_per_sample(self) -> usize {
        self.sides.iter().product()
    }

    /// The values in the whole batch.
    pub fn elements(self) -> usize {
        self.voxels() * self.channels
    }

    pub(crate) fn voxels(self) -> usize {
        self.samples * self.voxels_per_sample()
    }

    pub(super) fn bordered(self, border: usize) -> Self {
        Self { sides: self.sides.map(|side| side + 2 * border), ..self }
    }

    /// Where a voxel of the first sample starts.
    pub(super) fn offset(self, [z, y, x]: [usize; 3]) -> usize {
        ((z * self.sides[1] + y) * self.sides[2] + x) * self.channels
    }

    /// Where every `stride`th voxel from `first` on starts, `counts` along each axis, in every sample.
    pub(super) fn offsets(
        self,
        first: [usize; 3],
        stride: usize,
        counts: [usize; 3],
    ) -> Vec<usize> {
        let [planes, lines, per_line] = counts;
        let mut offsets = Vec::with_capacity(self.samples * planes * lines * per_line);
        for sample in 0..self.samples {
            let origin = sample * self.voxels_per_sample() * self.channels + self.offset(first);
            for z in 0..planes {
                for y in 0..lines {
                    let line_start = origin + stride * self.offset([z, y, 0]);
                    offsets.extend((0..per_line).map(|x| line_start + x * stride * self.channels));
                }
            }
        }
        offsets
    }
}

/// Joins the channels of `parts`, which make `grid`, and surrounds each volume with a voxel of zeros.
pub fn with_border(grid: Grid, parts: &[&[f32]]) -> Buffer {
    let [depth, height, width] = grid.sides;
    let line_len = (width + 2) * grid.channels;
    let mut result = Buffer::uninit(grid.bordered(1).elements());
    let lines = result.par_chunks_mut(line_len).enumerate();
    lines.with_min_len(rows_per_task(line_len)).for_each(|(index, line)| {
        let y = index % (height + 2);
        let z = index / (height + 2) % (depth + 2);
        let sample = index / (height + 2) / (depth + 2);
        if z == 0 || z > depth || y == 0 || y > height {
            line.fill(0.0);
            return;
        }
        let (before, rest) = line.split_at_mut(grid.channels);
        let (inside, after) = rest.split_at_mut(width * grid.channels);
        before.fill(0.0);
        after.fill(0.0);
        let first_voxel = ((sample * depth + z - 1) * height + y - 1) * width;
        join_line(inside, grid, parts, first_voxel);
    });
    result
}

/// Fills one line of voxels with the channels of all parts.
fn join_line(line: &mut [f32], grid: Grid, parts: &[&[f32]], first_voxel: usize) {
    if let [whole] = parts {
        line.copy_from_slice(&whole[first_voxel * grid.channels..][..line.len()]);
        return;
    }
    let mut first_channel = 0;
    for part in parts {
        let channels = part.len() / grid.voxels();
        let voxels = part[first_voxel * channels..].chunks_exact(channels);
        for (target, voxel) in line.chunks_exact_mut(grid.channels).zip(voxels) {
            target[first_channel..][..channels].copy_from_slice(voxel);
        }
        first_channel += channels;
    }
}
