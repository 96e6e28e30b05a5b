//! Learns a unigram model from transcripts, and writes it in SentencePiece's format.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use tokenizers::models::unigram::{Unigram, UnigramTrainer};
use trainmark_harness::{Failure, without_panics};

use super::proto::{KIND_UNKNOWN, ModelFile, Piece, SPACE_MARK};

/// A piece of a unigram model.
pub struct ScoredPiece {
    /// Its text. One that begins a word starts with a space or with the mark for one.
    pub text: String,
    /// Its log-probability.
    pub score: f64,
}

/// The bytes of a unigram model that has the unknown piece first, and then these.
pub fn unigram_model_file(pieces: &[ScoredPiece]) -> Vec<u8> {
    let mut file = ModelFile::default();
    file.pieces.push(Piece { text: "<unk>".to_owned(), score: 0.0, kind: Some(KIND_UNKNOWN) });
    for piece in pieces {
        let text = piece.text.replace(' ', SPACE_MARK);
        file.pieces.push(Piece { text, score: piece.score as f32, kind: None });
    }
    file.encode_to_vec()
}

/// Learns a unigram model and returns the bytes of its file. It has `count` pieces, the unknown one
/// included, or fewer if the text offers no more.
pub fn learn<'a>(texts: impl Iterator<Item = &'a str>, count: u32) -> Result<Vec<u8>, Failure> {
    let word_counts = count_words(texts);
    // Every character needs a piece, and so does the unknown one. There must be room for more.
    let alphabet: BTreeSet<char> = word_counts.keys().flat_map(|word| word.chars()).collect();
    if alphabet.is_empty() || alphabet.len() + 1 >= count as usize {
        return Err(format!("the transcripts have {} different characters", alphabet.len()).into());
    }

    let trainer = UnigramTrainer::builder().vocab_size(count - 1).show_progress(false).build()?;
    let mut model = Unigram::default();
    without_panics(|| trainer.do_train(word_counts.into_iter().collect(), &mut model))?;

    // The trainer orders equal scores by a hash. To make their order fixed, the pieces are
    // sorted by their score as it will be stored, in f32, and then by their text.
    let mut pieces = Vec::new();
    for (text, score) in model.iter() {
        pieces.push(ScoredPiece { text: text.clone(), score: f64::from(*score as f32) });
    }
    pieces.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.text.cmp(&b.text)));
    Ok(unigram_model_file(&pieces))
}

/// How often each word occurs. The words are given with the mark for a space in front.
fn count_words<'a>(texts: impl Iterator<Item = &'a str>) -> BTreeMap<String, u32> {
    let mut counts = BTreeMap::new();
    for word in texts.flat_map(str::split_whitespace) {
        *counts.entry(format!("{SPACE_MARK}{word}")).or_default() += 1;
    }
    counts
}
