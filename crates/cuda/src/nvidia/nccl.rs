//! NCCL's functions, and the collectives that are made of them.

use std::ffi::{CStr, c_char, c_int};
use std::ops::Range;

use cudarc::nccl::sys::ncclDataType_t::{self, ncclFloat32, ncclFloat64, ncclUint8};
use cudarc::nccl::sys::ncclRedOp_t::{self, ncclSum};
use cudarc::nccl::sys::{ncclResult_t, ncclUniqueId};

use super::cuda::{Handle, Stream};
use super::int;
use super::library::{Library, file_of, functions};
use crate::driver::{Address, Collective};
use crate::{Error, NcclUniqueId, Result, require};

functions!(Functions {
    fn ncclGetVersion(*mut c_int) -> c_int;
    fn ncclGetErrorString(c_int) -> *const c_char;
    fn ncclGetLastError(Handle) -> *const c_char;
    fn ncclGetUniqueId(*mut ncclUniqueId) -> c_int;
    fn ncclCommInitRank(*mut Handle, c_int, ncclUniqueId, c_int) -> c_int;
    fn ncclCommGetAsyncError(Handle, *mut c_int) -> c_int;
    fn ncclCommAbort(Handle) -> c_int;
    fn ncclCommDestroy(Handle) -> c_int;

    fn ncclAllReduce(Address, Address, usize, ncclDataType_t, ncclRedOp_t, Handle, Handle) -> c_int;
    fn ncclReduce(
        Address, Address, usize, ncclDataType_t, ncclRedOp_t, c_int, Handle, Handle,
    ) -> c_int;
    fn ncclReduceScatter(
        Address, Address, usize, ncclDataType_t, ncclRedOp_t, Handle, Handle,
    ) -> c_int;
    fn ncclAllGather(Address, Address, usize, ncclDataType_t, Handle, Handle) -> c_int;
    fn ncclSend(Address, usize, ncclDataType_t, c_int, Handle, Handle) -> c_int;
    fn ncclRecv(Address, usize, ncclDataType_t, c_int, Handle, Handle) -> c_int;
    fn ncclGroupStart() -> c_int;
    fn ncclGroupEnd() -> c_int;
});

pub(super) struct Nccl {
    call: Functions,
    pub description: String,
}

/// This rank's end of the links between all GPUs. Closing it takes it, so none is used after that.
pub(super) struct Communicator {
    handle: Handle,
    rank: usize,
    ranks: usize,
}

fn count<T>(values: &Range<Address>) -> usize {
    (values.end - values.start) as usize / size_of::<T>()
}

impl Nccl {
    pub fn load() -> Result<Self> {
        let call =
            Functions::load(&Library::open("NCCL, which joins several GPUs,", "libnccl.so.2")?)?;
        let mut version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { (call.ncclGetVersion)(&mut version) };
        let release = format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100);
        let file = file_of(call.ncclGetVersion as _);
        Ok(Self { description: format!("NCCL {release} ({})", file.display()), call })
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == ncclResult_t::ncclSuccess as c_int {
            return Ok(());
        }
        // SAFETY: NCCL returns a static string for any status.
        let kind = unsafe { CStr::from_ptr((self.call.ncclGetErrorString)(status)) };
        // SAFETY: NCCL ignores the communicator, and returns its own buffer, which ends in NUL.
        let detail = unsafe { CStr::from_ptr((self.call.ncclGetLastError)(Handle::NULL)) };
        let text = format!("NCCL: {}: {}", kind.to_string_lossy(), detail.to_string_lossy());
        Err(Error::Failed(text.trim_end_matches([':', ' ', '\n']).to_owned()))
    }

    pub fn unique_id(&self) -> Result<NcclUniqueId> {
        let mut id = ncclUniqueId { internal: [0; 128] };
        // SAFETY: the pointer is to a live id.
        self.check(unsafe { (self.call.ncclGetUniqueId)(&mut id) })?;
        Ok(bytemuck::cast(id.internal))
    }

    pub fn connect(&self, id: NcclUniqueId, rank: usize, ranks: usize) -> Result<Communicator> {
        let id = ncclUniqueId { internal: bytemuck::cast(id) };
        let mut handle = Handle::NULL;
        // SAFETY: the pointer is to a live handle.
        self.check(unsafe {
            (self.call.ncclCommInitRank)(&mut handle, int(ranks)?, id, int(rank)?)
        })?;
        Ok(Communicator { handle, rank, ranks })
    }

    /// Fails if a collective that was queued has met a fault, and so will never end.
    pub fn check_health(&self, communicator: &Communicator) -> Result<()> {
        let mut status = 0;
        // SAFETY: the communicator is open, and the pointer is to a live integer.
        self.check(unsafe { (self.call.ncclCommGetAsyncError)(communicator.handle, &mut status) })?;
        self.check(status)
    }

    /// Ends the collectives that are queued, which leaves their arrays with any contents.
    pub fn abort(&self, communicator: Communicator) {
        // SAFETY: the communicator is open, and is taken so that no call can follow.
        unsafe { (self.call.ncclCommAbort)(communicator.handle) };
    }

    /// All of its collectives must have ended.
    pub fn destroy(&self, communicator: Communicator) {
        // SAFETY: the communicator is open, and is taken so that no call can follow.
        unsafe { (self.call.ncclCommDestroy)(communicator.handle) };
    }

    pub fn queue(&self, link: &Communicator, collective: Collective, stream: Stream) -> Result<()> {
        let call = &self.call;
        let Communicator { handle, rank, ranks } = *link;
        let Stream(queue) = stream;
        // Where this rank's shard starts, for NCCL to work in place.
        let own_shard = |all: &Range<Address>| all.start + (count::<u8>(all) / ranks * rank) as u64;
        // SAFETY: the communicator is open, and each range of addresses lies in an allocation.
        self.check(unsafe {
            match collective {
                Collective::Sum(all) => {
                    let len = count::<f32>(&all);
                    let start = all.start;
                    (call.ncclAllReduce)(start, start, len, ncclFloat32, ncclSum, handle, queue)
                }
                Collective::SumDoubles(all) => {
                    let len = count::<f64>(&all);
                    let start = all.start;
                    (call.ncclAllReduce)(start, start, len, ncclFloat64, ncclSum, handle, queue)
                }
                Collective::SumOn { values, owner } => {
                    let len = count::<f32>(&values);
                    let start = values.start;
                    let root = int(owner)?;
                    (call.ncclReduce)(start, start, len, ncclFloat32, ncclSum, root, handle, queue)
                }
                Collective::ReduceScatter(all) => {
                    require(count::<f32>(&all).is_multiple_of(ranks), "a reduce-scatter")?;
                    let len = count::<f32>(&all) / ranks;
                    let own = own_shard(&all);
                    (call.ncclReduceScatter)(
                        all.start,
                        own,
                        len,
                        ncclFloat32,
                        ncclSum,
                        handle,
                        queue,
                    )
                }
                Collective::AllGather(all) => {
                    require(count::<u8>(&all).is_multiple_of(ranks), "an all-gather")?;
                    let len = count::<u8>(&all) / ranks;
                    (call.ncclAllGather)(own_shard(&all), all.start, len, ncclUint8, handle, queue)
                }
                Collective::Exchange { sent, received } => {
                    return self.exchange(link, &sent, &received, stream);
                }
            }
        })
    }

    /// As one group, so that the order of the transfers cannot make ranks wait for each other.
    fn exchange(
        &self,
        link: &Communicator,
        sent: &[Range<Address>],
        received: &[Range<Address>],
        stream: Stream,
    ) -> Result<()> {
        require(sent.len() == link.ranks && received.len() == link.ranks, "an exchange")?;
        let queue_transfers = || {
            for (transfer, parts) in [(self.call.ncclSend, sent), (self.call.ncclRecv, received)] {
                for (peer, part) in (0..).zip(parts).filter(|(_, part)| !part.is_empty()) {
                    let len = count::<f32>(part);
                    // SAFETY: the communicator is open, and the part lies in an allocation.
                    self.check(unsafe {
                        transfer(part.start, len, ncclFloat32, peer, link.handle, stream.0)
                    })?;
                }
            }
            Ok(())
        };
        // SAFETY: it takes no arguments.
        self.check(unsafe { (self.call.ncclGroupStart)() })?;
        let queued = queue_transfers();
        // SAFETY: it takes no arguments.
        queued.and(self.check(unsafe { (self.call.ncclGroupEnd)() }))
    }
}
