//! Scratch memory that is reused from step to step, so that it is neither faulted in nor zeroed.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, PoisonError};

/// Floats in a cache line. A vector that straddles two lines takes twice as long to load.
const ALIGNMENT: usize = 16;

static FREE: Mutex<Vec<Vec<f32>>> = Mutex::new(Vec::new());

/// A slice that starts on a cache line, and goes back to the pool when dropped.
#[derive(Default)]
pub struct Buffer {
    storage: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// The contents are whatever the last user left.
    pub fn stale(len: usize) -> Self {
        let needed = len + ALIGNMENT;
        let mut free = FREE.lock().unwrap_or_else(PoisonError::into_inner);
        let smallest_in = |sizes: std::ops::Range<usize>| {
            (0..free.len())
                .filter(|&i| sizes.contains(&free[i].len()))
                .min_by_key(|&i| free[i].len())
        };
        // One that is a little too small is replaced, so that varying sizes do not pile up.
        let candidate =
            smallest_in(needed..2 * needed).or_else(|| smallest_in(needed * 2 / 3..needed));
        let reused = candidate.map(|index| free.swap_remove(index));
        drop(free);
        let storage =
            reused.filter(|storage| storage.len() >= needed).unwrap_or_else(|| vec![0.0; needed]);
        let start = storage.as_ptr().align_offset(ALIGNMENT * size_of::<f32>()).min(ALIGNMENT);
        Self { storage, start, len }
    }

    pub fn copy_of(values: &[f32]) -> Self {
        let mut buffer = Self::stale(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if !self.storage.is_empty() {
            FREE.lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(std::mem::take(&mut self.storage));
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

/// Stops glibc from handing the tensors of each step back to the kernel, only to fault them in again.
/// Call it before starting threads.
pub fn keep_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes no pointers, and only sets thresholds under the allocator's own lock.
    unsafe {
        // 32 MiB is the most that glibc accepts.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
        // Other arenas unmap their heaps whatever the threshold.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
