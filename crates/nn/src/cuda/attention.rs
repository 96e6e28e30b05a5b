//! Attention as batched products. Only here are sequences padded, to the longest of their batch.

use trainmark_cuda::Threads::{Stripes, Warps};
use trainmark_cuda::{Array, Mask, Real};

use super::{Resident, Value};
use crate::Result;
use crate::ops::Attention;

/// Every head on every sequence.
struct Parts {
    starts: Array<u32>,
    heads: usize,
    longest: usize,
    width: usize,
    /// Of all parts, with their padding.
    rows: usize,
    joined_len: usize,
    scale: f64,
    mask: Mask,
}

impl Parts {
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

    fn join(&self, parts: &Array<Real>) -> Result<Array<Real>> {
        self.rearrange("join_heads", parts, self.joined_len)
    }

    fn along_rows(&self, kernel: &str, a: &Array<Real>, b: &Array<Real>) -> Result<()> {
        let Self { starts, rows, heads, longest, scale, mask, .. } = self;
        Ok(a.gpu().launch(
            kernel,
            Warps(*rows),
            &[a, b, starts, rows, heads, longest, scale, mask],
        )?)
    }
}

impl Resident {
    pub fn attend(&self, attention: &Attention, inputs: [&Value; 3]) -> Result<Value> {
        let (sequences, heads, width) =
            (&attention.sequences, attention.heads, attention.head_width());
        // Tensor cores need rows of whole multiples of 16 bytes.
        let longest =
            sequences.iter().map(|rows| rows.len()).max().unwrap_or(0).next_multiple_of(8);
        let starts =
            Vec::from_iter([0].into_iter().chain(sequences.iter().map(|rows| rows.end as u32)));
        let parts = Parts {
            starts: self.gpu.upload(&starts)?,
            heads,
            longest,
            width,
            rows: sequences.len() * heads * longest,
            joined_len: inputs[0].array.len(),
            scale: attention.scale(),
            mask: attention.dropout.gpu_mask(),
        };
        let [query, key, value] = inputs.map(|input| parts.split(&input.array));
        let (query, key, value) = (query?, key?, value?);
        let probabilities =
            query.matrices(longest, width).times(key.matrices(longest, width).transposed())?;
        let kept = if parts.mask.threshold == 0 {
            probabilities.clone()
        } else {
            self.gpu.stale(probabilities.len())?
        };
        parts.along_rows("attention_softmax", &probabilities, &kept)?;
        let context =
            parts.join(&kept.matrices(longest, longest).times(value.matrices(longest, width))?)?;
        Ok(Value::derived(context, &inputs[0].shape, &inputs, move |_, dy| {
            let dy = parts.split(&dy)?;
            let [query, key, value, dy] =
                [&query, &key, &value, &dy].map(|x| x.matrices(longest, width));
            let gradient = dy.times(value.transposed())?;
            parts.along_rows("attention_softmax_backward", &gradient, &probabilities)?;
            let [d_scores, kept] =
                [&gradient, &probabilities].map(|x| x.matrices(longest, longest));
            [(d_scores, key), (d_scores.transposed(), query), (kept.transposed(), dy)]
                .into_iter()
                .map(|(a, b)| parts.join(&a.times(b)?))
                .collect()
        }))
    }
}
