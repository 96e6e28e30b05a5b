//! Word pieces: reads a SentencePiece model, and turns text into ids and back with it.

mod learn;
mod proto;

use std::fs;
use std::path::Path;

use prost::Message;
use tokenizers::Model;
use tokenizers::models::unigram::Unigram;
use tokenizers::normalizers::Precompiled;
use trainmark_harness::{Failure, Refusal, require_file, without_panics};

pub use self::learn::{ScoredPiece, learn, unigram_model_file};
use self::proto::{
    ALGORITHM_BPE, ALGORITHM_UNIGRAM, KIND_CONTROL, KIND_NORMAL, KIND_UNKNOWN, ModelFile,
    SPACE_MARK,
};

/// The text that SentencePiece writes for the unknown piece.
const UNKNOWN_TEXT: &str = " \u{2047} ";
/// The size of the largest model file that is read. The limit catches a wrong file.
const MAX_MODEL_MIB: u64 = 64;

/// A SentencePiece model, either unigram or BPE.
pub struct Pieces {
    file: ModelFile,
    /// Splits text for a unigram model. For BPE it serves only to look up the id of a piece.
    vocabulary: Unigram,
    /// The model's replacements for characters, if it has any.
    normaliser: Option<Precompiled>,
    unknown_id: u32,
}

impl Pieces {
    /// Reads a model file.
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        require_file(path)?;
        let file_bytes = path.metadata().map_err(Refusal::unreadable(path))?.len();
        if file_bytes > MAX_MODEL_MIB * 1024 * 1024 {
            return Err(Refusal::malformed(path)(format!("it is larger than {MAX_MODEL_MIB} MiB")));
        }
        let bytes = fs::read(path).map_err(Refusal::unreadable(path))?;
        without_panics(|| Self::parse(&bytes)).map_err(Refusal::malformed(path))
    }

    /// Parses the bytes of a model file.
    pub fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let file = ModelFile::decode(bytes)
            .map_err(|error| format!("it is not a SentencePiece model ({error})"))?;
        let Some(unknown_id) = file.pieces.iter().position(|piece| piece.kind() == KIND_UNKNOWN)
        else {
            return Err("it is not a SentencePiece model: it has no unknown piece".into());
        };
        if !is_supported(&file) {
            return Err("only unigram and BPE models with the default treatment of spaces, \
                        and no user-defined or byte pieces, are supported"
                .into());
        }
        let vocabulary = vocabulary(&file, unknown_id)?;
        let charsmap = &file.normaliser.precompiled_charsmap;
        let normaliser =
            if charsmap.is_empty() { None } else { Some(Precompiled::from(charsmap)?) };
        Ok(Self { file, vocabulary, normaliser, unknown_id: unknown_id as u32 })
    }

    /// The number of pieces, the special ones included.
    pub fn count(&self) -> usize {
        self.file.pieces.len()
    }

    /// Whether an id is that of the unknown piece.
    pub fn is_unknown(&self, id: u32) -> bool {
        id == self.unknown_id
    }

    /// Whether this is a unigram model, as the reference's is.
    pub fn is_unigram(&self) -> bool {
        self.file.trainer.algorithm() == ALGORITHM_UNIGRAM
    }

    /// Whether SentencePiece itself wrote the file. It always names a normaliser, and [`learn`]
    /// never does.
    pub fn is_from_sentencepiece(&self) -> bool {
        !self.file.normaliser.name.is_empty()
    }

    /// The ids of a text's pieces. As in SentencePiece, a run of unknown pieces becomes one.
    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Failure> {
        let text = self.normalise(text);
        let mut ids = if self.is_unigram() {
            self.vocabulary.tokenize(&text)?.iter().map(|token| token.id).collect()
        } else {
            self.encode_bpe(&text)
        };
        ids.dedup_by(|id, previous| self.is_unknown(*id) && self.is_unknown(*previous));
        Ok(ids)
    }

    /// Applies the model's replacements, and turns each run of spaces into one [`SPACE_MARK`].
    fn normalise(&self, text: &str) -> String {
        let replaced = match &self.normaliser {
            Some(normaliser) => normaliser.normalize_string(text),
            None => text.to_owned(),
        };
        let words: Vec<&str> = replaced.split(' ').filter(|word| !word.is_empty()).collect();
        let mut marked = words.join(SPACE_MARK);
        if self.file.normaliser.add_dummy_prefix() && !marked.is_empty() {
            marked.insert_str(0, SPACE_MARK);
        }
        marked
    }

    /// Byte-pair encoding: starts from single characters, and merges neighbours while it can.
    fn encode_bpe(&self, text: &str) -> Vec<u32> {
        // The byte offset at which each piece starts, and then the end of the text.
        let mut boundaries: Vec<usize> = text.char_indices().map(|(offset, _)| offset).collect();
        boundaries.push(text.len());
        while let Some(index) = self.best_merge(text, &boundaries) {
            boundaries.remove(index);
        }
        let id = |piece: &str| self.vocabulary.token_to_id(piece).unwrap_or(self.unknown_id);
        boundaries.windows(2).map(|ends| id(&text[ends[0]..ends[1]])).collect()
    }

    /// The index of the boundary whose removal makes the piece with the highest score. Among equal
    /// scores the leftmost wins. It is `None` if no two neighbours make a piece.
    fn best_merge(&self, text: &str, boundaries: &[usize]) -> Option<usize> {
        let mut best_index = None;
        let mut best_score = f32::NEG_INFINITY;
        for index in 1..boundaries.len() - 1 {
            let merged = &text[boundaries[index - 1]..boundaries[index + 1]];
            let Some(id) = self.vocabulary.token_to_id(merged) else {
                continue;
            };
            let score = self.file.pieces[id as usize].score;
            if best_index.is_none() || score.total_cmp(&best_score).is_gt() {
                best_index = Some(index);
                best_score = score;
            }
        }
        best_index
    }

    /// The text of some ids. An id that the model does not have is taken as the unknown piece.
    pub fn decode(&self, ids: &[u32]) -> String {
        let mut text = String::new();
        for &id in ids {
            text.push_str(self.text_of(id));
        }
        text.replace(SPACE_MARK, " ")
    }

    fn text_of(&self, id: u32) -> &str {
        let Some(piece) = self.file.pieces.get(id as usize) else {
            return UNKNOWN_TEXT;
        };
        match piece.kind() {
            KIND_NORMAL => &piece.text,
            KIND_CONTROL => "",
            _ => UNKNOWN_TEXT,
        }
    }
}

/// Whether the model uses only those features of SentencePiece that are implemented here.
fn is_supported(file: &ModelFile) -> bool {
    let has_known_algorithm = matches!(file.trainer.algorithm(), ALGORITHM_UNIGRAM | ALGORITHM_BPE);
    let has_known_kinds = file
        .pieces
        .iter()
        .all(|piece| matches!(piece.kind(), KIND_NORMAL | KIND_UNKNOWN | KIND_CONTROL));
    let has_default_spaces =
        !file.trainer.treat_whitespace_as_suffix && file.normaliser.remove_extra_whitespaces();
    has_known_algorithm && has_known_kinds && has_default_spaces
}

/// The model's pieces, in the form that the `tokenizers` crate takes.
fn vocabulary(file: &ModelFile, unknown_id: usize) -> Result<Unigram, Failure> {
    let mut entries = Vec::new();
    for (id, piece) in file.pieces.iter().enumerate() {
        // A special piece such as `<s>` must never match text. So it is given a spelling with a
        // plain space, which normalised text never holds.
        let spelling =
            if piece.kind() == KIND_NORMAL { piece.text.clone() } else { format!(" {id}") };
        entries.push((spelling, f64::from(piece.score)));
    }
    let has_byte_fallback = false;
    Unigram::from(entries, Some(unknown_id), has_byte_fallback)
}
