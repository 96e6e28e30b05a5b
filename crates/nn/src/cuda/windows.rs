//! Sliding windows on the device, so that the host waits once for a whole volume.

use trainmark_cuda::Threads::{Each, Warps};
use trainmark_cuda::{Array, Real};

use super::weights::Value;
use crate::Result;
use crate::ops::{Overlap, WindowShape};

/// What one warp counts. Its counts are floats, and exact far beyond this.
const VOXELS_PER_WARP: usize = 4096;

pub(crate) struct GpuWindows {
    volume: Array<f32>,
    /// For each voxel its weighted logits, and then its weight.
    sums: Array<f32>,
    /// Those along each axis in turn.
    weights: Array<f32>,
}

impl GpuWindows {
    pub fn new(volume: Array<f32>, shape: &WindowShape) -> Result<Self> {
        let gpu = volume.gpu();
        let weights: Vec<_> = shape.spec.weights.iter().flatten().map(|&w| w as f32).collect();
        let sums = gpu.zeros(volume.len() * (shape.spec.classes + 1))?;
        Ok(Self { weights: gpu.upload(&weights)?, sums, volume })
    }

    pub fn cut(&self, shape: &WindowShape, corner: [isize; 3]) -> Result<Value> {
        let [depth, height, width] = shape.sides;
        let [own_depth, own_height, own_width] = shape.window_sides();
        // The kernels take a corner in two's complement.
        let [z, y, x] = corner.map(|place| place as u32);
        let padding = f64::from(shape.spec.padding);
        let window = self.volume.gpu().uninit::<Real>(shape.window_voxels())?;
        #[rustfmt::skip]
        window.gpu().launch("cut_window", Each(window.len()), &[
            &window, &self.volume, &depth, &height, &width, &own_depth, &own_height, &own_width,
            &z, &y, &x, &padding,
        ])?;
        Ok(Value::constant(window, (1, own_depth, own_height, own_width, 1)))
    }

    pub fn blend(&self, shape: &WindowShape, corner: [isize; 3], logits: &Value) -> Result<()> {
        let [depth, height, width] = shape.sides;
        let [own_depth, own_height, own_width] = shape.window_sides();
        let [z, y, x] = corner.map(|place| place as u32);
        #[rustfmt::skip]
        self.sums.gpu().launch("blend_window", Each(shape.window_voxels()), &[
            &self.sums, &logits.array, &self.weights, &shape.spec.classes, &depth, &height, &width,
            &own_depth, &own_height, &own_width, &z, &y, &x,
        ])?;
        Ok(())
    }

    pub fn read_sums(&self) -> Result<Vec<f64>> {
        Ok(self.sums.read()?.into_iter().map(f64::from).collect())
    }

    pub fn overlaps(&self, labels: &[u8], classes: usize) -> Result<Vec<Overlap>> {
        let gpu = self.sums.gpu();
        let voxels = labels.len();
        let warps = voxels.div_ceil(VOXELS_PER_WARP);
        let counts = gpu.zeros::<f64>(2 * classes)?;
        gpu.launch(
            "count_overlaps",
            Warps(classes * warps),
            &[&counts, &self.sums, &gpu.upload(labels)?, &voxels, &classes, &warps],
        )?;
        let counts = counts.read()?;
        Ok(counts.chunks_exact(2).map(|pair| Overlap { both: pair[0], sizes: pair[1] }).collect())
    }
}
