//! Attention as batched products. Only here are sequences padded, to the longest of their batch.

use std::ops::Range;

use trainmark_cuda::Threads::{Stripes, Warps};
use trainmark_cuda::{Array, Matrix, Real};

use super::{Resident, Value};
use crate::Result;
use crate::ops::Attention;

/// The queries, or the keys, of every head on every sequence.
struct Parts {
    starts: Array<u32>,
    heads: usize,
    longest: usize,
    width: usize,
    /// Of all parts, with their padding.
    rows: usize,
    tokens: usize,
}

impl Parts {
    fn new(on: &Resident, attention: &Attention, sequences: &[Range<usize>]) -> Result<Self> {
        // Tensor cores need rows of whole multiples of 16 bytes.
        let longest = sequences.iter().map(Range::len).max().unwrap_or(0).next_multiple_of(8);
        let starts =
            Vec::from_iter([0].into_iter().chain(sequences.iter().map(|rows| rows.end as u32)));
        let (heads, width, tokens) =
            (attention.heads, attention.head_width(), starts[sequences.len()] as usize);
        Ok(Self {
            starts: on.gpu.upload(&starts)?,
            heads,
            longest,
            width,
            rows: sequences.len() * heads * longest,
            tokens,
        })
    }

    fn rearrange(&self, kernel: &str, source: &Array<Real>, len: usize) -> Result<Array<Real>> {
        let (&Self { rows, heads, longest, width, .. }, gpu) = (self, source.gpu());
        let target = gpu.stale(len)?;
        gpu.launch(
            kernel,
            Stripes { rows, width },
            &[&target, source, &self.starts, &rows, &heads, &longest, &width],
        )?;
        Ok(target)
    }

    fn split(&self, x: &Array<Real>) -> Result<Array<Real>> {
        self.rearrange("split_heads", x, self.rows * self.width)
    }

    fn of<'a>(&self, parts: &'a Array<Real>) -> Matrix<'a> {
        parts.matrices(self.longest, self.width)
    }

    fn join(&self, a: Matrix, b: Matrix) -> Result<Array<Real>> {
        self.rearrange("join_heads", &a.times(b)?, self.tokens * self.heads * self.width)
    }
}

impl Resident {
    pub fn attend(&self, attention: &Attention, inputs: [&Value; 3]) -> Result<Value> {
        let (asking, all) = (
            Parts::new(self, attention, &attention.queries)?,
            Parts::new(self, attention, &attention.sequences)?,
        );
        let (query, key, value) = (
            asking.split(&inputs[0].array)?,
            all.split(&inputs[1].array)?,
            all.split(&inputs[2].array)?,
        );
        let (scale, mask, rows, heads) =
            (attention.scale(), attention.dropout.gpu_mask(), asking.rows, all.heads);
        let (starts, [down, across]) =
            ([asking.starts.clone(), all.starts.clone()], [asking.longest, all.longest]);
        let along_rows = move |kernel, a: &Array<Real>, b: &Array<Real>| {
            a.gpu().launch(
                kernel,
                Warps(rows),
                &[a, b, &starts[0], &starts[1], &rows, &heads, &down, &across, &scale, &mask],
            )
        };
        let probabilities = asking.of(&query).times(all.of(&key).transposed())?;
        let kept = if mask.threshold == 0 {
            probabilities.clone()
        } else {
            self.gpu.stale(probabilities.len())?
        };
        along_rows("attention_softmax", &probabilities, &kept)?;
        let context = asking.join(kept.matrices(down, across), all.of(&value))?;
        Ok(Value::derived(context, &inputs[0].shape, &inputs, move |_, dy| {
            let dy = asking.split(&dy)?;
            let gradient = asking.of(&dy).times(all.of(&value).transposed())?;
            along_rows("attention_softmax_backward", &gradient, &probabilities)?;
            let [d_scores, kept] = [&gradient, &probabilities].map(|x| x.matrices(down, across));
            Ok(vec![
                asking.join(d_scores, all.of(&key))?,
                all.join(d_scores.transposed(), asking.of(&query))?,
                all.join(kept.transposed(), asking.of(&dy))?,
            ])
        }))
    }
}
