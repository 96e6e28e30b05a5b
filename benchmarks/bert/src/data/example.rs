//! An example as files hold it, without its padding, and in a batch.

use trainmark_harness::Failure;
use trainmark_nn::ops::Tokens;

use crate::model::SEGMENTS;

pub const MAX_PREDICTIONS: usize = 76;

/// How many of so many tokens are masked.
pub fn predictions_for(length: usize) -> usize {
    ((0.15 * length as f64).round_ties_even() as usize).clamp(1, MAX_PREDICTIONS)
}

/// The stored fields, not yet checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Padded {
    pub input_ids: Vec<i64>,
    pub input_mask: Vec<i64>,
    pub segment_ids: Vec<i64>,
    pub masked_lm_positions: Vec<i64>,
    pub masked_lm_ids: Vec<i64>,
    /// Without weights, a prediction is real if its position is not 0.
    pub masked_lm_weights: Option<Vec<f32>>,
    pub next_sentence_labels: Vec<i64>,
}

/// What the model can take.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub vocabulary: u32,
    pub positions: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Example {
    /// Words and their segments.
    pub tokens: Vec<(u32, u32)>,
    /// Positions and the words that belong there.
    pub masked: Vec<(u32, u32)>,
    pub is_random_pair: bool,
}

impl Padded {
    pub fn check(&self, limits: Limits) -> Result<Example, Failure> {
        let (width, slots) = (self.input_ids.len(), self.masked_lm_positions.len());
        for (name, found, expected) in [
            ("input_mask", self.input_mask.len(), width),
            ("segment_ids", self.segment_ids.len(), width),
            ("masked_lm_ids", self.masked_lm_ids.len(), slots),
            ("masked_lm_weights", self.masked_lm_weights.as_ref().map_or(slots, Vec::len), slots),
            ("next_sentence_labels", self.next_sentence_labels.len(), 1),
        ] {
            if found != expected {
                return Err(format!("`{name}` has {found} values, not {expected}").into());
            }
        }
        let length = self.input_mask.iter().take_while(|&&flag| flag == 1).count();
        if length == 0 || self.input_mask[length..].iter().any(|&flag| flag != 0) {
            return Err("`input_mask` is not ones followed by zeros".into());
        }
        if length > limits.positions as usize {
            return Err(format!(
                "it has {length} tokens, but the model has {} `positions`",
                limits.positions
            )
            .into());
        }
        let below = |name: &str, value: i64, bound: u32| {
            u32::try_from(value).ok().filter(|&value| value < bound).ok_or_else(|| {
                format!("`{name}` holds {value}, where the model takes 0 to {}", bound - 1)
            })
        };
        let mut example = Example {
            is_random_pair: below("next_sentence_labels", self.next_sentence_labels[0], 2)? == 1,
            ..Example::default()
        };
        for (&word, &segment) in self.input_ids[..length].iter().zip(&self.segment_ids) {
            example.tokens.push((
                below("input_ids", word, limits.vocabulary)?,
                below("segment_ids", segment, SEGMENTS as u32)?,
            ));
        }
        for (slot, (&position, &word)) in
            self.masked_lm_positions.iter().zip(&self.masked_lm_ids).enumerate()
        {
            match self
                .masked_lm_weights
                .as_ref()
                .map_or((position != 0).into(), |weights| weights[slot])
            {
                0.0 => {}
                1.0 => example.masked.push((
                    below("masked_lm_positions", position, length as u32)?,
                    below("masked_lm_ids", word, limits.vocabulary)?,
                )),
                weight => {
                    return Err(format!("`masked_lm_weights` holds {weight}, not 0 or 1").into());
                }
            }
        }
        if example.masked.is_empty() { Err("it masks no word".into()) } else { Ok(example) }
    }
}

impl Example {
    pub fn padded(&self, length: usize) -> Padded {
        fn fill<T: Default>(values: impl Iterator<Item = T>, len: usize) -> Vec<T> {
            values.chain(std::iter::repeat_with(T::default)).take(len).collect()
        }
        let (tokens, masked, slots) =
            (self.tokens.iter(), self.masked.iter(), predictions_for(length));
        Padded {
            input_ids: fill(tokens.clone().map(|token| token.0.into()), length),
            input_mask: fill(tokens.clone().map(|_| 1), length),
            segment_ids: fill(tokens.map(|token| token.1.into()), length),
            masked_lm_positions: fill(masked.clone().map(|slot| slot.0.into()), slots),
            masked_lm_ids: fill(masked.clone().map(|slot| slot.1.into()), slots),
            masked_lm_weights: Some(fill(masked.map(|_| 1.0), slots)),
            next_sentence_labels: vec![self.is_random_pair.into()],
        }
    }
}

/// The examples of one forward pass, laid end to end.
#[derive(Default)]
pub struct MicroBatch {
    pub(crate) tokens: Tokens,
    pub(crate) first_rows: Vec<usize>,
    pub(crate) pair_labels: Vec<u32>,
    pub(crate) masked_rows: Vec<usize>,
    pub(crate) masked_words: Vec<u32>,
}

impl MicroBatch {
    pub(crate) fn examples(&self) -> usize {
        self.first_rows.len()
    }
}

impl FromIterator<Example> for MicroBatch {
    fn from_iter<I: IntoIterator<Item = Example>>(examples: I) -> Self {
        let mut batch = Self::default();
        for example in examples {
            let first = batch.tokens.push(example.tokens);
            batch.first_rows.push(first);
            batch.pair_labels.push(example.is_random_pair.into());
            batch.masked_rows.extend(example.masked.iter().map(|slot| first + slot.0 as usize));
            batch.masked_words.extend(example.masked.iter().map(|slot| slot.1));
        }
        batch
    }
}
