//! NVIDIA's driver: the choice of a GPU, and its streams and events.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::ptr::{null, null_mut};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::{
    CUdevice_attribute, CUevent_flags, CUmemPool_attribute, CUmemPoolProps, CUresult,
    CUstream_flags,
};

use super::library::{Library, file_of, functions};
use crate::driver::Address;
use crate::{Error, Precision, Result, unavailable};

const OLDEST_DRIVER: c_int = 12_000;

/// A pointer that only NVIDIA's libraries follow: a context, a stream, a descriptor and so on.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Handle(*mut c_void);

// SAFETY: Rust never follows it. The driver's objects may be used from any thread that has bound
// the context, and those of the other libraries are kept behind locks.
unsafe impl Send for Handle {}
// SAFETY: as for `Send`.
unsafe impl Sync for Handle {}

impl Handle {
    pub const NULL: Self = Self(null_mut());
}

functions!(Functions {
    fn cuInit(c_uint) -> c_int;
    fn cuDriverGetVersion(*mut c_int) -> c_int;
    fn cuGetErrorName(c_int, *mut *const c_char) -> c_int;
    fn cuGetErrorString(c_int, *mut *const c_char) -> c_int;
    fn cuDeviceGetCount(*mut c_int) -> c_int;
    fn cuDeviceGet(*mut c_int, c_int) -> c_int;
    fn cuDeviceGetName(*mut c_char, c_int, c_int) -> c_int;
    fn cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, c_int) -> c_int;
    fn cuDevicePrimaryCtxRetain(*mut Handle, c_int) -> c_int;
    fn cuCtxSetCurrent(Handle) -> c_int;

    fn cuStreamCreateWithPriority(*mut Handle, CUstream_flags, c_int) -> c_int;
    fn cuStreamSynchronize(Handle) -> c_int;
    fn cuStreamWaitEvent(Handle, Handle, c_uint) -> c_int;
    fn cuEventCreate(*mut Handle, CUevent_flags) -> c_int;
    fn cuEventRecord(Handle, Handle) -> c_int;
    fn cuEventQuery(Handle) -> c_int;
    fn cuEventSynchronize(Handle) -> c_int;

    fn cuMemGetInfo_v2(*mut usize, *mut usize) -> c_int;
    fn cuMemPoolCreate(*mut Handle, *const CUmemPoolProps) -> c_int;
    fn cuMemPoolGetAttribute(Handle, CUmemPool_attribute, *mut c_void) -> c_int;
    fn cuMemPoolSetAttribute(Handle, CUmemPool_attribute, *mut c_void) -> c_int;
    fn cuMemPoolTrimTo(Handle, usize) -> c_int;
    fn cuMemAllocFromPoolAsync(*mut Address, usize, Handle, Handle) -> c_int;
    fn cuMemFreeAsync(Address, Handle) -> c_int;
    fn cuMemHostAlloc(*mut *mut u8, usize, c_uint) -> c_int;
    fn cuMemsetD8Async(Address, u8, usize, Handle) -> c_int;
    fn cuMemcpyDtoDAsync_v2(Address, Address, usize, Handle) -> c_int;
    fn cuMemcpyHtoDAsync_v2(Address, *const u8, usize, Handle) -> c_int;
    fn cuMemcpyDtoHAsync_v2(*mut u8, Address, usize, Handle) -> c_int;

    fn cuModuleLoadData(*mut Handle, *const u8) -> c_int;
    fn cuModuleGetFunction(*mut Handle, Handle, *const c_char) -> c_int;
    fn cuLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle,
        *mut *mut c_void, *mut *mut c_void,
    ) -> c_int;
});

/// Which of two streams gets the GPU when both have work.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    Normal = 0,
    High = -1,
}

/// The driver, with one GPU chosen. Its context, streams and events are never destroyed.
pub(super) struct Cuda {
    pub call: Functions,
    /// The newest CUDA that the driver supports, as 12040 for 12.4.
    pub version: c_int,
    pub device: c_int,
    /// The compute capability, as 90 for 9.0.
    pub capability: c_int,
    context: Handle,
}

impl Cuda {
    pub fn open(choose: impl FnOnce(usize) -> usize, precision: Precision) -> Result<Self> {
        // A toolkit's `libcuda.so` is a stub for linking. Only the driver has this name.
        let call = Functions::load(&Library::open("the CUDA driver", "libcuda.so.1")?)?;
        let mut cuda = Self { call, version: 0, device: 0, capability: 0, context: Handle::NULL };
        cuda.version = cuda.checked_version()?;
        cuda.device = cuda.find_device(choose)?;
        cuda.capability = 10 * cuda.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + cuda.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        cuda.check_device(precision)?;
        let mut context = Handle::NULL;
        // SAFETY: the pointer is to a live handle, and the device came from the driver.
        cuda.check(unsafe { (cuda.call.cuDevicePrimaryCtxRetain)(&mut context, cuda.device) })?;
        cuda.context = context;
        cuda.bind()?;
        Ok(cuda)
    }

    fn checked_version(&self) -> Result<c_int> {
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        self.check(unsafe { (self.call.cuDriverGetVersion)(&mut version) })?;
        if version < OLDEST_DRIVER {
            let major = version / 1000;
            let cause = format!("the driver is for CUDA {major}, and 12 is the oldest that works");
            return unavailable(cause, "update NVIDIA's driver");
        }
        Ok(version)
    }

    fn find_device(&self, choose: impl FnOnce(usize) -> usize) -> Result<c_int> {
        // SAFETY: it takes only flags, which must be 0.
        if let Err(error) = self.check(unsafe { (self.call.cuInit)(0) }) {
            return unavailable(error.to_string(), "check nvidia-smi and CUDA_VISIBLE_DEVICES");
        }
        let mut count = 0;
        // SAFETY: the pointer is to a live integer.
        self.check(unsafe { (self.call.cuDeviceGetCount)(&mut count) })?;
        let index = choose(count as usize);
        if index >= count as usize {
            return unavailable(
                format!("there is no cuda:{index}, as CUDA sees {count} GPUs"),
                "name another, start fewer ranks on each node, or check CUDA_VISIBLE_DEVICES",
            );
        }
        let mut device = 0;
        // SAFETY: the pointer is to a live integer.
        self.check(unsafe { (self.call.cuDeviceGet)(&mut device, index as c_int) })?;
        Ok(device)
    }

    fn check_device(&self, precision: Precision) -> Result<()> {
        let (oldest, remedy) = match precision {
            Precision::F32 => (6, "use a newer GPU"),
            Precision::Tf32 | Precision::Bf16 => (8, "use --precision f32"),
        };
        if self.capability < 10 * oldest {
            let own = format!("{} has {}", self.name()?, self.capability_text());
            let cause = format!("{precision} needs compute capability {oldest}.0, and {own}");
            return unavailable(cause, remedy);
        }
        if self.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            let cause = "this GPU has no stream-ordered allocator";
            return unavailable(cause, "use a GPU that is not virtual");
        }
        Ok(())
    }

    fn attribute(&self, which: CUdevice_attribute) -> Result<c_int> {
        let mut value = 0;
        // SAFETY: the pointer is to a live integer, and the device came from the driver.
        self.check(unsafe { (self.call.cuDeviceGetAttribute)(&mut value, which, self.device) })?;
        Ok(value)
    }

    pub fn capability_text(&self) -> String {
        format!("{}.{}", self.capability / 10, self.capability % 10)
    }

    pub fn description(&self) -> String {
        let file = file_of(self.call.cuInit as _);
        let major = self.version / 1000;
        let minor = self.version % 1000 / 10;
        format!("driver for CUDA {major}.{minor} ({})", file.display())
    }

    /// Turns the status that the driver returned into a result.
    pub fn check(&self, status: c_int) -> Result<()> {
        if status == CUresult::CUDA_SUCCESS as c_int {
            return Ok(());
        }
        let words = |look_up: unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int| {
            let mut text = null();
            // SAFETY: the driver sets the pointer to a static string, or to null.
            unsafe {
                look_up(status, &mut text);
                if text.is_null() { c"unknown" } else { CStr::from_ptr(text) }.to_string_lossy()
            }
        };
        let meaning = words(self.call.cuGetErrorString);
        Err(Error::Failed(format!("CUDA: {meaning} ({})", words(self.call.cuGetErrorName))))
    }

    pub fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        self.check(unsafe { (self.call.cuCtxSetCurrent)(self.context) })
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0_u8; 256];
        let target = name.as_mut_ptr().cast();
        // SAFETY: the buffer is longer than is said, so it keeps a NUL at its end.
        self.check(unsafe { (self.call.cuDeviceGetName)(target, 255, self.device) })?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
    }

    pub fn new_stream(&self, priority: Priority) -> Result<Stream> {
        let mut stream = Handle::NULL;
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING;
        let create = self.call.cuStreamCreateWithPriority;
        // SAFETY: the pointer is to a live handle.
        self.check(unsafe { create(&mut stream, flags, priority as c_int) })?;
        Ok(Stream(stream))
    }

    pub fn new_event(&self) -> Result<Event> {
        let mut event = Handle::NULL;
        let flags = CUevent_flags::CU_EVENT_DISABLE_TIMING;
        // SAFETY: the pointer is to a live handle.
        self.check(unsafe { (self.call.cuEventCreate)(&mut event, flags) })?;
        Ok(Event(event))
    }

    /// Makes the event mark the present end of the stream.
    pub fn record(&self, event: Event, stream: Stream) -> Result<()> {
        // SAFETY: neither is ever destroyed.
        self.check(unsafe { (self.call.cuEventRecord)(event.0, stream.0) })
    }

    /// Makes the stream's later work wait for what the event marks now.
    pub fn hold_back(&self, stream: Stream, event: Event) -> Result<()> {
        // SAFETY: neither is ever destroyed.
        self.check(unsafe { (self.call.cuStreamWaitEvent)(stream.0, event.0, 0) })
    }

    pub fn has_passed(&self, event: Event) -> Result<bool> {
        // SAFETY: events are never destroyed.
        let status = unsafe { (self.call.cuEventQuery)(event.0) };
        if status == CUresult::CUDA_ERROR_NOT_READY as c_int {
            return Ok(false);
        }
        self.check(status)?;
        Ok(true)
    }

    pub fn wait_for(&self, event: Event) -> Result<()> {
        // SAFETY: events are never destroyed.
        self.check(unsafe { (self.call.cuEventSynchronize)(event.0) })
    }

    pub fn drain(&self, stream: Stream) -> Result<()> {
        // SAFETY: streams are never destroyed.
        self.check(unsafe { (self.call.cuStreamSynchronize)(stream.0) })
    }
}

/// A queue of work, which runs in order.
#[derive(Clone, Copy)]
pub(super) struct Stream(pub Handle);

/// A mark in a stream.
#[derive(Clone, Copy)]
pub(super) struct Event(Handle);
