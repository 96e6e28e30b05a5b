//! Views of slices as matrices.

use std::marker::PhantomData;
use std::ops::Range;

use crate::simd::prefetch;

/// One of its two strides is always 1.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(super) values: &'a [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    pub(super) row_stride: usize,
    pub(super) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// A row-major matrix.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        assert!(
            values.len().is_multiple_of(columns),
            "{} values in rows of {columns}",
            values.len()
        );
        Self {
            values,
            rows: values.len() / columns,
            columns,
            row_stride: columns,
            column_stride: 1,
        }
    }

    #[must_use]
    pub fn transposed(self) -> Self {
        let Self { values, rows, columns, row_stride, column_stride } = self;
        Self {
            values,
            rows: columns,
            columns: rows,
            row_stride: column_stride,
            column_stride: row_stride,
        }
    }

    #[must_use]
    #[inline]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let values =
            &self.values[rows.start * self.row_stride + columns.start * self.column_stride..];
        Self { values, rows: rows.len(), columns: columns.len(), ..self }
    }

    pub(super) fn is_row_major(self) -> bool {
        self.column_stride == 1
    }

    /// Whether its lines lie so close that copying them together would gain nothing.
    #[inline(always)]
    pub(super) fn is_read_in_place(self) -> bool {
        if self.is_row_major() { self.row_stride < 512 } else { self.column_stride <= 128 }
    }

    /// Of a row-major matrix. The element may lie outside it.
    #[inline(always)]
    pub(super) fn prefetch(self, row: usize, column: usize) {
        prefetch(self.values.as_ptr().wrapping_add(row * self.row_stride + column));
    }

    /// Of a row-major matrix.
    #[inline(always)]
    pub(super) fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.row_stride..][..self.columns]
    }
}

/// A row-major matrix to write to.
pub struct MatrixMut<'a> {
    values: &'a mut [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
    row_stride: usize,
}

impl<'a> MatrixMut<'a> {
    pub fn new(values: &'a mut [f32], columns: usize) -> Self {
        Self { rows: Matrix::new(values, columns).rows, values, columns, row_stride: columns }
    }

    pub(super) fn share(self) -> Shared<'a> {
        Shared {
            start: self.values.as_mut_ptr(),
            len: self.values.len(),
            row_stride: self.row_stride,
            borrow: PhantomData,
        }
    }
}

/// A matrix of which several threads each write their own rectangle.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a> {
    start: *mut f32,
    len: usize,
    row_stride: usize,
    borrow: PhantomData<&'a mut [f32]>,
}

// SAFETY: it stands for an exclusive borrow, and reaching the floats takes `row`, which is unsafe.
unsafe impl Sync for Shared<'_> {}

impl<'a> Shared<'a> {
    /// As one long row.
    pub fn flat(values: &'a mut [f32]) -> Self {
        Self { start: values.as_mut_ptr(), len: values.len(), row_stride: 0, borrow: PhantomData }
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn prefetch(self, row: usize, column: usize) {
        prefetch(self.start.wrapping_add(row * self.row_stride + column));
    }

    /// # Safety
    /// Nothing else may use these elements while the slice lives.
    #[inline(always)]
    pub unsafe fn row(self, row: usize, columns: Range<usize>) -> &'a mut [f32] {
        let offset = row * self.row_stride + columns.start;
        assert!(offset + columns.len() <= self.len);
        // SAFETY: the range is in bounds by the assertion, and exclusive by the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(offset), columns.len()) }
    }
}
