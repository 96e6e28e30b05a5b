//! Turns documents into tokens, with a `tokenizer.json` of Hugging Face's.

use std::path::Path;

use rayon::prelude::*;
use tokenizers::Tokenizer;
use trainmark_harness::{Failure, Refusal, read_text};

use crate::data::index::TokenType;

/// Llama 3.1's file has 9 MB.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub struct Tokeniser {
    tokenizer: Tokenizer,
    /// One more than the largest token.
    pub size: u32,
}

impl Tokeniser {
    pub fn read(path: &Path) -> Result<Self, Refusal> {
        let text = read_text(path, MAX_FILE_BYTES)?;
        let tokenizer = trainmark_harness::without_panics(|| Self::new(text.parse()?));
        tokenizer.map_err(|error| {
            let cause = format!("{} is not a tokenizer.json: {error}", path.display());
            Refusal::bad_data(cause, "give --vocab the tokenizer.json of a Hugging Face model")
        })
    }

    pub fn new(mut tokenizer: Tokenizer) -> Result<Self, Failure> {
        // A saved tokenizer may cut or pad every text to one length.
        tokenizer.with_truncation(None)?.with_padding(None);
        let with_added_tokens = true;
        let largest = tokenizer.get_vocab(with_added_tokens).into_values().max();
        match largest {
            Some(largest) if largest < i32::MAX as u32 => Ok(Self { tokenizer, size: largest + 1 }),
            _ => Err("it has no tokens, or one that does not fit 31 bits".into()),
        }
    }

    pub fn token_type(&self) -> TokenType {
        TokenType::for_vocabulary(self.size as usize)
    }

    /// The tokenizer as the text of a `tokenizer.json`.
    pub fn to_json(&self) -> Result<String, Failure> {
        let pretty = false;
        self.tokenizer.to_string(pretty)
    }

    /// Encodes documents in parallel, and leaves out those without tokens.
    ///
    /// As in the reference, no token marks the start or the end of a document.
    pub fn encode(&self, documents: Vec<String>) -> Result<Vec<Vec<u32>>, Failure> {
        let add_special_tokens = false;
        let encode = |text: String| {
            Ok(self.tokenizer.encode_fast(text, add_special_tokens)?.get_ids().to_vec())
        };
        let mut encoded: Vec<_> =
            documents.into_par_iter().map(encode).collect::<Result<_, Failure>>()?;
        encoded.retain(|tokens| !tokens.is_empty());
        Ok(encoded)
    }
}
