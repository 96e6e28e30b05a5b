//! Estimates the cost of a preparation, by tokenising the start of its first file.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use trainmark_harness::{Failure, Forecast, Preparation, Refusal, file_name};

use super::inputs::Inputs;
use super::{PART_BYTES, Tokeniser};
use crate::data::documents::{Documents, Format};

/// The text from which the sizes of the rest are guessed.
const SAMPLE_BYTES: usize = 256 << 10;

/// What one core tokenises in a second. It was measured with a byte-level BPE.
const BYTES_PER_CORE_SECOND: f64 = 1.5e6;

/// The tokenizer, and what its threads work with.
const FIXED_BYTES: f64 = 200e6;

/// What the index holds of each document.
const INDEX_BYTES: usize = 20;

pub fn forecast(request: &Preparation) -> Result<Forecast, Refusal> {
    let inputs = Inputs::find(request)?;
    let tokeniser = Tokeniser::read(&inputs.tokenizer)?;
    let first = &inputs.train[0];
    let growth = Growth::of(first, &tokeniser).map_err(Refusal::malformed(first))?;
    let mut stored_bytes = 0.0;
    for path in inputs.train.iter().chain(&inputs.eval) {
        stored_bytes += path.metadata().map_err(Refusal::unreadable(path))?.len() as f64;
    }

    let text_bytes = growth.text * stored_bytes;
    let mut forecast = Forecast::default();
    forecast.seconds = text_bytes / BYTES_PER_CORE_SECOND / rayon::current_num_threads() as f64;
    // One part's text, and its tokens.
    forecast.memory_bytes = FIXED_BYTES + 2.0 * text_bytes.min(PART_BYTES as f64);
    forecast.disk_bytes = growth.output * stored_bytes;
    forecast.warnings = inputs.set_faults()?.sentences();
    Ok(forecast)
}

/// The bytes that come of one byte of a raw file.
struct Growth {
    text: f64,
    output: f64,
}

impl Growth {
    fn of(path: &Path, tokeniser: &Tokeniser) -> Result<Self, Failure> {
        let mut file = Counted { file: File::open(path)?, bytes: 0 };
        let mut documents = Documents::new(&mut file, Format::of_name(&file_name(path)))?;
        let mut sample = Vec::new();
        let mut text_bytes = 0;
        while text_bytes < SAMPLE_BYTES
            && let Some(document) = documents.read()?
        {
            text_bytes += document.len();
            sample.push(document);
        }
        drop(documents);

        let mut output_bytes = 0;
        for tokens in tokeniser.encode(sample)? {
            output_bytes += tokens.len() * tokeniser.token_type().bytes() + INDEX_BYTES;
        }
        let stored_bytes = file.bytes.max(1) as f64;
        Ok(Self {
            text: text_bytes as f64 / stored_bytes,
            output: output_bytes as f64 / stored_bytes,
        })
    }
}

/// A file that counts what is read of it.
struct Counted {
    file: File,
    bytes: usize,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let bytes = self.file.read(buffer)?;
        self.bytes += bytes;
        Ok(bytes)
    }
}
