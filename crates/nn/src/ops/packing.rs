//! Sequences that lie end to end in the rows of a matrix.

use std::ops::Range;
use std::sync::Arc;

/// Where each sequence lies among the rows of a matrix, so that no work is spent on padding.
#[derive(Clone, Debug)]
pub struct Packing {
    /// Each sequence's rows of the keys and the values.
    pub(crate) keys: Arc<[Range<usize>]>,
    /// Each sequence's rows of the queries and of the output.
    pub(crate) queries: Arc<[Range<usize>]>,
}

impl Packing {
    /// Sequences of these lengths, one after another.
    pub fn new(lengths: impl IntoIterator<Item = usize>) -> Self {
        let rows = end_to_end(lengths);
        Self { keys: Arc::clone(&rows), queries: rows }
    }

    /// The same sequences of keys and values, with another number of queries in each.
    ///
    /// It suits a last layer of which few rows are read, and attention to another sequence.
    #[must_use]
    pub fn with_query_lengths(&self, lengths: impl IntoIterator<Item = usize>) -> Self {
        Self { keys: Arc::clone(&self.keys), queries: end_to_end(lengths) }
    }

    /// The rows of each sequence's keys and values.
    pub fn sequences(&self) -> &[Range<usize>] {
        &self.keys
    }

    pub(crate) fn key_rows(&self) -> usize {
        self.keys.last().map_or(0, |rows| rows.end)
    }

    pub(crate) fn query_rows(&self) -> usize {
        self.queries.last().map_or(0, |rows| rows.end)
    }
}

fn end_to_end(lengths: impl IntoIterator<Item = usize>) -> Arc<[Range<usize>]> {
    let mut ranges = Vec::new();
    let mut start = 0;
    for length in lengths {
        ranges.push(start..start + length);
        start += length;
    }
    ranges.into()
}
