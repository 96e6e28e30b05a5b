//! Sliding-window inference: runs the model on overlapping windows of a whole volume, and blends
//! their logits.

use trainmark_harness::Failure;

use crate::volume::{AXES, Selection, Volume, positions};

/// The share of a window that it has in common with the next. The stride is half a window.
pub const OVERLAP: f64 = 0.5;
/// The intensity with which the reference fills a window where it overhangs the image.
const PADDING_VALUE: f32 = -2.2;
/// The side of the window in standard deviations of its Gaussian weights, as in the reference.
const DEVIATIONS_PER_SIDE: f64 = 8.0;

/// How windows cover one axis of an image, which is cropped or padded to a whole number of strides.
#[derive(Clone, Copy)]
struct AxisTiling {
    /// The number of voxels that are cropped from the front.
    crop_front: usize,
    /// The number of voxels that are left after cropping.
    kept: usize,
    /// The number of voxels of padding in front of those.
    pad_front: usize,
    /// The number of windows.
    windows: usize,
    stride: usize,
}

impl AxisTiling {
    /// As in the reference, an excess of less than half a stride is cropped, and more is padded.
    fn new(side: usize, window_side: usize) -> Self {
        let stride = window_side / 2;
        let excess = side % stride;
        let cropped = if 2 * excess < stride && side > window_side { excess } else { 0 };
        let kept = side - cropped;
        let padded_side = kept.next_multiple_of(stride).max(window_side);
        Self {
            crop_front: cropped / 2,
            kept,
            pad_front: (padded_side - kept) / 2,
            windows: padded_side / stride - 1,
            stride,
        }
    }

    /// The indices in the image that are left after cropping.
    fn kept_indices(self) -> Vec<usize> {
        (self.crop_front..self.crop_front + self.kept).collect()
    }

    /// The index in the cropped image of a window's voxel, or `None` if that is padding.
    fn image_index(self, window: usize, voxel: usize) -> Option<usize> {
        let index = (window * self.stride + voxel).checked_sub(self.pad_front)?;
        if index < self.kept { Some(index) } else { None }
    }
}

/// The weight of each voxel of a window, with which the logits of overlapping windows are blended.
///
/// As in the reference, it is the cube root of a product of three Gaussians, with a peak of 1.
pub fn weights(window_sides: [usize; 3]) -> Volume<f64> {
    let [along_z, along_y, along_x] = window_sides.map(axis_weights);
    Volume::from_fn(window_sides, |[z, y, x]| along_z[z] * along_y[y] * along_x[x])
}

/// The cube root of a Gaussian along one axis of a window, scaled to a peak of 1.
fn axis_weights(side: usize) -> Vec<f64> {
    let deviation = side as f64 / DEVIATIONS_PER_SIDE;
    // A Gaussian's exponent is divided by 2, and the cube root divides it by 3.
    let exponent = |distance: f64| -(distance / deviation).powi(2) / (2.0 * 3.0);
    let centre = (side - 1) as f64 / 2.0;
    // The side is even, so the voxels nearest to the centre are half a voxel from it.
    let peak = exponent(0.5);
    (0..side).map(|index| (exponent(index as f64 - centre) - peak).exp()).collect()
}

/// The blended logits of a whole image.
pub struct Prediction {
    /// The part of the image that was left after cropping. Only that part is scored.
    pub kept: Selection,
    /// `[voxel, class]`, for the voxels that were kept.
    pub logits: Vec<f64>,
}

/// Predicts a whole image. `model` turns one window's voxels into `[voxel, class]` logits.
pub fn predict(
    image: &Volume<f32>,
    window_sides: [usize; 3],
    classes: usize,
    mut model: impl FnMut(Vec<f32>) -> Result<Vec<f64>, Failure>,
) -> Result<Prediction, Failure> {
    let tilings = AXES.map(|axis| AxisTiling::new(image.sides[axis], window_sides[axis]));
    let kept = tilings.map(AxisTiling::kept_indices);
    let image = image.select(&kept);
    let weights = weights(window_sides);

    let mut blend = WeightedMean::new(image.values.len(), classes);
    for window in positions(tilings.map(|tiling| tiling.windows)) {
        // For each voxel of the window, its index in `image.values`, or `None` if it is padding.
        let indices = Volume::from_fn(window_sides, |voxel| {
            let z = tilings[0].image_index(window[0], voxel[0])?;
            let y = tilings[1].image_index(window[1], voxel[1])?;
            let x = tilings[2].image_index(window[2], voxel[2])?;
            Some(image.index([z, y, x]))
        });
        let intensity = |index: &Option<usize>| match *index {
            Some(index) => image.values[index],
            None => PADDING_VALUE,
        };
        let logits = model(indices.values.iter().map(intensity).collect())?;
        for (voxel, voxel_logits) in logits.chunks_exact(classes).enumerate() {
            if let Some(index) = indices.values[voxel] {
                blend.add(index, voxel_logits, weights.values[voxel]);
            }
        }
    }
    Ok(Prediction { kept, logits: blend.finish() })
}

/// The weighted mean of each voxel's logits, over the windows that cover it.
struct WeightedMean {
    classes: usize,
    /// `[voxel, class]`.
    weighted_sums: Vec<f64>,
    /// `[voxel]`.
    total_weights: Vec<f64>,
}

impl WeightedMean {
    fn new(voxels: usize, classes: usize) -> Self {
        Self {
            classes,
            weighted_sums: vec![0.0; voxels * classes],
            total_weights: vec![0.0; voxels],
        }
    }

    /// Adds one window's logits for one voxel.
    fn add(&mut self, voxel: usize, logits: &[f64], weight: f64) {
        self.total_weights[voxel] += weight;
        for (sum, logit) in self.weighted_sums[voxel * self.classes..].iter_mut().zip(logits) {
            *sum += weight * logit;
        }
    }

    /// The means, as `[voxel, class]`.
    fn finish(self) -> Vec<f64> {
        let mut means = self.weighted_sums;
        for (sums, total_weight) in means.chunks_exact_mut(self.classes).zip(self.total_weights) {
            for sum in sums {
                *sum /= total_weight;
            }
        }
        means
    }
}

#[cfg(test)]
mod tests {
    use super::predict;
    use crate::volume::Volume;

    #[test]
    fn a_volume_smaller_than_the_window_is_scored_whole() {
        let image = Volume::from_fn([3, 9, 1], |[z, y, _]| (z + y) as f32);
        let identity = |voxels: Vec<f32>| Ok(voxels.into_iter().map(f64::from).collect());
        let prediction = predict(&image, [8, 4, 4], 1, identity).unwrap();
        assert_eq!(prediction.logits.len(), 27);
        for (logit, intensity) in prediction.logits.iter().zip(image.values) {
            assert!((logit - f64::from(intensity)).abs() < 1e-9);
        }
    }
}
