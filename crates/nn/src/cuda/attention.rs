//! Attention as batched products. Only here are sequences padded, to the longest of their batch.
//!
//! A part is one query head on one sequence. Each product has one matrix for each part.

use std::ops::Range;

use trainmark_cuda::Threads::{Stripes, Warps};
use trainmark_cuda::{Array, Gpu, Matrix, Real};

use super::weights::Value;
use crate::Result;
use crate::ops::AttentionCall;

/// How the queries, or the keys and values, are laid out as padded parts.
struct Padding {
    /// The first row of each sequence, and then the number of rows.
    starts: Array<u32>,
    heads: usize,
    /// The parts that share one head of the unpadded matrix.
    group: usize,
    /// The rows of a part.
    longest: usize,
    head_width: usize,
    /// The rows of all parts together.
    padded_rows: usize,
    unpadded_len: usize,
}

impl Padding {
    fn new(
        gpu: &Gpu,
        call: &AttentionCall,
        sequences: &[Range<usize>],
        group: usize,
    ) -> Result<Self> {
        let mut starts = vec![0];
        starts.extend(sequences.iter().map(|rows| rows.end as u32));
        let tokens = starts[sequences.len()] as usize;
        // Tensor cores need rows of whole multiples of 16 bytes.
        let longest = sequences.iter().map(Range::len).max().unwrap_or(0).next_multiple_of(8);
        Ok(Self {
            starts: gpu.upload(&starts)?,
            heads: call.heads,
            group,
            longest,
            head_width: call.head_width,
            padded_rows: sequences.len() * call.heads * longest,
            unpadded_len: tokens * call.heads / group * call.head_width,
        })
    }

    fn rearrange(&self, kernel: &str, source: &Array<Real>, len: usize) -> Result<Array<Real>> {
        let Self { heads, group, longest, head_width: width, padded_rows: rows, .. } = *self;
        let target = source.gpu().uninit(len)?;
        source.gpu().launch(
            kernel,
            Stripes { rows, width },
            &[&target, source, &self.starts, &rows, &heads, &group, &longest, &width],
        )?;
        Ok(target)
    }

    fn split(&self, x: &Array<Real>) -> Result<Array<Real>> {
        self.rearrange("split_grouped_heads", x, self.padded_rows * self.head_width)
    }

    fn matrices<'a>(&self, parts: &'a Array<Real>) -> Matrix<'a> {
        parts.matrices(self.longest, self.head_width)
    }

    /// The products of the parts, without their padding. Those of a group are summed.
    fn joined_product(&self, a: Matrix, b: Matrix) -> Result<Array<Real>> {
        self.rearrange("join_grouped_heads", &a.times(b)?, self.unpadded_len)
    }
}

pub(super) fn attention(
    call: &AttentionCall,
    query: &Value,
    key: &Value,
    value: &Value,
) -> Result<Value> {
    let gpu = query.array.gpu();
    let of_queries = Padding::new(gpu, call, &call.packing.queries, 1)?;
    let of_keys = Padding::new(gpu, call, &call.packing.keys, call.group)?;
    let queries = of_queries.split(&query.array)?;
    let keys = of_keys.split(&key.array)?;
    let values = of_keys.split(&value.array)?;

    let rows = of_queries.padded_rows;
    let heads = call.heads;
    let query_count = of_queries.longest;
    let key_count = of_keys.longest;
    let scale = call.scale();
    let mask = call.dropout.gpu_mask();
    // These are the scores until the softmax overwrites them.
    let probabilities =
        of_queries.matrices(&queries).times(of_keys.matrices(&keys).transposed())?;
    let kept = if call.dropout.is_off() {
        probabilities.clone()
    } else {
        gpu.uninit(probabilities.len())?
    };
    #[rustfmt::skip]
    gpu.launch("masked_softmax", Warps(rows), &[
        &probabilities, &kept, &of_queries.starts, &of_keys.starts, &rows, &heads, &query_count,
        &key_count, &scale, &mask, &u32::from(call.is_causal),
    ])?;
    let kept = kept.matrices(query_count, key_count);
    let context = of_queries.joined_product(kept, of_keys.matrices(&values))?;

    let context = Value::constant(context, &query.shape);
    Ok(context.recorded(&[query, key, value], &[], move |pass, dy| {
        let dy = of_queries.split(&dy)?;
        let dy = of_queries.matrices(&dy);
        let gradient = dy.times(of_keys.matrices(&values).transposed())?;
        #[rustfmt::skip]
        pass.form.gpu.launch("attention_softmax_backward", Warps(rows), &[
            &gradient, &probabilities, &of_queries.starts, &of_keys.starts, &rows, &heads,
            &query_count, &key_count, &scale, &mask,
        ])?;
        let d_scores = gradient.matrices(query_count, key_count);
        let kept = probabilities.matrices(query_count, key_count);
        pass.add(0, of_queries.joined_product(d_scores, of_keys.matrices(&keys))?)?;
        pass.add(1, of_keys.joined_product(d_scores.transposed(), of_queries.matrices(&queries))?)?;
        pass.add(2, of_keys.joined_product(kept.transposed(), dy)?)
    }))
}
