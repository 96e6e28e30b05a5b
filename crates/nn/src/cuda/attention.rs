//! Attention as batched products, where flash attention does not apply. Only here are sequences padded, to the longest of their batch.
//!
//! A part is one query head on one sequence. Each product has one matrix for each part.

use std::ops::Range;

use trainmark_cuda::Threads::{Stripes, Warps};
use trainmark_cuda::{Array, Gpu, Matrix, Real};

use super::elementwise::add_to_f32;
use super::flash;
use super::weights::{Pass, Value};
use crate::Result;
use crate::ops::{AttentionCall, Packing, QueryBlock};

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

/// The forward pass up to the probabilities, which is all that the backward pass needs.
struct Scores {
    of_queries: Padding,
    of_keys: Padding,
    queries: Array<Real>,
    keys: Array<Real>,
    values: Array<Real>,
    probabilities: Array<Real>,
}

impl Scores {
    /// Also returns the probabilities after dropout.
    fn new(call: &AttentionCall, inputs: &[Array<Real>; 3]) -> Result<(Self, Array<Real>)> {
        let [query, key, value] = inputs;
        let gpu = query.gpu();
        let of_queries = Padding::new(gpu, call, &call.packing.queries, 1)?;
        let of_keys = Padding::new(gpu, call, &call.packing.keys, call.group)?;
        let queries = of_queries.split(query)?;
        let keys = of_keys.split(key)?;
        let values = of_keys.split(value)?;

        // These are the scores until the softmax overwrites them.
        let probabilities =
            of_queries.matrices(&queries).times(of_keys.matrices(&keys).transposed())?;
        let kept = if call.dropout.is_off() {
            probabilities.clone()
        } else {
            gpu.uninit(probabilities.len())?
        };
        let rows = of_queries.padded_rows;
        #[rustfmt::skip]
        gpu.launch("masked_softmax", Warps(rows), &[
            &probabilities, &kept, &of_queries.starts, &of_keys.starts, &rows, &call.heads,
            &of_queries.longest, &of_keys.longest, &call.scale(), &call.dropout.gpu_mask(),
            &u32::from(call.is_causal),
        ])?;
        Ok((Self { of_queries, of_keys, queries, keys, values, probabilities }, kept))
    }

    /// Views an array that is shaped like the probabilities as `[query, key]` for each part.
    fn matrices<'a>(&self, array: &'a Array<Real>) -> Matrix<'a> {
        array.matrices(self.of_queries.longest, self.of_keys.longest)
    }

    fn context(&self, kept: &Array<Real>) -> Result<Array<Real>> {
        self.of_queries.joined_product(self.matrices(kept), self.of_keys.matrices(&self.values))
    }

    /// Returns the gradients of the query, the key and the value.
    fn backward(self, call: &AttentionCall, dy: &Array<Real>) -> Result<[Array<Real>; 3]> {
        let Self { of_queries, of_keys, queries, keys, values, probabilities } = &self;
        let dy = of_queries.split(dy)?;
        let dy = of_queries.matrices(&dy);
        let gradient = dy.times(of_keys.matrices(values).transposed())?;
        let rows = of_queries.padded_rows;
        #[rustfmt::skip]
        gradient.gpu().launch("attention_softmax_backward", Warps(rows), &[
            &gradient, probabilities, &of_queries.starts, &of_keys.starts, &rows, &call.heads,
            &of_queries.longest, &of_keys.longest, &call.scale(), &call.dropout.gpu_mask(),
        ])?;
        let d_scores = self.matrices(&gradient);
        let kept = self.matrices(probabilities);
        Ok([
            of_queries.joined_product(d_scores, of_keys.matrices(keys))?,
            of_keys.joined_product(d_scores.transposed(), of_queries.matrices(queries))?,
            of_keys.joined_product(kept.transposed(), dy)?,
        ])
    }
}

pub(super) fn attention(call: AttentionCall, inputs: [&Value; 3]) -> Result<Value> {
    if flash::suits(inputs[0].array.gpu(), &call) {
        return flash::attention(call, inputs);
    }
    let arrays = inputs.map(|input| input.array.clone());
    let shape = &inputs[0].shape;
    if let Some(size) = call.block_queries {
        let blocks = InBlocks::new(call, size, arrays);
        let context = Value::constant(blocks.forward()?, shape);
        return Ok(context
            .recorded(&inputs, &[], move |pass, dy| add_gradients(pass, blocks.backward(&dy)?)));
    }
    let (scores, kept) = Scores::new(&call, &arrays)?;
    let context = Value::constant(scores.context(&kept)?, shape);
    Ok(context
        .recorded(&inputs, &[], move |pass, dy| add_gradients(pass, scores.backward(&call, &dy)?)))
}

fn add_gradients(pass: &mut Pass, gradients: [Array<Real>; 3]) -> Result<()> {
    for (input, gradient) in gradients.into_iter().enumerate() {
        pass.add(input, gradient)?;
    }
    Ok(())
}

/// Attention that keeps only its inputs. Each block is a call of its own, on one sequence.
struct InBlocks {
    call: AttentionCall,
    blocks: Vec<QueryBlock>,
    inputs: [Array<Real>; 3],
    query_width: usize,
    key_width: usize,
}

impl InBlocks {
    fn new(call: AttentionCall, size: usize, inputs: [Array<Real>; 3]) -> Self {
        let mut blocks = Vec::new();
        for (queries, keys) in call.packing.queries.iter().zip(call.packing.keys.iter()) {
            blocks.extend(call.blocks(queries, keys, size));
        }
        let query_width = call.heads * call.head_width;
        Self { query_width, key_width: query_width / call.group, call, blocks, inputs }
    }

    fn scores_of(&self, block: &QueryBlock) -> Result<Scores> {
        let [query, key, value] = &self.inputs;
        let inputs = [
            query.rows(&block.query_rows, self.query_width),
            key.rows(&block.key_rows, self.key_width),
            value.rows(&block.key_rows, self.key_width),
        ];
        let packing =
            Packing::new([block.key_rows.len()]).with_query_lengths([block.query_rows.len()]);
        let (scores, _) = Scores::new(&AttentionCall { packing, ..self.call.clone() }, &inputs)?;
        Ok(scores)
    }

    fn forward(&self) -> Result<Array<Real>> {
        let [query, ..] = &self.inputs;
        let context = query.gpu().uninit(query.len())?;
        for block in &self.blocks {
            let scores = self.scores_of(block)?;
            let of_block = scores.context(&scores.probabilities)?;
            context.rows(&block.query_rows, self.query_width).copy_from(&of_block)?;
        }
        Ok(context)
    }

    /// The blocks' shares of the keys' and values' gradients are summed in f32.
    fn backward(&self, dy: &Array<Real>) -> Result<[Array<Real>; 3]> {
        let [query, key, value] = &self.inputs;
        let gpu = dy.gpu();
        let d_query = gpu.uninit(query.len())?;
        let d_key = gpu.zeros::<f32>(key.len())?;
        let d_value = gpu.zeros::<f32>(value.len())?;
        for block in &self.blocks {
            let dy = dy.rows(&block.query_rows, self.query_width);
            let [of_query, of_key, of_value] = self.scores_of(block)?.backward(&self.call, &dy)?;
            d_query.rows(&block.query_rows, self.query_width).copy_from(&of_query)?;
            add_to_f32(&d_key.rows(&block.key_rows, self.key_width), of_key)?;
            add_to_f32(&d_value.rows(&block.key_rows, self.key_width), of_value)?;
        }
        Ok([d_query, d_key.to_real()?, d_value.to_real()?])
    }
}
