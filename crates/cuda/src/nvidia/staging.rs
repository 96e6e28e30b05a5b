//! Pinned memory between the host's slices and the GPU. A copy from or to any other would block.

use cudarc::driver::result::{self, event};
use cudarc::driver::sys::{self, CUevent, CUresult, CUstream};

use crate::Result;
use crate::driver::{Address, Ticket};

const SMALLEST_BYTES: usize = 4096;
/// Once buffers of one size take this much, a copy waits for one of them.
const LIMIT_BYTES: usize = 512 << 20;

struct Buffer {
    memory: *mut u8,
    bytes: usize,
    /// Marks the end of its last copy.
    copied: CUevent,
    /// A ticket for it is out.
    is_claimed: bool,
}

#[derive(Default)]
pub(super) struct Staging {
    buffers: Vec<Buffer>,
}

impl Staging {
    /// One that neither the GPU nor a ticket has a use for.
    fn idle(&mut self, bytes: usize) -> Result<usize> {
        let bytes = bytes.max(SMALLEST_BYTES).next_power_of_two();
        let fitting = self
            .buffers
            .iter()
            .enumerate()
            .filter(|(_, buffer)| buffer.bytes == bytes && !buffer.is_claimed);
        for (seen, (index, buffer)) in fitting.enumerate() {
            let must_wait = seen > 0 && seen * bytes >= LIMIT_BYTES;
            // SAFETY: events are never destroyed.
            match unsafe {
                if must_wait {
                    event::synchronize(buffer.copied)
                } else {
                    event::query(buffer.copied)
                }
            } {
                Err(error) if error.0 == CUresult::CUDA_ERROR_NOT_READY => {}
                outcome => return Ok(outcome.map(|()| index)?),
            }
        }
        // SAFETY: the memory is never freed, and zeroing it makes it fit to be lent as a slice.
        let memory = unsafe {
            let memory = result::malloc_host(bytes, 0)?.cast::<u8>();
            memory.write_bytes(0, bytes);
            memory
        };
        let copied = event::create(sys::CUevent_flags::CU_EVENT_DISABLE_TIMING)?;
        self.buffers.push(Buffer { memory, bytes, copied, is_claimed: false });
        Ok(self.buffers.len() - 1)
    }

    /// Returns the event that marks the arrival.
    pub fn send(&mut self, target: Address, bytes: &[u8], stream: CUstream) -> Result<CUevent> {
        let index = self.idle(bytes.len())?;
        let Buffer { memory, copied, .. } = self.buffers[index];
        // SAFETY: the buffer is large enough and idle, and is not touched again before the event.
        unsafe {
            memory.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            sys::cuMemcpyHtoDAsync_v2(target, memory.cast(), bytes.len(), stream).result()?;
            event::record(copied, stream)?;
        }
        Ok(copied)
    }

    pub fn fetch(&mut self, source: Address, bytes: usize, stream: CUstream) -> Result<Ticket> {
        let index = self.idle(bytes)?;
        let buffer = &mut self.buffers[index];
        buffer.is_claimed = true;
        // SAFETY: the buffer is large enough and idle, and is not touched again before the event.
        unsafe {
            sys::cuMemcpyDtoHAsync_v2(buffer.memory.cast(), source, bytes, stream).result()?;
            event::record(buffer.copied, stream)?;
        }
        Ok(Ticket(index))
    }

    pub fn collect(&mut self, Ticket(index): Ticket, target: &mut [u8]) -> Result<()> {
        let buffer = &mut self.buffers[index];
        buffer.is_claimed = false;
        if !target.is_empty() {
            // SAFETY: the buffer is initialised, and after the event the GPU no longer writes to it.
            let arrived = unsafe {
                event::synchronize(buffer.copied)?;
                std::slice::from_raw_parts(buffer.memory, buffer.bytes)
            };
            target.copy_from_slice(&arrived[..target.len()]);
        }
        Ok(())
    }
}
