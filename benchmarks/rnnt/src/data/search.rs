//! Finds the training set, the evaluation set and the word pieces in a data folder.

use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, locate};

use super::listing::list;
use super::pieces::Pieces;
use super::{Sets, Utterance};

/// The end of every remedy here.
const OR_PREPARE: &str = "or run `trainmark data prepare rnnt`";

/// How one of the two sets is named in the configuration, and recognised in a data folder.
struct SetNaming {
    /// The configuration key that lists its manifests and folders.
    key: &'static str,
    /// The words, any of which marks a manifest or folder as belonging to it.
    keywords: &'static [&'static str],
}

const TRAIN: SetNaming = SetNaming { key: "train_files", keywords: &["train"] };
const EVAL: SetNaming = SetNaming { key: "eval_files", keywords: &["dev-clean", "eval"] };

/// Lists both sets, each from its shortest utterance to its longest. If no files are named for a
/// set, the folder is searched for them.
pub fn find_sets(
    folder: &Path,
    train_files: &[String],
    eval_files: &[String],
) -> Result<Sets, Refusal> {
    let train = find_set(folder, train_files, &TRAIN)?;
    let eval = find_set(folder, eval_files, &EVAL)?;
    Ok(Sets { train, eval })
}

fn find_set(
    folder: &Path,
    named_files: &[String],
    naming: &SetNaming,
) -> Result<Vec<Utterance>, Refusal> {
    let inputs = if named_files.is_empty() {
        search_for_inputs(folder, naming)?
    } else {
        named_files.iter().map(|name| locate(name, folder)).collect()
    };
    let mut utterances = Vec::new();
    for input in &inputs {
        utterances.extend(list(input, folder)?);
    }
    utterances.sort_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    Ok(utterances)
}

/// The manifests with one of the set's keywords in their name, or else the folders with one.
fn search_for_inputs(folder: &Path, naming: &SetNaming) -> Result<Vec<PathBuf>, Refusal> {
    let mut manifests = Vec::new();
    let mut folders = Vec::new();
    for path in folder_entries(folder)? {
        let name = file_name(&path);
        if !naming.keywords.iter().any(|keyword| name.contains(keyword)) {
            continue;
        }
        // The reference's `<subset>-wav` folders hold converted copies, listed only in manifests.
        if name.ends_with(".json") {
            manifests.push(path);
        } else if path.is_dir() && !name.ends_with("-wav") {
            folders.push(path);
        }
    }
    if !manifests.is_empty() {
        return Ok(manifests);
    }
    if !folders.is_empty() {
        return Ok(folders);
    }
    let keywords = naming.keywords.join("` or `");
    Err(Refusal::bad_data(
        format!("{} holds no manifest or folder with `{keywords}` in its name", folder.display()),
        format!("name some with --set {}=[\"PATH\"], {OR_PREPARE}", naming.key),
    ))
}

/// Reads the named SentencePiece model, or the folder's only one if the name is empty.
pub fn find_pieces(folder: &Path, named_file: &str) -> Result<Pieces, Refusal> {
    let mut models = folder_entries(folder)?;
    models.retain(|path| file_name(path).ends_with(".model"));
    if !named_file.is_empty() {
        return Pieces::read(&locate(named_file, folder));
    }
    let [model] = models.as_slice() else {
        return Err(Refusal::bad_data(
            format!("{} holds {} SentencePiece *.model files", folder.display(), models.len()),
            format!("name one with --set word_pieces=FILE, {OR_PREPARE}"),
        ));
    };
    Pieces::read(model)
}

/// The entries of the folder and of its `LibriSpeech` subfolder, sorted, without hidden ones.
fn folder_entries(folder: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let mut entries: Vec<_> = folder.read_dir().map_err(Refusal::unreadable(folder))?.collect();
    if let Ok(subfolder) = folder.join("LibriSpeech").read_dir() {
        entries.extend(subfolder);
    }
    let mut paths: Vec<PathBuf> = entries.iter().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| !file_name(path).starts_with('.'));
    paths.sort();
    Ok(paths)
}
