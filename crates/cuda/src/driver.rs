//! The line between checked arrays and NVIDIA's libraries, which a build may lack.

use std::ops::Range;

use crate::{Convolution, NcclUniqueId, Result};

pub(crate) type Address = u64;

/// One argument of a kernel, in its first bytes.
pub(crate) type Slot = [u64; 2];

/// A copy to the host that is under way.
pub(crate) struct Ticket(pub usize);

/// So many matrices, one after the other and each row by row.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub address: Address,
    pub is_bf16: bool,
    pub rows: usize,
    pub columns: usize,
    pub is_transposed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sought {
    Output,
    InputGradient,
    FilterGradient,
}

/// Every address lies in an allocation that is large enough for its use, and a kernel gets the
/// arguments that it declares. `Gpu` sees to both.
pub(crate) trait Driver: Send {
    /// Comes before any other call from a thread.
    fn bind(&self) -> Result<()>;
    fn name(&self) -> Result<String>;
    fn free_bytes(&self) -> Result<u64>;
    fn peak_bytes(&self) -> Result<u64>;
    fn release_freed_memory(&self) -> Result<()>;
    fn synchronise(&self) -> Result<()>;

    fn allocate(&self, bytes: usize) -> Result<Address>;
    fn free(&self, address: Address) -> Result<()>;
    fn zero(&self, address: Address, bytes: usize) -> Result<()>;
    fn copy(&self, target: Address, source: Address, bytes: usize) -> Result<()>;
    /// Allocates and fills, alongside the work that is already queued.
    fn upload(&mut self, bytes: &[u8]) -> Result<Address>;
    fn write(&mut self, target: Address, bytes: &[u8]) -> Result<()>;
    fn start_reading(&mut self, source: Address, bytes: usize) -> Result<Ticket>;
    /// Waits only if there is a target.
    fn finish_reading(&mut self, ticket: Ticket, target: &mut [u8]) -> Result<()>;

    fn launch(&self, kernel: &str, blocks: u32, arguments: &mut [Slot]) -> Result<()>;
    /// c = a · b + kept · c
    fn multiply(&self, a_b_c: [Operand; 3], batches: usize, kept: f32) -> Result<()>;
    fn load_convolutions(&mut self) -> Result<()>;
    fn convolve(
        &mut self,
        shape: Convolution,
        sought: Sought,
        x_filter_y: [Address; 3],
    ) -> Result<()>;

    fn nccl_unique_id(&mut self) -> Result<NcclUniqueId>;
    fn connect(&mut self, point: NcclUniqueId, rank: usize, ranks: usize) -> Result<()>;
    /// These two take floats.
    fn sum_over_ranks(&self, address: Address, len: usize) -> Result<()>;
    fn exchange(&self, sent: &[Range<Address>], received: &[Range<Address>]) -> Result<()>;
    fn sum_doubles_over_ranks(&self, address: Address, len: usize) -> Result<()>;
    /// These two work in place, on one equal shard for each rank. The first takes floats.
    fn reduce_scatter(&self, address: Address, len: usize) -> Result<()>;
    fn all_gather(&self, address: Address, bytes: usize) -> Result<()>;
}
