//! Matrix products on cuBLAS.

use std::ffi::{CStr, c_char, c_int};
use std::sync::Mutex;

use cudarc::cublas::sys::cublasComputeType_t::{self, *};
use cudarc::cublas::sys::cublasOperation_t::{self, *};
use cudarc::cublas::sys::cudaDataType_t::{self, *};
use cudarc::cublas::sys::libraryPropertyType_t::{self, *};
use cudarc::cublas::sys::{cublasGemmAlgo_t, cublasMath_t};

use super::cuda::{Handle, Stream};
use super::library::{Library, file_of, functions};
use super::{int, lock};
use crate::driver::{Address, Operand, Product};
use crate::{Error, Precision, Result, unavailable};

/// On some GPUs cuBLAS fails beyond 65,535 matrices in a call. This is a multiple of 1,024 below that.
const MAX_MATRICES: usize = 64_512;

functions!(LtFunctions {
    fn cublasLtGetProperty(libraryPropertyType_t, *mut c_int) -> c_int;
});

functions!(Functions {
    fn cublasGetProperty(libraryPropertyType_t, *mut c_int) -> c_int;
    fn cublasGetStatusName(c_int) -> *const c_char;
    fn cublasCreate_v2(*mut Handle) -> c_int;
    fn cublasSetStream_v2(Handle, Handle) -> c_int;
    fn cublasSetMathMode(Handle, cublasMath_t) -> c_int;
    fn cublasGemmStridedBatchedEx(
        Handle, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int, *const f32,
        Address, cudaDataType_t, c_int, i64,
        Address, cudaDataType_t, c_int, i64,
        *const f32,
        Address, cudaDataType_t, c_int, i64,
        c_int, cublasComputeType_t, cublasGemmAlgo_t,
    ) -> c_int;
});

/// cuBLAS, with the cuBLASLt that it runs on.
pub(super) struct BlasLibrary {
    call: Functions,
    pub description: String,
}

fn version(get: unsafe extern "C" fn(libraryPropertyType_t, *mut c_int) -> c_int) -> String {
    let parts = [MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL].map(|property| {
        let mut number = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { get(property, &mut number) };
        number.to_string()
    });
    parts.join(".")
}

impl BlasLibrary {
    /// Both come from one folder, since a pair from two releases fails in obscure ways.
    pub fn load(cuda_major: c_int) -> Result<Self> {
        let lt_name = format!("libcublasLt.so.{cuda_major}");
        let lt = LtFunctions::load(&Library::open("cuBLASLt", lt_name)?)?;
        let lt_file = file_of(lt.cublasLtGetProperty as _);
        let file = lt_file.with_file_name(format!("libcublas.so.{cuda_major}"));
        let call = Functions::load(&Library::open("cuBLAS", &file)?)?;

        let own_version = version(call.cublasGetProperty);
        let lt_version = version(lt.cublasLtGetProperty);
        let description = format!("cuBLAS {own_version} ({})", file.display());
        if own_version != lt_version {
            let cause = format!("{description} lies beside cuBLASLt {lt_version}");
            return unavailable(cause, "install cuBLAS again");
        }
        Ok(Self { call, description })
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: cuBLAS returns a static string for any status.
        let name = unsafe { CStr::from_ptr((self.call.cublasGetStatusName)(status)) };
        Err(Error::Failed(format!("cuBLAS: {}", name.to_string_lossy())))
    }
}

pub(super) struct Blas {
    library: BlasLibrary,
    handle: Mutex<Handle>,
    arithmetic: cublasComputeType_t,
}

impl Blas {
    pub fn new(library: BlasLibrary, stream: Stream, precision: Precision) -> Result<Self> {
        let mut handle = Handle::NULL;
        // Without this, partial sums of a product in bf16 may be added in bf16.
        let math = cublasMath_t::CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
        // SAFETY: the pointer is to a live handle. Neither that nor the stream is ever destroyed.
        unsafe {
            library.check((library.call.cublasCreate_v2)(&mut handle))?;
            library.check((library.call.cublasSetStream_v2)(handle, stream.0))?;
            library.check((library.call.cublasSetMathMode)(handle, math))?;
        }
        let arithmetic = match precision {
            Precision::Tf32 => CUBLAS_COMPUTE_32F_FAST_TF32,
            Precision::F32 | Precision::Bf16 => CUBLAS_COMPUTE_32F,
        };
        Ok(Self { library, handle: Mutex::new(handle), arithmetic })
    }

    pub fn multiply(&self, product: Product) -> Result<()> {
        for first in (0..product.count).step_by(MAX_MATRICES) {
            let from_first = |operand: Operand| {
                let element_bytes = if operand.is_bf16 { 2 } else { 4 };
                let address = operand.address + (first * operand.stride * element_bytes) as u64;
                Operand { address, ..operand }
            };
            self.multiply_at_once(Product {
                left: from_first(product.left),
                right: from_first(product.right),
                result: from_first(product.result),
                count: MAX_MATRICES.min(product.count - first),
                kept: product.kept,
            })?;
        }
        Ok(())
    }

    /// cuBLAS reads column by column, and so sees every matrix transposed: it is asked for cᵀ = bᵀ · aᵀ.
    fn multiply_at_once(&self, product: Product) -> Result<()> {
        let Product { left: a, right: b, result: c, count, kept } = product;
        let operation = |x: Operand| if x.is_transposed { CUBLAS_OP_T } else { CUBLAS_OP_N };
        let element = |x: Operand| if x.is_bf16 { CUDA_R_16BF } else { CUDA_R_32F };
        let inner = if a.is_transposed { a.rows } else { a.columns };
        let handle = lock(&self.handle);
        // SAFETY: each operand's allocation holds `count` matrices of its shape. With these compute
        // types both factors are floats on the host, which cuBLAS reads before it returns.
        #[rustfmt::skip]
        let status = unsafe {
            (self.library.call.cublasGemmStridedBatchedEx)(
                *handle, operation(b), operation(a), int(c.columns)?, int(c.rows)?, int(inner)?,
                &1.0,
                b.address, element(b), int(b.columns)?, b.stride as i64,
                a.address, element(a), int(a.columns)?, a.stride as i64,
                &kept,
                c.address, element(c), int(c.columns)?, c.stride as i64,
                int(count)?, self.arithmetic, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
            )
        };
        self.library.check(status)
    }
}
