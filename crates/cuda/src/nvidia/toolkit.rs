//! The choice between CUDA 12 and 13.
//!
//! Libraries are asked for by their versioned names, which pip's packages and the toolkits both
//! have. So the order of `LD_LIBRARY_PATH` decides which installation is taken.

use std::ffi::c_int;

use super::blas::BlasLibrary;
use super::compile::Compiler;
use super::cuda::Cuda;
use crate::{Result, unavailable};

/// CUDA 13 and cuDNN 9.11 dropped all GPUs before this compute capability, the V100 among them.
pub(super) const OLDEST_CURRENT_GPU: c_int = 75;

/// NVRTC and cuBLAS, of one major release of CUDA.
pub(super) struct Toolkit {
    pub compiler: Compiler,
    pub blas: BlasLibrary,
}

impl Toolkit {
    /// The newest that is installed, of those that suit the driver and the GPU.
    pub fn find(cuda: &Cuda) -> Result<Self> {
        let why_not_13 = if cuda.version < 13_000 {
            "the driver is too old for CUDA 13".to_owned()
        } else if cuda.capability < OLDEST_CURRENT_GPU {
            format!("CUDA 13 does not support compute capability {}", cuda.capability_text())
        } else {
            return Self::load(13).or_else(|of_13| {
                Self::load(12).or_else(|of_12| {
                    let cause = format!("neither CUDA 13 nor 12 works: {of_13}; {of_12}");
                    unavailable(cause, "install one, or add its folder to LD_LIBRARY_PATH")
                })
            });
        };
        Self::load(12).or_else(|of_12| {
            let remedy = "install CUDA 12, or add its folder to LD_LIBRARY_PATH";
            unavailable(format!("{why_not_13}, and {of_12}"), remedy)
        })
    }

    fn load(major: c_int) -> Result<Self> {
        Ok(Self { compiler: Compiler::load(major)?, blas: BlasLibrary::load(major)? })
    }
}
