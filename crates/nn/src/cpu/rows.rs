//! Ops that move whole rows.

use rayon::prelude::*;
use trainmark_kernels::rows::maximum;
use trainmark_kernels::vector::{add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, vectorized};

use super::elementwise::filled;
use super::weights::{Cpu, Value};
use crate::ops::TableRows;

/// The rows to take from one matrix. `None` gives a row of zeros.
struct Selection<'a> {
    matrix: &'a [f32],
    rows: &'a [Option<usize>],
}

/// Adds up the selections, which have equally many rows.
fn sum_of_rows(selections: &[Selection], width: usize) -> Buffer {
    let mut sums = Buffer::uninit(selections[0].rows.len() * width);
    let rows = sums.par_chunks_exact_mut(width).enumerate();
    rows.with_min_len(rows_per_task(width)).for_each(|(index, sum)| {
        let mut terms = selections.iter().filter_map(|selection| {
            let row = selection.rows[index]?;
            Some(&selection.matrix[row * width..][..width])
        });
        match terms.next() {
            Some(first) => sum.copy_from_slice(first),
            None => sum.fill(0.0),
        }
        for term in terms {
            add_scaled(sum, 1.0, term);
        }
    });
    sums
}

/// The backward pass of taking rows: adds each row of `dy` to the row that it came from.
fn scatter_add(matrix: &mut [f32], width: usize, rows: &[Option<usize>], dy: &[f32]) {
    vectorized(
        #[inline(always)]
        || {
            for (dy, row) in dy.chunks_exact(width).zip(rows) {
                if let Some(row) = row {
                    add_scaled(&mut matrix[row * width..], 1.0, dy);
                }
            }
        },
    );
}

pub(super) fn gather(cpu: &Cpu, tables: Vec<TableRows>) -> Value {
    let width = tables[0].lookup.width;
    let params: Vec<_> = tables.iter().map(|table| table.lookup.table).collect();
    let selections: Vec<_> = tables
        .iter()
        .map(|table| Selection { matrix: cpu.weights.of(table.lookup.table), rows: &table.rows })
        .collect();
    let y = Value::constant(sum_of_rows(&selections, width), (tables[0].rows.len(), width));
    y.recorded(&[], &params.clone(), move |pass, dy| {
        let mut gradients = pass.form.gradients();
        gradients.of_each(&params).into_par_iter().zip(&tables).for_each(|(gradient, table)| {
            if let Some(gradient) = gradient {
                scatter_add(gradient, width, &table.rows, &dy);
            }
        });
        Ok(())
    })
}

pub(crate) fn take_rows(x: &Value, rows: Vec<Option<usize>>) -> Value {
    let width = x.width();
    let input_len = x.array.len();
    let taken = sum_of_rows(&[Selection { matrix: &x.array, rows: &rows }], width);
    Value::constant(taken, (rows.len(), width)).recorded(&[x], &[], move |pass, dy| {
        let mut dx = filled(input_len, |_, zeros| zeros.fill(0.0));
        scatter_add(&mut dx, width, &rows, &dy);
        pass.add(0, dx)
    })
}

pub(crate) fn concat_rows(top: &Value, bottom: &Value) -> Value {
    let mut both = Buffer::uninit(top.array.len() + bottom.array.len());
    let (top_part, bottom_part) = both.split_at_mut(top.array.len());
    top_part.copy_from_slice(&top.array);
    bottom_part.copy_from_slice(&bottom.array);
    Value::constant(both, (top.rows() + bottom.rows(), top.width()))
}

pub(crate) fn argmax(x: &Value) -> Vec<u32> {
    let first_largest = |row: &[f32]| {
        let largest = maximum(row);
        row.iter().position(|&value| value == largest).unwrap_or(0) as u32
    };
    let rows = x.array.par_chunks_exact(x.width());
    rows.with_min_len(rows_per_task(x.width())).map(first_largest).collect()
}
