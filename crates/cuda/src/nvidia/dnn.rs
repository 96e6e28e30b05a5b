//! Convolutions on cuDNN, each by the fastest algorithm that works for its shape.

use std::collections::{HashMap, VecDeque};
use std::ffi::c_int;

use cudarc::cudnn::sys::cudnnConvolutionMode_t::CUDNN_CROSS_CORRELATION;
use cudarc::cudnn::sys::cudnnDataType_t::{self, *};
use cudarc::cudnn::sys::cudnnMathType_t::{self, *};
use cudarc::cudnn::sys::cudnnTensorFormat_t::CUDNN_TENSOR_NHWC;

use super::cuda::{Cuda, Handle, Stream};
use super::dnn_library::{DnnLibrary, Trial};
use super::int;
use super::pool::Pool;
use crate::driver::{Address, ConvolutionArrays, Convolved, Sought};
use crate::{Convolution, Error, Precision, Result};

/// Room for what cuDNN reports. It has at most eight algorithms, each with or without tensor cores.
const CANDIDATES: usize = 16;
/// A search may use a workspace of this size, plus twice the convolution's input and output.
const BASE_WORKSPACE_BYTES: usize = 64 << 20;

/// One of a convolution's arrays, as cuDNN takes it.
#[derive(Clone, Copy)]
struct Described {
    descriptor: Handle,
    address: Address,
}

/// The descriptors of one convolution. They are never destroyed.
#[derive(Clone, Copy)]
struct Descriptors {
    input: Handle,
    filter: Handle,
    output: Handle,
    operation: Handle,
}

/// What one of cuDNN's three functions is called with.
#[derive(Clone, Copy)]
struct Call {
    sought: Sought,
    first: Described,
    second: Described,
    operation: Handle,
    result: Described,
}

impl Descriptors {
    fn call(self, sought: Sought, arrays: ConvolutionArrays) -> Call {
        let input = Described { descriptor: self.input, address: arrays.input };
        let filter = Described { descriptor: self.filter, address: arrays.filter };
        let output = Described { descriptor: self.output, address: arrays.output };
        let [first, second, result] = match sought {
            Sought::Output => [input, filter, output],
            Sought::InputGradient => [filter, output, input],
            Sought::FilterGradient => [input, output, filter],
        };
        Call { sought, first, second, operation: self.operation, result }
    }
}

struct Plan {
    descriptors: Descriptors,
    /// The algorithms that have not failed, the fastest first.
    trials: VecDeque<Trial>,
}

pub(super) struct Dnn {
    pub library: DnnLibrary,
    handle: Handle,
    /// Gives the workspaces.
    pool: Pool,
    precision: Precision,
    /// `None` for what cuDNN cannot do.
    plans: HashMap<(Convolution, Sought), Option<Plan>>,
    /// Each thing that it cannot do, with its reason.
    pub refusals: Vec<String>,
}

impl Dnn {
    pub fn new(cuda: &Cuda, stream: Stream, pool: Pool, precision: Precision) -> Result<Self> {
        let library = DnnLibrary::load(cuda)?;
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a live handle. Neither that nor the stream is ever destroyed.
        unsafe {
            library.check((library.call.cudnnCreate)(&mut handle))?;
            library.check((library.call.cudnnSetStream)(handle, stream.0))?;
        }
        Ok(Self { library, handle, pool, precision, plans: HashMap::new(), refusals: Vec::new() })
    }

    pub fn convolve(
        &mut self,
        cuda: &Cuda,
        shape: Convolution,
        sought: Sought,
        arrays: ConvolutionArrays,
    ) -> Result<Convolved> {
        let mut plan = match self.plans.remove(&(shape, sought)) {
            Some(known) => known,
            None => self.plan(cuda, shape, sought, arrays)?,
        };
        while let Some(Plan { descriptors, trials }) = &mut plan {
            let trial = trials[0];
            let workspace = self.pool.allocate(cuda, trial.workspace_bytes.max(1))?;
            let outcome = self.run(descriptors.call(sought, arrays), trial, workspace);
            self.pool.free(cuda, workspace)?;
            let Err(error) = outcome else { break };
            trials.pop_front();
            if trials.is_empty() {
                self.note_refusal(shape, sought, &error);
                plan = None;
            }
        }
        let convolved = if plan.is_some() { Convolved::Queued } else { Convolved::Refused };
        self.plans.insert((shape, sought), plan);
        Ok(convolved)
    }

    fn note_refusal(&mut self, shape: Convolution, sought: Sought, error: &Error) {
        let what = match sought {
            Sought::Output => "the output",
            Sought::InputGradient => "the input's gradient",
            Sought::FilterGradient => "the filter's gradient",
        };
        let Convolution { sides, inputs, outputs, .. } = shape;
        let channels = format!("from {inputs} to {outputs} channels");
        self.refusals.push(format!("{what} of a convolution {channels} on {sides:?} ({error})"));
    }

    /// Times the algorithms on the arrays themselves. It is an error only if the GPU has failed.
    fn plan(
        &mut self,
        cuda: &Cuda,
        shape: Convolution,
        sought: Sought,
        arrays: ConvolutionArrays,
    ) -> Result<Option<Plan>> {
        let own_bytes =
            self.precision.activation_bytes() * (shape.input_len() + shape.output_len());
        let bytes = (BASE_WORKSPACE_BYTES + 2 * own_bytes).min(cuda.memory()?.free / 2).max(1);
        let workspace = self.pool.allocate(cuda, bytes)?;
        let plan = self.describe(shape).and_then(|descriptors| {
            let trials = self.search(descriptors.call(sought, arrays), workspace, bytes)?;
            Ok(Plan { descriptors, trials })
        });
        self.pool.free(cuda, workspace)?;
        Ok(plan.inspect_err(|error| self.note_refusal(shape, sought, error)).ok())
    }

    /// The algorithms that ran in the precision that was asked for, the fastest first.
    fn search(&self, call: Call, workspace: Address, bytes: usize) -> Result<VecDeque<Trial>> {
        let Call { sought, first, second, operation, result } = call;
        let find = match sought {
            Sought::Output => self.library.call.cudnnFindConvolutionForwardAlgorithmEx,
            Sought::InputGradient => self.library.call.cudnnFindConvolutionBackwardDataAlgorithmEx,
            Sought::FilterGradient => {
                self.library.call.cudnnFindConvolutionBackwardFilterAlgorithmEx
            }
        };
        let mut found = [Trial::default(); CANDIDATES];
        let mut count = 0;
        // SAFETY: the allocations have the sizes of their descriptors and of the workspace, and
        // there is room for as many trials as is said.
        #[rustfmt::skip]
        self.library.check(unsafe {
            find(
                self.handle, first.descriptor, first.address, second.descriptor, second.address,
                operation, result.descriptor, result.address,
                CANDIDATES as c_int, &mut count, found.as_mut_ptr(), workspace, bytes,
            )
        })?;

        let mut trials = VecDeque::new();
        for mut trial in found.into_iter().take(count as usize) {
            if self.precision == Precision::F32 {
                if [CUDNN_TENSOR_OP_MATH, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION]
                    .iter()
                    .any(|&math| math as c_int == trial.math)
                {
                    continue;
                }
                // The default would allow TF32.
                trial.math = CUDNN_FMA_MATH as c_int;
            } else if trial.math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION as c_int {
                // That would let cuDNN round floats to fp16.
                continue;
            }
            if trial.status == 0 {
                trials.push_back(trial);
            }
        }
        if trials.is_empty() {
            return Err(Error::Failed("none of its algorithms works".to_owned()));
        }
        Ok(trials)
    }

    /// A trial was timed with its own kind of arithmetic, so both are set.
    fn run(&self, call: Call, trial: Trial, workspace: Address) -> Result<()> {
        let Call { sought, first, second, operation, result } = call;
        let functions = &self.library.call;
        let run = match sought {
            Sought::Output => functions.cudnnConvolutionForward,
            Sought::InputGradient => functions.cudnnConvolutionBackwardData,
            Sought::FilterGradient => functions.cudnnConvolutionBackwardFilter,
        };
        // SAFETY: the descriptor is live.
        let status = unsafe { (functions.cudnnSetConvolutionMathType)(operation, trial.math) };
        self.library.check(status)?;
        // SAFETY: the allocations have the sizes of their descriptors and of the workspace. For these
        // types both factors are floats on the host, which cuDNN reads before it returns.
        #[rustfmt::skip]
        let status = unsafe {
            run(
                self.handle, &1.0, first.descriptor, first.address, second.descriptor,
                second.address, operation, trial.algorithm, workspace, trial.workspace_bytes,
                &0.0, result.descriptor, result.address,
            )
        };
        self.library.check(status)
    }

    fn element(&self) -> cudnnDataType_t {
        if self.precision == Precision::Bf16 { CUDNN_DATA_BFLOAT16 } else { CUDNN_DATA_FLOAT }
    }

    fn math(&self) -> cudnnMathType_t {
        match self.precision {
            Precision::F32 => CUDNN_FMA_MATH,
            Precision::Tf32 => CUDNN_DEFAULT_MATH,
            Precision::Bf16 => CUDNN_TENSOR_OP_MATH,
        }
    }

    fn describe(&self, shape: Convolution) -> Result<Descriptors> {
        let library = &self.library;
        let filter_sizes = ints([shape.outputs, shape.inputs, 3, 3, 3])?;
        let ones = [1; 3];
        let strides = [int(shape.stride)?; 3];
        let mut filter = Handle::NULL;
        let mut operation = Handle::NULL;
        // SAFETY: the pointers are to live handles, and the arrays have as many entries as is said.
        #[rustfmt::skip]
        unsafe {
            library.check((library.call.cudnnCreateFilterDescriptor)(&mut filter))?;
            library.check((library.call.cudnnSetFilterNdDescriptor)(
                filter, self.element(), CUDNN_TENSOR_NHWC, 5, filter_sizes.as_ptr(),
            ))?;
            library.check((library.call.cudnnCreateConvolutionDescriptor)(&mut operation))?;
            library.check((library.call.cudnnSetConvolutionNdDescriptor)(
                operation, 3, ones.as_ptr(), strides.as_ptr(), ones.as_ptr(),
                CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT,
            ))?;
            library.check((library.call.cudnnSetConvolutionMathType)(operation, self.math() as c_int))?;
        };
        let input = self.describe_volumes(shape.samples, shape.sides, shape.inputs)?;
        let output = self.describe_volumes(shape.samples, shape.output_sides(), shape.outputs)?;
        Ok(Descriptors { input, filter, output, operation })
    }

    fn describe_volumes(
        &self,
        samples: usize,
        sides: [usize; 3],
        channels: usize,
    ) -> Result<Handle> {
        let [depth, height, width] = sides;
        let line = width * channels;
        let slice = height * line;
        // cuDNN lists channels second, wherever they lie.
        let sizes = ints([samples, channels, depth, height, width])?;
        let strides = ints([depth * slice, 1, slice, line, channels])?;
        let library = &self.library;
        let set = library.call.cudnnSetTensorNdDescriptor;
        let mut descriptor = Handle::NULL;
        // SAFETY: the pointer is to a live handle, and both arrays have five entries.
        unsafe {
            library.check((library.call.cudnnCreateTensorDescriptor)(&mut descriptor))?;
            library.check(set(descriptor, self.element(), 5, sizes.as_ptr(), strides.as_ptr()))?;
        }
        Ok(descriptor)
    }
}

fn ints(sizes: [usize; 5]) -> Result<Vec<c_int>> {
    sizes.into_iter().map(int).collect()
}
