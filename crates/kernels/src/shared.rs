//! A result that several threads write at once, each to its own elements.

use std::marker::PhantomData;
use std::ops::Range;

use crate::simd::prefetch;

/// An exclusive borrow of a slice that tasks can copy. Rectangles of a matrix and stacks of a
/// volume interleave in memory, so `split_at_mut` cannot hand them out.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    start: *mut f32,
    len: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for an exclusive borrow, and reaching the floats takes `slice`, which is unsafe.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    pub fn new(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), borrow: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Asks for the cache line of an element, which may lie outside the slice.
    #[inline(always)]
    pub fn prefetch(self, index: usize) {
        prefetch(self.start.wrapping_add(index));
    }

    /// # Safety
    /// Nothing else may use these elements while the returned slice lives.
    #[inline(always)]
    pub unsafe fn slice(self, range: Range<usize>) -> &'a mut [f32] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds by the assertion, and exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}
