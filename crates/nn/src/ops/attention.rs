//! Multi-head self-attention over sequences that lie end to end, with no padding between them.

use std::ops::Range;
use std::sync::Arc;

use candle_core::{Result, Tensor};
use rayon::prelude::*;
use trainmark_kernels::{Buffer, Matrix, MatrixMut, Product, rows, vectorized};

use super::Dropout;

#[derive(Clone, Debug)]
pub(crate) struct Attention {
    pub heads: usize,
    pub width: usize,
    /// The rows of each sequence.
    pub sequences: Arc<[Range<usize>]>,
    /// Each one's rows of the query and the context, which may be fewer.
    pub queries: Arc<[Range<usize>]>,
    pub dropout: Dropout,
}

/// One head on one sequence: a task of its own.
struct Part {
    rows: Range<usize>,
    queries: Range<usize>,
    columns: Range<usize>,
    dropout: Dropout,
}

impl Part {
    fn of<'a>(&self, values: &'a [f32], width: usize) -> Matrix<'a> {
        Matrix::new(values, width).block(self.rows.clone(), self.columns.clone())
    }

    fn of_queries<'a>(&self, values: &'a [f32], width: usize) -> Matrix<'a> {
        Matrix::new(values, width).block(self.queries.clone(), self.columns.clone())
    }

    fn scores(&self) -> usize {
        self.queries.len() * self.rows.len()
    }
}

fn product(a: Matrix, b: Matrix, result: &mut [f32], columns: usize) {
    Product::new(a, b).on_this_thread().store(MatrixMut::new(result, columns));
}

impl Attention {
    pub fn head_width(&self) -> usize {
        self.width / self.heads
    }

    pub fn scale(&self) -> f64 {
        (self.head_width() as f64).sqrt().recip()
    }

    fn part(&self, index: usize) -> Part {
        let column = index % self.heads * self.head_width();
        Part {
            rows: self.sequences[index / self.heads].clone(),
            queries: self.queries[index / self.heads].clone(),
            columns: column..column + self.head_width(),
            dropout: self.dropout.at(index),
        }
    }

    fn parts(&self) -> Range<usize> {
        0..self.sequences.len() * self.heads
    }

    pub fn plain(&self, [query, key, value]: [&Tensor; 3]) -> Result<Tensor> {
        let attend = |Part { rows, queries, columns, dropout }| {
            let of = |x: &Tensor, rows: &Range<usize>| {
                x.narrow(0, rows.start, rows.len())?
                    .narrow(1, columns.start, columns.len())?
                    .contiguous()
            };
            let scores = (of(query, &queries)?.matmul(&of(key, &rows)?.t()?)? * self.scale())?;
            let weights = scores.broadcast_sub(&scores.max_keepdim(1)?.detach())?.exp()?;
            dropout
                .plain(&weights.broadcast_div(&weights.sum_keepdim(1)?)?)?
                .matmul(&of(value, &rows)?)
        };
        let parts =
            self.parts().map(|index| attend(self.part(index))).collect::<Result<Vec<_>>>()?;
        Tensor::cat(
            &parts
                .chunks(self.heads)
                .map(|heads| Tensor::cat(heads, 1))
                .collect::<Result<Vec<_>>>()?,
            0,
        )?
        .contiguous()
    }

    /// The context, and each part's probabilities before dropout.
    pub fn fused(&self, [query, key, value]: [&[f32]; 3]) -> (Buffer, Buffer) {
        let mut all_probabilities =
            Buffer::stale(self.parts().map(|index| self.part(index).scores()).sum());
        let mut contexts = Buffer::stale(query.len());
        let tasks = self.split(&mut all_probabilities, Part::scores).into_par_iter();
        let tasks = tasks
            .zip(self.split(&mut contexts, |part| part.queries.len() * self.head_width()))
            .enumerate();
        tasks.for_each_init(Vec::new, |scratch, (index, (probabilities, context))| {
            let (part, scale) = (self.part(index), self.scale() as f32);
            let length = part.rows.len();
            product(
                part.of_queries(query, self.width),
                part.of(key, self.width).transposed(),
                probabilities,
                length,
            );
            vectorized(
                #[inline(always)]
                || {
                    for row in probabilities.chunks_exact_mut(length) {
                        let _ = rows::softmax(row, scale);
                    }
                },
            );
            let kept = after_dropout(probabilities, part.dropout, scratch);
            product(
                Matrix::new(kept, length),
                part.of(value, self.width),
                context,
                self.head_width(),
            );
        });
        (self.join_heads(&contexts, &self.queries), all_probabilities)
    }

    /// The gradients of the query, the key and the value.
    pub fn backward(
        &self,
        [query, key, value]: [&[f32]; 3],
        mut probabilities: Buffer,
        d_context: &[f32],
    ) -> [Buffer; 3] {
        let (mut by_part, head_width) =
            ([query, key, value].map(|input| Buffer::stale(input.len())), self.head_width());
        let [d_queries, others @ ..] = by_part.each_mut();
        let d_queries = self.split(d_queries, |part| part.queries.len() * head_width);
        let [d_keys, d_values] =
            others.map(|all| self.split(all, |part| part.rows.len() * head_width));
        let tasks = (self.split(&mut probabilities, Part::scores), d_queries, d_keys, d_values)
            .into_par_iter();
        tasks.enumerate().for_each_init(
            Vec::new,
            |scratch, (index, (probabilities, d_query, d_key, d_value))| {
                let (part, scale) = (self.part(index), self.scale() as f32);
                let (length, d_context, mask) =
                    (part.rows.len(), part.of_queries(d_context, self.width), part.dropout.mask());
                let kept = after_dropout(probabilities, part.dropout, scratch);
                product(Matrix::new(kept, length).transposed(), d_context, d_value, head_width);
                scratch.resize(part.scores(), 0.0);
                product(d_context, part.of(value, self.width).transposed(), scratch, length);
                vectorized(
                    #[inline(always)]
                    || {
                        mask.apply(scratch, 0);
                        for (gradient, probabilities) in
                            scratch.chunks_exact_mut(length).zip(probabilities.chunks_exact(length))
                        {
                            rows::softmax_backward(gradient, probabilities, scale);
                        }
                    },
                );
                let d_scores = Matrix::new(scratch, length);
                product(d_scores, part.of(key, self.width), d_query, head_width);
                product(
                    d_scores.transposed(),
                    part.of_queries(query, self.width),
                    d_key,
                    head_width,
                );
            },
        );
        [(0, &self.queries), (1, &self.sequences), (2, &self.sequences)]
            .map(|(which, rows)| self.join_heads(&by_part[which], rows))
    }

    /// Cuts a buffer into a piece for each part.
    fn split<'a>(
        &self,
        mut rest: &'a mut [f32],
        size: impl Fn(&Part) -> usize,
    ) -> Vec<&'a mut [f32]> {
        self.parts().filter_map(|index| rest.split_off_mut(..size(&self.part(index)))).collect()
    }

    /// From `[sequence][head][row][column]` to `[row][head][column]`.
    fn join_heads(&self, by_part: &[f32], sequences: &[Range<usize>]) -> Buffer {
        let (mut joined, head_width) = (Buffer::stale(by_part.len()), self.head_width());
        let mut rest = &mut joined[..];
        let targets: Vec<_> = sequences
            .iter()
            .filter_map(|rows| rest.split_off_mut(..rows.len() * self.width))
            .collect();
        targets.into_par_iter().zip(sequences).for_each(|(target, rows)| {
            let source = &by_part[rows.start * self.width..];
            for (row, target) in target.chunks_exact_mut(self.width).enumerate() {
                for (head, target) in target.chunks_exact_mut(head_width).enumerate() {
                    target.copy_from_slice(
                        &source[(head * rows.len() + row) * head_width..][..head_width],
                    );
                }
            }
        });
        joined
    }
}

fn after_dropout<'a>(
    probabilities: &'a [f32],
    dropout: Dropout,
    scratch: &'a mut Vec<f32>,
) -> &'a [f32] {
    let mask = dropout.mask();
    if mask.is_off() {
        return probabilities;
    }
    probabilities.clone_into(scratch);
    vectorized(
        #[inline(always)]
        || mask.apply(scratch, 0),
    );
    scratch
}
