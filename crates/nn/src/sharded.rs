//! How several ranks hold the sparse tables.
//!
//! Every rank has a copy of each small table, whose gradient is summed like a dense one. A large
//! table is split by columns: a rank holds its share of the columns of every row. So memory and
//! work are even whatever rows are busy, and the size of each message follows from the batch's.

use std::ops::Range;

use rayon::prelude::*;
use trainmark_kernels::vector::{TASK_ELEMENTS, rows_per_task};

use crate::layout::Spec;
use crate::{Ranks, Result, Seed};

/// Up to this size, summing a table's whole gradient costs less than exchanging a batch's rows.
const MAX_COPIED_ROWS: usize = 8192;

/// The most floats in one message while a table is put together for saving.
const GATHER_ELEMENTS: usize = 1 << 24;

/// Whether these ranks split a table of so many rows.
pub(crate) fn is_split(rows: usize, ranks: &Ranks) -> bool {
    ranks.count() > 1 && rows > MAX_COPIED_ROWS
}

/// The columns that this rank holds of a table with so many rows and columns.
pub(crate) fn own_columns(rows: usize, width: usize, ranks: &Ranks) -> Range<usize> {
    if is_split(rows, ranks) { ranks.share(width) } else { 0..width }
}

/// A batch's lookups, as the ranks need them. Each split table gets a row for each sample.
pub(crate) struct SplitLookups {
    /// `[sample, split table]`: the rows that are asked of all ranks.
    pub requests: Vec<u32>,
    /// `[sample, table]`: a row of a copied table, or the place of a request.
    pub local_rows: Vec<u32>,
}

impl SplitLookups {
    /// `rows` is `[sample, table]`, and `are_split` has a flag for each table.
    pub fn new(rows: &[u32], are_split: &[bool]) -> Self {
        let mut requests = Vec::with_capacity(rows.len());
        let mut local_rows = rows.to_vec();
        for sample in local_rows.chunks_exact_mut(are_split.len().max(1)) {
            for (row, &is_split) in sample.iter_mut().zip(are_split) {
                if is_split {
                    requests.push(*row);
                    *row = (requests.len() - 1) as u32;
                }
            }
        }
        Self { requests, local_rows }
    }
}

/// How many floats each rank holds of so many rows.
pub(crate) fn floats_by_owner(rows: usize, width: usize, ranks: &Ranks) -> Vec<usize> {
    (0..ranks.count()).map(|rank| rows * ranks.share_of(rank, width).len()).collect()
}

/// Makes whole rows from each rank's columns of them, which lie one after another in `parts`.
pub(crate) fn join_columns(parts: &[f32], width: usize, ranks: &Ranks) -> Vec<f32> {
    let row_count = parts.len() / width;
    let mut rows = vec![0.0; parts.len()];
    for rank in 0..ranks.count() {
        let columns = ranks.share_of(rank, width);
        let part = &parts[row_count * columns.start..];
        for (index, row) in rows.chunks_exact_mut(width).enumerate() {
            row[columns.clone()].copy_from_slice(&part[index * columns.len()..][..columns.len()]);
        }
    }
    rows
}

/// The reverse of [`join_columns`].
pub(crate) fn split_columns(rows: &[&[f32]], width: usize, ranks: &Ranks) -> Vec<f32> {
    let mut parts = Vec::with_capacity(rows.len() * width);
    for rank in 0..ranks.count() {
        let columns = ranks.share_of(rank, width);
        for row in rows {
            parts.extend_from_slice(&row[columns.clone()]);
        }
    }
    parts
}

/// Gives this rank's columns the values that they would have in a table that is not split.
///
/// `values` holds those columns from row number `first_row` on.
pub(crate) fn initialise(
    ranks: &Ranks,
    values: &mut [f32],
    first_row: usize,
    spec: &Spec,
    model_seed: Seed,
) {
    let seed = spec.seed(model_seed);
    let width = spec.shape[1];
    let columns = own_columns(spec.shape[0], width, ranks);
    if columns.is_empty() {
        return;
    }
    let task_rows = rows_per_task(width);
    values.par_chunks_mut(task_rows * columns.len()).enumerate().for_each(|(task, rows)| {
        // The whole table is drawn in chunks. This task draws each chunk that it has a value in.
        let mut chunk = vec![0.0; TASK_ELEMENTS];
        let mut drawn_chunk = None;
        for (index, row) in rows.chunks_exact_mut(columns.len()).enumerate() {
            let row_in_table = first_row + task * task_rows + index;
            for (value, column) in row.iter_mut().zip(columns.clone()) {
                let element = row_in_table * width + column;
                let chunk_index = element / TASK_ELEMENTS;
                if drawn_chunk != Some(chunk_index) {
                    spec.init.fill_chunk(&mut chunk, chunk_index, seed);
                    drawn_chunk = Some(chunk_index);
                }
                *value = chunk[element % TASK_ELEMENTS];
            }
        }
    });
}

/// Returns a whole split table on the first rank, and nothing on the others.
pub(crate) fn gather_on_first_rank(ranks: &Ranks, own: &[f32], spec: &Spec) -> Result<Vec<f32>> {
    let rows = spec.shape[0];
    let width = spec.shape[1];
    let own_width = ranks.share(width).len();
    let piece_rows = GATHER_ELEMENTS.div_ceil(width);
    let mut whole = Vec::new();
    for start in (0..rows).step_by(piece_rows) {
        let piece = &own[start * own_width..rows.min(start + piece_rows) * own_width];
        let mut lengths = vec![0; ranks.count()];
        lengths[0] = piece.len();
        whole.extend(join_columns(&ranks.all_to_all(piece, &lengths)?, width, ranks));
    }
    Ok(whole)
}

#[test]
fn a_split_tables_lookups_become_requests() {
    let lookups = SplitLookups::new(&[70, 1, 80, 71, 2, 81], &[true, false, true]);
    assert_eq!(lookups.requests, [70, 80, 71, 81]);
    assert_eq!(lookups.local_rows, [0, 1, 1, 2, 2, 3]);
}
