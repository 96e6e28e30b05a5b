//! `data prepare rnnt`: writes manifests and word pieces. The sound files stay where they are.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use trainmark_harness::{DataProgress, Forecast, Output, Preparation, Refusal, file_name};

use super::listed::inspect_all;
use super::listing::list;
use super::pieces::{self, Pieces};
use super::verify::describe;
use super::{Sets, Utterance, manifest};

/// The name of the training set's manifest in a prepared folder.
pub const TRAIN_MANIFEST: &str = "train.json";
/// The name of the evaluation set's manifest in a prepared folder.
pub const EVAL_MANIFEST: &str = "eval.json";
/// The name of the SentencePiece model in a prepared folder.
pub const PIECES_FILE: &str = "word_pieces.model";

/// The number of word pieces that the reference learns.
const OFFICIAL_PIECES: usize = 1023;
/// The most word pieces that the trainer is asked for, however many were requested.
const MAX_PIECES: usize = 1 << 20;
/// If the inputs have no evaluation set, one utterance in this many is held out.
const HELD_OUT_EVERY: usize = 10;

/// The options that apply to this benchmark.
const OPTIONS: &[&str] = &["--eval", "--vocab", "--word-pieces"];
/// The sound files' bytes that one core decodes in a second. docs/performance.md has the method.
const SOUND_BYTES_PER_SECOND: f64 = 50e6;
/// The size of an utterance's entry in a manifest, beside its path and its transcript.
const ENTRY_BYTES: usize = 200;
/// How many times the manifests' size is held in memory, in lists and while they are parsed.
const COPIES_IN_MEMORY: f64 = 6.0;

/// Estimates the cost from the lists and the sizes of the files.
pub fn forecast(request: &Preparation) -> Result<Forecast, Refusal> {
    request.allow_only(OPTIONS)?;
    let mut forecast = Forecast::default();
    let mut sound_bytes = 0;
    for input in request.inputs.iter().chain(&request.held_out) {
        let absolute = fs::canonicalize(input).map_err(Refusal::unreadable(input))?;
        for utterance in list(&absolute, &absolute)? {
            // A missing file is refused later, with its place in the list.
            sound_bytes += utterance.path.metadata().map_or(0, |metadata| metadata.len());
            let entry_bytes = ENTRY_BYTES + utterance.path.as_os_str().len() + utterance.text.len();
            forecast.disk_bytes += entry_bytes as f64;
        }
    }
    let cores = rayon::current_num_threads() as f64;
    forecast.seconds = sound_bytes as f64 / SOUND_BYTES_PER_SECOND / cores;
    forecast.memory_bytes = COPIES_IN_MEMORY * forecast.disk_bytes;
    if request.vocabulary.is_none() {
        let warning = "the word pieces will not be the official ones, which a closed run needs; \
                       give --vocab the model that `spm_train` learns";
        forecast.warnings.push(warning.to_owned());
    }
    Ok(forecast)
}

/// Prepares a folder, decodes all its sound, and says what it holds.
pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    request.allow_only(OPTIONS)?;
    let sets = split(request)?;
    let piece_count = request.word_pieces.unwrap_or(OFFICIAL_PIECES);
    let model_file = match &request.vocabulary {
        Some(path) => read_model_file(path)?,
        None => learn_model_file(&sets.train, piece_count, progress)?,
    };

    // A folder resumes only if this text is the same as when it was begun.
    let settings = format!("rnnt {piece_count} {:?}", [&sets.train, &sets.eval]);
    let output = Output::open(&request.out, &settings, request.vocabulary.as_slice())?;
    if !output.has(TRAIN_MANIFEST) {
        output.write(TRAIN_MANIFEST, |file| manifest::write(file, &sets.train))?;
    }
    if !output.has(EVAL_MANIFEST) {
        output.write(EVAL_MANIFEST, |file| manifest::write(file, &sets.eval))?;
    }
    if !output.has(PIECES_FILE) {
        output.write(PIECES_FILE, |file| file.write_all(&model_file))?;
    }
    let summary = describe(&request.out, progress)?;
    output.finish()?;
    Ok(summary)
}

/// Lists the inputs and splits them into the two sets.
///
/// The evaluation set is what `--eval` names, or else dev-clean if it is among the inputs, or else
/// every tenth utterance. LibriSpeech's dev and test subsets are never trained on.
fn split(request: &Preparation) -> Result<Sets<Utterance>, Refusal> {
    let mut train = list_all(&request.inputs)?;
    let mut eval = list_all(&request.held_out)?;
    if eval.is_empty() {
        let is_dev_clean = |utterance: &&Utterance| subset(utterance).starts_with("dev-clean");
        eval = train.iter().filter(is_dev_clean).cloned().collect();
    }
    train.retain(|utterance| {
        let subset = subset(utterance);
        !subset.starts_with("dev-") && !subset.starts_with("test-")
    });
    if eval.is_empty() && train.len() > 1 {
        let every = HELD_OUT_EVERY.min(train.len());
        eval = train.iter().skip(every - 1).step_by(every).cloned().collect();
    }

    // Whoever names the same inputs for both sets means to evaluate on the training data.
    if request.held_out != request.inputs {
        let held_out: HashSet<&PathBuf> = eval.iter().map(|utterance| &utterance.path).collect();
        train.retain(|utterance| !held_out.contains(&utterance.path));
    }
    if train.is_empty() || eval.is_empty() {
        let cause = format!(
            "the inputs give {} training and {} evaluation utterances",
            train.len(),
            eval.len()
        );
        return Err(Refusal::bad_data(cause, "add a train-* subset, or give --eval"));
    }
    Ok(Sets { train, eval })
}

/// The utterances of all inputs, with absolute paths and without repeats.
fn list_all(inputs: &[PathBuf]) -> Result<Vec<Utterance>, Refusal> {
    let mut utterances = Vec::new();
    let mut seen = HashSet::new();
    for input in inputs {
        let absolute = fs::canonicalize(input).map_err(Refusal::unreadable(input))?;
        for utterance in inspect_all(&list(&absolute, &absolute)?)? {
            let is_new = seen.insert((utterance.path.clone(), utterance.text.clone()));
            if is_new {
                utterances.push(utterance);
            }
        }
    }
    Ok(utterances)
}

/// The name of an utterance's LibriSpeech subset, from `<subset>/<speaker>/<chapter>/<file>`.
fn subset(utterance: &Utterance) -> String {
    const LEVELS_UP: usize = 3;
    utterance.path.ancestors().nth(LEVELS_UP).map(file_name).unwrap_or_default()
}

/// The bytes of a SentencePiece model, once it is known to be usable.
fn read_model_file(path: &Path) -> Result<Vec<u8>, Refusal> {
    Pieces::read(path)?;
    fs::read(path).map_err(Refusal::unreadable(path))
}

/// The bytes of a SentencePiece model that is learnt from the training transcripts.
fn learn_model_file(
    train: &[Utterance],
    piece_count: usize,
    progress: DataProgress,
) -> Result<Vec<u8>, Refusal> {
    progress("learning word pieces", 0, 1);
    let transcripts = train.iter().map(|utterance| utterance.text.as_str());
    pieces::learn(transcripts, piece_count.min(MAX_PIECES) as u32).map_err(|error| {
        let cause = format!("cannot learn {piece_count} word pieces: {error}");
        Refusal::bad_setting(cause, "give another --word-pieces").with_source(error)
    })
}
