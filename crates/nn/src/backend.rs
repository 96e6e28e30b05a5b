//! Which form of the ops runs, and where.

use candle_core::DType;
use trainmark_cuda::{Gpu, Precision};
use trainmark_kernels::Arithmetic;

use crate::Result;

/// The form of the ops, with its device and precision.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Backend {
    /// trainmark's own kernels, on the CPU and in f32.
    Fused,
    /// Stock candle ops, on the CPU and in this type.
    Plain(DType),
    /// CUDA kernels on this GPU, in its precision.
    Cuda(Gpu),
    /// As [`Fused`](Self::Fused), but products and convolutions round their operands to bf16. It is
    /// slower than f32 unless the CPU [has the instructions](crate::has_bf16_instructions).
    FusedBf16,
}

impl Backend {
    /// Whether this is the plain form, which keeps many more activations than the others.
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain(_))
    }

    /// The GPU, if the ops run on one.
    pub fn gpu(&self) -> Option<&Gpu> {
        match self {
            Self::Cuda(gpu) => Some(gpu),
            Self::Fused | Self::FusedBf16 | Self::Plain(_) => None,
        }
    }

    /// The precision of products and convolutions. The plain form counts as f32.
    pub fn precision(&self) -> Precision {
        match self {
            Self::Fused | Self::Plain(_) => Precision::F32,
            Self::FusedBf16 => Precision::Bf16,
            Self::Cuda(gpu) => gpu.precision(),
        }
    }

    /// The same, as the CPU's kernels name it.
    pub(crate) fn arithmetic(&self) -> Arithmetic {
        if self.precision() == Precision::Bf16 { Arithmetic::Bf16 } else { Arithmetic::F32 }
    }

    /// The size of one element of an activation, for estimates of memory.
    pub fn activation_bytes(&self) -> f64 {
        let bytes = match self {
            Self::Fused | Self::FusedBf16 => size_of::<f32>(),
            Self::Plain(dtype) => dtype.size_in_bytes(),
            Self::Cuda(gpu) => gpu.precision().activation_bytes(),
        };
        bytes as f64
    }

    /// Hands memory that is no longer used back to the system, so that another model can have it.
    /// A GPU's peak then starts anew.
    pub fn release_freed_memory(&self) -> Result<()> {
        trainmark_kernels::release_freed_memory();
        if let Some(gpu) = self.gpu() {
            gpu.release_freed_memory()?;
        }
        Ok(())
    }

    /// Waits for the work that was queued on the GPU, if there is one.
    pub fn synchronise(&self) -> Result<()> {
        if let Some(gpu) = self.gpu() {
            gpu.synchronise()?;
        }
        Ok(())
    }
}
