//! Arrays that are reused from step to step, so that they are neither faulted in nor zeroed.

use std::ops::{Deref, DerefMut, Range};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::memory::large_zeros;
use crate::simd::LINE_FLOATS;

/// The storage of buffers that were dropped.
static POOL: Mutex<Vec<Vec<f32>>> = Mutex::new(Vec::new());

fn pool() -> MutexGuard<'static, Vec<Vec<f32>>> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn empty_pool() {
    pool().clear();
}

/// Takes the shortest storage whose length is in this range out of the pool.
fn take_shortest(lengths: Range<usize>) -> Option<Vec<f32>> {
    let mut pool = pool();
    let candidates = (0..pool.len()).filter(|&index| lengths.contains(&pool[index].len()));
    let shortest = candidates.min_by_key(|&index| pool[index].len())?;
    Some(pool.swap_remove(shortest))
}

/// Storage for at least so many floats, from the pool if possible.
fn storage_for(len: usize) -> Vec<f32> {
    if let Some(storage) = take_shortest(len..2 * len) {
        return storage;
    }
    // One that is a little too short is replaced, so that varying sizes do not pile up.
    drop(take_shortest(len * 2 / 3..len));
    large_zeros(len)
}

/// A slice of floats that goes back to a pool when dropped.
///
/// It starts on a cache line, because a vector that straddles two takes twice as long to load.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// A buffer that holds whatever its last user left.
    pub fn uninit(len: usize) -> Self {
        let storage = storage_for(len + LINE_FLOATS);
        let start = storage.as_ptr().align_offset(LINE_FLOATS * size_of::<f32>()).min(LINE_FLOATS);
        Self { storage, start, len }
    }

    /// A buffer of zeros.
    pub fn zeros(len: usize) -> Self {
        let mut buffer = Self::uninit(len);
        buffer.fill(0.0);
        buffer
    }

    /// A buffer with these values.
    pub fn copy_of(values: &[f32]) -> Self {
        let mut buffer = Self::uninit(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.storage.is_empty() {
            pool().push(std::mem::take(&mut self.storage));
        }
    }
}

impl Deref for Buffer {
    type Target = [f32];

    #[inline]
    fn deref(&self) -> &[f32] {
        &self.storage[self.start..self.start + self.len]
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.storage[self.start..self.start + self.len]
    }
}
