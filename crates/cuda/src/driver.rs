//! The line between checked arrays and NVIDIA's libraries, which a build may lack.

use std::ops::Range;

use crate::{Convolution, NcclUniqueId, Patience, Result};

/// A place in the GPU's memory.
pub(crate) type Address = u64;

/// One argument of a kernel, in its first bytes.
pub(crate) type Slot = [u64; 2];

/// A copy between host and GPU that is under way.
pub(crate) struct Ticket(pub usize);

/// The blocks of a launch: so many along each of two axes.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub blocks: u32,
    pub repeats: u32,
}

/// Matrices that lie one after the other, each row by row.
#[derive(Clone, Copy)]
pub(crate) struct Operand {
    pub address: Address,
    pub is_bf16: bool,
    pub rows: usize,
    pub columns: usize,
    /// The elements from the start of one matrix to that of the next.
    pub stride: usize,
    pub is_transposed: bool,
}

/// `result = left · right + kept · result`, for each of `count` matrices.
#[derive(Clone, Copy)]
pub(crate) struct Product {
    pub left: Operand,
    pub right: Operand,
    pub result: Operand,
    pub count: usize,
    pub kept: f32,
}

/// Which of a convolution's three arrays is computed from the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Sought {
    Output,
    InputGradient,
    FilterGradient,
}

/// A convolution's arrays, or their gradients.
#[derive(Clone, Copy)]
pub(crate) struct ConvolutionArrays {
    pub input: Address,
    pub filter: Address,
    pub output: Address,
}

/// What became of a convolution that cuDNN was asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Convolved {
    Queued,
    /// It has no algorithm that works for this shape.
    Refused,
}

/// An operation of all ranks. Each works in place, on floats unless it says otherwise.
pub(crate) enum Collective {
    Sum(Range<Address>),
    SumDoubles(Range<Address>),
    SumOn {
        values: Range<Address>,
        owner: usize,
    },
    /// On one equal shard for each rank.
    ReduceScatter(Range<Address>),
    /// On one equal shard of bytes for each rank.
    AllGather(Range<Address>),
    /// With one part for each rank, each way.
    Exchange {
        sent: Vec<Range<Address>>,
        received: Vec<Range<Address>>,
    },
}

/// Every address lies in an allocation that is large enough for its use, and a kernel gets the
/// arguments that it declares. `Gpu` sees to both.
pub(crate) trait Driver: Send + Sync {
    /// Comes before any call from a thread that returns a `Result`.
    fn bind(&self) -> Result<()>;
    fn name(&self) -> Result<String>;
    fn libraries(&self) -> Vec<String>;
    fn warnings(&self) -> Vec<String>;
    fn synchronise(&self) -> Result<()>;

    fn total_bytes(&self) -> u64;
    fn free_bytes(&self) -> Result<u64>;
    fn peak_bytes(&self) -> Result<u64>;
    fn release_freed_memory(&self) -> Result<()>;
    fn allocate(&self, bytes: usize) -> Result<Address>;
    fn free(&self, address: Address) -> Result<()>;
    fn zero(&self, address: Address, bytes: usize) -> Result<()>;
    fn copy(&self, target: Address, source: Address, bytes: usize) -> Result<()>;

    /// Allocates, and starts to fill with the parts in turn, beside the work that is queued.
    fn start_upload(&self, parts: &[&[u8]]) -> Result<(Address, Ticket)>;
    /// Makes later work wait for the upload.
    fn finish_upload(&self, ticket: Ticket) -> Result<()>;
    fn write(&self, target: Address, bytes: &[u8]) -> Result<()>;
    fn start_reading(&self, source: Address, bytes: usize) -> Result<Ticket>;
    /// Waits only if there is a target.
    fn finish_reading(&self, ticket: Ticket, target: &mut [u8]) -> Result<()>;

    fn launch(&self, kernel: &str, grid: Grid, arguments: &mut [Slot]) -> Result<()>;
    fn multiply(&self, product: Product) -> Result<()>;
    fn load_convolutions(&self) -> Result<()>;
    fn convolve(
        &self,
        shape: Convolution,
        sought: Sought,
        arrays: ConvolutionArrays,
    ) -> Result<Convolved>;

    fn load_collectives(&self) -> Result<()>;
    fn nccl_unique_id(&self) -> Result<NcclUniqueId>;
    fn connect(
        &self,
        id: NcclUniqueId,
        rank: usize,
        ranks: usize,
        patience: Patience,
    ) -> Result<()>;
    fn disconnect(&self);
    fn communicate(&self, collective: Collective) -> Result<()>;
    /// Runs after the work queued so far, and beside what is queued later.
    fn start_communicating(&self, collective: Collective) -> Result<()>;
    /// Makes later work wait for all that was started.
    fn finish_communicating(&self) -> Result<()>;
}
