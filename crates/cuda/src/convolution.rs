//! 3×3×3 convolutions with padding 1.

use crate::driver::{ConvolutionArrays, Convolved, Sought};
use crate::{Array, FastPath, Gpu, Real, Result, Threads, require};

/// The shape of a convolution.
///
/// Volumes are `[sample, depth, height, width, channel]`, and filters `[output, tap, input]`. The
/// first use of a shape times cuDNN's algorithms, and so waits for the GPU. If none works, a slow
/// kernel stands in, and [`Gpu::warnings`] says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    /// The volumes of a batch.
    pub samples: usize,
    /// The depth, height and width of the input.
    pub sides: [usize; 3],
    /// The channels of the input.
    pub inputs: usize,
    /// The channels of the output.
    pub outputs: usize,
    /// The step along each axis.
    pub stride: usize,
}

impl Gpu {
    /// Loads cuDNN now and makes one tiny convolution, for which it loads its other parts.
    pub fn load_convolutions(&self) -> Result<()> {
        if !self.takes(FastPath::Convolution) {
            return Ok(());
        }
        self.driver()?.load_convolutions()?;
        let tiny = Convolution { samples: 1, sides: [4; 3], inputs: 8, outputs: 8, stride: 1 };
        tiny.forward(&self.zeros(tiny.input_len())?, &self.zeros(tiny.filter_len())?)?;
        self.synchronise()
    }
}

impl Convolution {
    /// The depth, height and width of the output.
    pub fn output_sides(self) -> [usize; 3] {
        self.sides.map(|side| side.div_ceil(self.stride))
    }

    fn output_voxels(self) -> usize {
        self.samples * self.output_sides().iter().product::<usize>()
    }

    pub(crate) fn input_len(self) -> usize {
        self.samples * self.sides.iter().product::<usize>() * self.inputs
    }

    fn filter_len(self) -> usize {
        27 * self.inputs * self.outputs
    }

    pub(crate) fn output_len(self) -> usize {
        self.output_voxels() * self.outputs
    }

    /// The output.
    pub fn forward(self, x: &Array<Real>, filter: &Array<Real>) -> Result<Array<Real>> {
        let y = x.gpu().uninit(self.output_len())?;
        self.compute(Sought::Output, x, filter, &y)?;
        Ok(y)
    }

    /// The gradient of the input, given that of the output.
    pub fn input_gradient(self, filter: &Array<Real>, dy: &Array<Real>) -> Result<Array<Real>> {
        let dx = dy.gpu().uninit(self.input_len())?;
        self.compute(Sought::InputGradient, &dx, filter, dy)?;
        Ok(dx)
    }

    /// The gradient of the filter, given that of the output.
    pub fn filter_gradient(self, x: &Array<Real>, dy: &Array<Real>) -> Result<Array<Real>> {
        let d_filter = dy.gpu().uninit(self.filter_len())?;
        self.compute(Sought::FilterGradient, x, &d_filter, dy)?;
        Ok(d_filter)
    }

    /// Overwrites one of the three arrays.
    fn compute(
        self,
        sought: Sought,
        x: &Array<Real>,
        filter: &Array<Real>,
        y: &Array<Real>,
    ) -> Result<()> {
        let lengths = [self.input_len(), self.filter_len(), self.output_len()];
        require([x.len(), filter.len(), y.len()] == lengths, "a convolution")?;
        let gpu = y.gpu();
        let arrays =
            ConvolutionArrays { input: x.address(), filter: filter.address(), output: y.address() };
        if gpu.takes(FastPath::Convolution)
            && gpu.driver()?.convolve(self, sought, arrays)? == Convolved::Queued
        {
            return Ok(());
        }

        let (kernel, threads) = match sought {
            Sought::Output => ("convolve_directly", Threads::Each(y.len())),
            Sought::InputGradient => ("input_gradient_directly", Threads::Each(x.len())),
            Sought::FilterGradient => ("filter_gradient_directly", Threads::Warps(filter.len())),
        };
        let [depth, height, width] = self.sides;
        #[rustfmt::skip]
        return gpu.launch(kernel, threads, &[
            y, x, filter, &self.samples, &depth, &height, &width, &self.inputs, &self.outputs,
            &self.stride, &self.output_voxels(),
        ]);
    }
}
