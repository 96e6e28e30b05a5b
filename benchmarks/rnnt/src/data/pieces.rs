//! SentencePiece models: reading, applying, learning and writing them.

use std::collections::BTreeMap;
use std::path::Path;

use prost::Message;
use tokenizers::Model;
use tokenizers::models::unigram::{Unigram, UnigramTrainer};
use tokenizers::normalizers::Precompiled;
use trainmark_harness::{Failure, Refusal, without_panics};

const SPACE: &str = "\u{2581}";
const UNKNOWN_TEXT: &str = " \u{2047} ";
const MAX_MODEL_BYTES: u64 = 1 << 26;
/// The values of the format's enumerations.
const NORMAL: i32 = 1;
const UNKNOWN: i32 = 2;
const CONTROL: i32 = 3;
const UNIGRAM: i32 = 1;
const BPE: i32 = 2;

#[derive(Message)]
struct ModelFile {
    #[prost(message, repeated, tag = 1)]
    pieces: Vec<Piece>,
    #[prost(message, required, tag = 2)]
    trainer: TrainerSpec,
    #[prost(message, required, tag = 3)]
    normaliser: NormaliserSpec,
}

#[derive(Message)]
struct Piece {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(float, tag = 2)]
    score: f32,
    #[prost(int32, optional, tag = 3, default = 1)]
    kind: Option<i32>,
}

#[derive(Message)]
struct TrainerSpec {
    #[prost(int32, optional, tag = 3, default = 1)]
    algorithm: Option<i32>,
    #[prost(bool, tag = 24)]
    has_space_as_suffix: bool,
}

#[derive(Message)]
struct NormaliserSpec {
    #[prost(bytes = "vec", tag = 2)]
    character_map: Vec<u8>,
    #[prost(bool, optional, tag = 3, default = true)]
    adds_space: Option<bool>,
    #[prost(bool, optional, tag = 4, default = true)]
    merges_spaces: Option<bool>,
}

pub struct Pieces {
    file: ModelFile,
    unigram: Unigram,
    normaliser: Option<Precompiled>,
    unknown: u32,
}

impl Pieces {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        if path.metadata().map_err(Refusal::reading(path))?.len() > MAX_MODEL_BYTES {
            return Err(Refusal::damaged(path)("it is larger than 64 MiB"));
        }
        let bytes = std::fs::read(path).map_err(Refusal::reading(path))?;
        without_panics(|| Self::parse(&bytes)).map_err(Refusal::damaged(path))
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, Failure> {
        let file = ModelFile::decode(bytes)
            .map_err(|error| format!("it is not a SentencePiece model ({error})"))?;
        let unknown = file
            .pieces
            .iter()
            .position(|piece| piece.kind() == UNKNOWN)
            .ok_or("it is not a SentencePiece model: it has no unknown piece")?;
        let is_plain =
            file.pieces.iter().all(|piece| [NORMAL, UNKNOWN, CONTROL].contains(&piece.kind()))
                && !file.trainer.has_space_as_suffix
                && file.normaliser.merges_spaces();
        if !is_plain || ![UNIGRAM, BPE].contains(&file.trainer.algorithm()) {
            return Err("only unigram and BPE models with the default treatment of spaces, and no user-defined or byte pieces, are supported".into());
        }
        // Text must not match the special pieces, and never holds a plain space.
        let spelling = |(id, piece): (usize, &Piece)| {
            (
                if piece.kind() == NORMAL { piece.text.clone() } else { format!(" {id}") },
                piece.score.into(),
            )
        };
        let unigram = Unigram::from(
            file.pieces.iter().enumerate().map(spelling).collect(),
            Some(unknown),
            false,
        )?;
        let normaliser = Some(&file.normaliser.character_map)
            .filter(|map| !map.is_empty())
            .map(|map| Precompiled::from(map))
            .transpose()?;
        Ok(Self { file, unigram, normaliser, unknown: unknown as u32 })
    }

    pub fn count(&self) -> usize {
        self.file.pieces.len()
    }

    pub fn is_unknown(&self, id: u32) -> bool {
        id == self.unknown
    }

    pub fn is_unigram(&self) -> bool {
        self.file.trainer.algorithm() == UNIGRAM
    }

    pub fn encode(&self, text: &str) -> Result<Vec<u32>, Failure> {
        let text = self
            .normaliser
            .as_ref()
            .map_or(text.to_owned(), |normaliser| normaliser.normalize_string(text));
        let mut text = Vec::from_iter(text.split(' ').filter(|word| !word.is_empty())).join(SPACE);
        if self.file.normaliser.adds_space() && !text.is_empty() {
            text.insert_str(0, SPACE);
        }
        let mut ids = if self.is_unigram() {
            self.unigram.tokenize(&text)?.iter().map(|token| token.id).collect()
        } else {
            self.merge_pairs(&text)
        };
        ids.dedup_by(|a, b| [*a, *b] == [self.unknown; 2]);
        Ok(ids)
    }

    /// BPE: keeps joining the neighbours that make the best piece, the leftmost first.
    fn merge_pairs(&self, text: &str) -> Vec<u32> {
        let mut cuts = Vec::from_iter(text.char_indices().map(|(at, _)| at).chain([text.len()]));
        let score = |from: usize, to: usize| {
            Some(self.file.pieces[self.unigram.token_to_id(&text[from..to])? as usize].score)
        };
        while let Some((_, cut)) = (cuts.windows(3).zip(1..cuts.len()).rev())
            .filter_map(|(ends, cut)| Some((score(ends[0], ends[2])?, cut)))
            .max_by(|a, b| a.0.total_cmp(&b.0))
        {
            cuts.remove(cut);
        }
        cuts.windows(2)
            .map(|ends| self.unigram.token_to_id(&text[ends[0]..ends[1]]).unwrap_or(self.unknown))
            .collect()
    }

    /// Ids beyond the model's are unknown.
    pub fn decode(&self, ids: &[u32]) -> String {
        let text = |&id: &u32| match self.file.pieces.get(id as usize) {
            Some(piece) if piece.kind() == NORMAL => &piece.text,
            Some(piece) if piece.kind() == CONTROL => "",
            _ => UNKNOWN_TEXT,
        };
        ids.iter().map(text).collect::<String>().replace(SPACE, " ")
    }
}

/// A unigram model file with the unknown piece first, then these.
pub fn model_file(pieces: impl IntoIterator<Item = (String, f64)>) -> Vec<u8> {
    let unknown = Piece { text: "<unk>".to_owned(), score: 0.0, kind: Some(UNKNOWN) };
    let pieces = pieces.into_iter().map(|(text, score)| Piece {
        text: text.replace(' ', SPACE),
        score: score as f32,
        kind: None,
    });
    ModelFile { pieces: [unknown].into_iter().chain(pieces).collect(), ..ModelFile::default() }
        .encode_to_vec()
}

/// A unigram model of `count` pieces with the unknown one, or of fewer if the text offers no more.
pub fn learn<'a>(texts: impl Iterator<Item = &'a str>, count: u32) -> Result<Vec<u8>, Failure> {
    let mut words = BTreeMap::<_, u32>::new();
    texts
        .flat_map(str::split_whitespace)
        .for_each(|word| *words.entry(format!("{SPACE}{word}")).or_default() += 1);
    let characters =
        std::collections::BTreeSet::from_iter(words.keys().flat_map(|word| word.chars())).len();
    if characters == 0 || characters + 1 >= count as usize {
        return Err(format!("the transcripts have {characters} different characters").into());
    }
    let (trainer, mut model) = (
        UnigramTrainer::builder().vocab_size(count - 1).show_progress(false).build()?,
        Unigram::default(),
    );
    without_panics(|| trainer.do_train(words.into_iter().collect(), &mut model))?;
    // The trainer orders equal scores by a hash.
    let mut pieces =
        Vec::from_iter(model.iter().map(|(text, score)| (text.clone(), f64::from(*score as f32))));
    pieces.sort_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
    Ok(model_file(pieces))
}
