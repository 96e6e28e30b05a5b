//! Dealings with the system's allocator: huge pages, each thread's scratch space, and freed memory.

use std::cell::Cell;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeros in huge pages where the system grants them. Small pages cost a TLB miss for every row of
/// a wide matrix, and for nearly every lookup in a table.
pub fn large_zeros(len: usize) -> Vec<f32> {
    let mut values = vec![0.0; len];
    #[cfg(target_os = "linux")]
    {
        let start = values.as_ptr().align_offset(HUGE_PAGE_BYTES).min(len);
        let aligned = &mut values[start..];
        let bytes = size_of_val(aligned) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
        if bytes > 0 {
            // SAFETY: the range lies within the vector, and this advice leaves its contents as they are.
            unsafe { libc::madvise(aligned.as_mut_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
    }
    values
}

/// Lends this thread's own scratch space, with stale contents.
/// Lying within one huge page, it spreads evenly over the sets of the L2 cache.
#[inline(always)]
pub(crate) fn with_scratch<R>(len: usize, work: impl FnOnce(&mut [f32]) -> R) -> R {
    const HUGE_PAGE: usize = HUGE_PAGE_BYTES / size_of::<f32>();
    thread_local!(static SCRATCH: Cell<Vec<f32>> = const { Cell::new(Vec::new()) });
    let mut storage = SCRATCH.take();
    if storage.len() < len + HUGE_PAGE {
        storage = large_zeros(len.next_multiple_of(HUGE_PAGE) + HUGE_PAGE);
    }
    let start = storage.as_ptr().align_offset(HUGE_PAGE * size_of::<f32>()).min(HUGE_PAGE);
    let result = work(&mut storage[start..start + len]);
    SCRATCH.set(storage);
    result
}

/// Stops glibc from handing the tensors of each step back to the kernel, only to fault them in again.
/// Call it before starting threads.
pub fn keep_freed_memory() {
    keep_freed_memory_for_each_thread();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes no pointers, and only sets a limit under the allocator's own lock.
    unsafe {
        // Other arenas unmap their heaps whatever the threshold.
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

/// As [`keep_freed_memory`], but threads keep their own arenas. It suits a run on a GPU, whose
/// launching thread must not wait for the loaders at the allocator's lock.
pub fn keep_freed_memory_for_each_thread() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: mallopt takes no pointers, and only sets thresholds under the allocator's own lock.
    unsafe {
        // 32 MiB is the most that glibc accepts.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 30);
    }
}

/// Hands the pool, and whatever else has been freed, back to the system.
pub fn release_freed_memory() {
    crate::buffer::empty_pool();
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: malloc_trim takes no pointers, and touches only free memory under the allocator's lock.
    unsafe {
        libc::malloc_trim(0);
    }
}
