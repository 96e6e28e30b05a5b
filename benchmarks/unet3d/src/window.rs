//! Sliding-window inference: runs the model on overlapping windows of a whole volume, and blends
//! their logits.

use std::ops::Range;

use trainmark_harness::Failure;
use trainmark_nn::ops::{SlidingWindows, WindowSpec};
use trainmark_nn::{Activation, Params, Staged};

use crate::volume::{AXES, Region, positions};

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
    fn kept_indices(self) -> Range<usize> {
        self.crop_front..self.crop_front + self.kept
    }

    /// Where a window starts in the cropped image. It is negative if that is in the padding.
    fn start_of(self, window: usize) -> isize {
        (window * self.stride) as isize - self.pad_front as isize
    }
}

/// The weights along one axis of a window. As in the reference, they are the cube root of a
/// Gaussian, scaled to a peak of 1.
pub fn axis_weights(side: usize) -> Vec<f64> {
    let deviation = side as f64 / DEVIATIONS_PER_SIDE;
    // A Gaussian's exponent is divided by 2, and the cube root divides it by 3.
    let exponent = |distance: f64| -(distance / deviation).powi(2) / (2.0 * 3.0);
    let centre = (side - 1) as f64 / 2.0;
    // The side is even, so the voxels nearest to the centre are half a voxel from it.
    let peak = exponent(0.5);
    (0..side).map(|index| (exponent(index as f64 - centre) - peak).exp()).collect()
}

/// How windows cover a whole image.
pub struct Tiling {
    axes: [AxisTiling; 3],
    window_sides: [usize; 3],
}

impl Tiling {
    pub fn new(image_sides: [usize; 3], window_sides: [usize; 3]) -> Self {
        let axes = AXES.map(|axis| AxisTiling::new(image_sides[axis], window_sides[axis]));
        Self { axes, window_sides }
    }

    /// The part of the image that is left after cropping. Only that part is scored.
    pub fn kept(&self) -> Region {
        self.axes.map(AxisTiling::kept_indices)
    }

    /// Blends the logits of all windows of the cropped image. `model` gives those of one window.
    pub fn predict(
        &self,
        params: &Params,
        cropped_image: Staged,
        classes: usize,
        mut model: impl FnMut(Activation) -> Result<Activation, Failure>,
    ) -> Result<SlidingWindows, Failure> {
        let weights = self.window_sides.map(axis_weights);
        let spec = WindowSpec { weights, padding: PADDING_VALUE, classes };
        let mut windows = SlidingWindows::new(cropped_image, spec)?;
        for window in positions(self.axes.map(|axis| axis.windows)) {
            let corner = AXES.map(|axis| self.axes[axis].start_of(window[axis]));
            let logits = model(windows.cut(params, corner)?)?;
            windows.blend(corner, &logits)?;
        }
        Ok(windows)
    }
}

#[cfg(test)]
mod tests {
    use trainmark_nn::{Backend, Layout, Params, Seed};

    use super::Tiling;

    #[test]
    fn a_volume_smaller_than_the_window_is_scored_whole() {
        let params = Params::new(Layout::default(), &Backend::Fused, Seed::new(0)).unwrap();
        let intensities: Vec<f32> = (0..27_u8).map(f32::from).collect();
        let image = Backend::Fused.stage(vec![intensities.clone()], (3, 9, 1)).unwrap();
        let windows = Tiling::new([3, 9, 1], [8, 4, 4]).predict(&params, image, 1, Ok).unwrap();
        let logits = windows.into_logits().unwrap();
        assert_eq!(logits.len(), 27);
        for (logit, intensity) in logits.iter().zip(intensities) {
            assert!((logit - f64::from(intensity)).abs() < 1e-9);
        }
    }
}
