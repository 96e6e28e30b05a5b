//! The GPU's memory, which is allocated and freed in the order of a stream.

use std::ffi::c_int;
use std::ptr::null_mut;

use cudarc::driver::sys::CUmemPool_attribute::*;
use cudarc::driver::sys::{
    CUmemAllocationHandleType, CUmemAllocationType, CUmemLocation, CUmemLocationType,
    CUmemPoolProps,
};

use super::cuda::{Cuda, Handle, Stream};
use crate::Result;
use crate::driver::Address;

/// The memory that one stream allocates. It keeps what is freed, for the next allocation.
#[derive(Clone, Copy)]
pub(super) struct Pool {
    handle: Handle,
    stream: Stream,
}

/// The GPU's memory, in bytes.
pub(super) struct Memory {
    pub free: usize,
    pub total: usize,
}

impl Cuda {
    pub fn memory(&self) -> Result<Memory> {
        let mut memory = Memory { free: 0, total: 0 };
        // SAFETY: the pointers are to live integers.
        self.check(unsafe { (self.call.cuMemGetInfo_v2)(&mut memory.free, &mut memory.total) })?;
        Ok(memory)
    }
}

impl Pool {
    pub fn new(cuda: &Cuda, stream: Stream) -> Result<Self> {
        let type_ = CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        let properties = CUmemPoolProps {
            allocType: CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            handleTypes: CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_NONE,
            location: CUmemLocation { type_, id: cuda.device },
            win32SecurityAttributes: null_mut(),
            maxSize: 0,
            usage: 0,
            reserved: [0; 54],
        };
        let mut handle = Handle::NULL;
        // Otherwise every synchronisation hands freed memory back to the system.
        let mut kept_bytes = u64::MAX;
        // Otherwise the driver may make one stream wait for another, to reuse what that will free.
        let mut may_tie_streams: c_int = 0;
        let set = cuda.call.cuMemPoolSetAttribute;
        // SAFETY: the pointers are to live values, each of the type that its attribute has.
        unsafe {
            cuda.check((cuda.call.cuMemPoolCreate)(&mut handle, &properties))?;
            let threshold = CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            cuda.check(set(handle, threshold, (&raw mut kept_bytes).cast()))?;
            let tying = CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES;
            cuda.check(set(handle, tying, (&raw mut may_tie_streams).cast()))?;
        }
        Ok(Self { handle, stream })
    }

    pub fn allocate(self, cuda: &Cuda, bytes: usize) -> Result<Address> {
        let mut address = 0;
        let allocate = cuda.call.cuMemAllocFromPoolAsync;
        // SAFETY: the pointer is to a live address, and neither pool nor stream is ever destroyed.
        cuda.check(unsafe { allocate(&mut address, bytes, self.handle, self.stream.0) })?;
        Ok(address)
    }

    /// Frees memory of any pool, after the work on this pool's stream.
    pub fn free(self, cuda: &Cuda, address: Address) -> Result<()> {
        // SAFETY: an allocation is freed once, on the stream that has all work on it or waits for it.
        cuda.check(unsafe { (cuda.call.cuMemFreeAsync)(address, self.stream.0) })
    }

    pub fn peak_bytes(self, cuda: &Cuda) -> Result<u64> {
        let mut bytes = 0_u64;
        let get = cuda.call.cuMemPoolGetAttribute;
        let peak = CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH;
        // SAFETY: the pool is never destroyed, and this attribute is a u64.
        cuda.check(unsafe { get(self.handle, peak, (&raw mut bytes).cast()) })?;
        Ok(bytes)
    }

    /// Hands back the memory whose freeing the host has seen complete, and starts the peak anew.
    pub fn trim(self, cuda: &Cuda) -> Result<()> {
        let mut bytes = 0_u64;
        let set = cuda.call.cuMemPoolSetAttribute;
        // SAFETY: the pool is never destroyed, and this attribute is a u64 that may be set to 0.
        unsafe {
            cuda.check((cuda.call.cuMemPoolTrimTo)(self.handle, 0))?;
            cuda.check(set(self.handle, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, (&raw mut bytes).cast()))
        }
    }
}
