//! Finds the files that `data prepare bert` reads: the vocabulary and the texts.

use std::path::{Path, PathBuf};

use trainmark_harness::{Preparation, Refusal, file_name, files_in, require_file};

use crate::data::shard::Content;

/// The name under which the vocabulary is looked for.
const VOCABULARY_FILE: &str = "vocab.txt";

/// The text files, sorted by what they are for.
pub struct Texts {
    /// The files for the training set. There is at least one.
    pub train: Vec<PathBuf>,
    /// The files for the evaluation set. If there are none, it is taken from the training text.
    pub held_out: Vec<PathBuf>,
    /// A finished evaluation set, such as the official one. It is copied as it is.
    pub examples_for_evaluation: Option<PathBuf>,
}

impl Texts {
    /// Lists the texts. Those that `--eval` names are held out, or else those called `eval…`.
    pub fn find(request: &Preparation) -> Result<Self, Refusal> {
        let (mut held_out, mut train): (Vec<_>, Vec<_>) = text_files(&request.inputs, request)?
            .into_iter()
            .partition(|path| file_name(path).starts_with("eval"));
        let examples_for_evaluation = finished_examples(&request.held_out)?;
        if let Some(examples) = &examples_for_evaluation {
            held_out.clear();
            train.retain(|path| path != examples);
        } else if !request.held_out.is_empty() {
            held_out = text_files(&request.held_out, request)?;
            if held_out.is_empty() {
                let remedy = "name text files, or one file of examples";
                return Err(Refusal::bad_setting("--eval names no text", remedy));
            }
            train.retain(|path| !held_out.contains(path));
        }
        if train.is_empty() {
            let cause = "there is no training text among the inputs";
            return Err(Refusal::bad_setting(cause, "name the text files"));
        }
        for path in train.iter().chain(&held_out) {
            require_text(path)?;
        }
        Ok(Self { train, held_out, examples_for_evaluation })
    }
}

/// The file that the inputs stand for, if they stand for one and it holds examples.
fn finished_examples(inputs: &[PathBuf]) -> Result<Option<PathBuf>, Refusal> {
    let [input] = inputs else { return Ok(None) };
    let [path] = &files_in(input)?[..] else { return Ok(None) };
    let holds_examples = matches!(Content::of(path)?, Content::TfRecord | Content::Hdf5);
    Ok(holds_examples.then(|| path.clone()))
}

/// Refuses a file that is known to be something else. Text may be compressed with gzip or zstd.
fn require_text(path: &Path) -> Result<(), Refusal> {
    let name = path.display();
    match Content::of(path)? {
        Content::Text | Content::Unknown | Content::Foreign("gz" | "zst") => Ok(()),
        Content::TfRecord | Content::Hdf5 => Err(Refusal::bad_data(
            format!("{name} holds examples already"),
            "give its folder to `run --data`, or name one such file with --eval",
        )),
        Content::Foreign(ending) => Err(Refusal::bad_data(
            format!("{name} is a .{ending} file, which is not read"),
            "unpack or convert it: text may be plain, gzip or zstd",
        )),
    }
}

/// The vocabulary that `--vocab` names, or else the first one inside or beside an input.
pub fn find_vocabulary(request: &Preparation) -> Result<PathBuf, Refusal> {
    if let Some(path) = &request.vocabulary {
        require_file(path)?;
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
