//! Sliding-window inference: a model sees overlapping windows of a volume, and their logits are blended.

use super::DICE_SMOOTHING;
use crate::cuda::GpuWindows;
use crate::error::ensure_shape;
use crate::staged::StagedValues;
use crate::{Activation, Params, Result, Staged};

/// How windows are cut and blended.
#[derive(Clone, Debug)]
pub struct WindowSpec {
    /// A voxel's weight in the blend is the product of these, along the window's depth, height and
    /// width. Their lengths are the window's sides.
    pub weights: [Vec<f64>; 3],
    /// What fills a window where it overhangs the volume.
    pub padding: f32,
    /// The logits of each voxel.
    pub classes: usize,
}

/// The spec, on a volume with these sides.
pub(crate) struct WindowShape {
    pub spec: WindowSpec,
    pub sides: [usize; 3],
}

impl WindowShape {
    pub fn window_sides(&self) -> [usize; 3] {
        self.spec.weights.each_ref().map(Vec::len)
    }

    pub fn window_voxels(&self) -> usize {
        self.window_sides().iter().product()
    }

    pub fn voxels(&self) -> usize {
        self.sides.iter().product()
    }

    /// Calls `visit` on each voxel that a window shares with the volume, with its index in the
    /// window, its index in the volume, and its weight.
    fn for_each_voxel(&self, corner: [isize; 3], mut visit: impl FnMut(usize, usize, f64)) {
        let shared = |axis: usize| {
            let weights = self.spec.weights[axis].iter().enumerate();
            weights.filter_map(move |(own, &weight)| {
                let place = own.checked_add_signed(corner[axis])?;
                (place < self.sides[axis]).then_some((own, place, weight))
            })
        };
        let [_, height, width] = self.sides;
        let [_, window_height, window_width] = self.window_sides();
        for (own_z, z, weight_z) in shared(0) {
            for (own_y, y, weight_y) in shared(1) {
                for (own_x, x, weight_x) in shared(2) {
                    let own = (own_z * window_height + own_y) * window_width + own_x;
                    visit(own, (z * height + y) * width + x, weight_z * weight_y * weight_x);
                }
            }
        }
    }
}

/// How the voxels that are predicted as a class agree with those that are labelled as it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Overlap {
    /// The voxels that are both.
    pub both: f64,
    /// Those that are predicted, plus those that are labelled.
    pub sizes: f64,
}

impl Overlap {
    /// The overlap of each class, when each voxel of `[voxel, class]` logits gets its likeliest,
    /// the first among equals. If a logit is not finite, all counts are NaN.
    pub fn count(logits: &[f64], labels: &[u8], classes: usize) -> Result<Vec<Self>> {
        check_labels(labels, logits.len(), classes)?;
        if !logits.iter().all(|logit| logit.is_finite()) {
            return Ok(vec![Self { both: f64::NAN, sizes: f64::NAN }; classes]);
        }
        let mut overlaps = vec![Self::default(); classes];
        for (logits, &label) in logits.chunks_exact(classes).zip(labels) {
            let mut predicted = 0;
            for class in 1..classes {
                if logits[class] > logits[predicted] {
                    predicted = class;
                }
            }
            let label = usize::from(label);
            overlaps[label].both += f64::from(predicted == label);
            overlaps[label].sizes += 1.0;
            overlaps[predicted].sizes += 1.0;
        }
        Ok(overlaps)
    }

    /// The Dice score, which is 1 for a class that is neither predicted nor labelled.
    pub fn dice(self) -> f64 {
        (2.0 * self.both + DICE_SMOOTHING) / (self.sizes + DICE_SMOOTHING)
    }
}

fn check_labels(labels: &[u8], logits: usize, classes: usize) -> Result<()> {
    let largest = labels.iter().copied().fold(0, u8::max);
    ensure_shape!(
        labels.len() * classes == logits && usize::from(largest) < classes,
        "overlaps",
        "{} labels up to {largest} do not fit {logits} logits of {classes} classes",
        labels.len()
    );
    Ok(())
}

enum Arrays {
    Host {
        volume: Vec<f32>,
        /// For each voxel its weighted logits, and then its weight.
        sums: Vec<f64>,
    },
    Gpu(GpuWindows),
}

/// The prediction of one volume, window by window. On a GPU nothing but the counts leaves the device.
///
/// A window's corner is the place of its first voxel in the volume, and may lie outside.
pub struct SlidingWindows {
    shape: WindowShape,
    arrays: Arrays,
}

impl SlidingWindows {
    /// `volume` is `[depth, height, width]`.
    pub fn new(volume: Staged, spec: WindowSpec) -> Result<Self> {
        let shape = WindowShape { spec, sides: volume.shape.dims3()?.into() };
        let arrays = match volume.values {
            StagedValues::Host(volume) => {
                Arrays::Host { sums: vec![0.0; volume.len() * (shape.spec.classes + 1)], volume }
            }
            StagedValues::Gpu(upload) => {
                Arrays::Gpu(GpuWindows::new(upload.into_array()?, &shape)?)
            }
        };
        Ok(Self { shape, arrays })
    }

    /// One window, as `[1, depth, height, width, 1]`.
    pub fn cut(&self, params: &Params, corner: [isize; 3]) -> Result<Activation> {
        match &self.arrays {
            Arrays::Gpu(arrays) => Ok(arrays.cut(&self.shape, corner)?.into()),
            Arrays::Host { volume, .. } => {
                let mut window = vec![self.shape.spec.padding; self.shape.window_voxels()];
                self.shape.for_each_voxel(corner, |own, place, _| window[own] = volume[place]);
                let [depth, height, width] = self.shape.window_sides();
                params.input(window, (1, depth, height, width, 1))
            }
        }
    }

    /// Adds a window's logits, whose last axis is the class, to the blend.
    pub fn blend(&mut self, corner: [isize; 3], logits: &Activation) -> Result<()> {
        let classes = self.shape.spec.classes;
        ensure_shape!(
            logits.shape().elem_count() == self.shape.window_voxels() * classes,
            "blend",
            "{:?} does not fit a window of {:?} with {classes} classes",
            logits.shape(),
            self.shape.window_sides()
        );
        match &mut self.arrays {
            Arrays::Gpu(arrays) => arrays.blend(&self.shape, corner, logits.cuda()?),
            Arrays::Host { sums, .. } => {
                let logits = logits.to_vec::<f64>()?;
                self.shape.for_each_voxel(corner, |own, place, weight| {
                    let of_voxel = &mut sums[place * (classes + 1)..][..=classes];
                    for (sum, logit) in of_voxel.iter_mut().zip(&logits[own * classes..][..classes])
                    {
                        *sum += weight * logit;
                    }
                    of_voxel[classes] += weight;
                });
                Ok(())
            }
        }
    }

    /// The weighted mean of each voxel's logits, as `[voxel, class]`, on the host.
    pub fn into_logits(self) -> Result<Vec<f64>> {
        let mut sums = match self.arrays {
            Arrays::Gpu(arrays) => arrays.read_sums()?,
            Arrays::Host { sums, .. } => sums,
        };
        // The means replace the sums in place, as a volume may have a hundred million voxels.
        let classes = self.shape.spec.classes;
        for voxel in 0..self.shape.voxels() {
            let first = voxel * (classes + 1);
            let weight = sums[first + classes];
            for class in 0..classes {
                sums[voxel * classes + class] = sums[first + class] / weight;
            }
        }
        sums.truncate(self.shape.voxels() * classes);
        Ok(sums)
    }

    /// As [`Overlap::count`] on the blended logits. The windows must have covered the volume.
    pub fn overlaps(self, labels: &[u8]) -> Result<Vec<Overlap>> {
        let classes = self.shape.spec.classes;
        if let Arrays::Gpu(arrays) = &self.arrays {
            check_labels(labels, self.shape.voxels() * classes, classes)?;
            return arrays.overlaps(labels, classes);
        }
        Overlap::count(&self.into_logits()?, labels, classes)
    }
}
