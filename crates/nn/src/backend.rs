//! Which form of the ops runs, and where.

use candle_core::DType;
use trainmark_cuda::Gpu;

use crate::Result;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Backend {
    /// On the CPU, in f32.
    Fused,
    /// On the CPU.
    Plain(DType),
    Cuda(Gpu),
}

impl Backend {
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Plain(_))
    }

    pub fn gpu(&self) -> Option<&Gpu> {
        if let Self::Cuda(gpu) = self { Some(gpu) } else { None }
    }

    /// Of one element.
    pub fn activation_bytes(&self) -> f64 {
        match self {
            Self::Fused => 4.0,
            Self::Plain(dtype) => dtype.size_in_bytes() as f64,
            Self::Cuda(gpu) => gpu.precision().activation_bytes() as f64,
        }
    }

    /// Waits for the work that was queued.
    pub fn synchronise(&self) -> Result<()> {
        Ok(self.gpu().map_or(Ok(()), Gpu::synchronise)?)
    }
}
