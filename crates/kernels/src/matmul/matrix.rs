//! Views of slices as matrices.

use std::ops::Range;

use crate::shared::Shared;
use crate::simd::prefetch;

/// A matrix to read, which is row-major or column-major: one of its two strides is always 1.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(crate) values: &'a [f32],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) row_stride: usize,
    pub(crate) column_stride: usize,
}

impl<'a> Matrix<'a> {
    /// A row-major matrix.
    pub fn new(values: &'a [f32], columns: usize) -> Self {
        let len = values.len();
        assert!(len.is_multiple_of(columns), "{len} values in rows of {columns}");
        Self { values, rows: len / columns, columns, row_stride: columns, column_stride: 1 }
    }

    /// The transpose, as a view of the same values.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self {
            values: self.values,
            rows: self.columns,
            columns: self.rows,
            row_stride: self.column_stride,
            column_stride: self.row_stride,
        }
    }

    /// The elements in these rows and columns.
    #[must_use]
    #[inline]
    pub fn block(self, rows: Range<usize>, columns: Range<usize>) -> Self {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = rows.start * self.row_stride + columns.start * self.column_stride;
        Self { values: &self.values[start..], rows: rows.len(), columns: columns.len(), ..self }
    }

    pub(super) fn is_row_major(self) -> bool {
        self.column_stride == 1
    }

    /// Whether its lines lie so close that copying them together would gain nothing.
    #[inline(always)]
    pub(super) fn is_compact(self) -> bool {
        if self.is_row_major() { self.row_stride < 512 } else { self.column_stride <= 128 }
    }

    /// Asks for the cache line of an element, which may lie outside the matrix.
    #[inline(always)]
    pub(super) fn prefetch(self, row: usize, column: usize) {
        let offset = row * self.row_stride + column * self.column_stride;
        prefetch(self.values.as_ptr().wrapping_add(offset));
    }

    /// A row of a row-major matrix.
    #[inline(always)]
    pub(super) fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.row_stride..][..self.columns]
    }

    /// A row of a row-major matrix, or `None` beyond the last.
    #[inline(always)]
    pub(super) fn get_row(self, row: usize) -> Option<&'a [f32]> {
        if row < self.rows { Some(self.row(row)) } else { None }
    }
}

/// A row-major matrix to write to.
pub struct MatrixMut<'a> {
    values: &'a mut [f32],
    pub(super) rows: usize,
    pub(super) columns: usize,
}

impl<'a> MatrixMut<'a> {
    /// A matrix whose rows follow one another in `values`.
    pub fn new(values: &'a mut [f32], columns: usize) -> Self {
        let rows = Matrix::new(values, columns).rows;
        Self { values, rows, columns }
    }

    pub(super) fn share(self) -> SharedMatrix<'a> {
        SharedMatrix { values: Shared::new(self.values), columns: self.columns }
    }
}

/// A matrix of which several threads each write their own rectangle.
#[derive(Clone, Copy)]
pub(super) struct SharedMatrix<'a> {
    values: Shared<'a>,
    columns: usize,
}

impl<'a> SharedMatrix<'a> {
    /// Asks for the cache line of an element, which may lie outside the matrix.
    #[inline(always)]
    pub fn prefetch(self, row: usize, column: usize) {
        self.values.prefetch(row * self.columns + column);
    }

    /// # Safety
    /// Nothing else may use these elements while the returned slice lives.
    #[inline(always)]
    pub unsafe fn row(self, row: usize, columns: Range<usize>) -> &'a mut [f32] {
        let start = row * self.columns;
        // SAFETY: the caller's promise.
        unsafe { self.values.slice(start + columns.start..start + columns.end) }
    }
}
