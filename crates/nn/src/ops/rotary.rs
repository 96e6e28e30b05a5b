//! Rotary position embeddings.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Packing;
use crate::cuda::RotaryTables;
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Params, Result};

/// Rotates the queries or keys of each head by angles that grow with the position.
///
/// Element `j` of a head is paired with element `j + head_width / 2`, as in Hugging Face's Llama.
/// Make it once, and use it in every layer and for every batch with the same packing, on one device.
#[derive(Clone)]
pub struct Rotary {
    /// Half the width of a head.
    pub(crate) pairs: usize,
    /// `[row, pair]`
    pub(crate) cosines: Arc<[f64]>,
    /// `[row, pair]`
    pub(crate) sines: Arc<[f64]>,
    /// Uploaded at the first use on a GPU.
    pub(crate) on_gpu: Arc<OnceLock<RotaryTables>>,
}

impl std::fmt::Debug for Rotary {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.debug_struct("Rotary").field("pairs", &self.pairs).finish_non_exhaustive()
    }
}

impl Rotary {
    /// The usual frequencies: `base` to the power of `−2j / head_width`, for each pair `j`.
    pub fn frequencies(base: f64, head_width: usize) -> Vec<f64> {
        let frequency = |pair| base.powf(-2.0 * pair as f64 / head_width as f64);
        (0..head_width / 2).map(frequency).collect()
    }

    /// The rotations for these sequences, each of which starts at position 0. There is one
    /// frequency for each pair of a head, in radians a position.
    pub fn new(frequencies: &[f64], packing: &Packing) -> Self {
        let pairs = frequencies.len();
        let longest = packing.sequences().iter().map(Range::len).max().unwrap_or(0);
        let table = |function: fn(f64) -> f64| {
            let mut by_position = Vec::new();
            for position in 0..longest {
                by_position.extend(frequencies.iter().map(|each| function(position as f64 * each)));
            }
            let mut by_row = Vec::new();
            for rows in packing.sequences() {
                by_row.extend_from_slice(&by_position[..rows.len() * pairs]);
            }
            by_row.into()
        };
        Self { pairs, cosines: table(f64::cos), sines: table(f64::sin), on_gpu: Arc::default() }
    }

    /// Rotates every head of `[row, head × head width]`.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let (rows, width) = x.matrix_sides("rotary")?;
        let head_width = 2 * self.pairs;
        ensure_shape!(
            width.is_multiple_of(head_width) && rows * self.pairs == self.cosines.len(),
            "rotary",
            "{:?} does not have the packing's rows, and heads of width {head_width}",
            x.shape()
        );
        timed(Op::forward("rotary"), || params.form.rotary(self, x))
    }
}
