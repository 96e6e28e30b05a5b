//! Starting weights in which each attention head already attends to a neighbouring word.
//!
//! From random weights, a small model spends many minutes at the accuracy of copying its input
//! before it learns to look at the neighbours. The mini preset's checkpoint was trained from here.
//!
//! The first dimensions of the embeddings, as many as a head has, are given over to sinusoids of
//! the position, in (cosine, sine) pairs. Keys copy those pairs. Queries rotate them by the angle
//! of a fixed offset, so that a query agrees best with the key that is so many words away.

use trainmark_nn::{DType, Params, Result};

use crate::config::BertConfig;

/// The value of the `checkpoint` key that asks for these weights.
pub const NAME: &str = "constructed";

/// The distances, in words, at which the heads look. The heads take them in turn.
const OFFSETS: [f64; 4] = [-1.0, 1.0, -2.0, 2.0];

/// The amplitude of the sinusoids, in units of `init_deviation`.
const AMPLITUDE: f64 = 1.5;

/// The scale of queries and keys. It is enough for a head to put most of its weight on one word.
const GAIN: f64 = 1.6;

/// The frequency of the first sinusoid, in radians for each word.
const HIGHEST_FREQUENCY: f64 = 2.5;

/// The frequencies fall geometrically, towards this fraction of the highest.
const FREQUENCY_RANGE: f64 = 0.025;

/// Overwrites parts of the random embeddings, queries and keys.
pub fn apply(params: &mut Params, config: &BertConfig) -> Result<()> {
    let width = config.width as usize;
    let sinusoids = Sinusoids { head_width: width / config.heads as usize };

    // Words and segments keep out of the dimensions that hold the position.
    for table in ["word", "token_type"] {
        let name = format!("bert.embeddings.{table}_embeddings.weight");
        overwrite(params, &name, width, |_, column| sinusoids.occupy(column).then_some(0.0))?;
    }

    let amplitude = AMPLITUDE * config.init_deviation;
    overwrite(params, "bert.embeddings.position_embeddings.weight", width, |position, column| {
        Some(sinusoids.embedding(position, column, amplitude))
    })?;

    for layer in 0..config.layers {
        let name = |role| format!("bert.encoder.layer.{layer}.attention.self.{role}.weight");
        overwrite(params, &name("query"), width, |row, column| {
            sinusoids.rotation(row, column, 1.0)
        })?;
        overwrite(params, &name("key"), width, |row, column| sinusoids.rotation(row, column, 0.0))?;
    }
    Ok(())
}

/// Sets each element of a matrix for which `value_at(row, column)` gives a value.
fn overwrite(
    params: &mut Params,
    name: &str,
    columns: usize,
    value_at: impl Fn(usize, usize) -> Option<f64>,
) -> Result<()> {
    let mut elements: Vec<f32> =
        params.get(name)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
    for (index, element) in elements.iter_mut().enumerate() {
        if let Some(value) = value_at(index / columns, index % columns) {
            *element = value as f32;
        }
    }
    params.set(name, &elements)
}

/// The position encoding: as many (cosine, sine) pairs as fit in one head.
struct Sinusoids {
    head_width: usize,
}

impl Sinusoids {
    fn pairs(&self) -> usize {
        self.head_width / 2
    }

    /// Whether this dimension of the embeddings holds a sinusoid.
    fn occupy(&self, column: usize) -> bool {
        column < 2 * self.pairs()
    }

    /// The frequency of the pair that this dimension belongs to.
    fn frequency(&self, column: usize) -> f64 {
        let pair = column / 2;
        HIGHEST_FREQUENCY * FREQUENCY_RANGE.powf(pair as f64 / self.pairs() as f64)
    }

    /// An element of the table of position embeddings.
    fn embedding(&self, position: usize, column: usize, amplitude: f64) -> f64 {
        if !self.occupy(column) {
            return 0.0;
        }
        let (sine, cosine) = (position as f64 * self.frequency(column)).sin_cos();
        let pair = [cosine, sine];
        amplitude * pair[column % 2]
    }

    /// An element of a projection that rotates every pair by `turns` times the offset of the
    /// row's head. It is `None` outside the 2 × 2 blocks that do so.
    fn rotation(&self, row: usize, column: usize, turns: f64) -> Option<f64> {
        let head = row / self.head_width;
        let row_in_head = row % self.head_width;
        if row_in_head / 2 != column / 2 {
            return None;
        }
        let offset = turns * OFFSETS[head % OFFSETS.len()];
        let (sine, cosine) = (offset * self.frequency(column)).sin_cos();
        let block = [[cosine, -sine], [sine, cosine]];
        Some(GAIN * block[row_in_head % 2][column % 2])
    }
}
