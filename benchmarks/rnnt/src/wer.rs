//! The word error rate, which is the benchmark's measure of quality.

use std::ops::AddAssign;

/// The numerator and denominator of a word error rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WordErrors {
    /// The edit distance in words: substitutions, insertions and deletions.
    pub errors: usize,
    /// The number of words in the reference transcripts.
    pub words: usize,
}

impl WordErrors {
    /// Compares a recognised text with its reference transcript.
    pub fn between(hypothesis: &str, reference: &str) -> Self {
        let hypothesis: Vec<&str> = hypothesis.split_whitespace().collect();
        let reference: Vec<&str> = reference.split_whitespace().collect();
        let errors = strsim::generic_levenshtein(&hypothesis, &reference);
        Self { errors, words: reference.len() }
    }
}

impl AddAssign for WordErrors {
    fn add_assign(&mut self, other: Self) {
        self.errors += other.errors;
        self.words += other.words;
    }
}
