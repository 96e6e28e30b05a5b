//! 3×3×3 convolutions with padding 1.

use crate::driver::Sought;
use crate::{Array, Gpu, Real, Result, require};

/// Volumes are `[sample, depth, height, width, channel]`, and filters `[output, tap, input]`.
/// The first use of a shape times cuDNN's algorithms, and so waits for the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub samples: usize,
    /// Of the input.
    pub sides: [usize; 3],
    pub inputs: usize,
    pub outputs: usize,
    pub stride: usize,
}

impl Gpu {
    /// Loads cuDNN now, and not with the first convolution.
    pub fn load_convolutions(&self) -> Result<()> {
        self.driver()?.load_convolutions()
    }
}

impl Convolution {
    pub fn output_sides(self) -> [usize; 3] {
        self.sides.map(|side| side.div_ceil(self.stride))
    }

    pub fn forward(self, x: &Array<Real>, filter: &Array<Real>) -> Result<Array<Real>> {
        self.find(Sought::Output, x.gpu(), [Some(x), Some(filter), None])
    }

    pub fn input_gradient(self, filter: &Array<Real>, dy: &Array<Real>) -> Result<Array<Real>> {
        self.find(Sought::InputGradient, dy.gpu(), [None, Some(filter), Some(dy)])
    }

    pub fn filter_gradient(self, x: &Array<Real>, dy: &Array<Real>) -> Result<Array<Real>> {
        self.find(Sought::FilterGradient, dy.gpu(), [Some(x), None, Some(dy)])
    }

    /// Of the input, the filter and the output, the one that is not given.
    fn find(
        self,
        sought: Sought,
        gpu: &Gpu,
        given: [Option<&Array<Real>>; 3],
    ) -> Result<Array<Real>> {
        let voxels = |sides: [usize; 3]| self.samples * sides.iter().product::<usize>();
        let lengths = [
            voxels(self.sides) * self.inputs,
            27 * self.inputs * self.outputs,
            voxels(self.output_sides()) * self.outputs,
        ];
        let missing = given.iter().position(Option::is_none).unwrap_or(0);
        let result = gpu.uninit(lengths[missing])?;
        let arrays = given.map(|array| array.unwrap_or(&result));
        require(arrays.map(Array::len) == lengths, "a convolution")?;
        gpu.driver()?.convolve(self, sought, arrays.map(Array::address))?;
        Ok(result)
    }
}
