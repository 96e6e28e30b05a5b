//! The data of the mini preset: the embedded Wikipedia articles, in BERT's word pieces.

use std::path::Path;

use tokenizers::Tokenizer;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use trainmark_harness::{Embedded, Failure};
use trainmark_wikipedia::{EVAL, TRAIN, VOCABULARY};

use super::documents::{Documents, Format};
use super::index::{self, Prefix};
use super::prepare::Tokeniser;

/// The embedded files, and how to make a data folder of them.
pub const MINI: Embedded = Embedded { files: &[TRAIN, EVAL, VOCABULARY], revision: 1, unpack };

/// The word pieces of the mini preset, as a tokenizer that could be saved as `tokenizer.json`.
pub fn word_pieces() -> Result<Tokenizer, Failure> {
    let model = WordPiece::builder().vocab(WordPiece::read_bytes(VOCABULARY)?).build()?;
    let mut tokenizer = Tokenizer::new(model);
    tokenizer
        .with_normalizer(Some(BertNormalizer::default()))?
        .with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}

/// Fills a folder with a pair of files for each text. Each article is one document.
fn unpack(folder: &Path) -> Result<(), Failure> {
    let tokeniser = Tokeniser::new(word_pieces()?)?;
    for (name, text) in [("train", TRAIN), ("eval", EVAL)] {
        let mut documents = Documents::new(text, Format::Text)?;
        let mut articles = Vec::new();
        while let Some(article) = documents.read()? {
            articles.push(article);
        }
        let articles = tokeniser.encode(articles)?;
        index::write_pair(&Prefix(folder.join(name)), &articles, tokeniser.token_type())?;
    }
    Ok(())
}
