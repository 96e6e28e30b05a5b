//! `data prepare`: from JSON Lines or text, and a tokenizer, to Megatron's files.
//!
//! The text is cut into parts, and each becomes one pair of files. A second attempt reads past the
//! parts that are there, without tokenising them.

mod forecast;
mod inputs;
mod tokeniser;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use trainmark_harness::{DataProgress, Output, Preparation, Refusal, file_name};

pub use self::forecast::forecast;
use self::inputs::Inputs;
pub use self::tokeniser::Tokeniser;
use super::documents::{Documents, Format};
use super::index::{self, Prefix};
use super::token_set::TokenSet;

/// The name of a tokenizer's file. The prepared folder keeps a copy, to say what its tokens mean.
pub const TOKENIZER_FILE: &str = "tokenizer.json";

/// The text of one pair of files.
const PART_BYTES: usize = 256 << 20;

/// What a document counts for besides its text, so that very many short ones still fit in memory.
const DOCUMENT_BYTES: usize = 64;

pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    prepare_in_parts(request, PART_BYTES, progress)
}

pub fn prepare_in_parts(
    request: &Preparation,
    part_bytes: usize,
    progress: DataProgress,
) -> Result<String, Refusal> {
    let inputs = Inputs::find(request)?;
    let tokeniser = Tokeniser::read(&inputs.tokenizer)?;
    let faults = inputs.set_faults()?;
    let settings = format!("llama31_8b, {} to train on, parts of {part_bytes}", inputs.train.len());
    let output = Output::open(&request.out, &settings, &inputs.all())?;

    let writer = Writer { output: &output, tokeniser: &tokeniser, part_bytes, progress };
    let mut sizes = Vec::new();
    for (split, texts) in [("train", &inputs.train), ("eval", &inputs.eval)] {
        let names = writer.write_split(split, texts)?;
        let prefixes: Vec<_> = names.iter().map(|name| Prefix(request.out.join(name))).collect();
        let set = TokenSet::open(&prefixes)?;
        if set.tokens() == 0 {
            let cause =
                format!("{} and any other text for `{split}` give no token", texts[0].display());
            return Err(Refusal::bad_data(cause, "check the text and the tokenizer"));
        }
        sizes.push(format!("{} tokens in {} documents", set.tokens(), set.documents()));
    }
    output.write(TOKENIZER_FILE, |file| {
        file.write_all(tokeniser.to_json().map_err(io::Error::other)?.as_bytes())
    })?;
    output.finish()?;
    Ok(faults.appended_to(format!(
        "{} to train on and {} to evaluate on; they need a `vocabulary` of {}",
        sizes[0], sizes[1], tokeniser.size
    )))
}

struct Writer<'a> {
    output: &'a Output,
    tokeniser: &'a Tokeniser,
    part_bytes: usize,
    progress: DataProgress<'a>,
}

impl Writer<'_> {
    /// Returns the names of the parts.
    fn write_split(&self, split: &str, texts: &[PathBuf]) -> Result<Vec<String>, Refusal> {
        let mut names = Vec::new();
        let mut write_part = |documents: Vec<String>, last_text: &Path| {
            let name = format!("{split}-{:05}", names.len());
            self.write_part(&name, documents, last_text)?;
            names.push(name);
            Ok::<_, Refusal>(())
        };
        let mut part = Vec::new();
        let mut bytes = 0;
        for (index, path) in texts.iter().enumerate() {
            (self.progress)(&format!("tokenising {split} files"), index as u64, texts.len() as u64);
            let file = File::open(path).map_err(Refusal::unreadable(path))?;
            let format = Format::of_name(&file_name(path));
            let mut documents = Documents::new(file, format).map_err(Refusal::malformed(path))?;
            while let Some(document) = documents.read().map_err(Refusal::malformed(path))? {
                bytes += document.len() + DOCUMENT_BYTES;
                part.push(document);
                if bytes >= self.part_bytes {
                    write_part(std::mem::take(&mut part), path)?;
                    bytes = 0;
                }
            }
            let is_last = index + 1 == texts.len();
            if is_last && !part.is_empty() {
                write_part(std::mem::take(&mut part), path)?;
            }
        }
        Ok(names)
    }

    /// The index is written last, so a part that has one is whole.
    fn write_part(&self, name: &str, texts: Vec<String>, last_text: &Path) -> Result<(), Refusal> {
        let index_name = format!("{name}.idx");
        if self.output.has(&index_name) {
            return Ok(());
        }
        let documents = self.tokeniser.encode(texts).map_err(|error| {
            let cause =
                format!("the tokenizer fails on text up to {}: {error}", last_text.display());
            Refusal::bad_data(cause, "use a tokenizer that can spell any text")
        })?;
        let token_type = self.tokeniser.token_type();
        let tokens_name = format!("{name}.bin");
        self.output
            .write(&tokens_name, |file| index::write_tokens(file, &documents, token_type))?;
        self.output.write(&index_name, |file| index::write_index(file, &documents, token_type))
    }
}
