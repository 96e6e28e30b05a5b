//! Sliding-window inference on a whole volume, and its Dice score.

use trainmark_harness::Failure;
use trainmark_nn::ops::DICE_SMOOTHING;

use crate::volume::{Volume, positions};

pub const OVERLAP: f64 = 0.5;
const PADDING_VALUE: f32 = -2.2;

/// How one axis is cropped or padded to a whole number of strides.
#[derive(Clone, Copy)]
struct Axis {
    cropped_front: usize,
    padded_front: usize,
    scored: usize,
    windows: usize,
    stride: usize,
}

impl Axis {
    fn new(side: usize, window: usize) -> Self {
        let stride = window / 2;
        let cropped =
            Some(side % stride).filter(|excess| 2 * excess < stride && side > window).unwrap_or(0);
        let (scored, padded) =
            (side - cropped, (side - cropped).next_multiple_of(stride).max(window));
        Self {
            cropped_front: cropped / 2,
            padded_front: (padded - scored) / 2,
            scored,
            windows: padded / stride - 1,
            stride,
        }
    }

    /// Where a voxel of a window lies in the scored part.
    fn place(self, window: usize, voxel: usize) -> Option<usize> {
        (window * self.stride + voxel)
            .checked_sub(self.padded_front)
            .filter(|&place| place < self.scored)
    }
}

/// The cube root of a product of three Gaussians, with a peak of 1.
pub fn weights(window: [usize; 3]) -> Volume<f64> {
    let [z, y, x] = window.map(|side| {
        let exponent = |distance: f64| -(distance / (side as f64 / 8.0)).powi(2) / 6.0;
        Vec::from_iter(
            (0..side).map(|i| (exponent(i as f64 - (side - 1) as f64 / 2.0) - exponent(0.5)).exp()),
        )
    });
    Volume::from_fn(window, |at| z[at[0]] * y[at[1]] * x[at[2]])
}

pub struct Prediction {
    /// The positions of the image that are scored, along each axis.
    pub kept: [Vec<usize>; 3],
    /// `[voxel, class]`.
    pub logits: Vec<f64>,
}

/// `model` turns a window's voxels into `[voxel, class]` logits.
pub fn predict(
    image: &Volume<f32>,
    window: [usize; 3],
    classes: usize,
    mut model: impl FnMut(Vec<f32>) -> Result<Vec<f64>, Failure>,
) -> Result<Prediction, Failure> {
    let axes = [0, 1, 2].map(|axis| Axis::new(image.sides[axis], window[axis]));
    let kept =
        axes.map(|axis| Vec::from_iter(axis.cropped_front..axis.cropped_front + axis.scored));
    let (image, weights) = (image.select(&kept), weights(window));
    let (mut logits, mut totals) =
        (vec![0.0; image.values.len() * classes], vec![0.0; image.values.len()]);
    for at in positions(axes.map(|axis| axis.windows)) {
        let place = |[z, y, x]: [usize; 3]| {
            Some(image.index([
                axes[0].place(at[0], z)?,
                axes[1].place(at[1], y)?,
                axes[2].place(at[2], x)?,
            ]))
        };
        let places = Volume::from_fn(window, place).values;
        let found = model(
            places
                .iter()
                .map(|place| place.map_or(PADDING_VALUE, |index| image.values[index]))
                .collect(),
        )?;
        for ((place, weight), found) in
            places.into_iter().zip(&weights.values).zip(found.chunks_exact(classes))
        {
            let Some(index) = place else { continue };
            totals[index] += weight;
            logits[index * classes..]
                .iter_mut()
                .zip(found)
                .for_each(|(sum, logit)| *sum += weight * logit);
        }
    }
    logits
        .chunks_exact_mut(classes)
        .zip(totals)
        .for_each(|(sums, total)| sums.iter_mut().for_each(|sum| *sum /= total));
    Ok(Prediction { kept, logits })
}

/// Of the likeliest classes, for each class but the background. NaN if a logit is.
pub fn dice_scores(logits: &[f64], labels: &[u8]) -> Vec<f64> {
    let classes = logits.len() / labels.len();
    let (mut overlaps, mut sizes) = (vec![0.0; classes], vec![0.0; classes]);
    for (row, label) in
        logits.chunks_exact(classes).zip(labels.iter().map(|&label| usize::from(label)))
    {
        let best =
            (1..classes).fold(0, |best, class| if row[class] > row[best] { class } else { best });
        overlaps[label] += f64::from(best == label);
        sizes[label] += 1.0;
        sizes[best] += 1.0;
    }
    let is_sound = logits.iter().all(|logit| logit.is_finite());
    (1..classes)
        .map(|class| {
            if is_sound {
                (2.0 * overlaps[class] + DICE_SMOOTHING) / (sizes[class] + DICE_SMOOTHING)
            } else {
                f64::NAN
            }
        })
        .collect()
}

#[test]
fn a_volume_smaller_than_the_window_is_scored_whole() {
    let image = Volume::from_fn([3, 9, 1], |[z, y, _]| (z + y) as f32);
    let found =
        predict(&image, [8, 4, 4], 1, |voxels| Ok(voxels.into_iter().map(f64::from).collect()))
            .unwrap();
    assert!(
        found.logits.len() == 27
            && found.logits.iter().zip(image.values).all(|(a, b)| (a - f64::from(b)).abs() < 1e-9)
    );
}
