//! The layout of transformed filters, outputs and their gradients.

use std::ops::Range;

use super::POINTS;

/// The layout of one matrix for each point, as `[panel][point][row][column in panel]`.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    rows: usize,
    /// The columns of a panel: one or two vectors, and so a power of two.
    pub width: usize,
    pub count: usize,
}

impl Panels {
    pub fn new(rows: usize, columns: usize, lanes: usize) -> Self {
        let width = if columns.is_multiple_of(2 * lanes) { 2 * lanes } else { lanes };
        Self { rows, width, count: columns / width }
    }

    /// The distance between points. It is an odd number of rows, so that they share no cache sets.
    #[inline(always)]
    pub fn point_stride(self) -> usize {
        (self.rows | 1) * self.width
    }

    #[inline(always)]
    pub fn panel_len(self) -> usize {
        POINTS * self.point_stride()
    }

    pub fn len(self) -> usize {
        self.count * self.panel_len()
    }

    /// Where one panel of one point's matrix lies.
    #[inline(always)]
    pub fn range(self, panel: usize, point: usize) -> Range<usize> {
        let start = panel * self.panel_len() + point * self.point_stride();
        start..start + self.rows * self.width
    }

    /// Where an element of the first point's matrix lies.
    #[inline(always)]
    pub fn offset(self, row: usize, column: usize) -> usize {
        // A shift and a mask, since a division would take longer than the transform beside it.
        let panel = column >> self.width.trailing_zeros();
        let column_in_panel = column & (self.width - 1);
        panel * self.panel_len() + row * self.width + column_in_panel
    }
}
