//! cuDNN's functions, and whether its release suits the driver and the GPU.

use std::ffi::{CStr, c_char, c_int};

use cudarc::cudnn::sys::{cudnnConvolutionMode_t, cudnnDataType_t, cudnnTensorFormat_t};

use super::cuda::{Cuda, Handle};
use super::library::{Library, file_of, functions};
use super::toolkit::OLDEST_CURRENT_GPU;
use crate::driver::Address;
use crate::{Error, Result, unavailable};

/// The first release without the older GPUs, as 91100 for 9.11.0.
const FIRST_FOR_CURRENT_GPUS: usize = 91_100;

/// How one algorithm did in a search. cuDNN's three `AlgoPerf` types all have this layout.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Trial {
    pub algorithm: c_int,
    pub status: c_int,
    milliseconds: f32,
    pub workspace_bytes: usize,
    determinism: c_int,
    pub math: c_int,
    reserved: [c_int; 3],
}

functions!(Functions {
    fn cudnnGetVersion() -> usize;
    fn cudnnGetCudartVersion() -> usize;
    fn cudnnGetErrorString(c_int) -> *const c_char;
    fn cudnnGetLastErrorString(*mut u8, usize) -> ();
    fn cudnnCreate(*mut Handle) -> c_int;
    fn cudnnSetStream(Handle, Handle) -> c_int;

    fn cudnnCreateTensorDescriptor(*mut Handle) -> c_int;
    fn cudnnSetTensorNdDescriptor(Handle, cudnnDataType_t, c_int, *const c_int, *const c_int) -> c_int;
    fn cudnnCreateFilterDescriptor(*mut Handle) -> c_int;
    fn cudnnSetFilterNdDescriptor(
        Handle, cudnnDataType_t, cudnnTensorFormat_t, c_int, *const c_int,
    ) -> c_int;
    fn cudnnCreateConvolutionDescriptor(*mut Handle) -> c_int;
    fn cudnnSetConvolutionNdDescriptor(
        Handle, c_int, *const c_int, *const c_int, *const c_int, cudnnConvolutionMode_t,
        cudnnDataType_t,
    ) -> c_int;
    fn cudnnSetConvolutionMathType(Handle, c_int) -> c_int;

    fn cudnnFindConvolutionForwardAlgorithmEx(
        Handle, Handle, Address, Handle, Address, Handle, Handle, Address,
        c_int, *mut c_int, *mut Trial, Address, usize,
    ) -> c_int;
    fn cudnnFindConvolutionBackwardDataAlgorithmEx(
        Handle, Handle, Address, Handle, Address, Handle, Handle, Address,
        c_int, *mut c_int, *mut Trial, Address, usize,
    ) -> c_int;
    fn cudnnFindConvolutionBackwardFilterAlgorithmEx(
        Handle, Handle, Address, Handle, Address, Handle, Handle, Address,
        c_int, *mut c_int, *mut Trial, Address, usize,
    ) -> c_int;
    fn cudnnConvolutionForward(
        Handle, *const f32, Handle, Address, Handle, Address, Handle,
        c_int, Address, usize, *const f32, Handle, Address,
    ) -> c_int;
    fn cudnnConvolutionBackwardData(
        Handle, *const f32, Handle, Address, Handle, Address, Handle,
        c_int, Address, usize, *const f32, Handle, Address,
    ) -> c_int;
    fn cudnnConvolutionBackwardFilter(
        Handle, *const f32, Handle, Address, Handle, Address, Handle,
        c_int, Address, usize, *const f32, Handle, Address,
    ) -> c_int;
});

pub(super) struct DnnLibrary {
    pub call: Functions,
    pub description: String,
}

impl DnnLibrary {
    pub fn load(cuda: &Cuda) -> Result<Self> {
        let call = Functions::load(&Library::open("cuDNN", "libcudnn.so.9")?)?;
        // SAFETY: it takes no arguments.
        let version = unsafe { (call.cudnnGetVersion)() };
        // SAFETY: it takes no arguments.
        let cuda_major = unsafe { (call.cudnnGetCudartVersion)() } / 1000;
        let release = format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100);
        let file = file_of(call.cudnnGetVersion as _);
        let description = format!("cuDNN {release} for CUDA {cuda_major} ({})", file.display());

        if cuda_major > cuda.version as usize / 1000 {
            let cause = format!("the driver is too old for {description}");
            return unavailable(cause, "install cuDNN for CUDA 12, or update the driver");
        }
        if cuda.capability < OLDEST_CURRENT_GPU && version >= FIRST_FOR_CURRENT_GPUS {
            let capability = cuda.capability_text();
            let cause = format!("{description} does not support compute capability {capability}");
            return unavailable(cause, "install cuDNN 9.10 for CUDA 12");
        }
        Ok(Self { call, description })
    }

    pub fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut detail = [0_u8; 512];
        // SAFETY: the buffer is longer than is said, and the name is a static string.
        let name = unsafe {
            (self.call.cudnnGetLastErrorString)(detail.as_mut_ptr(), detail.len() - 1);
            CStr::from_ptr((self.call.cudnnGetErrorString)(status)).to_string_lossy()
        };
        let detail = CStr::from_bytes_until_nul(&detail).unwrap_or_default().to_string_lossy();
        Err(Error::Failed(format!("cuDNN: {name} {detail}").trim_end().to_owned()))
    }
}
