//! Convolutions on cuDNN.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{c_int, c_void};

use cudarc::cudnn::result::{self, CudnnError};
use cudarc::cudnn::sys::{self, cudnnDataType_t::*, cudnnMathType_t::*};
use cudarc::driver::sys::CUstream;

use super::{int, require_library};
use crate::driver::{Address, Sought};
use crate::{Convolution, Error, Precision, Result};

/// Room for what cuDNN reports. It has at most eight algorithms, each with or without tensor cores.
const CANDIDATES: usize = 16;

impl From<CudnnError> for Error {
    fn from(error: CudnnError) -> Self {
        Self::Failed(format!("cuDNN: {:?}", error.0))
    }
}

#[derive(Clone, Copy)]
enum Algorithm {
    Output(sys::cudnnConvolutionFwdAlgo_t),
    InputGradient(sys::cudnnConvolutionBwdDataAlgo_t),
    FilterGradient(sys::cudnnConvolutionBwdFilterAlgo_t),
}

#[derive(Clone, Copy)]
struct Descriptors {
    x: sys::cudnnTensorDescriptor_t,
    filter: sys::cudnnFilterDescriptor_t,
    y: sys::cudnnTensorDescriptor_t,
    operation: sys::cudnnConvolutionDescriptor_t,
}

#[derive(Clone, Copy)]
struct Plan {
    descriptors: Descriptors,
    algorithm: Algorithm,
    workspace_bytes: usize,
}

pub(super) struct Dnn {
    handle: sys::cudnnHandle_t,
    precision: Precision,
    plans: HashMap<(Convolution, Sought), Plan>,
}

fn ints(sizes: [usize; 5]) -> Result<Vec<c_int>> {
    sizes.into_iter().map(int).collect()
}

impl Descriptors {
    fn new(shape: Convolution, precision: Precision) -> Result<Self> {
        // The default allows TF32.
        let (element, math) = match precision {
            Precision::F32 => (CUDNN_DATA_FLOAT, CUDNN_FMA_MATH),
            Precision::Tf32 => (CUDNN_DATA_FLOAT, CUDNN_DEFAULT_MATH),
            Precision::Bf16 => (CUDNN_DATA_BFLOAT16, CUDNN_TENSOR_OP_MATH),
        };
        // cuDNN lists channels second, wherever they lie.
        let volume = |[depth, height, width]: [usize; 3], channels: usize| {
            let (line, slice) = (width * channels, height * width * channels);
            let sizes = ints([shape.samples, channels, depth, height, width])?;
            let strides = ints([depth * slice, 1, slice, line, channels])?;
            let descriptor = result::create_tensor_descriptor()?;
            // SAFETY: the descriptor is new, and both arrays have five entries.
            unsafe {
                result::set_tensornd_descriptor(
                    descriptor,
                    element,
                    5,
                    sizes.as_ptr(),
                    strides.as_ptr(),
                )
            }?;
            Ok::<_, Error>(descriptor)
        };
        let (filter, operation) =
            (result::create_filter_descriptor()?, result::create_convolution_descriptor()?);
        let (sizes, ones, strides) =
            (ints([shape.outputs, shape.inputs, 3, 3, 3])?, [1; 3], [int(shape.stride)?; 3]);
        let (layout, mode) = (
            sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC,
            sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION,
        );
        // SAFETY: the descriptors are new, and the arrays have as many entries as is said.
        unsafe {
            result::set_filternd_descriptor(filter, element, layout, 5, sizes.as_ptr())?;
            result::set_convolutionnd_descriptor(
                operation,
                3,
                ones.as_ptr(),
                strides.as_ptr(),
                ones.as_ptr(),
                mode,
                CUDNN_DATA_FLOAT,
            )?;
            result::set_convolution_math_type(operation, math)?;
        }
        let (x, y) =
            (volume(shape.sides, shape.inputs)?, volume(shape.output_sides(), shape.outputs)?);
        Ok(Self { x, filter, y, operation })
    }

    /// The algorithms that ran, the fastest first.
    fn trials(self, handle: sys::cudnnHandle_t, sought: Sought) -> Result<Vec<Algorithm>> {
        let Self { x, filter, y, operation } = self;
        macro_rules! find {
            ($function:ident($a:ident, $b:ident, $c:ident), $variant:ident) => {{
                let (mut found, mut count) = (Vec::with_capacity(CANDIDATES), 0);
                // SAFETY: the descriptors are live, and cuDNN sets `count` entries, no more than there is room for.
                unsafe {
                    sys::$function(handle, $a, $b, operation, $c, CANDIDATES as c_int, &mut count, found.as_mut_ptr()).result()?;
                    found.set_len(count as usize);
                }
                found.retain(|trial| trial.status.result().is_ok());
                found.iter().map(|trial| Algorithm::$variant(trial.algo)).collect()
            }};
        }
        Ok(match sought {
            Sought::Output => find!(cudnnFindConvolutionForwardAlgorithm(x, filter, y), Output),
            Sought::InputGradient => {
                find!(cudnnFindConvolutionBackwardDataAlgorithm(filter, y, x), InputGradient)
            }
            Sought::FilterGradient => {
                find!(cudnnFindConvolutionBackwardFilterAlgorithm(x, y, filter), FilterGradient)
            }
        })
    }

    /// `None` if the algorithm does not work in the precision that was asked for.
    fn plan(self, handle: sys::cudnnHandle_t, algorithm: Algorithm) -> Option<Plan> {
        let Self { x, filter, y, operation } = self;
        // SAFETY: the handle and the descriptors are never destroyed.
        let bytes = unsafe {
            match algorithm {
                Algorithm::Output(which) => result::get_convolution_forward_workspace_size(
                    handle, x, filter, operation, y, which,
                ),
                Algorithm::InputGradient(which) => {
                    result::get_convolution_backward_data_workspace_size(
                        handle, filter, y, operation, x, which,
                    )
                }
                Algorithm::FilterGradient(which) => {
                    result::get_convolution_backward_filter_workspace_size(
                        handle, x, y, operation, filter, which,
                    )
                }
            }
        };
        Some(Plan { descriptors: self, algorithm, workspace_bytes: bytes.ok()? })
    }
}

impl Dnn {
    pub fn new(stream: CUstream, precision: Precision) -> Result<Self> {
        require_library("cuDNN (libcudnn.so.9)", sys::is_culib_present)?;
        let handle = result::create_handle()?;
        // SAFETY: neither the handle nor the stream is ever destroyed.
        unsafe { result::set_stream(handle, stream.cast()) }?;
        Ok(Self { handle, precision, plans: HashMap::new() })
    }

    fn plan(&mut self, shape: Convolution, sought: Sought) -> Result<Plan> {
        let entry = match self.plans.entry((shape, sought)) {
            Entry::Occupied(entry) => return Ok(*entry.get()),
            Entry::Vacant(entry) => entry,
        };
        let descriptors = Descriptors::new(shape, self.precision)?;
        let mut trials = descriptors.trials(self.handle, sought)?.into_iter();
        let plan = trials.find_map(|algorithm| descriptors.plan(self.handle, algorithm));
        let none =
            || Error::Failed(format!("cuDNN has no algorithm for the {sought:?} of {shape:?}"));
        Ok(*entry.insert(plan.ok_or_else(none)?))
    }

    pub fn workspace_bytes(&mut self, shape: Convolution, sought: Sought) -> Result<usize> {
        Ok(self.plan(shape, sought)?.workspace_bytes)
    }

    pub fn convolve(
        &mut self,
        shape: Convolution,
        sought: Sought,
        x_filter_y: [Address; 3],
        workspace: Address,
    ) -> Result<()> {
        let Plan { descriptors: of, algorithm, workspace_bytes: bytes } =
            self.plan(shape, sought)?;
        let ([x, filter, y], space) =
            (x_filter_y.map(|address| address as *mut c_void), workspace as *mut c_void);
        let (handle, factors) = (self.handle, [1_f32, 0.0]);
        let [one, zero] = factors.each_ref().map(|factor| std::ptr::from_ref(factor).cast());
        // SAFETY: the allocations have the sizes of their descriptors and of the workspace. For these
        // types both factors are floats on the host, which cuDNN reads before it returns.
        #[rustfmt::skip]
        let outcome = unsafe {
            match algorithm {
                Algorithm::Output(which) => result::convolution_forward(
                    handle, one, of.x, x, of.filter, filter, of.operation, which, space, bytes, zero, of.y, y),
                Algorithm::InputGradient(which) => result::convolution_backward_data(
                    handle, one, of.filter, filter, of.y, y, of.operation, which, space, bytes, zero, of.x, x),
                Algorithm::FilterGradient(which) => result::convolution_backward_filter(
                    handle, one, of.x, x, of.y, y, of.operation, which, space, bytes, zero, of.filter, filter),
            }
        };
        Ok(outcome?)
    }
}
