//! The [`Driver`] on NVIDIA's libraries. cudarc gives their constants and types.
//!
//! Kernels and libraries are given only device memory, to which Rust holds no reference, so a wrong
//! index in a kernel can spoil numbers but not the host.

mod blas;
mod compile;
mod connection;
mod cuda;
mod dnn;
mod dnn_library;
mod library;
mod nccl;
mod pool;
mod staging;
mod toolkit;

use std::collections::HashMap;
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use self::blas::Blas;
use self::connection::Connection;
use self::cuda::{Cuda, Event, Handle, Priority, Stream};
use self::dnn::Dnn;
use self::nccl::Nccl;
use self::pool::Pool;
use self::staging::Staging;
use self::toolkit::Toolkit;
use crate::driver::{
    Address, Collective, ConvolutionArrays, Convolved, Driver, Grid, Product, Slot, Sought, Ticket,
};
use crate::launch::BLOCK_THREADS;
use crate::{Convolution, Error, NcclUniqueId, Patience, Precision, Result};

fn int(size: usize) -> Result<c_int> {
    size.try_into()
        .map_err(|_| Error::Failed(format!("a size of {size} is too large for CUDA's libraries")))
}

/// What the locks here guard is whole between any two statements, so a panic spoils nothing.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Nvidia {
    cuda: Arc<Cuda>,
    precision: Precision,
    total_bytes: usize,
    /// Those of the driver, NVRTC and cuBLAS.
    descriptions: Vec<String>,

    work: Stream,
    /// Inputs travel on it while the previous step is at work.
    inbound: Stream,
    /// Gradients are summed over the ranks on it while the backward pass goes on.
    outbound: Stream,
    /// Makes one of `work` and `outbound` wait for the other.
    handover: Mutex<Event>,
    work_pool: Pool,
    inbound_pool: Pool,
    staging: Staging,

    kernels: HashMap<&'static str, Handle>,
    blas: Blas,
    dnn: Mutex<Option<Dnn>>,
    nccl: OnceLock<Arc<Nccl>>,
    connection: OnceLock<Connection>,
}

impl Nvidia {
    pub fn open(choose: impl FnOnce(usize) -> usize, precision: Precision) -> Result<Self> {
        let cuda = Cuda::open(choose, precision)?;
        let Toolkit { compiler, blas } = Toolkit::find(&cuda)?;
        let work = cuda.new_stream(Priority::Normal)?;
        let inbound = cuda.new_stream(Priority::Normal)?;
        Ok(Self {
            precision,
            total_bytes: cuda.memory()?.total,
            descriptions: vec![
                cuda.description(),
                compiler.description.clone(),
                blas.description.clone(),
            ],
            work,
            inbound,
            outbound: cuda.new_stream(Priority::High)?,
            handover: Mutex::new(cuda.new_event()?),
            work_pool: Pool::new(&cuda, work)?,
            inbound_pool: Pool::new(&cuda, inbound)?,
            staging: Staging::default(),
            kernels: compiler.load_kernels(&cuda, precision)?,
            blas: Blas::new(blas, work, precision)?,
            dnn: Mutex::new(None),
            nccl: OnceLock::new(),
            connection: OnceLock::new(),
            cuda: Arc::new(cuda),
        })
    }

    fn with_dnn<T>(&self, work: impl FnOnce(&mut Dnn) -> Result<T>) -> Result<T> {
        match &mut *lock(&self.dnn) {
            Some(dnn) => work(dnn),
            none => {
                work(none.insert(Dnn::new(&self.cuda, self.work, self.work_pool, self.precision)?))
            }
        }
    }

    fn nccl(&self) -> Result<&Arc<Nccl>> {
        if let Some(nccl) = self.nccl.get() {
            return Ok(nccl);
        }
        let nccl = Arc::new(Nccl::load()?);
        Ok(self.nccl.get_or_init(|| nccl))
    }

    fn connection(&self) -> Result<&Connection> {
        let missing = || Error::Failed("this GPU is not connected to others".to_owned());
        self.connection.get().ok_or_else(missing)
    }

    /// Follows every wait, which may have ended only because the collectives were aborted.
    fn check_connection(&self) -> Result<()> {
        self.connection.get().map_or(Ok(()), Connection::check)
    }

    /// Makes the later work of `next` wait for all that `first` has now.
    fn hand_over(&self, first: Stream, next: Stream) -> Result<()> {
        let event = lock(&self.handover);
        self.cuda.record(*event, first)?;
        self.cuda.hold_back(next, *event)
    }
}

impl Driver for Nvidia {
    fn bind(&self) -> Result<()> {
        self.check_connection()?;
        self.cuda.bind()
    }

    fn name(&self) -> Result<String> {
        self.cuda.name()
    }

    fn libraries(&self) -> Vec<String> {
        let mut all = self.descriptions.clone();
        all.extend(lock(&self.dnn).iter().map(|dnn| dnn.library.description.clone()));
        all.extend(self.nccl.get().map(|nccl| nccl.description.clone()));
        all
    }

    fn warnings(&self) -> Vec<String> {
        let dnn = lock(&self.dnn);
        let refusals = dnn.iter().flat_map(|dnn| &dnn.refusals);
        refusals.map(|what| format!("a very slow kernel stands in for cuDNN in {what}")).collect()
    }

    fn synchronise(&self) -> Result<()> {
        self.cuda.drain(self.work)?;
        self.check_connection()
    }

    fn total_bytes(&self) -> u64 {
        self.total_bytes as u64
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(self.cuda.memory()?.free as u64)
    }

    fn peak_bytes(&self) -> Result<u64> {
        Ok(self.work_pool.peak_bytes(&self.cuda)? + self.inbound_pool.peak_bytes(&self.cuda)?)
    }

    fn release_freed_memory(&self) -> Result<()> {
        self.synchronise()?;
        self.work_pool.trim(&self.cuda)?;
        self.inbound_pool.trim(&self.cuda)
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        self.work_pool.allocate(&self.cuda, bytes)
    }

    fn free(&self, address: Address) -> Result<()> {
        self.work_pool.free(&self.cuda, address)
    }

    fn zero(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the range lies in an allocation, as the trait requires.
        self.cuda.check(unsafe { (self.cuda.call.cuMemsetD8Async)(address, 0, bytes, self.work.0) })
    }

    fn copy(&self, target: Address, source: Address, bytes: usize) -> Result<()> {
        let copy = self.cuda.call.cuMemcpyDtoDAsync_v2;
        // SAFETY: both ranges lie in allocations, as the trait requires.
        self.cuda.check(unsafe { copy(target, source, bytes, self.work.0) })
    }

    fn start_upload(&self, parts: &[&[u8]]) -> Result<(Address, Ticket)> {
        let bytes = parts.iter().map(|part| part.len()).sum();
        let address = self.inbound_pool.allocate(&self.cuda, bytes)?;
        Ok((address, self.staging.send(&self.cuda, address, parts, self.inbound)?))
    }

    fn finish_upload(&self, ticket: Ticket) -> Result<()> {
        self.cuda.hold_back(self.work, self.staging.arrival(&ticket))?;
        self.staging.release(ticket);
        Ok(())
    }

    fn write(&self, target: Address, bytes: &[u8]) -> Result<()> {
        self.staging.release(self.staging.send(&self.cuda, target, &[bytes], self.work)?);
        Ok(())
    }

    fn start_reading(&self, source: Address, bytes: usize) -> Result<Ticket> {
        self.staging.fetch(&self.cuda, source, bytes, self.work)
    }

    fn finish_reading(&self, ticket: Ticket, target: &mut [u8]) -> Result<()> {
        self.staging.collect(&self.cuda, ticket, target)?;
        self.check_connection()
    }

    fn launch(&self, kernel: &str, grid: Grid, arguments: &mut [Slot]) -> Result<()> {
        let Some(&function) = self.kernels.get(kernel) else {
            return Err(Error::Failed(format!(
                "there is no kernel {kernel} in {}",
                self.precision
            )));
        };
        let mut pointers: Vec<_> =
            arguments.iter_mut().map(|slot| slot.as_mut_ptr().cast()).collect();
        // SAFETY: there is a slot for each parameter that the kernel declares, none is wider than a
        // slot, and the driver copies them before it returns.
        #[rustfmt::skip]
        let status = unsafe {
            (self.cuda.call.cuLaunchKernel)(
                function, grid.blocks, grid.repeats, 1, BLOCK_THREADS as u32, 1, 1, 0,
                self.work.0, pointers.as_mut_ptr(), null_mut(),
            )
        };
        let outcome = self.cuda.check(status);
        outcome.map_err(|error| Error::Failed(format!("{error}, on starting {kernel}")))
    }

    fn multiply(&self, product: Product) -> Result<()> {
        self.blas.multiply(product)
    }

    fn load_convolutions(&self) -> Result<()> {
        self.with_dnn(|_| Ok(()))
    }

    fn convolve(
        &self,
        shape: Convolution,
        sought: Sought,
        arrays: ConvolutionArrays,
    ) -> Result<Convolved> {
        self.with_dnn(|dnn| dnn.convolve(&self.cuda, shape, sought, arrays))
    }

    fn load_collectives(&self) -> Result<()> {
        self.nccl().map(drop)
    }

    fn nccl_unique_id(&self) -> Result<NcclUniqueId> {
        self.nccl()?.unique_id()
    }

    fn connect(
        &self,
        id: NcclUniqueId,
        rank: usize,
        ranks: usize,
        patience: Patience,
    ) -> Result<()> {
        let cuda = Arc::clone(&self.cuda);
        let nccl = Arc::clone(self.nccl()?);
        let connection = Connection::open(cuda, nccl, id, rank, ranks, patience)?;
        let outcome = self.connection.set(connection);
        outcome.map_err(|_| Error::Failed("this GPU is already connected".to_owned()))
    }

    fn disconnect(&self) {
        if let Some(connection) = self.connection.get() {
            connection.close();
        }
    }

    fn communicate(&self, collective: Collective) -> Result<()> {
        self.connection()?.queue(collective, self.work)
    }

    fn start_communicating(&self, collective: Collective) -> Result<()> {
        self.hand_over(self.work, self.outbound)?;
        self.connection()?.queue(collective, self.outbound)
    }

    fn finish_communicating(&self) -> Result<()> {
        self.hand_over(self.outbound, self.work)
    }
}
