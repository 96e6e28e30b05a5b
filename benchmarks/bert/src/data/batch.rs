//! Examples packed together for the model.

use super::Tokens;
use super::example::Example;

/// The examples of one forward pass, laid end to end without padding. Each token is one row.
#[derive(Default)]
pub struct MicroBatch {
    /// The tokens of all the examples.
    pub(crate) tokens: Tokens,
    /// For each example, the row of its `[CLS]` token, which feeds the next-sentence head.
    pub(crate) first_rows: Vec<usize>,
    /// For each example, its next-sentence label: 1 if the second segment is a random one.
    pub(crate) pair_labels: Vec<u32>,
    /// The rows at which a word is to be predicted.
    pub(crate) masked_rows: Vec<usize>,
    /// The right word for each of `masked_rows`.
    pub(crate) masked_words: Vec<u32>,
}

impl MicroBatch {
    /// The number of examples.
    pub(crate) fn examples(&self) -> usize {
        self.first_rows.len()
    }

    fn push(&mut self, example: &Example) {
        let tokens = example.tokens.iter().map(|token| (token.word, token.segment));
        let first_row = self.tokens.push(tokens);
        self.first_rows.push(first_row);
        self.pair_labels.push(example.is_random_pair.into());
        for masked in &example.masked {
            self.masked_rows.push(first_row + masked.position as usize);
            self.masked_words.push(masked.word);
        }
    }
}

impl<'a> FromIterator<&'a Example> for MicroBatch {
    fn from_iter<I: IntoIterator<Item = &'a Example>>(examples: I) -> Self {
        let mut batch = Self::default();
        for example in examples {
            batch.push(example);
        }
        batch
    }
}
