//! Channels-last 3D convolution with both its gradients. Weights are `[output, input, tap]`.
//!
//! A transposed convolution is the same three passes, with the roles of the two sides swapped.

mod direct;
mod grid;
#[cfg(test)]
mod tests;

pub use self::grid::{Grid, with_border};
use crate::Arithmetic;
use crate::winograd::Winograd;

/// The shape of a convolution with a cubic kernel.
///
/// A kernel of 3 is padded by 1, and takes its input [`with_border`]. Kernels of 1 and 2 are not.
#[derive(Clone, Copy, Debug)]
pub struct Convolution {
    /// The input, without its border.
    pub input: Grid,
    /// The channels of the output.
    pub outputs: usize,
    /// The side of the kernel.
    pub kernel: usize,
    /// The distance between windows, along every axis.
    pub stride: usize,
}

impl Convolution {
    /// The sizes of the output.
    pub fn output(self) -> Grid {
        let padded = self.input.bordered(self.border());
        let sides = padded.sides.map(|side| (side - self.kernel) / self.stride + 1);
        Grid { sides, channels: self.outputs, ..self.input }
    }

    /// Its forward and backward passes, with operands rounded to this type.
    pub fn using(self, arithmetic: Arithmetic) -> Passes {
        Passes { shape: self, arithmetic }
    }

    fn border(self) -> usize {
        (self.kernel - 1) / 2
    }

    fn taps(self) -> usize {
        self.kernel.pow(3)
    }
}

/// The three products of a convolution. Each takes Winograd's way where that is faster.
#[derive(Clone, Copy, Debug)]
pub struct Passes {
    shape: Convolution,
    arithmetic: Arithmetic,
}

impl Passes {
    /// Sets the output, `y`.
    pub fn forward(self, x: &[f32], weights: &[f32], y: &mut [f32]) {
        match self.winograd(self.shape.input, self.shape.outputs) {
            Some(winograd) => winograd.forward(x, weights, y),
            None => self.direct_forward(x, weights, y),
        }
    }

    /// Sets the gradient of the input, cut by channels into `parts` of equal size. `dy` has no border.
    ///
    /// Without padding, the windows must cover every voxel exactly once.
    pub fn input_gradient(self, dy: &[f32], weights: &[f32], parts: &mut [&mut [f32]]) {
        if parts.is_empty() {
            return;
        }
        let shape = self.shape;
        let covers_once = shape.stride == shape.kernel
            && shape.input.sides.iter().all(|side| side.is_multiple_of(shape.kernel));
        assert!(shape.border() > 0 || covers_once, "the windows of {shape:?}");
        let part_channels = shape.input.channels / parts.len();
        if let Some(winograd) = self.winograd(shape.output(), part_channels) {
            for (index, dx) in parts.iter_mut().enumerate() {
                let weights = &weights[index * part_channels * shape.taps()..];
                winograd.backward(dy, weights, shape.input.channels, dx);
            }
            return;
        }
        let bordered = (shape.border() > 0).then(|| with_border(shape.output(), &[dy]));
        let dy = bordered.as_deref().unwrap_or(dy);
        for (index, dx) in parts.iter_mut().enumerate() {
            let channels = index * part_channels..(index + 1) * part_channels;
            self.direct_input_gradient(dy, weights, channels, dx);
        }
    }

    /// Adds to the gradient of the weights. Unlike `x`, `dy` has no border.
    pub fn add_weight_gradient(self, x: &[f32], dy: &[f32], gradient: &mut [f32]) {
        match self.winograd(self.shape.input, self.shape.outputs) {
            Some(winograd) => winograd.add_weight_gradient(x, dy, gradient),
            None => self.add_direct_weight_gradient(x, dy, gradient),
        }
    }

    /// Winograd's transforms magnify rounding errors, which f32 can afford and bf16 cannot.
    fn winograd(self, input: Grid, outputs: usize) -> Option<Winograd> {
        let Convolution { kernel, stride, .. } = self.shape;
        if kernel != 3 || stride != 1 || self.arithmetic != Arithmetic::F32 {
            return None;
        }
        Winograd::new(input, outputs)
    }
}
