//! Attention, with one task for each head of each sequence.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;
use trainmark_kernels::vector::add_scaled;
use trainmark_kernels::{Arithmetic, Buffer, Matrix, MatrixMut, Product, rows, vectorized};

use super::weights::Value;
use crate::ops::{AttentionCall, Dropout, HeadPart};

/// One call with its inputs, which both passes read.
struct Inputs {
    call: AttentionCall,
    arithmetic: Arithmetic,
    parts: Vec<HeadPart>,
    query: Arc<Buffer>,
    key: Arc<Buffer>,
    value: Arc<Buffer>,
}

/// Where one task writes its gradients, each as `[row, head width]`.
struct PartGradients<'a> {
    query: &'a mut [f32],
    key: &'a mut [f32],
    value: &'a mut [f32],
    /// Whether `key` and `value` already hold the sums of other blocks of queries.
    has_sums: bool,
}

/// One thread's working memory.
#[derive(Default)]
struct Scratch {
    /// Those of one block, if none are kept.
    probabilities: Vec<f32>,
    /// As large as the probabilities: a copy after dropout, or their gradient.
    scores: Vec<f32>,
}

pub(super) fn attention(
    call: AttentionCall,
    arithmetic: Arithmetic,
    query: &Value,
    key: &Value,
    value: &Value,
) -> Value {
    let inputs = Inputs {
        parts: call.parts(),
        call,
        arithmetic,
        query: Arc::clone(&query.array),
        key: Arc::clone(&key.array),
        value: Arc::clone(&value.array),
    };
    let mut kept = Buffer::uninit(inputs.parts.iter().map(|part| inputs.kept_len(part)).sum());
    let context = inputs.forward(&mut kept);
    let output = Value::constant(context, &query.shape);
    output.recorded(&[query, key, value], &[], move |pass, d_context| {
        let gradients = inputs.backward(&mut kept, &d_context);
        for (input, gradient) in gradients.into_iter().enumerate() {
            pass.add(input, gradient)?;
        }
        Ok(())
    })
}

/// Stores a product in `result`, or adds it to the sums there.
fn store_or_add(product: Product, result: MatrixMut, has_sums: bool) {
    if has_sums {
        product.add_to(result);
    } else {
        product.store(result);
    }
}

impl Inputs {
    /// The tasks already fill the threads, so each product stays on its own.
    fn product<'a>(&self, a: Matrix<'a>, b: Matrix<'a>) -> Product<'a> {
        Product::new(a, b).using(self.arithmetic).on_this_thread()
    }

    /// How many of a part's probabilities are kept for the backward pass.
    fn kept_len(&self, part: &HeadPart) -> usize {
        if self.call.block_queries.is_some() { 0 } else { part.score_count() }
    }

    fn blocks_of(&self, part: &HeadPart, size: usize) -> Vec<HeadPart> {
        let blocks = self.call.blocks(&part.query_rows, &part.key_rows, size);
        blocks.into_iter().map(|block| part.narrowed_to(block)).collect()
    }

    /// A part's block of a matrix that is shaped like the query.
    fn query_block<'a>(&self, part: &HeadPart, matrix: &'a [f32]) -> Matrix<'a> {
        let width = self.call.heads * self.call.head_width;
        Matrix::new(matrix, width).block(part.query_rows.clone(), part.query_columns.clone())
    }

    /// A part's block of the key or the value.
    fn key_block<'a>(&self, part: &HeadPart, matrix: &'a [f32]) -> Matrix<'a> {
        let width = self.call.heads / self.call.group * self.call.head_width;
        Matrix::new(matrix, width).block(part.key_rows.clone(), part.key_columns.clone())
    }

    /// Cuts a buffer into a piece for each part.
    fn split<'a>(
        &self,
        buffer: &'a mut [f32],
        len_of: impl Fn(&HeadPart) -> usize,
    ) -> Vec<&'a mut [f32]> {
        let mut pieces = Vec::with_capacity(self.parts.len());
        let mut rest = buffer;
        for part in &self.parts {
            let (piece, after) = rest.split_at_mut(len_of(part));
            pieces.push(piece);
            rest = after;
        }
        pieces
    }

    /// Returns the context, and sets each part's probabilities before dropout.
    fn forward(&self, probabilities: &mut [f32]) -> Buffer {
        let head_width = self.call.head_width;
        let mut contexts = Buffer::uninit(self.query.len());
        let tasks = (
            &self.parts,
            self.split(probabilities, |part| self.kept_len(part)),
            self.split(&mut contexts, |part| part.query_rows.len() * head_width),
        );
        tasks.into_par_iter().for_each_init(Scratch::default, |scratch, (part, kept, context)| {
            let Some(size) = self.call.block_queries else {
                return self.forward_part(part, kept, context, &mut scratch.scores);
            };
            let contexts = context.chunks_mut(size.saturating_mul(head_width));
            for (block, context) in self.blocks_of(part, size).iter().zip(contexts) {
                scratch.probabilities.resize(block.score_count(), 0.0);
                self.forward_part(block, &mut scratch.probabilities, context, &mut scratch.scores);
            }
        });
        self.join_heads(&contexts, &self.call.packing.queries, 1)
    }

    fn forward_part(
        &self,
        part: &HeadPart,
        probabilities: &mut [f32],
        context: &mut [f32],
        scratch: &mut Vec<f32>,
    ) {
        self.set_probabilities(part, probabilities);
        let kept = after_dropout(probabilities, part.dropout, scratch);
        let kept = Matrix::new(kept, part.key_rows.len());
        self.product(kept, self.key_block(part, &self.value))
            .store(MatrixMut::new(context, self.call.head_width));
    }

    fn set_probabilities(&self, part: &HeadPart, probabilities: &mut [f32]) {
        let keys = part.key_rows.len();
        let scale = self.call.scale() as f32;
        let query = self.query_block(part, &self.query);
        self.product(query, self.key_block(part, &self.key).transposed())
            .store(MatrixMut::new(probabilities, keys));
        vectorized(
            #[inline(always)]
            || {
                for (query, row) in probabilities.chunks_exact_mut(keys).enumerate() {
                    rows::masked_softmax(row, part.visible_keys(query), scale);
                }
            },
        );
    }

    /// Returns the gradients of the query, the key and the value.
    fn backward(&self, probabilities: &mut [f32], d_context: &[f32]) -> [Buffer; 3] {
        let AttentionCall { head_width, group, ref packing, .. } = self.call;
        // Each query head has its own share of the gradient of its key and value head.
        let mut d_query = Buffer::uninit(self.query.len());
        let mut d_key = Buffer::uninit(group * self.key.len());
        let mut d_value = Buffer::uninit(group * self.value.len());
        let tasks = (
            &self.parts,
            self.split(probabilities, |part| self.kept_len(part)),
            self.split(&mut d_query, |part| part.query_rows.len() * head_width),
            self.split(&mut d_key, |part| part.key_rows.len() * head_width),
            self.split(&mut d_value, |part| part.key_rows.len() * head_width),
        );
        tasks.into_par_iter().for_each_init(
            Scratch::default,
            |scratch, (part, kept, query, key, value)| {
                let gradients = PartGradients { query, key, value, has_sums: false };
                match self.call.block_queries {
                    Some(size) => self.backward_blocks(part, size, d_context, gradients, scratch),
                    None => {
                        self.backward_part(part, kept, d_context, gradients, &mut scratch.scores);
                    }
                }
            },
        );
        [
            self.join_heads(&d_query, &packing.queries, 1),
            self.join_heads(&d_key, &packing.keys, group),
            self.join_heads(&d_value, &packing.keys, group),
        ]
    }

    /// The last block goes first. It sees every key, so it sets all of their gradients.
    fn backward_blocks(
        &self,
        part: &HeadPart,
        size: usize,
        d_context: &[f32],
        gradients: PartGradients,
        scratch: &mut Scratch,
    ) {
        let head_width = self.call.head_width;
        let Scratch { probabilities, scores } = scratch;
        let d_queries = gradients.query.chunks_mut(size.saturating_mul(head_width));
        for (block, query) in self.blocks_of(part, size).iter().zip(d_queries).rev() {
            probabilities.resize(block.score_count(), 0.0);
            self.set_probabilities(block, probabilities);
            let visible = block.key_rows.len() * head_width;
            let of_block = PartGradients {
                query,
                key: &mut gradients.key[..visible],
                value: &mut gradients.value[..visible],
                has_sums: block.query_rows.end < part.query_rows.end,
            };
            self.backward_part(block, probabilities, d_context, of_block, scores);
        }
    }

    fn backward_part(
        &self,
        part: &HeadPart,
        probabilities: &[f32],
        d_context: &[f32],
        gradients: PartGradients,
        scratch: &mut Vec<f32>,
    ) {
        let keys = part.key_rows.len();
        let head_width = self.call.head_width;
        let scale = self.call.scale() as f32;
        let d_context = self.query_block(part, d_context);
        let kept = Matrix::new(after_dropout(probabilities, part.dropout, scratch), keys);
        let d_value = MatrixMut::new(gradients.value, head_width);
        store_or_add(self.product(kept.transposed(), d_context), d_value, gradients.has_sums);

        // The scratch space gets the gradient of the kept probabilities, and then of the scores.
        scratch.resize(part.score_count(), 0.0);
        self.product(d_context, self.key_block(part, &self.value).transposed())
            .store(MatrixMut::new(scratch, keys));
        let mask = part.dropout.mask();
        vectorized(
            #[inline(always)]
            || {
                mask.apply(scratch, 0);
                let rows = scratch.chunks_exact_mut(keys).zip(probabilities.chunks_exact(keys));
                for (gradient, probabilities) in rows {
                    rows::softmax_backward(gradient, probabilities, scale);
                }
            },
        );
        let d_scores = Matrix::new(scratch, keys);
        self.product(d_scores, self.key_block(part, &self.key))
            .store(MatrixMut::new(gradients.query, head_width));
        let query = self.query_block(part, &self.query);
        let d_key = MatrixMut::new(gradients.key, head_width);
        store_or_add(self.product(d_scores.transposed(), query), d_key, gradients.has_sums);
    }

    /// From `[sequence, head, row, column]` to `[row, head, column]`, summing each group of heads.
    fn join_heads(&self, by_part: &[f32], sequences: &[Range<usize>], group: usize) -> Buffer {
        let head_width = self.call.head_width;
        let width = self.call.heads / group * head_width;
        let mut joined = Buffer::uninit(by_part.len() / group);
        let mut targets = Vec::with_capacity(sequences.len());
        let mut rest = &mut joined[..];
        for rows in sequences {
            let (target, after) = rest.split_at_mut(rows.len() * width);
            targets.push(target);
            rest = after;
        }
        targets.into_par_iter().zip(sequences).for_each(|(target, rows)| {
            let source = &by_part[rows.start * group * width..];
            for (row, target) in target.chunks_exact_mut(width).enumerate() {
                let of_head =
                    |head: usize| &source[(head * rows.len() + row) * head_width..][..head_width];
                for (joined_head, target) in target.chunks_exact_mut(head_width).enumerate() {
                    target.copy_from_slice(of_head(joined_head * group));
                    for member in 1..group {
                        add_scaled(target, 1.0, of_head(joined_head * group + member));
                    }
                }
            }
        });
        joined
    }
}

/// The probabilities themselves if there is no dropout, or else a masked copy in `scratch`.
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
