//! Tables whose rows are dealt out to the ranks in turn, so that large and busy ones spread evenly.
//!
//! A rank asks the owners for the distinct rows of its batch, and later sends them those rows' gradients.

use rayon::prelude::*;
use trainmark_kernels::vector::{TASK_ELEMENTS, add_scaled, rows_per_task};

use super::Param;
use super::flat::RowGradients;
use super::layout::Spec;
use crate::{Ranks, Result, Seed};

/// Of one message while a table is put together for saving.
const GATHER_ELEMENTS: usize = 1 << 24;

/// Each table starts its round at another rank, since the first rows are the busiest.
fn owner(table: Param, row: usize, ranks: usize) -> usize {
    (row + table.index) % ranks
}

fn first_row(table: Param, rank: usize, ranks: usize) -> usize {
    (rank + ranks - owner(table, 0, ranks)) % ranks
}

/// The distinct rows that a batch looks up, by their owners.
pub(crate) struct Lookups {
    /// Where each lies in its owner's buffer.
    pub offsets: Vec<usize>,
    /// How many each rank owns.
    pub counts: Vec<usize>,
    /// For each `[sample, table]`, which of them it is.
    pub slots: Vec<u32>,
}

impl Lookups {
    pub fn new(tables: &[Param], width: usize, rows: &[u32], ranks: usize) -> Self {
        let place = |(lookup, (&row, &table)): (usize, (&u32, &Param))| {
            (
                owner(table, row as usize, ranks),
                table.range().start + row as usize / ranks * width,
                lookup,
            )
        };
        let mut order: Vec<_> =
            rows.iter().zip(tables.iter().cycle()).enumerate().map(place).collect();
        order.par_sort_unstable();
        let mut lookups =
            Self { offsets: Vec::new(), counts: vec![0; ranks], slots: vec![0; rows.len()] };
        for same_row in order.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            same_row
                .iter()
                .for_each(|&(.., lookup)| lookups.slots[lookup] = lookups.offsets.len() as u32);
            lookups.counts[same_row[0].0] += 1;
            lookups.offsets.push(same_row[0].1);
        }
        lookups
    }
}

pub(crate) fn in_elements(rows: &[usize], width: usize) -> Vec<usize> {
    rows.iter().map(|count| count * width).collect()
}

/// One table of the rows that the batch needs, and the batch's rows in that table.
pub(crate) fn fetch(
    ranks: &Ranks,
    own: &[f32],
    tables: &[Param],
    width: usize,
    rows: &[u32],
) -> Result<(Vec<f32>, Vec<u32>)> {
    let Lookups { offsets, counts, slots } = Lookups::new(tables, width, rows, ranks.count());
    let (asked, counts) = ranks.exchange(&offsets, &counts)?;
    let mut answers = vec![0.0; asked.len() * width];
    (answers.par_chunks_mut(width).zip(asked).with_min_len(rows_per_task(width)))
        .for_each(|(answer, offset)| answer.copy_from_slice(&own[offset..][..width]));
    Ok((ranks.exchange(&answers, &in_elements(&counts, width))?.0, slots))
}

/// One step of SGD on the rows that this rank owns, with every rank's gradients.
pub(crate) fn descend(
    ranks: &Ranks,
    own: &mut [f32],
    batch: &RowGradients,
    rate: f32,
) -> Result<()> {
    let (width, tables) = (batch.width, batch.tables.len());
    let Lookups { offsets, counts, slots } =
        Lookups::new(&batch.tables, width, &batch.rows, ranks.count());
    let mut sums = vec![0.0; offsets.len() * width];
    for (lookup, slot) in slots.into_iter().enumerate() {
        add_scaled(
            &mut sums[slot as usize * width..],
            1.0,
            batch.gradient(lookup / tables, lookup % tables),
        );
    }
    let (offsets, _) = ranks.exchange(&offsets, &counts)?;
    let (sums, _) = ranks.exchange(&sums, &in_elements(&counts, width))?;
    offsets
        .into_iter()
        .zip(sums.chunks_exact(width))
        .for_each(|(offset, sum)| add_scaled(&mut own[offset..], -rate, sum));
    Ok(())
}

/// Gives this rank's rows, from its `start`-th on, the values that they have in a table that is not sharded.
pub(crate) fn initialise(ranks: &Ranks, own: &mut [f32], start: usize, spec: &Spec, seed: Seed) {
    let (width, first) = (spec.shape[1], first_row(spec.param, ranks.index(), ranks.count()));
    own.par_chunks_mut(rows_per_task(width) * width).enumerate().for_each(|(task, rows)| {
        let (mut chunk, mut drawn) = (vec![0.0; TASK_ELEMENTS], None);
        for (row, values) in
            (start + task * rows_per_task(width)..).zip(rows.chunks_exact_mut(width))
        {
            for (element, value) in ((first + row * ranks.count()) * width..).zip(values) {
                let index = element / TASK_ELEMENTS;
                if drawn.replace(index) != Some(index) {
                    spec.init.fill_chunk(&mut chunk, index, seed);
                }
                *value = chunk[element % TASK_ELEMENTS];
            }
        }
    });
}

/// The whole table on the first rank, and nothing on the others.
pub(super) fn assemble(ranks: &Ranks, own: &[f32], spec: &Spec) -> Result<Vec<f32>> {
    let (width, count) = (spec.shape[1], ranks.count());
    let (mut whole, piece_rows) = (Vec::new(), GATHER_ELEMENTS.div_ceil(count * width));
    for piece in own.chunks(piece_rows * width) {
        let lengths =
            Vec::from_iter((0..count).map(|rank| if rank == 0 { piece.len() } else { 0 }));
        let (pieces, _) = ranks.exchange(piece, &lengths)?;
        for row in 0..pieces.len() / width {
            whole.extend_from_slice(
                &pieces[owner(spec.param, row, count) * piece.len() + row / count * width..]
                    [..width],
            );
        }
    }
    whole.truncate(spec.shape[0] * width);
    Ok(whole)
}
