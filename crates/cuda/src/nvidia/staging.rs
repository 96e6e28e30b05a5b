//! Pinned memory between the host's slices and the GPU. A copy from or to any other would block.

use std::ptr::null_mut;
use std::sync::Mutex;

use super::cuda::{Cuda, Event, Stream};
use super::lock;
use crate::Result;
use crate::driver::{Address, Ticket};

const SMALLEST_BYTES: usize = 4096;
/// Once busy buffers of one size take this much, a copy waits for one of them.
const LIMIT_BYTES: usize = 512 << 20;

#[derive(Clone, Copy)]
struct Buffer {
    /// It is initialised, and never freed.
    memory: *mut u8,
    bytes: usize,
    /// Marks the end of its last copy.
    copied: Event,
    /// A ticket for it is out.
    is_claimed: bool,
}

// SAFETY: the memory is touched only by the holder of the buffer's one ticket.
unsafe impl Send for Buffer {}

/// The lock is held only to find a buffer, so that a loader's copy does not hold up the trainer.
#[derive(Default)]
pub(super) struct Staging {
    buffers: Mutex<Vec<Buffer>>,
}

impl Staging {
    /// Claims a buffer for which the GPU has no more use.
    fn claim(&self, cuda: &Cuda, bytes: usize) -> Result<Ticket> {
        let bytes = bytes.max(SMALLEST_BYTES).next_power_of_two();
        if let Some(ticket) = self.claim_existing(cuda, bytes)? {
            return Ok(ticket);
        }
        let mut memory = null_mut();
        // SAFETY: the driver allocates so many bytes. Zeroing makes them fit to be lent as a slice.
        unsafe {
            cuda.check((cuda.call.cuMemHostAlloc)(&mut memory, bytes, 0))?;
            memory.write_bytes(0, bytes);
        }
        let buffer = Buffer { memory, bytes, copied: cuda.new_event()?, is_claimed: true };
        let mut buffers = lock(&self.buffers);
        buffers.push(buffer);
        Ok(Ticket(buffers.len() - 1))
    }

    fn claim_existing(&self, cuda: &Cuda, bytes: usize) -> Result<Option<Ticket>> {
        let mut buffers = lock(&self.buffers);
        let mut busy_bytes = 0;
        for (index, buffer) in buffers.iter_mut().enumerate() {
            if buffer.bytes != bytes || buffer.is_claimed {
                continue;
            }
            if busy_bytes >= LIMIT_BYTES {
                cuda.wait_for(buffer.copied)?;
            }
            if cuda.has_passed(buffer.copied)? {
                buffer.is_claimed = true;
                return Ok(Some(Ticket(index)));
            }
            busy_bytes += bytes;
        }
        Ok(None)
    }

    fn buffer(&self, ticket: &Ticket) -> Buffer {
        lock(&self.buffers)[ticket.0]
    }

    /// Gives a buffer back. It is used again once its copy has ended.
    pub fn release(&self, ticket: Ticket) {
        lock(&self.buffers)[ticket.0].is_claimed = false;
    }

    /// The event that marks the end of the ticket's copy.
    pub fn arrival(&self, ticket: &Ticket) -> Event {
        self.buffer(ticket).copied
    }

    /// Starts to copy the parts to the GPU, one after the other.
    pub fn send(
        &self,
        cuda: &Cuda,
        target: Address,
        parts: &[&[u8]],
        stream: Stream,
    ) -> Result<Ticket> {
        let bytes = parts.iter().map(|part| part.len()).sum();
        let ticket = self.claim(cuda, bytes)?;
        let Buffer { memory, copied, .. } = self.buffer(&ticket);
        // SAFETY: the buffer holds all parts, is ours alone, and is not touched again before the event.
        unsafe {
            let mut end = memory;
            for part in parts {
                end.copy_from_nonoverlapping(part.as_ptr(), part.len());
                end = end.add(part.len());
            }
            cuda.check((cuda.call.cuMemcpyHtoDAsync_v2)(target, memory, bytes, stream.0))?;
        }
        cuda.record(copied, stream)?;
        Ok(ticket)
    }

    /// Starts a copy from the GPU.
    pub fn fetch(
        &self,
        cuda: &Cuda,
        source: Address,
        bytes: usize,
        stream: Stream,
    ) -> Result<Ticket> {
        let ticket = self.claim(cuda, bytes)?;
        let Buffer { memory, copied, .. } = self.buffer(&ticket);
        // SAFETY: the buffer is large enough, is ours alone, and is not touched before the event.
        cuda.check(unsafe { (cuda.call.cuMemcpyDtoHAsync_v2)(memory, source, bytes, stream.0) })?;
        cuda.record(copied, stream)?;
        Ok(ticket)
    }

    /// Waits for what was fetched, unless the target is empty.
    pub fn collect(&self, cuda: &Cuda, ticket: Ticket, target: &mut [u8]) -> Result<()> {
        if !target.is_empty() {
            let buffer = self.buffer(&ticket);
            cuda.wait_for(buffer.copied)?;
            // SAFETY: the buffer is initialised and ours alone, and the GPU has stopped writing to it.
            let arrived = unsafe { std::slice::from_raw_parts(buffer.memory, buffer.bytes) };
            target.copy_from_slice(&arrived[..target.len()]);
        }
        self.release(ticket);
        Ok(())
    }
}
