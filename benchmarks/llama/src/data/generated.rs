//! Files of random tokens, for timing the loader and the model without the real data.

use std::io;
use std::path::Path;

use trainmark_nn::Seed;

use super::index::{self, Prefix, TokenType};
use crate::config::LlamaConfig;

/// The mean tokens of a document of the official training set.
const DOCUMENT_TOKENS: usize = 460;

/// A set has at least so many documents, and enough for two sequences.
const FEWEST_DOCUMENTS: usize = 4096;

/// Writes a training and an evaluation set.
pub fn write_generated(folder: &Path, config: &LlamaConfig) -> io::Result<()> {
    let vocabulary = config.vocabulary as usize;
    let count =
        (2 * config.sequence_length as usize).div_ceil(DOCUMENT_TOKENS).max(FEWEST_DOCUMENTS);
    for name in ["train", "eval"] {
        let mut draws = Seed::new(0).named(name).draws();
        let mut documents = Vec::new();
        for _ in 0..count {
            documents.push((0..DOCUMENT_TOKENS).map(|_| draws.below(vocabulary) as u32).collect());
        }
        index::write_pair(&Prefix(folder.join(name)), &documents, TokenType::I32)?;
    }
    Ok(())
}
