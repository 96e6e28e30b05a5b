//! Sorts the raw files into training text, held-out text and the tokenizer.

use std::path::{Path, PathBuf};

use trainmark_harness::{Preparation, Refusal, SetFaults, file_name, files_in, format_of};

use super::TOKENIZER_FILE;
use crate::data::index::Prefix;
use crate::data::survey::is_held_out;

/// The starts of the names of files that lie beside text or a tokenizer, and are no text to train on.
const NOT_TEXT: [&str; 9] = [
    "config.json",
    "dataset_info",
    "generation_config",
    "license",
    "merges.txt",
    "readme",
    "special_tokens_map",
    "tokenizer",
    "vocab.",
];

/// The formats that are unwrapped while a text is read.
const COMPRESSIONS: [&str; 2] = ["gz", "zst"];

pub struct Inputs {
    pub train: Vec<PathBuf>,
    pub eval: Vec<PathBuf>,
    pub tokenizer: PathBuf,
}

impl Inputs {
    pub fn find(request: &Preparation) -> Result<Self, Refusal> {
        request.allow_only(&["--eval", "--vocab"])?;
        let mut train = texts_in(&request.inputs, &request.out)?;
        let mut eval = texts_in(&request.held_out, &request.out)?;
        if request.held_out.is_empty() {
            (eval, train) = train.into_iter().partition(|path| is_held_out(path));
        }
        let held_out: Vec<_> = eval.iter().filter_map(|path| path.canonicalize().ok()).collect();
        train.retain(|path| !path.canonicalize().is_ok_and(|path| held_out.contains(&path)));
        if train.is_empty() {
            return Err(Refusal::bad_data("no input is text to train on", "name such a file"));
        }
        if eval.is_empty() {
            let remedy = "give --eval FILE, or put `valid` or `eval` in the name of an input";
            return Err(Refusal::bad_setting("no text is held out to evaluate on", remedy));
        }
        let tokenizer = find_tokenizer(request, &train[0])?;
        Ok(Self { train, eval, tokenizer })
    }

    /// Equal files, and gaps in their numbers.
    pub fn set_faults(&self) -> Result<SetFaults, Refusal> {
        let mut faults = SetFaults::of_equal_files(&self.train, &self.eval)?;
        faults.find_gaps(&self.train);
        Ok(faults)
    }

    pub fn all(&self) -> Vec<PathBuf> {
        self.train.iter().chain(&self.eval).chain([&self.tokenizer]).cloned().collect()
    }
}

/// The files themselves, and the texts in the folders. The output may lie in one of those.
fn texts_in(paths: &[PathBuf], out: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let out = out.canonicalize().ok();
    let is_output = |path: &Path| match (&out, path.canonicalize()) {
        (Some(out), Ok(path)) => path.starts_with(out),
        _ => false,
    };
    let mut texts = Vec::new();
    for path in paths {
        for file in files_in(path)? {
            let name = file_name(&file).to_lowercase();
            let is_passed_over = name == TOKENIZER_FILE
                || file != *path && NOT_TEXT.iter().any(|start| name.starts_with(start));
            if !is_passed_over && !is_output(&file) {
                require_text(&file)?;
                texts.push(file);
            }
        }
    }
    Ok(texts)
}

fn require_text(path: &Path) -> Result<(), Refusal> {
    if Prefix::of_file(path).is_some() {
        let cause = format!("{} seems to hold tokens already", path.display());
        return Err(Refusal::bad_data(cause, "give its folder to `run --data` as it is"));
    }
    let is_table = path.extension().is_some_and(|ending| ending == "parquet" || ending == "arrow");
    let format = if is_table { Some("Parquet or Arrow") } else { format_of(path) };
    if let Some(format) = format.filter(|format| !COMPRESSIONS.contains(format)) {
        let cause = format!("{} is a {format} file, which is not read", path.display());
        return Err(Refusal::bad_data(cause, "turn it into JSON Lines or text"));
    }
    Ok(())
}

fn find_tokenizer(request: &Preparation, first_text: &Path) -> Result<PathBuf, Refusal> {
    match &request.vocabulary {
        Some(folder) if folder.is_dir() => return Ok(folder.join(TOKENIZER_FILE)),
        Some(file) => return Ok(file.clone()),
        None => {}
    }
    let in_inputs = request.inputs.iter().map(|input| {
        if file_name(input) == TOKENIZER_FILE { input.clone() } else { input.join(TOKENIZER_FILE) }
    });
    let mut places = in_inputs.chain([first_text.with_file_name(TOKENIZER_FILE)]);
    places.find(|path| path.is_file()).ok_or_else(|| {
        let cause = format!("there is no {TOKENIZER_FILE} beside the text");
        Refusal::bad_setting(cause, "name one with --vocab")
    })
}
