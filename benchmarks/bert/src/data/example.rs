//! An example in its two forms: padded as files hold it, and checked and without padding.

use std::iter::repeat_with;

use trainmark_harness::Failure;

use crate::model::SEGMENTS;

/// The share of an example's tokens that the reference masks.
const MASKED_SHARE: f64 = 0.15;

/// The most words that are masked in one example: the reference's `max_predictions_per_seq`.
const MAX_PREDICTIONS: usize = 76;

/// The classes of the next-sentence task: a true continuation, or a random one.
const PAIR_LABELS: u32 = 2;

/// The number of words to mask in an example of this length. It rounds as Python does.
pub fn predictions_for(length: usize) -> usize {
    let predictions = (MASKED_SHARE * length as f64).round_ties_even() as usize;
    predictions.clamp(1, MAX_PREDICTIONS)
}

/// An example as it is stored, under the reference's names. It has not been checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Padded {
    /// The word at each position.
    pub input_ids: Vec<i64>,
    /// 1 at each real position, and 0 in the padding.
    pub input_mask: Vec<i64>,
    /// The segment of each position.
    pub segment_ids: Vec<i64>,
    /// The position of each prediction.
    pub masked_lm_positions: Vec<i64>,
    /// The right word for each prediction.
    pub masked_lm_ids: Vec<i64>,
    /// 1 for each real prediction, and 0 in the padding. HDF5 files have no weights, and there a
    /// prediction is real if its position is not 0.
    pub masked_lm_weights: Option<Vec<f32>>,
    /// A single value, which is 1 if the second segment is a random one.
    pub next_sentence_labels: Vec<i64>,
}

/// The largest input that the model can take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The number of different words.
    pub vocabulary: u32,
    /// The number of tokens in one example.
    pub positions: u32,
}

impl Limits {
    /// No limits, for checking data without a model.
    pub const NONE: Self = Self { vocabulary: u32::MAX, positions: u32::MAX };
}

/// A pair of text segments with some words masked, without padding.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    /// What the model is shown.
    pub tokens: Vec<Token>,
    /// What the model must predict.
    pub masked: Vec<MaskedWord>,
    /// Whether the second segment is a random one, instead of the continuation of the first.
    pub is_random_pair: bool,
}

/// The input at one position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Token {
    /// The index of a word piece in the vocabulary.
    pub word: u32,
    /// 0 in the first segment of the pair, and 1 in the second.
    pub segment: u32,
}

/// A word that the model must predict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MaskedWord {
    /// The index of the token in its example.
    pub position: u32,
    /// The word that was there before masking.
    pub word: u32,
}

impl Padded {
    /// Checks every field, and removes the padding.
    pub fn to_example(&self, limits: Limits) -> Result<Example, Failure> {
        self.check_field_lengths()?;
        let length = self.unpadded_length(limits)?;
        let label = index_below("next_sentence_labels", self.next_sentence_labels[0], PAIR_LABELS)?;
        Ok(Example {
            tokens: self.tokens(length, limits)?,
            masked: self.masked_words(length, limits)?,
            is_random_pair: label == 1,
        })
    }

    fn check_field_lengths(&self) -> Result<(), Failure> {
        let positions = self.input_ids.len();
        let predictions = self.masked_lm_positions.len();
        check_length("input_mask", &self.input_mask, positions)?;
        check_length("segment_ids", &self.segment_ids, positions)?;
        check_length("masked_lm_ids", &self.masked_lm_ids, predictions)?;
        if let Some(weights) = &self.masked_lm_weights {
            check_length("masked_lm_weights", weights, predictions)?;
        }
        check_length("next_sentence_labels", &self.next_sentence_labels, 1)
    }

    /// The number of tokens before the padding.
    fn unpadded_length(&self, limits: Limits) -> Result<usize, Failure> {
        let length = self.input_mask.iter().take_while(|&&flag| flag == 1).count();
        if length == 0 || self.input_mask[length..].iter().any(|&flag| flag != 0) {
            return Err("`input_mask` is not ones followed by zeros".into());
        }
        let positions = limits.positions;
        if length > positions as usize {
            let cause =
                format!("it has {length} tokens, but the model has {positions} `positions`");
            return Err(cause.into());
        }
        Ok(length)
    }

    fn tokens(&self, length: usize, limits: Limits) -> Result<Vec<Token>, Failure> {
        let mut tokens = Vec::with_capacity(length);
        for (&word, &segment) in self.input_ids[..length].iter().zip(&self.segment_ids) {
            tokens.push(Token {
                word: index_below("input_ids", word, limits.vocabulary)?,
                segment: index_below("segment_ids", segment, SEGMENTS as u32)?,
            });
        }
        Ok(tokens)
    }

    fn masked_words(&self, length: usize, limits: Limits) -> Result<Vec<MaskedWord>, Failure> {
        let mut masked = Vec::new();
        for (slot, &position) in self.masked_lm_positions.iter().enumerate() {
            if self.is_real_prediction(slot)? {
                let word = self.masked_lm_ids[slot];
                masked.push(MaskedWord {
                    position: index_below("masked_lm_positions", position, length as u32)?,
                    word: index_below("masked_lm_ids", word, limits.vocabulary)?,
                });
            }
        }
        if masked.is_empty() {
            return Err("it masks no word".into());
        }
        Ok(masked)
    }

    /// Whether this slot of the `masked_lm_*` fields holds a prediction and not padding.
    fn is_real_prediction(&self, slot: usize) -> Result<bool, Failure> {
        let Some(weights) = &self.masked_lm_weights else {
            return Ok(self.masked_lm_positions[slot] != 0);
        };
        match weights[slot] {
            0.0 => Ok(false),
            1.0 => Ok(true),
            weight => Err(format!("`masked_lm_weights` holds {weight}, not 0 or 1").into()),
        }
    }
}

fn check_length<T>(field: &str, values: &[T], expected: usize) -> Result<(), Failure> {
    if values.len() != expected {
        return Err(format!("`{field}` has {} values, not {expected}", values.len()).into());
    }
    Ok(())
}

/// Converts a stored value into an index, which must be in `0..bound`.
fn index_below(field: &str, value: i64, bound: u32) -> Result<u32, Failure> {
    if !(0..i64::from(bound)).contains(&value) {
        let last = bound - 1;
        return Err(format!("`{field}` holds {value}, where the model takes 0 to {last}").into());
    }
    Ok(value as u32)
}

impl Example {
    /// The stored form of this example, padded to `length` tokens.
    pub fn to_padded(&self, length: usize) -> Padded {
        let Self { tokens, masked, is_random_pair } = self;
        let slots = predictions_for(length);
        Padded {
            input_ids: pad(tokens.iter().map(|token| token.word.into()), length),
            input_mask: pad(tokens.iter().map(|_| 1), length),
            segment_ids: pad(tokens.iter().map(|token| token.segment.into()), length),
            masked_lm_positions: pad(masked.iter().map(|masked| masked.position.into()), slots),
            masked_lm_ids: pad(masked.iter().map(|masked| masked.word.into()), slots),
            masked_lm_weights: Some(pad(masked.iter().map(|_| 1.0), slots)),
            next_sentence_labels: vec![i64::from(*is_random_pair)],
        }
    }
}

/// Collects exactly `length` values, adding zeros if there are too few.
fn pad<T: Default>(values: impl Iterator<Item = T>, length: usize) -> Vec<T> {
    values.chain(repeat_with(T::default)).take(length).collect()
}
