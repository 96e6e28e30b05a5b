//! A start in which the heads already look at neighbouring words. From random weights, a small
//! model spends many minutes at the accuracy of copying its input before it finds them.

use trainmark_nn::{DType, Params, Result};

use crate::config::BertConfig;

/// The value of `checkpoint` that asks for it.
pub const NAME: &str = "constructed";
const OFFSETS: [f64; 4] = [-1.0, 1.0, -2.0, 2.0];
/// Of the sinusoids, in units of `init_deviation`.
const AMPLITUDE: f64 = 1.5;
/// Of queries and keys: enough for a head to put most of its weight on one word.
const GAIN: f64 = 1.6;

/// Positions become sinusoids in the first dimensions, as many as a head has. Keys copy those, and queries turn them by an offset.
pub fn apply(params: &mut Params, config: &BertConfig) -> Result<()> {
    let (width, heads) = (config.width as usize, config.heads as usize);
    let (head_width, pairs) = (width / heads, width / heads / 2);
    let frequency = |pair: usize| 2.5 * 0.025_f64.powf(pair as f64 / pairs as f64);
    let mut edit = |name: &str, value: &dyn Fn(usize, usize) -> Option<f64>| {
        let mut values: Vec<f32> =
            params.get(name)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
        for (index, slot) in values.iter_mut().enumerate() {
            *slot = value(index / width, index % width).map_or(*slot, |value| value as f32);
        }
        params.set(name, &values)
    };
    for table in ["word", "token_type"] {
        edit(&format!("bert.embeddings.{table}_embeddings.weight"), &|_, column| {
            (column < 2 * pairs).then_some(0.0)
        })?;
    }
    edit("bert.embeddings.position_embeddings.weight", &|position, column| {
        let (sine, cosine) = (position as f64 * frequency(column / 2)).sin_cos();
        Some(if column < 2 * pairs {
            AMPLITUDE * config.init_deviation * [cosine, sine][column % 2]
        } else {
            0.0
        })
    })?;
    for (layer, (role, turns)) in (0..config.layers)
        .flat_map(|layer| [("query", 1.0), ("key", 0.0)].map(|role| (layer, role)))
    {
        edit(
            &format!("bert.encoder.layer.{layer}.attention.self.{role}.weight"),
            &|row, column| {
                let (offset, row) =
                    (turns * OFFSETS[row / head_width % OFFSETS.len()], row % head_width);
                let (sine, cosine) = (offset * frequency(column / 2)).sin_cos();
                (row / 2 == column / 2)
                    .then(|| GAIN * [[cosine, -sine], [sine, cosine]][row % 2][column % 2])
            },
        )?;
    }
    Ok(())
}
