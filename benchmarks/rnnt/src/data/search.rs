//! Finds the training set, the evaluation set and the word pieces in a data folder.

use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, locate};

use super::Sets;
use super::listed::Listed;
use super::listing::list;
use super::pieces::Pieces;

/// The end of every remedy here.
const OR_PREPARE: &str = "or run `trainmark data prepare rnnt`";

/// The folder in which the reference leaves its word pieces. It lies beside `LibriSpeech`.
const PIECES_FOLDER: &str = "sentencepieces";

/// How one of the two sets is named in the configuration, and recognised in a data folder.
struct SetNaming {
    /// The configuration key that lists its manifests and folders.
    key: &'static str,
    /// The words, any of which marks a manifest or folder as belonging to it.
    keywords: &'static [&'static str],
}

const TRAIN: SetNaming = SetNaming { key: "train_files", keywords: &["train"] };
const EVAL: SetNaming = SetNaming { key: "eval_files", keywords: &["dev-clean", "eval"] };

/// Lists both sets. If no files are named for a set, the folder is searched for them.
pub fn find_sets(
    folder: &Path,
    train_files: &[String],
    eval_files: &[String],
) -> Result<Sets<Listed>, Refusal> {
    let train = find_set(folder, train_files, &TRAIN)?;
    let eval = find_set(folder, eval_files, &EVAL)?;
    Ok(Sets { train, eval })
}

fn find_set(
    folder: &Path,
    named_files: &[String],
    naming: &SetNaming,
) -> Result<Vec<Listed>, Refusal> {
    let inputs = if named_files.is_empty() {
        search_for_inputs(folder, naming)?
    } else {
        named_files.iter().map(|name| locate(name, folder)).collect()
    };
    let mut utterances = Vec::new();
    for input in &inputs {
        utterances.extend(list(input, folder)?);
    }
    Ok(utterances)
}

/// The manifests with one of the set's keywords in their name, or else the folders with one.
fn search_for_inputs(folder: &Path, naming: &SetNaming) -> Result<Vec<PathBuf>, Refusal> {
    let mut manifests = Vec::new();
    let mut folders = Vec::new();
    let mut pickles = Vec::new();
    for path in folder_entries(folder)? {
        let name = file_name(&path);
        if !naming.keywords.iter().any(|keyword| name.contains(keyword)) {
            continue;
        }
        // The reference's `<subset>-wav` folders hold converted copies, listed only in manifests.
        if name.ends_with(".json") {
            if !is_tokenized_copy(&path) {
                manifests.push(path);
            }
        } else if name.ends_with(".pkl") {
            pickles.push(path);
        } else if path.is_dir() && !name.ends_with("-wav") {
            folders.push(path);
        }
    }
    // A pickle is taken only as a last resort, to be refused by its name.
    if let Some(found) = [manifests, folders, pickles].into_iter().find(|found| !found.is_empty()) {
        return Ok(found);
    }
    let keywords = naming.keywords.join("` or `");
    Err(Refusal::bad_data(
        format!("{} holds no manifest or folder with `{keywords}` in its name", folder.display()),
        format!("name some with --set {}=[\"PATH\"], {OR_PREPARE}", naming.key),
    ))
}

/// Whether NVIDIA's recipe made this manifest from another that lies beside it.
fn is_tokenized_copy(manifest: &Path) -> bool {
    let name = file_name(manifest);
    let original = name.strip_suffix("-tokenized.json");
    original.is_some_and(|stem| manifest.with_file_name(format!("{stem}.json")).exists())
}

/// Reads the SentencePiece model that is named, or the only one in the folder that is named.
///
/// If the name is empty, it is the only one in the data folder, or else in the reference's place.
pub fn find_pieces(folder: &Path, named: &str) -> Result<Pieces, Refusal> {
    let root = if named.is_empty() { folder.to_owned() } else { locate(named, folder) };
    if !named.is_empty() && !root.is_dir() {
        return Pieces::read(&root);
    }
    let mut models = models_in(&root)?;
    for place in [root.join(PIECES_FOLDER), root.join("..").join(PIECES_FOLDER)] {
        if models.is_empty() && place.is_dir() {
            models = models_in(&place)?;
        }
    }
    let [model] = models.as_slice() else {
        return Err(Refusal::bad_data(
            format!("{} holds {} SentencePiece *.model files", root.display(), models.len()),
            format!("name one with --set word_pieces=FILE, {OR_PREPARE}"),
        ));
    };
    Pieces::read(model)
}

fn models_in(folder: &Path) -> Result<Vec<PathBuf>, Refusal> {
    let mut entries = folder_entries(folder)?;
    entries.retain(|path| file_name(path).ends_with(".model"));
    Ok(entries)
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
