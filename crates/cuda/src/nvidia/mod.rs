//! The [`Driver`] on NVIDIA's libraries, through cudarc.
//!
//! Its handles live as long as the process. Kernels and libraries are given only device memory, to
//! which Rust holds no reference, so a wrong length in a kernel can spoil numbers but not the host.

mod blas;
mod compile;
mod dnn;
mod nccl;
mod staging;

use std::collections::HashMap;
use std::ffi::c_int;
use std::ops::Range;

use cudarc::driver::result::{self, DriverError, device, mem_pool, stream};
use cudarc::driver::sys::{self, CUdevice_attribute::*, CUmemPool_attribute::*};

use self::blas::Blas;
use self::dnn::Dnn;
use self::nccl::Nccl;
use self::staging::Staging;
use crate::driver::{Address, Driver, Operand, Slot, Sought, Ticket};
use crate::launch::BLOCK_THREADS;
use crate::{Convolution, Error, NcclUniqueId, Precision, Result};

const INSTALL_REMEDY: &str = "install it, or add its folder to LD_LIBRARY_PATH";
const OLDEST_DRIVER: c_int = 12_000;

impl From<DriverError> for Error {
    fn from(error: DriverError) -> Self {
        let text = error.error_string().map(|text| text.to_string_lossy());
        Self::Failed(format!("CUDA: {} ({:?})", text.unwrap_or_default(), error.0))
    }
}

fn unavailable<T>(cause: impl Into<String>, remedy: &'static str) -> Result<T> {
    Err(Error::Unavailable { cause: cause.into(), remedy })
}

/// cudarc panics when it needs a library that is not there.
fn require_library(name: &str, is_present: unsafe fn() -> bool) -> Result<()> {
    // SAFETY: this runs the initialisers of NVIDIA's library, which ask nothing of the process.
    if unsafe { is_present() } {
        return Ok(());
    }
    unavailable(format!("CUDA needs {name}, which cannot be loaded"), INSTALL_REMEDY)
}

fn int(size: usize) -> Result<c_int> {
    size.try_into()
        .map_err(|_| Error::Failed(format!("a size of {size} is too large for CUDA's libraries")))
}

pub(crate) struct Nvidia {
    device: sys::CUdevice,
    context: sys::CUcontext,
    pool: sys::CUmemoryPool,
    precision: Precision,
    work: sys::CUstream,
    /// Inputs travel on it while the previous step is at work.
    inbound: sys::CUstream,
    kernels: HashMap<&'static str, sys::CUfunction>,
    staging: Staging,
    blas: Blas,
    dnn: Option<Dnn>,
    nccl: Option<Nccl>,
}

// SAFETY: the handles may be used from any thread that has bound the context, by one at a time.
unsafe impl Send for Nvidia {}

fn find_device(choose: impl FnOnce(usize) -> usize) -> Result<sys::CUdevice> {
    require_library("NVIDIA's driver (libcuda.so.1)", sys::is_culib_present)?;
    let mut version = 0;
    // SAFETY: the pointer is to a live integer.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result()?;
    if version < OLDEST_DRIVER {
        let cause =
            format!("the driver is for CUDA {}, and 12 is the oldest that works", version / 1000);
        return unavailable(cause, "update NVIDIA's driver");
    }
    let count = result::init().and_then(|()| device::get_count()).or_else(|error| {
        unavailable(Error::from(error).to_string(), "check nvidia-smi and CUDA_VISIBLE_DEVICES")
    })? as usize;
    match choose(count) {
        index if index < count => Ok(device::get(int(index)?)?),
        index => unavailable(
            format!("there is no cuda:{index}, as CUDA sees {count} GPUs"),
            "name another, start fewer ranks on each node, or check CUDA_VISIBLE_DEVICES",
        ),
    }
}

impl Nvidia {
    pub fn open(choose: impl FnOnce(usize) -> usize, precision: Precision) -> Result<Self> {
        let device = find_device(choose)?;
        // SAFETY: the device came from the driver.
        let attribute = |which| unsafe { device::get_attribute(device, which) };
        let major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
        let minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let (oldest, remedy) = match precision {
            Precision::F32 => (6, "use a newer GPU"),
            _ => (8, "use --precision f32"),
        };
        if major < oldest {
            let name = device::get_name(device)?;
            let cause = format!(
                "{precision} needs compute capability {oldest}.0, and {name} has {major}.{minor}"
            );
            return unavailable(cause, remedy);
        }
        if attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
            return unavailable(
                "this GPU has no stream-ordered allocator",
                "use a GPU that is not virtual",
            );
        }
        // Otherwise every synchronisation hands freed memory back to the system.
        let mut kept_bytes = u64::MAX;
        // SAFETY: the device came from the driver, the context is never released, and this attribute is a u64.
        let (context, pool) = unsafe {
            let context = result::primary_ctx::retain(device)?;
            result::ctx::set_current(context)?;
            let pool = device::get_default_mem_pool(device)?;
            mem_pool::set_attribute(
                pool,
                CU_MEMPOOL_ATTR_RELEASE_THRESHOLD,
                (&raw mut kept_bytes).cast(),
            )?;
            (context, pool)
        };
        let new_stream = || stream::create(stream::StreamKind::NonBlocking);
        let work = new_stream()?;
        Ok(Self {
            device,
            context,
            pool,
            precision,
            work,
            inbound: new_stream()?,
            blas: Blas::new(work, precision)?,
            kernels: compile::load_kernels(10 * major + minor, precision)?,
            staging: Staging::default(),
            dnn: None,
            nccl: None,
        })
    }

    fn nccl(&self) -> Result<&Nccl> {
        self.nccl
            .as_ref()
            .ok_or_else(|| Error::Failed("this GPU is not connected to others".to_owned()))
    }

    fn dnn(&mut self) -> Result<&mut Dnn> {
        let dnn = self.dnn.take().map_or_else(|| Dnn::new(self.work, self.precision), Ok)?;
        Ok(self.dnn.insert(dnn))
    }
}

impl Driver for Nvidia {
    fn bind(&self) -> Result<()> {
        // SAFETY: the context is never released.
        Ok(unsafe { result::ctx::set_current(self.context) }?)
    }

    fn name(&self) -> Result<String> {
        Ok(device::get_name(self.device)?)
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(result::mem_get_info()?.0 as u64)
    }

    fn peak_bytes(&self) -> Result<u64> {
        let mut bytes = 0_u64;
        // SAFETY: the pool belongs to the device, and this attribute is a u64.
        unsafe {
            mem_pool::get_attribute(
                self.pool,
                CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
                (&raw mut bytes).cast(),
            )
        }?;
        Ok(bytes)
    }

    fn release_freed_memory(&self) -> Result<()> {
        // Only memory whose freeing the host has seen complete is released.
        self.synchronise()?;
        let mut peak_bytes = 0_u64;
        // SAFETY: the pool belongs to the device, and this attribute is a u64 that may be set to 0.
        unsafe {
            mem_pool::trim_to(self.pool, 0)?;
            mem_pool::set_attribute(
                self.pool,
                CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH,
                (&raw mut peak_bytes).cast(),
            )?;
        }
        Ok(())
    }

    fn synchronise(&self) -> Result<()> {
        // SAFETY: the stream is never destroyed.
        Ok(unsafe { stream::synchronize(self.work) }?)
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        // SAFETY: the stream is never destroyed, and all work on the memory is queued on it later.
        Ok(unsafe { result::malloc_async(self.work, bytes) }?)
    }

    fn free(&self, address: Address) -> Result<()> {
        // SAFETY: an allocation is freed once, on the stream that has all work on it or waits for it.
        Ok(unsafe { result::free_async(address, self.work) }?)
    }

    fn zero(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the range lies in an allocation, as the trait requires.
        Ok(unsafe { result::memset_d8_async(address, 0, bytes, self.work) }?)
    }

    fn copy(&self, target: Address, source: Address, bytes: usize) -> Result<()> {
        // SAFETY: both ranges lie in allocations, as the trait requires.
        Ok(unsafe { result::memcpy_dtod_async(target, source, bytes, self.work) }?)
    }

    fn upload(&mut self, bytes: &[u8]) -> Result<Address> {
        // SAFETY: the streams are never destroyed. The memory is filled on the one that allocated
        // it, and the other waits for that before any work on it.
        unsafe {
            let address = result::malloc_async(self.inbound, bytes.len())?;
            let arrived = self.staging.send(address, bytes, self.inbound)?;
            stream::wait_event(self.work, arrived, sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT)?;
            Ok(address)
        }
    }

    fn write(&mut self, target: Address, bytes: &[u8]) -> Result<()> {
        self.staging.send(target, bytes, self.work).map(drop)
    }

    fn start_reading(&mut self, source: Address, bytes: usize) -> Result<Ticket> {
        self.staging.fetch(source, bytes, self.work)
    }

    fn finish_reading(&mut self, ticket: Ticket, target: &mut [u8]) -> Result<()> {
        self.staging.collect(ticket, target)
    }

    fn launch(&self, kernel: &str, blocks: u32, arguments: &mut [Slot]) -> Result<()> {
        let mut pointers =
            Vec::from_iter(arguments.iter_mut().map(|slot| slot.as_mut_ptr().cast()));
        let (grid, block) = ((blocks, 1, 1), (BLOCK_THREADS as u32, 1, 1));
        // SAFETY: there is a slot for each parameter that the kernel declares, none is wider than a
        // slot, and the driver copies them before it returns.
        unsafe {
            result::launch_kernel(self.kernels[kernel], grid, block, 0, self.work, &mut pointers)
        }
        .map_err(|error| Error::Failed(format!("{}, on starting {kernel}", Error::from(error))))
    }

    fn multiply(&self, a_b_c: [Operand; 3], batches: usize, kept: f32) -> Result<()> {
        self.blas.multiply(a_b_c, batches, kept)
    }

    fn load_convolutions(&mut self) -> Result<()> {
        self.dnn().map(drop)
    }

    fn convolve(
        &mut self,
        shape: Convolution,
        sought: Sought,
        x_filter_y: [Address; 3],
    ) -> Result<()> {
        let workspace_bytes = self.dnn()?.workspace_bytes(shape, sought)?;
        let workspace = self.allocate(workspace_bytes.max(1))?;
        let outcome = self.dnn()?.convolve(shape, sought, x_filter_y, workspace);
        outcome.and(self.free(workspace))
    }

    fn nccl_unique_id(&mut self) -> Result<NcclUniqueId> {
        self.nccl.insert(Nccl::load(self.work)?).nccl_unique_id()
    }

    fn connect(&mut self, point: NcclUniqueId, rank: usize, ranks: usize) -> Result<()> {
        let nccl = self.nccl.take().map_or_else(|| Nccl::load(self.work), Ok)?;
        self.nccl.insert(nccl).connect(point, rank, ranks)
    }

    fn sum_over_ranks(&self, address: Address, len: usize) -> Result<()> {
        self.nccl()?.sum(address, len, nccl::FLOAT)
    }

    fn sum_doubles_over_ranks(&self, address: Address, len: usize) -> Result<()> {
        self.nccl()?.sum(address, len, nccl::DOUBLE)
    }

    fn reduce_scatter(&self, address: Address, len: usize) -> Result<()> {
        self.nccl()?.reduce_scatter(address, len)
    }

    fn all_gather(&self, address: Address, bytes: usize) -> Result<()> {
        self.nccl()?.all_gather(address, bytes)
    }

    fn exchange(&self, sent: &[Range<Address>], received: &[Range<Address>]) -> Result<()> {
        self.nccl()?.exchange(sent, received)
    }
}
