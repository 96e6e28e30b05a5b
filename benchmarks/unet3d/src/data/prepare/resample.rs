//! Resizes volumes as PyTorch's `interpolate` does, which the reference uses.

use rayon::prelude::*;

use crate::volume::{AXES, Volume, voxel_count};

/// The two input voxels between which an output voxel lies, along one axis.
#[derive(Clone, Copy)]
struct Neighbours {
    below: usize,
    above: usize,
    /// How far the output voxel is from `below` towards `above`, from 0 to 1.
    fraction: f32,
}

impl Neighbours {
    /// The neighbours of each output voxel, when the first and last voxels of both sides coincide.
    fn along_axis(input_side: usize, output_side: usize) -> Vec<Self> {
        let last = input_side - 1;
        let step = last as f32 / (output_side - 1).max(1) as f32;
        let neighbours = |index: usize| {
            let position = step * index as f32;
            let below = (position as usize).min(last);
            Self { below, above: (below + 1).min(last), fraction: position - below as f32 }
        };
        (0..output_side).map(neighbours).collect()
    }

    /// Interpolates linearly between the values at the two neighbours.
    fn interpolate(self, value_at: impl Fn(usize) -> f32) -> f32 {
        (1.0 - self.fraction) * value_at(self.below) + self.fraction * value_at(self.above)
    }
}

/// Resizes an image by trilinear interpolation, with `align_corners=True`.
pub fn trilinear(image: &Volume<f32>, sides: [usize; 3]) -> Volume<f32> {
    let [_, height, width] = sides;
    let [along_z, along_y, along_x] =
        AXES.map(|axis| Neighbours::along_axis(image.sides[axis], sides[axis]));
    let mut values = vec![0.0; voxel_count(sides)];
    values.par_chunks_mut(width).enumerate().for_each(|(line_index, line)| {
        let planes = along_z[line_index / height];
        let lines = along_y[line_index % height];
        for (value, columns) in line.iter_mut().zip(&along_x) {
            let in_line = |z, y| columns.interpolate(|x| image.at([z, y, x]));
            let in_plane = |z| lines.interpolate(|y| in_line(z, y));
            *value = planes.interpolate(in_plane);
        }
    });
    Volume { sides, values }
}

/// Resizes labels with `mode="nearest"`, which rounds each position down.
pub fn nearest(labels: &Volume<u8>, sides: [usize; 3]) -> Volume<u8> {
    labels.select(&AXES.map(|axis| nearest_indices(labels.sides[axis], sides[axis])))
}

/// The input index that each output index is taken from, along one axis.
fn nearest_indices(input_side: usize, output_side: usize) -> Vec<usize> {
    let step = input_side as f32 / output_side as f32;
    let source = |index: usize| ((step * index as f32) as usize).min(input_side - 1);
    (0..output_side).map(source).collect()
}
