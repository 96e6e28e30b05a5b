//! Sums the dense gradients over the ranks, in buckets, while the backward pass goes on.
//!
//! Parameters are declared from a model's input to its output, so their gradients become final from
//! the end of the buffer to its start. The buckets are the same on every rank, whenever it starts them.

use std::ops::Range;

use trainmark_cuda::FastPath;

use super::weights::Cuda;
use crate::{Error, Result};

/// 64 MiB, at which NCCL is near its full bandwidth.
const MAX_BUCKET_ELEMENTS: usize = 1 << 24;
/// A smaller model has so many buckets all the same, so that something overlaps.
const MIN_BUCKETS: usize = 4;
/// 256 bytes, so that NCCL can read each bucket in its widest pieces.
const BUCKET_ALIGNMENT: usize = 64;
/// 256 MiB, for sums that overlap with nothing.
const UNOVERLAPPED_BUCKET_ELEMENTS: usize = 1 << 26;

/// How far the sums of one update have come.
pub(super) struct Sums {
    /// The sums of the gradients from this place on have been started.
    started_from: usize,
    /// Whether an op has added to a gradient after that.
    is_spoilt: bool,
}

impl Sums {
    pub fn note_change(&mut self, range: Range<usize>) {
        self.is_spoilt |= range.end > self.started_from;
    }
}

/// Tells all ranks whether this one overlaps, and returns whether any does. It also keeps a GPU
/// from waiting for a rank that has failed.
fn agree_on_buckets(cuda: &Cuda, overlaps: bool) -> Result<bool> {
    let [overlapping_ranks] = cuda.ranks.all_reduce([f64::from(overlaps)])?;
    if overlapping_ranks > 0.0 {
        cuda.pending().sums = Some(Sums { started_from: cuda.gradients.len(), is_spoilt: false });
    }
    Ok(overlapping_ranks > 0.0)
}

/// Has the next backward pass start the sums.
pub(super) fn begin(cuda: &Cuda) -> Result<()> {
    refuse_if_begun(cuda)?;
    if cuda.ranks.count() > 1 && cuda.gpu.takes(FastPath::Overlap) {
        agree_on_buckets(cuda, true)?;
    }
    Ok(())
}

/// Gradients that are being summed must be left alone.
pub(super) fn refuse_if_begun(cuda: &Cuda) -> Result<()> {
    if cuda.pending().sums.is_some() {
        let cause = "`last_backward` must be followed by an update with a share of 1, \
                     with nothing accumulated and no clipping of micro-batches";
        return Err(Error::Unsupported(cause));
    }
    Ok(())
}

/// Starts the sum of each bucket that lies wholly at or after this place.
pub(super) fn start_sums_from(cuda: &Cuda, place: usize) -> Result<()> {
    let mut pending = cuda.pending();
    let Some(sums) = &mut pending.sums else { return Ok(()) };
    let shard = cuda.trained.shard;
    let bucket_len = cuda.gradients.len().div_ceil(MIN_BUCKETS).min(MAX_BUCKET_ELEMENTS);
    while sums.started_from > 0 {
        // A bucket lies within one rank's shard, and starts at a multiple of its length in that.
        let last = sums.started_from - 1;
        let owner = last / shard.len;
        let start = last - last % shard.len % bucket_len.next_multiple_of(BUCKET_ALIGNMENT);
        if start < place {
            break;
        }
        let bucket = cuda.gradients.slice(start..sums.started_from);
        cuda.gpu.start_sum(&bucket, if shard.is_whole() { None } else { Some(owner) })?;
        sums.started_from = start;
    }
    Ok(())
}

/// Completes the sums. A rank is left with those of its own shard, and with zeros in the others.
pub(super) fn reduce_gradients(cuda: &Cuda) -> Result<()> {
    if cuda.ranks.count() == 1 {
        return Ok(());
    }
    let len = cuda.gradients.len();
    let shard = cuda.trained.shard;
    let has_begun = cuda.pending().sums.is_some();
    if has_begun || agree_on_buckets(cuda, false)? {
        start_sums_from(cuda, 0)?;
        cuda.gpu.finish_sums()?;
        if cuda.pending().sums.take().is_some_and(|sums| sums.is_spoilt) {
            return Err(Error::Unsupported(
                "a gradient changed after its sum over the ranks began",
            ));
        }
    } else if shard.is_whole() {
        for start in (0..len).step_by(UNOVERLAPPED_BUCKET_ELEMENTS) {
            let end = len.min(start + UNOVERLAPPED_BUCKET_ELEMENTS);
            cuda.gpu.sum_over_ranks(&cuda.gradients.slice(start..end))?;
        }
    } else {
        cuda.gpu.reduce_scatter(&cuda.gradients)?;
    }
    cuda.gradients.slice(0..shard.start).fill_with_zeros()?;
    Ok(cuda.gradients.slice(shard.range().end..len).fill_with_zeros()?)
}

impl Drop for Cuda {
    fn drop(&mut self) {
        if self.pending().sums.is_some() {
            // The gradients must outlive their sums. A GPU that fails here has failed before.
            let _ = self.gpu.finish_sums();
        }
    }
}
