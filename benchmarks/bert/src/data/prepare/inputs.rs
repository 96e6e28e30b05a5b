//! Finds the files that `data prepare bert` reads: the vocabulary and the texts.

use std::path::{Path, PathBuf};

use trainmark_harness::{Preparation, Refusal, file_name, files_in};

/// The name under which the vocabulary is looked for.
const VOCABULARY_FILE: &str = "vocab.txt";

/// The text files, sorted by what they are for.
pub struct Texts {
    /// The files for the training set. There is at least one.
    pub train: Vec<PathBuf>,
    /// The files for the evaluation set. If there are none, it is taken from the training text.
    pub held_out: Vec<PathBuf>,
}

impl Texts {
    /// Lists the texts. Those that `--eval` names are held out, or else those called `eval…`.
    pub fn find(request: &Preparation) -> Result<Self, Refusal> {
        let (mut held_out, mut train): (Vec<_>, Vec<_>) = text_files(&request.inputs, request)?
            .into_iter()
            .partition(|path| file_name(path).starts_with("eval"));
        if !request.held_out.is_empty() {
            held_out = text_files(&request.held_out, request)?;
            train.retain(|path| !held_out.contains(path));
        }
        if train.is_empty() {
            let cause = "there is no training text among the inputs";
            return Err(Refusal::bad_setting(cause, "name the text files"));
        }
        Ok(Self { train, held_out })
    }
}

/// The vocabulary that `--vocab` names, or else the first one inside or beside an input.
pub fn find_vocabulary(request: &Preparation) -> Result<PathBuf, Refusal> {
    if let Some(path) = &request.vocabulary {
        return Ok(path.clone());
    }
    for input in &request.inputs {
        let itself_and_parent = input.ancestors().take(2);
        for folder in itself_and_parent {
            let path = folder.join(VOCABULARY_FILE);
            if path.is_file() {
                return Ok(path);
            }
        }
    }
    Err(Refusal::bad_setting(
        format!("there is no {VOCABULARY_FILE} beside the text"),
        "name the word pieces with --vocab FILE",
    ))
}

/// Replaces each folder among the inputs by its text files, apart from the vocabulary.
fn text_files(inputs: &[PathBuf], request: &Preparation) -> Result<Vec<PathBuf>, Refusal> {
    let mut files = Vec::new();
    for input in inputs {
        for path in files_in(input)? {
            let is_named_itself = path == *input;
            let is_vocabulary = Some(&path) == request.vocabulary.as_ref();
            if is_named_itself || (is_named_like_text(&path) && !is_vocabulary) {
                files.push(path);
            }
        }
    }
    Ok(files)
}

/// Whether a file, apart from its compression, ends in `.txt` or has no ending.
/// The usual name of the vocabulary does not count.
fn is_named_like_text(path: &Path) -> bool {
    let name = file_name(path).to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    name != VOCABULARY_FILE && (name.ends_with(".txt") || !name.contains('.'))
}
