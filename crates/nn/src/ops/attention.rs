//! Scaled dot-product attention.

use std::ops::Range;

use super::{Dropout, Packing};
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Error, Params, Result};

/// Multi-head attention within each sequence. It has no parameters: its projections are
/// [`Linear`](super::Linear) layers of the model's own.
///
/// It keeps every head's probabilities for the backward pass, so its memory grows with the square
/// of a sequence's length, unless it works [`in_blocks`](Self::in_blocks).
#[derive(Clone, Copy, Debug)]
pub struct Attention {
    heads: usize,
    key_value_heads: usize,
    is_causal: bool,
    block_queries: Option<usize>,
}

impl Attention {
    /// So many heads, in which each query sees its whole sequence.
    pub fn new(heads: usize) -> Self {
        Self { heads, key_value_heads: heads, is_causal: false, block_queries: None }
    }

    /// Grouped-query attention: each of so many key and value heads serves a run of query heads.
    #[must_use]
    pub fn with_key_value_heads(self, key_value_heads: usize) -> Self {
        Self { key_value_heads, ..self }
    }

    /// Lets no query see a later key. Where there are fewer queries than keys, they are the last.
    #[must_use]
    pub fn causal(self) -> Self {
        Self { is_causal: true, ..self }
    }

    /// Takes so many queries at a time, and keeps no probabilities: the backward pass computes
    /// each block's again. Memory then grows only with a sequence's length, and a causal mask saves
    /// nearly half of the work. There can be no dropout. The plain form, as the reference, keeps all.
    #[must_use]
    pub fn in_blocks(self, queries: usize) -> Self {
        Self { block_queries: Some(queries), ..self }
    }

    /// Attends from `[query, key, value]`. Each is `[row, head × head width]`, and the output has
    /// the shape of the query. Dropout applies to the probabilities.
    pub fn forward(
        &self,
        params: &Params,
        [query, key, value]: [&Activation; 3],
        packing: &Packing,
        dropout: Dropout,
    ) -> Result<Activation> {
        let Self { heads, key_value_heads, is_causal, block_queries } = *self;
        ensure_shape!(block_queries != Some(0), "attention", "a block has no queries");
        if block_queries.is_some() && !dropout.is_off() {
            return Err(Error::Unsupported("attention in blocks has no dropout"));
        }
        let (query_rows, query_width) = query.matrix_sides("attention")?;
        ensure_shape!(
            heads > 0 && heads.is_multiple_of(key_value_heads) && query_width.is_multiple_of(heads),
            "attention",
            "{:?} does not split into {heads} heads in {key_value_heads} groups",
            query.shape()
        );
        self.check_packing(packing)?;
        let head_width = query_width / heads;
        let key_shape = [packing.key_rows(), key_value_heads * head_width];
        ensure_shape!(
            query_rows == packing.query_rows()
                && key.shape().dims() == key_shape
                && value.shape().dims() == key_shape,
            "attention",
            "expected {} rows of queries, and keys and values of {key_shape:?}, but was given \
             {:?}, {:?} and {:?}",
            packing.query_rows(),
            query.shape(),
            key.shape(),
            value.shape()
        );
        let call = AttentionCall {
            heads,
            group: heads / key_value_heads,
            head_width,
            is_causal,
            block_queries,
            packing: packing.clone(),
            dropout,
        };
        let op = Op::forward("attention").with_flops(call.flops());
        timed(op, || params.form.attention(call, [query, key, value]))
    }

    fn check_packing(&self, packing: &Packing) -> Result<()> {
        ensure_shape!(
            !packing.keys.is_empty() && packing.keys.len() == packing.queries.len(),
            "attention",
            "there are {} sequences of keys and {} of queries",
            packing.keys.len(),
            packing.queries.len()
        );
        for (keys, queries) in packing.keys.iter().zip(packing.queries.iter()) {
            let fewest_keys = if self.is_causal { queries.len() } else { 1 };
            ensure_shape!(
                !queries.is_empty() && keys.len() >= fewest_keys,
                "attention",
                "a sequence has {} queries and {} keys",
                queries.len(),
                keys.len()
            );
        }
        Ok(())
    }
}

/// One use of [`Attention`], with its sizes checked.
#[derive(Clone, Debug)]
pub(crate) struct AttentionCall {
    pub heads: usize,
    /// The query heads that share one key and value head.
    pub group: usize,
    pub head_width: usize,
    pub is_causal: bool,
    /// `None` if the probabilities are kept.
    pub block_queries: Option<usize>,
    pub packing: Packing,
    pub dropout: Dropout,
}

/// Consecutive queries of one sequence, with the keys that any of them sees.
pub(crate) struct QueryBlock {
    pub query_rows: Range<usize>,
    pub key_rows: Range<usize>,
}

/// One query head on one sequence. Parts are independent of each other.
#[derive(Clone)]
pub(crate) struct HeadPart {
    pub query_rows: Range<usize>,
    pub query_columns: Range<usize>,
    /// These also give the values.
    pub key_rows: Range<usize>,
    pub key_columns: Range<usize>,
    pub dropout: Dropout,
    is_causal: bool,
}

impl AttentionCall {
    /// The FLOPs of the scores and of the weighted values, without those that a causal mask hides.
    fn flops(&self) -> f64 {
        let mut scores = 0;
        for (keys, queries) in self.packing.keys.iter().zip(self.packing.queries.iter()) {
            scores += queries.len() * keys.len();
            if self.is_causal {
                scores -= queries.len() * (queries.len() - 1) / 2;
            }
        }
        4.0 * scores as f64 * (self.heads * self.head_width) as f64
    }

    /// What the scores are multiplied by.
    pub fn scale(&self) -> f64 {
        (self.head_width as f64).sqrt().recip()
    }

    /// Cuts one sequence into blocks of at most `size` queries. The last sees every key.
    pub fn blocks(
        &self,
        queries: &Range<usize>,
        keys: &Range<usize>,
        size: usize,
    ) -> Vec<QueryBlock> {
        let mut blocks = Vec::new();
        for start in queries.clone().step_by(size) {
            let end = queries.end.min(start.saturating_add(size));
            let hidden_keys = if self.is_causal { queries.end - end } else { 0 };
            let key_rows = keys.start..keys.end - hidden_keys;
            blocks.push(QueryBlock { query_rows: start..end, key_rows });
        }
        blocks
    }

    /// Every head of the first sequence, then of the second, and so on.
    pub fn parts(&self) -> Vec<HeadPart> {
        let columns_of = |head: usize| head * self.head_width..(head + 1) * self.head_width;
        let mut parts = Vec::with_capacity(self.packing.keys.len() * self.heads);
        for (keys, queries) in self.packing.keys.iter().zip(self.packing.queries.iter()) {
            for head in 0..self.heads {
                parts.push(HeadPart {
                    query_rows: queries.clone(),
                    query_columns: columns_of(head),
                    key_rows: keys.clone(),
                    key_columns: columns_of(head / self.group),
                    dropout: self.dropout.at(parts.len()),
                    is_causal: self.is_causal,
                });
            }
        }
        parts
    }
}

impl HeadPart {
    /// The same head on one block of its sequence.
    pub fn narrowed_to(&self, block: QueryBlock) -> Self {
        Self { query_rows: block.query_rows, key_rows: block.key_rows, ..self.clone() }
    }

    pub fn score_count(&self) -> usize {
        self.query_rows.len() * self.key_rows.len()
    }

    /// How many keys, from the first, the part's query number `query` sees.
    pub fn visible_keys(&self, query: usize) -> usize {
        let later_queries = self.query_rows.len() - 1 - query;
        if self.is_causal { self.key_rows.len() - later_queries } else { self.key_rows.len() }
    }
}
