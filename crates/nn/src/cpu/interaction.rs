//! The dot products between a sample's dense input and its rows of the sparse tables.

use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::interaction::{dot_pairs, dot_pairs_backward};
use trainmark_kernels::vector::{add_scaled, rows_per_task};

use super::tables::{RowGradients, fetch_rows};
use super::weights::{Cpu, Value};
use crate::Result;
use crate::ops::DotInteraction;
use crate::sharded::SplitLookups;

struct Forward {
    output: Buffer,
    /// Each sample's dense input and rows, as `[sample, 1 + table, width]`.
    vectors: Buffer,
}

pub(super) fn dot_interaction(
    cpu: &Cpu,
    layer: &DotInteraction,
    dense: &Value,
    rows: Vec<u32>,
) -> Result<Value> {
    let mut tables: Vec<_> = layer.tables.iter().map(|&table| cpu.weights.of(table)).collect();
    let mut global_requests = Vec::new();
    let Forward { output, mut vectors } = if layer.are_split.contains(&true) {
        let SplitLookups { requests, local_rows } = SplitLookups::new(&rows, &layer.are_split);
        let by_rank = cpu.ranks.all_gather(&requests)?;
        let fetched = fetch_rows(&cpu.ranks, cpu.weights.sparse(), layer, &by_rank)?;
        global_requests = by_rank.concat();
        for (table, &is_split) in tables.iter_mut().zip(&layer.are_split) {
            if is_split {
                *table = &fetched;
            }
        }
        forward(layer, &dense.array, &tables, &local_rows)
    } else {
        forward(layer, &dense.array, &tables, &rows)
    };
    let output = Value::constant(output, (dense.rows(), layer.outputs()));
    let saved_layer = layer.clone();
    Ok(output.recorded(&[dense], &layer.tables, move |pass, dy| {
        let layer = saved_layer;
        let d_dense = backward(&layer, &mut vectors, &dy);
        if !layer.is_frozen() {
            let of_rows = RowGradients { layer, rows, global_requests, gradients: vectors };
            pass.form.gradients().add_sparse(of_rows);
        }
        pass.add(0, d_dense)
    }))
}

/// A sample costs about this many passes over one element.
fn sample_cost(layer: &DotInteraction) -> usize {
    layer.vectors() * layer.width * layer.tables.len() / 2
}

fn forward(layer: &DotInteraction, dense: &[f32], tables: &[&[f32]], rows: &[u32]) -> Forward {
    let width = layer.width;
    let samples = dense.len() / width;
    let mut vectors = Buffer::uninit(samples * layer.vectors() * width);
    let mut output = Buffer::uninit(samples * layer.outputs());
    let per_sample = (
        vectors.par_chunks_exact_mut(layer.vectors() * width),
        output.par_chunks_exact_mut(layer.outputs()),
        dense.par_chunks_exact(width),
        rows.par_chunks_exact(tables.len()),
    );
    let tasks = per_sample.into_par_iter().with_min_len(rows_per_task(sample_cost(layer)));
    tasks.for_each(|(vectors, output, dense, rows)| {
        vectors[..width].copy_from_slice(dense);
        let lookups = tables.iter().zip(rows);
        for (vector, (table, &row)) in vectors[width..].chunks_exact_mut(width).zip(lookups) {
            vector.copy_from_slice(&table[row as usize * width..][..width]);
        }
        output[..width].copy_from_slice(dense);
        dot_pairs(&mut output[width..], vectors, width);
    });
    Forward { output, vectors }
}

/// Replaces each vector by its gradient, and returns the gradient of the dense input.
fn backward(layer: &DotInteraction, vectors: &mut [f32], dy: &[f32]) -> Buffer {
    let width = layer.width;
    let sample_len = layer.vectors() * width;
    let mut d_dense = Buffer::uninit(vectors.len() / layer.vectors());
    let per_sample = (
        vectors.par_chunks_exact_mut(sample_len),
        d_dense.par_chunks_exact_mut(width),
        dy.par_chunks_exact(layer.outputs()),
    );
    let tasks = per_sample.into_par_iter().with_min_len(rows_per_task(sample_cost(layer)));
    tasks.for_each_init(
        || Buffer::uninit(sample_len),
        |saved_vectors, (gradients, d_dense, dy)| {
            saved_vectors.copy_from_slice(gradients);
            dot_pairs_backward(gradients, &dy[width..], saved_vectors, width);
            // The dense input is both copied to the output and the first of the vectors.
            d_dense.copy_from_slice(&dy[..width]);
            add_scaled(d_dense, 1.0, &gradients[..width]);
        },
    );
    d_dense
}
