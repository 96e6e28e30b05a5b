//! Learns a unigram model from transcripts, and writes it in SentencePiece's format.

use std::collections::{BTreeMap, BTreeSet};

use prost::Message;
use tokenizers::models::unigram::{Unigram, UnigramTrainer};
use trainmark_harness::{Failure, without_panics};

use super::proto::{KIND_UNKNOWN, ModelFile, Piece, SPACE_MARK};

/// The step between the scores of the characters that the trainer puts back.
const PUT_BACK_STEP: f64 = 1e-4;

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
/// included, or fewer if the text offers no more. The same text always gives the same bytes.
pub fn learn<'a>(texts: impl Iterator<Item = &'a str>, count: u32) -> Result<Vec<u8>, Failure> {
    let word_counts = count_words(texts);
    // Every character needs a piece, and so does the unknown one. There must be room for more.
    let alphabet: BTreeSet<char> = word_counts.keys().flat_map(|word| word.chars()).collect();
    if alphabet.is_empty() || alphabet.len() + 1 >= count as usize {
        return Err(format!("the transcripts have {} different characters", alphabet.len()).into());
    }

    let trainer = UnigramTrainer::builder().vocab_size(count - 1).show_progress(false).build()?;
    let mut model = Unigram::default();
    // The trainer splits its sums among the threads, so their number would change the rounding.
    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
    let words = word_counts.into_iter().collect();
    one_thread.install(|| without_panics(|| trainer.do_train(words, &mut model)))?;

    // A character that training dropped is put back with the lowest score plus a small step, in
    // the order of a hash. All such characters get the lowest score itself instead.
    let lowest = model.iter().map(|(_, score)| *score).fold(0.0, f64::min);
    let highest_put_back = lowest + PUT_BACK_STEP * alphabet.len() as f64;
    let mut pieces = Vec::new();
    for (text, score) in model.iter() {
        let was_put_back = text.chars().count() == 1 && *score <= highest_put_back;
        let score = if was_put_back { lowest } else { *score };
        pieces.push(ScoredPiece { text: text.clone(), score: f64::from(score as f32) });
    }
    // Equal scores come in the order of that hash too. They are compared as they will be stored.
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
