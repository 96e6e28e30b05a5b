//! An utterance as a manifest or a transcript file lists it, before its own file has been opened.

use std::path::PathBuf;

use rayon::prelude::*;
use trainmark_harness::Refusal;

use super::utterance::{Decoded, StoredFeatures, Utterance, decode};

/// What a list says of one utterance.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The file that holds the recording.
    pub path: PathBuf,
    /// Where in that file its features are. It is `None` for a sound file.
    pub stored: Option<StoredFeatures>,
    /// The transcript, with no other white space than plain spaces.
    pub text: String,
    /// How long it lasts, if the list says so.
    pub stated_seconds: Option<f64>,
    /// The list and the place in it, for messages.
    pub origin: String,
}

impl Listed {
    /// A sound file of unknown length.
    ///
    /// Word processors leave no-break spaces in text. They would join two words into one piece.
    pub fn new(path: PathBuf, transcript: &str, origin: String) -> Self {
        let text = transcript.replace(char::is_whitespace, " ");
        Self { path, stored: None, text, stated_seconds: None, origin }
    }

    /// Checks the header or the size of its file.
    pub fn inspect(&self) -> Result<Utterance, Refusal> {
        Utterance::open(self.path.clone(), self.stored, self.text.clone(), &self.origin)
    }

    /// Reads and decodes the recording.
    pub fn decode(&self) -> Result<Decoded, Refusal> {
        decode(&self.path, self.stored)
    }
}

/// Checks the files of all utterances, in parallel.
pub fn inspect_all(listed: &[Listed]) -> Result<Vec<Utterance>, Refusal> {
    // All results are gathered first, so that the fault reported is always the earliest one.
    let results: Vec<_> = listed.par_iter().map(Listed::inspect).collect();
    results.into_iter().collect()
}
