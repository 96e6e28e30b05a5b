//! Sparse tables whose rows are dealt out to the ranks in turn, so that large tables and busy rows
//! spread evenly.
//!
//! A rank asks the owners for the distinct rows of its batch, and later sends them the gradients of
//! those rows.

use rayon::prelude::*;
use trainmark_kernels::vector::{TASK_ELEMENTS, rows_per_task};

use crate::layout::Spec;
use crate::{Param, Ranks, Result, Seed};

/// The most floats in one message while a table is put together for saving.
const GATHER_ELEMENTS: usize = 1 << 24;

/// Each table starts dealing at another rank, since the first rows are the busiest.
fn owner(table: Param, row: usize, ranks: usize) -> usize {
    (row + table.index) % ranks
}

fn first_row_of(rank: usize, table: Param, ranks: usize) -> usize {
    (rank + ranks - owner(table, 0, ranks)) % ranks
}

/// The distinct rows that a batch looks up, sorted by their owners.
pub(crate) struct DistinctRows {
    /// Where each lies in its owner's buffer.
    pub offsets: Vec<usize>,
    /// How many of them each rank owns.
    pub counts: Vec<usize>,
    /// For each `[sample, table]` of the batch, which of the distinct rows it is.
    pub indices: Vec<u32>,
}

impl DistinctRows {
    /// `rows` is `[sample, table]`.
    pub fn new(tables: &[Param], width: usize, rows: &[u32], ranks: usize) -> Self {
        let of_tables: Vec<_> = (0..tables.len())
            .into_par_iter()
            .map(|table| sorted_lookups(rows, tables.len(), table))
            .collect();
        let row_of = |key: u64| (key >> 32) as usize;
        let same_row = |a: &u64, b: &u64| row_of(*a) == row_of(*b);

        let mut counts = vec![0; ranks];
        for (keys, &table) in of_tables.iter().zip(tables) {
            for group in keys.chunk_by(same_row) {
                counts[owner(table, row_of(group[0]), ranks)] += 1;
            }
        }
        // The place of the next distinct row of each owner.
        let mut places = Vec::new();
        let mut total = 0;
        for count in &counts {
            places.push(total);
            total += count;
        }

        let mut offsets = vec![0; total];
        let mut indices = vec![0; rows.len()];
        for (keys, &table) in of_tables.iter().zip(tables) {
            for group in keys.chunk_by(same_row) {
                let row = row_of(group[0]);
                let place = &mut places[owner(table, row, ranks)];
                offsets[*place] = table.range().start + row / ranks * width;
                for &key in group {
                    indices[key as u32 as usize] = *place as u32;
                }
                *place += 1;
            }
        }
        Self { offsets, counts, indices }
    }
}

/// The lookups in one table. Each has its row in the high half, and its place in `rows` in the low.
fn sorted_lookups(rows: &[u32], tables: usize, table: usize) -> Vec<u64> {
    let places = (table..rows.len()).step_by(tables);
    let mut keys: Vec<_> =
        places.map(|place| u64::from(rows[place]) << 32 | place as u64).collect();
    keys.sort_unstable();
    keys
}

/// From counts of rows to counts of floats.
pub(crate) fn in_elements(row_counts: &[usize], width: usize) -> Vec<usize> {
    row_counts.iter().map(|count| count * width).collect()
}

/// Gives this rank's rows the values that they would have in a table that is not sharded.
///
/// `values` holds the rank's own rows from number `skipped_rows` on.
pub(crate) fn initialise(
    ranks: &Ranks,
    values: &mut [f32],
    skipped_rows: usize,
    spec: &Spec,
    model_seed: Seed,
) {
    let seed = spec.seed(model_seed);
    let width = spec.shape[1];
    let first_row = first_row_of(ranks.index(), spec.param, ranks.count());
    let task_rows = rows_per_task(width);
    values.par_chunks_mut(task_rows * width).enumerate().for_each(|(task, rows)| {
        // The whole table is drawn in chunks. This task draws each chunk that it has a row in.
        let mut chunk = vec![0.0; TASK_ELEMENTS];
        let mut drawn_chunk = None;
        for (index, row) in rows.chunks_exact_mut(width).enumerate() {
            let own_row = skipped_rows + task * task_rows + index;
            let row_in_table = first_row + own_row * ranks.count();
            for (column, value) in row.iter_mut().enumerate() {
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

/// Returns the whole table on the first rank, and nothing on the others.
pub(crate) fn gather_on_first_rank(ranks: &Ranks, own: &[f32], spec: &Spec) -> Result<Vec<f32>> {
    let width = spec.shape[1];
    let count = ranks.count();
    let piece_rows = GATHER_ELEMENTS.div_ceil(count * width);
    let mut whole = Vec::new();
    for piece in own.chunks(piece_rows * width) {
        let mut lengths = vec![0; count];
        lengths[0] = piece.len();
        let pieces = ranks.all_to_all(piece, &lengths)?.values;
        for row in 0..pieces.len() / width {
            let start = owner(spec.param, row, count) * piece.len() + row / count * width;
            whole.extend_from_slice(&pieces[start..start + width]);
        }
    }
    // Every rank holds equally many rows, so the last of some are padding.
    whole.truncate(spec.shape[0] * width);
    Ok(whole)
}
