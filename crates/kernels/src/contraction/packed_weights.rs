//! Weights that are packed once for many small products.

use super::pairing::Pairing;
use super::panels::Panels;
use super::task::RECURRENT_VECTORS;
use super::{Target, View, multiply, offsets};
use crate::simd::Write;
use crate::{Arithmetic, Matrix};

/// A right-hand side that is packed once for many products of few rows, such as the steps of an
/// LSTM. A [`Product`](crate::Product) would spend most of its time on packing it again.
pub struct PackedWeights {
    panels: Panels,
    /// The offsets of the terms in a row of the left-hand side: 0, 1, 2, …
    terms: Vec<usize>,
    /// Only in bf16.
    pairing: Option<Pairing>,
}

impl PackedWeights {
    /// Packs a matrix for products in this arithmetic.
    pub fn pack(b: Matrix, arithmetic: Arithmetic) -> Self {
        let rows = offsets(b.rows, b.row_stride);
        let columns = offsets(b.columns, b.column_stride);
        let view = View { values: b.values, rows: &rows, columns: &columns };
        let panels = Panels::pack(view, RECURRENT_VECTORS, arithmetic);
        let terms = offsets(b.rows, 1);
        match arithmetic {
            Arithmetic::F32 => Self { panels, terms, pairing: None },
            Arithmetic::Bf16 => {
                let pairing = Pairing::of(&terms);
                Self { panels: panels.paired(&pairing), terms, pairing: Some(pairing) }
            }
        }
    }

    /// Adds `a` times these weights to `result`. Both are row-major.
    pub fn add_product(&self, a: &[f32], result: &mut [f32]) {
        let depth = self.terms.len();
        let columns = self.panels.columns;
        let rows = offsets(a.len() / depth, depth);
        let result_rows = offsets(result.len() / columns, columns);
        let target = Target { values: result, rows: &result_rows };
        let add = |a: View| multiply(a, &self.panels, 0..self.panels.steps, target, Write::Add);
        match &self.pairing {
            None => add(View { values: a, rows: &rows, columns: &self.terms }),
            Some(pairing) => {
                add(View { values: &pairing.words_of(a), rows: &rows, columns: &pairing.offsets });
            }
        }
    }
}
