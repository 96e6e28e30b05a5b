//! Copies between the host and the GPU.

use std::marker::PhantomData;

use bytemuck::Pod;

use crate::driver::Ticket;
use crate::{Array, Element, Gpu, Result, require};

/// The most bytes in one copy into or out of an existing array. It bounds the pinned memory in use.
const PIECE_BYTES: usize = 64 << 20;

/// Values on their way to the GPU. A loader can start one while the GPU works on an earlier batch.
pub struct Upload<T: Element> {
    array: Array<T>,
    /// `None` once the GPU's work waits for it, or if it is empty.
    ticket: Option<Ticket>,
}

impl<T: Element> Upload<T> {
    /// The array, for work that is queued from now on. The host does not wait.
    pub fn into_array(mut self) -> Result<Array<T>> {
        self.finish()?;
        Ok(self.array.clone())
    }

    fn finish(&mut self) -> Result<()> {
        let Some(ticket) = self.ticket.take() else { return Ok(()) };
        self.array.gpu().driver()?.finish_upload(ticket)
    }
}

impl<T: Element> Drop for Upload<T> {
    fn drop(&mut self) {
        // The array must not be freed before it is filled. A GPU that fails here fails again later.
        let _ = self.finish();
    }
}

impl Gpu {
    /// A new array with these values. The copy runs beside the work that is already queued.
    pub fn upload<T: Element + Pod>(&self, values: &[T]) -> Result<Array<T>> {
        self.start_upload(&[values])?.into_array()
    }

    /// Starts to fill a new array with the parts, one after the other. No work waits for it yet.
    pub fn start_upload<T: Element + Pod>(&self, parts: &[&[T]]) -> Result<Upload<T>> {
        let len = parts.iter().map(|part| part.len()).sum();
        if len == 0 {
            return Ok(Upload { array: self.uninit(0)?, ticket: None });
        }
        let bytes: Vec<&[u8]> = parts.iter().map(|part| bytemuck::cast_slice(part)).collect();
        let (address, ticket) = self.driver()?.start_upload(&bytes)?;
        Ok(Upload { array: self.array_at(address, len), ticket: Some(ticket) })
    }
}

impl<T: Element + Pod> Array<T> {
    /// Queues the replacement of all of its values.
    pub fn write(&self, values: &[T]) -> Result<()> {
        require(self.len() == values.len(), "a copy")?;
        let mut target = self.address();
        for piece in bytemuck::cast_slice::<T, u8>(values).chunks(PIECE_BYTES) {
            self.gpu().driver()?.write(target, piece)?;
            target += piece.len() as u64;
        }
        Ok(())
    }

    /// The array as it will be once the work queued so far is done. It must not be empty.
    pub fn read_later(&self) -> Result<Readback<T>> {
        let ticket = self.gpu().driver()?.start_reading(self.address(), self.bytes())?;
        Ok(Readback {
            gpu: self.gpu().clone(),
            ticket: Some(ticket),
            len: self.len(),
            element: PhantomData,
        })
    }

    /// Waits for the work queued so far, and returns the values.
    pub fn read(&self) -> Result<Vec<T>> {
        let piece_len = PIECE_BYTES / size_of::<T>();
        let mut values = Vec::with_capacity(self.len());
        for start in (0..self.len()).step_by(piece_len) {
            let piece = self.slice(start..self.len().min(start + piece_len));
            values.extend(piece.read_later()?.wait()?);
        }
        Ok(values)
    }
}

/// Values on their way to the host.
pub struct Readback<T> {
    gpu: Gpu,
    ticket: Option<Ticket>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Readback<T> {
    /// The values. It does not wait for work that was queued after the copy.
    pub fn wait(mut self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.finish(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

impl<T> Readback<T> {
    fn finish(&mut self, target: &mut [u8]) -> Result<()> {
        let Some(ticket) = self.ticket.take() else { return Ok(()) };
        self.gpu.driver()?.finish_reading(ticket, target)
    }
}

impl<T> Drop for Readback<T> {
    fn drop(&mut self) {
        // This hands the pinned memory back. A GPU that fails here fails the next call too.
        let _ = self.finish(&mut []);
    }
}
