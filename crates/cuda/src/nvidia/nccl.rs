//! Collectives on NCCL. It is loaded here, as cudarc does not look for the name that it is shipped under.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::ops::Range;

use cudarc::driver::sys::CUstream;
use cudarc::nccl::sys::{ncclComm_t, ncclDataType_t, ncclRedOp_t, ncclResult_t, ncclUniqueId};
use libloading::Library;

use super::{INSTALL_REMEDY, int, unavailable};
use crate::driver::Address;
use crate::{Error, NcclUniqueId, Result, require};

const LIBRARY: &str = "libnccl.so.2";
pub(super) const FLOAT: ncclDataType_t = ncclDataType_t::ncclFloat32;
pub(super) const DOUBLE: ncclDataType_t = ncclDataType_t::ncclFloat64;
const BYTE: ncclDataType_t = ncclDataType_t::ncclUint8;

type Reduce = unsafe extern "C" fn(
    Address,
    Address,
    usize,
    ncclDataType_t,
    ncclRedOp_t,
    ncclComm_t,
    CUstream,
) -> c_int;
type Gather =
    unsafe extern "C" fn(Address, Address, usize, ncclDataType_t, ncclComm_t, CUstream) -> c_int;
type Transfer =
    unsafe extern "C" fn(Address, usize, ncclDataType_t, c_int, ncclComm_t, CUstream) -> c_int;

pub(super) struct Nccl {
    /// Its threads run as long as the process.
    library: ManuallyDrop<Library>,
    communicator: ncclComm_t,
    stream: CUstream,
    rank: usize,
    ranks: usize,
}

fn check(status: c_int) -> Result<()> {
    if status == ncclResult_t::ncclSuccess as c_int {
        return Ok(());
    }
    Err(Error::Failed(format!(
        "NCCL failed with status {status}; NCCL_DEBUG=WARN makes it say why"
    )))
}

impl Nccl {
    pub fn load(stream: CUstream) -> Result<Self> {
        // SAFETY: this runs the initialisers of NVIDIA's library, which ask nothing of the process.
        let Ok(library) = (unsafe { Library::new(LIBRARY) }) else {
            return unavailable(
                format!("several GPUs need NCCL ({LIBRARY}), which cannot be loaded"),
                INSTALL_REMEDY,
            );
        };
        let library = ManuallyDrop::new(library);
        Ok(Self { library, communicator: std::ptr::null_mut(), stream, rank: 0, ranks: 1 })
    }

    /// # Safety
    /// `F` must be the function's type in `nccl.h`.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        let symbol = unsafe { self.library.get::<F>(name) };
        symbol
            .map(|function| *function)
            .map_err(|_| Error::Failed(format!("{LIBRARY} lacks {name}")))
    }

    pub fn nccl_unique_id(&self) -> Result<NcclUniqueId> {
        let mut id = ncclUniqueId { internal: [0; 128] };
        // SAFETY: the type is that of `nccl.h`, and the pointer is to a live id.
        check(unsafe {
            self.function::<unsafe extern "C" fn(*mut ncclUniqueId) -> c_int>("ncclGetUniqueId")?(
                &mut id,
            )
        })?;
        Ok(bytemuck::cast(id.internal))
    }

    pub fn connect(&mut self, point: NcclUniqueId, rank: usize, ranks: usize) -> Result<()> {
        type Connect = unsafe extern "C" fn(*mut ncclComm_t, c_int, ncclUniqueId, c_int) -> c_int;
        require(rank < ranks, "a rank")?;
        self.rank = rank;
        self.ranks = ranks;
        let id = ncclUniqueId { internal: bytemuck::cast(point) };
        // SAFETY: the type is that of `nccl.h`, and the pointer is to a live handle.
        check(unsafe {
            self.function::<Connect>("ncclCommInitRank")?(
                &mut self.communicator,
                int(ranks)?,
                id,
                int(rank)?,
            )
        })
    }

    pub fn sum(&self, address: Address, len: usize, element: ncclDataType_t) -> Result<()> {
        // SAFETY: the type is that of `nccl.h`, the allocation holds so many elements, and NCCL
        // refuses a null communicator.
        check(unsafe {
            self.function::<Reduce>("ncclAllReduce")?(
                address,
                address,
                len,
                element,
                ncclRedOp_t::ncclSum,
                self.communicator,
                self.stream,
            )
        })
    }

    pub fn reduce_scatter(&self, address: Address, len: usize) -> Result<()> {
        require(len.is_multiple_of(self.ranks), "a reduce-scatter")?;
        let shard_len = len / self.ranks;
        let own = address + (self.rank * shard_len * size_of::<f32>()) as u64;
        // SAFETY: the type is that of `nccl.h`, and the allocation holds a shard for each rank.
        // NCCL works in place if the result is at this rank's own shard of the input.
        check(unsafe {
            self.function::<Reduce>("ncclReduceScatter")?(
                address,
                own,
                shard_len,
                FLOAT,
                ncclRedOp_t::ncclSum,
                self.communicator,
                self.stream,
            )
        })
    }

    pub fn all_gather(&self, address: Address, bytes: usize) -> Result<()> {
        require(bytes.is_multiple_of(self.ranks), "an all-gather")?;
        let shard_bytes = bytes / self.ranks;
        let own = address + (self.rank * shard_bytes) as u64;
        // SAFETY: the type is that of `nccl.h`, and the allocation holds a shard for each rank.
        // NCCL works in place if the input is at this rank's own shard of the result.
        check(unsafe {
            self.function::<Gather>("ncclAllGather")?(
                own,
                address,
                shard_bytes,
                BYTE,
                self.communicator,
                self.stream,
            )
        })
    }

    /// As one group, so that the order of the transfers cannot make ranks wait for each other.
    pub fn exchange(&self, sent: &[Range<Address>], received: &[Range<Address>]) -> Result<()> {
        let transfer = |name, parts: &[Range<Address>]| {
            (0..).zip(parts).filter(|(_, part)| !part.is_empty()).try_for_each(|(peer, part)| {
                let len = (part.end - part.start) as usize / size_of::<f32>();
                // SAFETY: both functions have this type in `nccl.h`, and the part lies in an allocation.
                check(unsafe {
                    self.function::<Transfer>(name)?(
                        part.start,
                        len,
                        FLOAT,
                        peer,
                        self.communicator,
                        self.stream,
                    )
                })
            })
        };
        // SAFETY: both functions have this type in `nccl.h`.
        let bracket =
            |name| check(unsafe { self.function::<unsafe extern "C" fn() -> c_int>(name)?() });
        bracket("ncclGroupStart")?;
        let queued = transfer("ncclSend", sent).and_then(|()| transfer("ncclRecv", received));
        queued.and(bracket("ncclGroupEnd"))
    }
}
