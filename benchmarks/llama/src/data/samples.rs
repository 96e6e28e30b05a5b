//! Cuts samples from a set of documents, in an order that is made when it is first needed.

use std::sync::OnceLock;

use rayon::prelude::*;
use trainmark_harness::Refusal;

use super::order::{Order, OrderSizes};
use super::token_set::{TokenReader, TokenSet};

/// The documents from one milestone to the next. Finding a sample walks at most so many.
const MILESTONE_DOCUMENTS: usize = 256;

/// Which samples are served, and in which order.
#[derive(Clone, Copy)]
pub enum Choice {
    /// Megatron's order.
    Shuffled { extent: OrderSizes, seed: u32 },
    /// So many, each `stride` after the last, in the order of the files.
    Strided { samples: u64, stride: u64 },
}

pub struct Samples {
    pub set: TokenSet,
    /// The targets of a sample, which has one token more.
    length: u64,
    choice: Choice,
    arranged: OnceLock<Arranged>,
}

struct Arranged {
    order: Order,
    /// The tokens before every `MILESTONE_DOCUMENTS`th document of the order.
    milestones: Vec<u64>,
}

impl Samples {
    pub fn new(set: TokenSet, length: u64, choice: Choice) -> Self {
        Self { set, length, choice, arranged: OnceLock::new() }
    }

    /// The memory that the set and its order take.
    pub fn bytes(&self) -> f64 {
        match self.choice {
            Choice::Shuffled { extent, .. } => self.set.bytes() + extent.bytes(),
            Choice::Strided { .. } => 2.0 * self.set.bytes(),
        }
    }

    /// Makes the order, unless that has been done.
    pub fn arrange(&self) {
        self.arranged();
    }

    fn arranged(&self) -> &Arranged {
        self.arranged.get_or_init(|| {
            let order = match self.choice {
                Choice::Shuffled { extent, seed } => Order::shuffled(extent, seed),
                Choice::Strided { samples, stride } => {
                    Order::strided(self.set.documents(), samples, stride)
                }
            };
            let tokens_in = |documents: &[u32]| -> u64 {
                documents.iter().map(|&document| self.set.length_of(document as usize)).sum()
            };
            let mut milestones: Vec<u64> =
                order.documents.par_chunks(MILESTONE_DOCUMENTS).map(tokens_in).collect();
            let mut before = 0;
            for milestone in &mut milestones {
                before += std::mem::replace(milestone, before);
            }
            Arranged { order, milestones }
        })
    }

    /// The tokens of the sample that is served as number `index`, or `None` after the last.
    pub fn read(&self, index: u64, reader: &mut TokenReader) -> Result<Option<Vec<u32>>, Refusal> {
        let Arranged { order, milestones } = self.arranged();
        let Some(place) = order.samples.get(index as usize) else { return Ok(None) };
        let start = place * self.length;
        let end = start + self.length + 1;

        let milestone = milestones.partition_point(|&before| before <= start) - 1;
        let mut before = milestones[milestone];
        let mut tokens = Vec::with_capacity(self.length as usize + 1);
        for &document in &order.documents[milestone * MILESTONE_DOCUMENTS..] {
            let after = before + self.set.length_of(document as usize);
            if after > start {
                let stretch = start.saturating_sub(before)..end.min(after) - before;
                reader.read(&self.set, document as usize, stretch, &mut tokens)?;
            }
            if after >= end {
                break;
            }
            before = after;
        }
        Ok(Some(tokens))
    }
}
