//! Makes masked sentence pairs from articles, by the reference's procedure but with our own random numbers.

use rayon::prelude::*;
use trainmark_nn::{Draws, Seed};

use super::text::{Article, Vocabulary};
use crate::data::example::{Example, predictions_for};

const SHORT_PAIR_SHARE: f64 = 0.1;
/// `[CLS]` and twice `[SEP]`.
pub const MARKERS: usize = 3;

pub struct Pairing<'a> {
    pub vocabulary: &'a Vocabulary,
    pub articles: &'a [Article<Vec<u32>>],
    pub length: usize,
}

impl Pairing<'_> {
    /// Every pass goes over all the text, with other cuts and masks. The result is shuffled.
    pub fn examples(&self, passes: usize, seed: Seed) -> Vec<Example> {
        let tasks = (0..passes * self.articles.len()).into_par_iter();
        let mut examples: Vec<_> = tasks
            .flat_map_iter(|task| {
                self.of_article(task % self.articles.len(), &mut seed.at(task as u64).draws())
            })
            .collect();
        seed.named("order").shuffle(&mut examples);
        examples
    }

    fn of_article(&self, index: usize, draws: &mut Draws) -> Vec<Example> {
        let (room, mut rest, mut examples) =
            (self.length - MARKERS, &self.articles[index][..], Vec::new());
        let goal = if draws.chance(SHORT_PAIR_SHARE) { 2 + draws.below(room - 1) } else { room };
        while !rest.is_empty() {
            let chunk = reaching(rest, goal);
            let cut = 1 + draws.below(chunk.len() - 1);
            let (first, is_random_pair) =
                (chunk[..cut].concat(), chunk.len() == 1 || draws.chance(0.5));
            let second = if is_random_pair {
                let other = &self.articles
                    [(index + 1 + draws.below(self.articles.len() - 1)) % self.articles.len()];
                reaching(&other[draws.below(other.len())..], goal.saturating_sub(first.len()))
                    .concat()
            } else {
                chunk[cut..].concat()
            };
            rest = &rest[if is_random_pair { cut } else { chunk.len() }..];
            let mut pair = [&first[..], &second[..]];
            while pair[0].len() + pair[1].len() > room {
                let longer = &mut pair[usize::from(pair[0].len() <= pair[1].len())];
                *longer =
                    if draws.chance(0.5) { &longer[1..] } else { &longer[..longer.len() - 1] };
            }
            examples.push(self.masked(pair, is_random_pair, draws));
        }
        examples
    }

    fn masked(&self, pair: [&[u32]; 2], is_random_pair: bool, draws: &mut Draws) -> Example {
        let Vocabulary { size, start, separator, mask, .. } = *self.vocabulary;
        let mut tokens = vec![(start, 0)];
        for (segment, words) in (0..).zip(pair) {
            tokens.extend(words.iter().chain([&separator]).map(|&word| (word, segment)));
        }
        let mut positions: Vec<_> =
            (1..tokens.len() - 1).filter(|&position| position != 1 + pair[0].len()).collect();
        draws.seed().shuffle(&mut positions);
        positions.truncate(predictions_for(tokens.len()));
        positions.sort_unstable();
        let hide = |position: usize| {
            let word = tokens[position].0;
            tokens[position].0 = match draws.below(10) {
                0 => word,
                1 => draws.below(size) as u32,
                _ => mask,
            };
            (position as u32, word)
        };
        let masked = positions.into_iter().map(hide).collect();
        Example { tokens, masked, is_random_pair }
    }
}

/// The fewest sentences, at least one, that hold `goal` words; or all.
fn reaching(sentences: &[Vec<u32>], goal: usize) -> &[Vec<u32>] {
    let mut words = 0;
    let last = sentences.iter().position(|sentence| {
        words += sentence.len();
        words >= goal
    });
    last.map_or(sentences, |last| &sentences[..=last])
}
