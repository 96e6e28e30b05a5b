//! Makes masked pairs of segments from articles.
//!
//! The procedure is that of the reference's `create_pretraining_data.py`, but the random numbers
//! are our own. The prepared files depend on the order of the draws.

use rayon::prelude::*;
use trainmark_nn::{Draws, Seed};

use super::vocabulary::{EncodedArticle, EncodedSentence, Vocabulary};
use crate::data::example::{Example, MaskedWord, Token, predictions_for};

/// The tokens of an example that are not text: one `[CLS]` and two `[SEP]`.
pub const SPECIAL_TOKENS: usize = 3;

/// The least text in a pair: one word piece in each segment.
pub const MIN_PAIR_TOKENS: usize = 2;

/// The chance that an article is cut into pairs shorter than they could be.
const SHORT_PAIR_CHANCE: f64 = 0.1;

/// The chance that the second segment is a random one.
const RANDOM_PAIR_CHANCE: f64 = 0.5;

/// The chance that truncation takes a word piece from the front of a segment, not from its back.
const TRUNCATE_FRONT_CHANCE: f64 = 0.5;

/// The text from which examples are made.
pub struct Pairing<'a> {
    pub vocabulary: &'a Vocabulary,
    /// The articles, none of which is empty.
    pub articles: &'a [EncodedArticle],
    /// The most tokens in an example.
    pub length: usize,
}

/// The two segments of an example, before masking.
struct Pair<'a> {
    first: &'a [u32],
    second: &'a [u32],
    /// Whether the second segment is a random one, instead of the continuation of the first.
    is_random: bool,
}

impl Pairing<'_> {
    /// Makes shuffled examples. Each pass goes over all the text, with other cuts and masks.
    pub fn examples(&self, passes: usize, seed: Seed) -> Vec<Example> {
        let articles = self.articles.len();
        let mut examples: Vec<Example> = (0..passes * articles)
            .into_par_iter()
            .flat_map_iter(|task| {
                let mut draws = seed.at(task as u64).draws();
                self.examples_of_article(task % articles, &mut draws)
            })
            .collect();
        seed.named("order").shuffle(&mut examples);
        examples
    }

    /// Goes through one article once.
    fn examples_of_article(&self, article: usize, draws: &mut Draws) -> Vec<Example> {
        let max_tokens = self.length - SPECIAL_TOKENS;
        let target_tokens = draw_target_tokens(max_tokens, draws);

        let mut examples = Vec::new();
        let mut unused = &self.articles[article][..];
        while !unused.is_empty() {
            let chunk = leading_sentences(unused, target_tokens);
            let cut = 1 + draws.below(chunk.len() - 1);
            let first = chunk[..cut].concat();

            let is_random = chunk.len() == 1 || draws.chance(RANDOM_PAIR_CHANCE);
            let second = if is_random {
                self.random_segment(article, target_tokens.saturating_sub(first.len()), draws)
            } else {
                chunk[cut..].concat()
            };
            // A random pair leaves the rest of the chunk for the next example.
            let sentences_used = if is_random { cut } else { chunk.len() };
            unused = &unused[sentences_used..];

            let mut pair = Pair { first: &first, second: &second, is_random };
            pair.truncate(max_tokens, draws);
            examples.push(self.mask(&pair, draws));
        }
        examples
    }

    /// Consecutive sentences from a random place in another article, if there is another.
    fn random_segment(&self, article: usize, target_tokens: usize, draws: &mut Draws) -> Vec<u32> {
        let articles = self.articles.len();
        let distance = 1 + draws.below(articles - 1);
        let other = &self.articles[(article + distance) % articles];
        let start = draws.below(other.len());
        leading_sentences(&other[start..], target_tokens).concat()
    }

    /// Adds the special tokens to a pair, and hides the words that are to be predicted.
    fn mask(&self, pair: &Pair, draws: &mut Draws) -> Example {
        let mut tokens = pair.tokens(self.vocabulary);

        // Any position can be masked but those of `[CLS]` and the two `[SEP]`.
        let first_sep = 1 + pair.first.len();
        let last_sep = tokens.len() - 1;
        let mut positions: Vec<usize> = (1..first_sep).chain(first_sep + 1..last_sep).collect();
        draws.seed().shuffle(&mut positions);
        positions.truncate(predictions_for(tokens.len()));
        positions.sort_unstable();

        let mut masked = Vec::with_capacity(positions.len());
        for position in positions {
            let word = tokens[position].word;
            tokens[position].word = self.replacement(word, draws);
            masked.push(MaskedWord { position: position as u32, word });
        }
        Example { tokens, masked, is_random_pair: pair.is_random }
    }

    /// What is shown in place of a masked word. Of ten times, it is the word itself once, a random
    /// word once, and `[MASK]` eight times.
    fn replacement(&self, word: u32, draws: &mut Draws) -> u32 {
        match draws.below(10) {
            0 => word,
            1 => draws.below(self.vocabulary.size) as u32,
            _ => self.vocabulary.mask,
        }
    }
}

impl Pair<'_> {
    /// Takes word pieces from either end of the longer segment, until the pair fits.
    fn truncate(&mut self, max_tokens: usize, draws: &mut Draws) {
        while self.first.len() + self.second.len() > max_tokens {
            let is_first_longer = self.first.len() > self.second.len();
            let longer = if is_first_longer { &mut self.first } else { &mut self.second };
            if draws.chance(TRUNCATE_FRONT_CHANCE) {
                *longer = &longer[1..];
            } else {
                *longer = &longer[..longer.len() - 1];
            }
        }
    }

    /// The pair as `[CLS] first [SEP] second [SEP]`.
    fn tokens(&self, vocabulary: &Vocabulary) -> Vec<Token> {
        let mut tokens = Vec::with_capacity(self.first.len() + self.second.len() + SPECIAL_TOKENS);
        tokens.push(Token { word: vocabulary.cls, segment: 0 });
        tokens.extend(self.first.iter().map(|&word| Token { word, segment: 0 }));
        tokens.push(Token { word: vocabulary.sep, segment: 0 });
        tokens.extend(self.second.iter().map(|&word| Token { word, segment: 1 }));
        tokens.push(Token { word: vocabulary.sep, segment: 1 });
        tokens
    }
}

/// The number of word pieces that the pairs of an article aim for. It is mostly `max_tokens`.
fn draw_target_tokens(max_tokens: usize, draws: &mut Draws) -> usize {
    if draws.chance(SHORT_PAIR_CHANCE) {
        MIN_PAIR_TOKENS + draws.below(max_tokens - MIN_PAIR_TOKENS + 1)
    } else {
        max_tokens
    }
}

/// The first sentences, up to the one with which they reach `target_tokens` word pieces.
/// If they never do, it is all of them.
fn leading_sentences(sentences: &[EncodedSentence], target_tokens: usize) -> &[EncodedSentence] {
    let mut tokens = 0;
    for (index, sentence) in sentences.iter().enumerate() {
        tokens += sentence.len();
        if tokens >= target_tokens {
            return &sentences[..=index];
        }
    }
    sentences
}
