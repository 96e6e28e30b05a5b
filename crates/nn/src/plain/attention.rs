//! Attention and rotary positions.

use std::ops::Range;

use candle_core::Tensor;
use candle_nn::ops::softmax;
use candle_nn::rotary_emb::rope_slow;

use super::layers::dropout;
use crate::Result;
use crate::ops::{AttentionCall, HeadPart, Rotary};

/// candle-nn's `sdpa` and `softmax_last_dim` pass no gradient.
pub(super) fn attention(
    call: &AttentionCall,
    query: &Tensor,
    key: &Tensor,
    value: &Tensor,
) -> Result<Tensor> {
    let mut sequences = Vec::new();
    for parts in call.parts().chunks(call.heads) {
        let mut heads = Vec::new();
        for part in parts {
            let query = block(query, &part.query_rows, &part.query_columns)?;
            let key = block(key, &part.key_rows, &part.key_columns)?;
            let value = block(value, &part.key_rows, &part.key_columns)?;
            let mut scores = (query.matmul(&key.t()?)? * call.scale())?;
            if call.is_causal {
                scores = (&scores + causal_mask(part, &scores)?)?;
            }
            let probabilities = dropout(part.dropout, &softmax(&scores, 1)?)?;
            heads.push(probabilities.matmul(&value)?);
        }
        sequences.push(Tensor::cat(&heads, 1)?);
    }
    Ok(Tensor::cat(&sequences, 0)?.contiguous()?)
}

fn block(matrix: &Tensor, rows: &Range<usize>, columns: &Range<usize>) -> Result<Tensor> {
    let rows = matrix.narrow(0, rows.start, rows.len())?;
    Ok(rows.narrow(1, columns.start, columns.len())?.contiguous()?)
}

/// 0 where a query sees a key, and minus infinity elsewhere.
fn causal_mask(part: &HeadPart, scores: &Tensor) -> Result<Tensor> {
    let mut mask = Vec::new();
    for query in 0..part.query_rows.len() {
        for key in 0..part.key_rows.len() {
            mask.push(if key < part.visible_keys(query) { 0.0 } else { f64::NEG_INFINITY });
        }
    }
    Ok(Tensor::from_vec(mask, scores.shape(), scores.device())?.to_dtype(scores.dtype())?)
}

/// candle-nn's `rope` passes no gradient, but `rope_slow` does.
pub(super) fn rotary(rotary: &Rotary, x: &Tensor) -> Result<Tensor> {
    let (rows, width) = x.dims2()?;
    let head_width = 2 * rotary.pairs;
    let table = |values: &[f64]| {
        Tensor::from_slice(values, (rows, rotary.pairs), x.device())?.to_dtype(x.dtype())
    };
    // It takes [batch, head, position, head width]. All rows pass as one sequence.
    let by_head = x.reshape((1, rows, width / head_width, head_width))?.transpose(1, 2)?;
    let rotated = rope_slow(&by_head, &table(&rotary.cosines)?, &table(&rotary.sines)?)?;
    Ok(rotated.transpose(1, 2)?.reshape((rows, width))?)
}
