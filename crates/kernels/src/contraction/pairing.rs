//! How the terms of a contraction are paired into bf16 words.
//!
//! The two terms of a word need not be neighbours in memory: in the gradient of a filter they are
//! the same channel of two voxels. But nearly all lie the same distance apart. So one pass makes,
//! for every element of A, the word that holds it and the element at that distance. A view of A
//! then becomes a view of those words.

use rayon::prelude::*;

use crate::vector::TASK_ELEMENTS;
use crate::{Buffer, bf16, vectorized};

/// The terms of one step, by their places in the inner dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pair {
    pub first: usize,
    /// Without one, B's word has a zero there, which cancels any finite value in A's. So a NaN or
    /// an infinity can spread to a neighbouring row, in a run that has diverged already.
    pub second: Option<usize>,
}

pub(super) struct Pairing {
    /// From the first term of a word to the second, in A's values.
    distance: usize,
    pub pairs: Vec<Pair>,
    /// Where each pair's word lies, from the start of a row of A.
    pub offsets: Vec<usize>,
}

impl Pairing {
    /// Pairs the columns of A that lie as far apart as the first two.
    pub fn of(columns: &[usize]) -> Self {
        let distance = match columns {
            [first, second, ..] if second > first => second - first,
            _ => 1,
        };
        let mut pairs = Vec::new();
        let mut first = 0;
        while first < columns.len() {
            if columns.get(first + 1) == Some(&(columns[first] + distance)) {
                pairs.push(Pair { first, second: Some(first + 1) });
                first += 2;
            } else {
                pairs.push(Pair { first, second: None });
                first += 1;
            }
        }
        let offsets = pairs.iter().map(|pair| columns[pair.first]).collect();
        Self { distance, pairs, offsets }
    }

    /// For each of A's values, the word that starts with it.
    pub fn words_of(&self, values: &[f32]) -> Buffer {
        let mut words = Buffer::uninit(values.len());
        let tasks = words.par_chunks_mut(TASK_ELEMENTS).zip(values.par_chunks(TASK_ELEMENTS));
        tasks.enumerate().for_each(|(task, (words, firsts))| {
            let seconds = values.get(task * TASK_ELEMENTS + self.distance..).unwrap_or_default();
            let paired = seconds.len().min(firsts.len());
            vectorized(
                #[inline(always)]
                || {
                    bf16::pack_rows(&mut words[..paired], firsts, Some(seconds));
                    bf16::pack_rows(&mut words[paired..], &firsts[paired..], None);
                },
            );
        });
        words
    }
}

#[test]
fn a_term_without_a_neighbour_at_the_distance_stays_alone() {
    let pairing = Pairing::of(&[0, 4, 8, 20, 24, 28]);
    let seconds: Vec<_> = pairing.pairs.iter().map(|pair| pair.second).collect();
    assert_eq!(pairing.offsets, [0, 8, 20, 28]);
    assert_eq!(seconds, [Some(1), None, Some(4), None]);
}
