//! Turns sentences into word pieces, as BERT's uncased tokeniser does.

use std::io::Read;

use rayon::prelude::*;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Model, Tokenizer};
use trainmark_harness::{Failure, open_text};

use super::articles::Article;

/// A bound on the vocabulary file, which is read whole. The official one has 232 kB.
const MAX_VOCABULARY_BYTES: u64 = 64 << 20;

/// A word with more characters becomes `[UNK]`, as in the reference.
const MAX_WORD_CHARACTERS: usize = 200;

/// The word pieces of a sentence, as indices into the vocabulary.
pub type EncodedSentence = Vec<u32>;

/// The encoded sentences of an article.
pub type EncodedArticle = Vec<EncodedSentence>;

/// A WordPiece tokeniser, with the indices of its special pieces.
pub struct Vocabulary {
    tokenizer: Tokenizer,
    /// The number of word pieces.
    pub size: usize,
    /// `[CLS]`, which starts an example.
    pub cls: u32,
    /// `[SEP]`, which ends each segment.
    pub sep: u32,
    /// `[MASK]`, which hides a word.
    pub mask: u32,
    /// `[UNK]`, which stands for a word that the pieces cannot spell.
    unknown: u32,
}

impl Vocabulary {
    /// Reads a vocabulary that has a word piece on each line.
    pub fn read(source: impl Read + Send) -> Result<Self, Failure> {
        let lines = read_trimmed_lines(source)?;
        let model = WordPiece::builder()
            .vocab(WordPiece::read_bytes(lines.as_bytes())?)
            .max_input_chars_per_word(MAX_WORD_CHARACTERS)
            .build()?;

        let unknown = special_piece(&model, "[UNK]")?;
        let cls = special_piece(&model, "[CLS]")?;
        let sep = special_piece(&model, "[SEP]")?;
        let mask = special_piece(&model, "[MASK]")?;

        let mut tokenizer = Tokenizer::new(model);
        tokenizer
            .with_normalizer(Some(BertNormalizer::default()))?
            .with_pre_tokenizer(Some(BertPreTokenizer));
        Ok(Self { tokenizer, size: lines.lines().count(), cls, sep, mask, unknown })
    }

    /// Encodes articles in parallel. Sentences and articles without word pieces are left out.
    pub fn encode(&self, articles: &[Article]) -> Result<Vec<EncodedArticle>, Failure> {
        let mut encoded = articles
            .par_iter()
            .map(|article| self.encode_article(article))
            .collect::<Result<Vec<_>, Failure>>()?;
        encoded.retain(|article| !article.is_empty());
        Ok(encoded)
    }

    /// The share of the word pieces of these articles that are `[UNK]`.
    pub fn unknown_share(&self, articles: &[EncodedArticle]) -> f64 {
        let pieces = articles.iter().flatten().flatten();
        let unknown = pieces.clone().filter(|&&piece| piece == self.unknown).count();
        unknown as f64 / pieces.count().max(1) as f64
    }

    fn encode_article(&self, article: &Article) -> Result<EncodedArticle, Failure> {
        let add_special_tokens = false;
        let mut sentences = Vec::new();
        for sentence in article {
            let encoding = self.tokenizer.encode_fast(sentence.as_str(), add_special_tokens)?;
            let pieces = encoding.get_ids();
            if !pieces.is_empty() {
                sentences.push(pieces.to_vec());
            }
        }
        Ok(sentences)
    }
}

/// Reads a whole text, and returns it with every line trimmed and ending in LF.
fn read_trimmed_lines(source: impl Read + Send) -> Result<String, Failure> {
    let (stream, _) = open_text(source)?;
    let mut text = String::new();
    stream.take(MAX_VOCABULARY_BYTES).read_to_string(&mut text)?;
    if text.len() as u64 == MAX_VOCABULARY_BYTES {
        return Err("it is larger than 64 MiB".into());
    }

    let text = text.trim_end().replace("\r\n", "\n").replace('\r', "\n");
    let mut trimmed = String::new();
    for line in text.lines() {
        trimmed.push_str(line.trim());
        trimmed.push('\n');
    }
    Ok(trimmed)
}

/// The index of a word piece that every vocabulary must have.
fn special_piece(model: &WordPiece, name: &str) -> Result<u32, Failure> {
    Ok(model.token_to_id(name).ok_or_else(|| format!("no line holds the word piece {name}"))?)
}
