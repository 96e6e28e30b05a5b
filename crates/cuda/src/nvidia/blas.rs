//! Matrix products on cuBLAS.

use cudarc::cublas::result::{self, CublasError};
use cudarc::cublas::sys::{self, cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t::*};
use cudarc::driver::sys::CUstream;

use super::{int, require_library};
use crate::driver::Operand;
use crate::{Error, Precision, Result};

impl From<CublasError> for Error {
    fn from(error: CublasError) -> Self {
        Self::Failed(format!("cuBLAS: {:?}", error.0))
    }
}

pub(super) struct Blas {
    handle: sys::cublasHandle_t,
    arithmetic: sys::cublasComputeType_t,
}

impl Blas {
    pub fn new(stream: CUstream, precision: Precision) -> Result<Self> {
        require_library("cuBLAS (libcublas.so.13)", sys::is_culib_present)?;
        let handle = result::create_handle()?;
        // SAFETY: neither the handle nor the stream is ever destroyed.
        unsafe { result::set_stream(handle, stream.cast()) }?;
        let arithmetic = if precision == Precision::Tf32 {
            CUBLAS_COMPUTE_32F_FAST_TF32
        } else {
            CUBLAS_COMPUTE_32F
        };
        Ok(Self { handle, arithmetic })
    }

    /// cuBLAS reads column by column, and so sees every matrix transposed: it is asked for cᵀ = bᵀ · aᵀ.
    pub fn multiply(&self, [a, b, c]: [Operand; 3], batches: usize, kept: f32) -> Result<()> {
        let operation = |x: Operand| if x.is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        let element = |x: Operand| if x.is_bf16 { CUDA_R_16BF } else { CUDA_R_32F };
        let stride = |x: Operand| (x.rows * x.columns) as i64;
        let (inner, one) = (if a.is_transposed { a.rows } else { a.columns }, 1_f32);
        // SAFETY: each operand's allocation holds `batches` matrices of its shape. With these compute
        // types both factors are floats on the host, which cuBLAS reads before it returns.
        #[rustfmt::skip]
        let outcome = unsafe {
            result::gemm_strided_batched_ex(
                self.handle, operation(b), operation(a), int(c.columns)?, int(c.rows)?, int(inner)?,
                (&raw const one).cast(),
                b.address as _, element(b), int(b.columns)?, stride(b),
                a.address as _, element(a), int(a.columns)?, stride(a),
                (&raw const kept).cast(),
                c.address as _, element(c), int(c.columns)?, stride(c),
                int(batches)?, self.arithmetic, sys::cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        Ok(outcome?)
    }
}
