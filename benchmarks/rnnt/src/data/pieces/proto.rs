//! The file format of SentencePiece: the fields of `sentencepiece_model.proto` that are used here.

use prost::Message;

/// The character that stands for a space in a piece.
pub const SPACE_MARK: &str = "\u{2581}";

/// The [`Piece::kind`] of a piece of text.
pub const KIND_NORMAL: i32 = 1;
/// The [`Piece::kind`] of the piece that stands for any text that the others cannot spell.
pub const KIND_UNKNOWN: i32 = 2;
/// The [`Piece::kind`] of a marker such as `<s>`, which has no text.
pub const KIND_CONTROL: i32 = 3;

/// The [`TrainerSpec::algorithm`] of a unigram model.
pub const ALGORITHM_UNIGRAM: i32 = 1;
/// The [`TrainerSpec::algorithm`] of a byte-pair encoding.
pub const ALGORITHM_BPE: i32 = 2;

/// A whole model file: the format's `ModelProto`.
#[derive(Message)]
pub struct ModelFile {
    /// The pieces, in the order of their ids.
    #[prost(message, repeated, tag = 1)]
    pub pieces: Vec<Piece>,
    /// How the model was trained.
    #[prost(message, required, tag = 2)]
    pub trainer: TrainerSpec,
    /// How text is normalised before it is split.
    #[prost(message, required, tag = 3)]
    pub normaliser: NormaliserSpec,
}

/// One word piece: the format's `SentencePiece`.
#[derive(Message)]
pub struct Piece {
    /// Its text, with [`SPACE_MARK`] for a space.
    #[prost(string, tag = 1)]
    pub text: String,
    /// Its log-probability in a unigram model, or its priority in BPE. Higher is better.
    #[prost(float, tag = 2)]
    pub score: f32,
    /// The format's `type`, which is [`KIND_NORMAL`] by default.
    #[prost(int32, optional, tag = 3, default = 1)]
    pub kind: Option<i32>,
}

/// The settings of training that also matter when a model is applied.
#[derive(Message)]
pub struct TrainerSpec {
    /// The format's `model_type`, which is [`ALGORITHM_UNIGRAM`] by default.
    #[prost(int32, optional, tag = 3, default = 1)]
    pub algorithm: Option<i32>,
    /// Whether a space belongs to the piece before it, not to the one after.
    #[prost(bool, tag = 24)]
    pub treat_whitespace_as_suffix: bool,
}

/// The settings of normalisation.
#[derive(Message)]
pub struct NormaliserSpec {
    /// The name of the rule, such as `nmt_nfkc`.
    #[prost(string, tag = 1)]
    pub name: String,
    /// A table of replacements for characters. It is empty if there are none.
    #[prost(bytes = "vec", tag = 2)]
    pub precompiled_charsmap: Vec<u8>,
    /// Whether a space is put before the text, so that its first word is split like any other.
    #[prost(bool, optional, tag = 3, default = true)]
    pub add_dummy_prefix: Option<bool>,
    /// Whether the text is trimmed, and each run of spaces becomes one.
    #[prost(bool, optional, tag = 4, default = true)]
    pub remove_extra_whitespaces: Option<bool>,
}
