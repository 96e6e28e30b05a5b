//! The input of the encoder.

use std::ops::Range;

/// Sequences of tokens, laid end to end so that no work is spent on padding.
#[derive(Clone, Debug, Default)]
pub struct Tokens {
    /// Each token's row in the table of words. The next two are alike.
    pub words: Vec<Option<usize>>,
    pub segments: Vec<Option<usize>>,
    pub positions: Vec<Option<usize>>,
    sequences: Vec<Range<usize>>,
}

impl Tokens {
    /// Appends a sequence of words with their segments, unless it is empty. Returns its first row.
    pub fn push(&mut self, sequence: impl IntoIterator<Item = (u32, u32)>) -> usize {
        let start = self.count();
        for (position, (word, segment)) in sequence.into_iter().enumerate() {
            self.words.push(Some(word as usize));
            self.segments.push(Some(segment as usize));
            self.positions.push(Some(position));
        }
        if self.count() > start {
            self.sequences.push(start..self.count());
        }
        start
    }

    /// The tokens of all sequences.
    pub fn count(&self) -> usize {
        self.words.len()
    }

    /// The rows of each sequence.
    pub fn sequences(&self) -> &[Range<usize>] {
        &self.sequences
    }
}
