//! Finds the checkpoint that the `checkpoint` key stands for.

use std::path::{Path, PathBuf};

use trainmark_harness::{Refusal, file_name, files_in, locate};

use super::bundle;

pub(super) const REMEDY: &str =
    "name one that fits with --set checkpoint=FILE, or give `none` for random weights";

/// The value of the `checkpoint` key that asks for random weights.
const NONE: &str = "none";

/// The endings by which a file in a folder is taken for a checkpoint.
const ENDINGS: [&str; 3] = [".index", ".pt", ".safetensors"];

/// The checkpoint that is named, or else the only one in the folder. It is `None` if none is
/// wanted, or if none is named and none is there. A choice between forms of one gets a note.
pub fn find(
    named: &str,
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<Option<PathBuf>, Refusal> {
    if named == NONE || named == crate::constructed::NAME {
        return Ok(None);
    }
    let root = search_root(named, folder);
    let candidates = candidates(&root)?;
    if candidates.is_empty() && named.is_empty() {
        return Ok(None);
    }
    if let [only] = &candidates[..] {
        return Ok(Some(only.clone()));
    }
    let names: Vec<_> = candidates.iter().map(|path| path.display().to_string()).collect();
    if let Some(path) = preferred_form(&candidates) {
        notes.push(format!(
            "of the checkpoints {}, {} is loaded",
            names.join(", "),
            path.display()
        ));
        return Ok(Some(path.clone()));
    }
    let mut cause = format!("{} holds {} checkpoints", root.display(), names.len());
    if !names.is_empty() {
        cause += &format!(": {}", names.join(", "));
    }
    Err(Refusal::bad_setting(cause, REMEDY))
}

/// The official recipes leave one checkpoint in several forms, all with the same stem. NVIDIA's
/// converts the bundle to a `.pt` file, and the download has `tf1_ckpt` beside `tf2_ckpt`.
fn preferred_form(candidates: &[PathBuf]) -> Option<&PathBuf> {
    let stem = candidates.first()?.file_stem();
    if candidates.iter().any(|path| path.file_stem() != stem) {
        return None;
    }
    let (bundles, others): (Vec<_>, Vec<_>) =
        candidates.iter().partition(|path| file_name(path).ends_with(".index"));
    let is_tensorflow_2 =
        |path: &PathBuf| path.parent().is_some_and(|folder| file_name(folder).contains("tf2"));
    let readable_bundles: Vec<_> =
        bundles.into_iter().filter(|path| !is_tensorflow_2(path)).collect();
    match (&others[..], &readable_bundles[..]) {
        ([converted], _) if file_name(converted).ends_with(".pt") => Some(converted),
        ([], [bundle]) => Some(bundle),
        _ => None,
    }
}

/// The file or folder that the `checkpoint` key stands for.
fn search_root(named: &str, folder: &Path) -> PathBuf {
    if named.is_empty() {
        return folder.to_owned();
    }
    // The stem of a bundle is no file itself, so `locate` would not find it in the folder.
    bundle::index_of(&folder.join(named)).unwrap_or_else(|| locate(named, folder))
}

/// The checkpoints below a folder, or the one that a file belongs to.
fn candidates(root: &Path) -> Result<Vec<PathBuf>, Refusal> {
    if !root.is_dir() {
        let path = bundle::index_of(root).unwrap_or_else(|| root.to_owned());
        return Ok(vec![path]);
    }
    let mut files = files_in(root)?;
    files.retain(|path| ENDINGS.iter().any(|ending| file_name(path).ends_with(ending)));
    Ok(files)
}

#[test]
fn of_one_checkpoint_in_several_forms_the_readable_one_is_taken() {
    let preferred = |names: &[&str]| {
        let candidates: Vec<_> = names.iter().map(PathBuf::from).collect();
        preferred_form(&candidates).map(|path| path.display().to_string())
    };
    assert_eq!(preferred(&["m.ckpt-1.index", "m.ckpt-1.pt"]).unwrap(), "m.ckpt-1.pt");
    assert_eq!(preferred(&["tf1_ckpt/m.index", "tf2_ckpt/m.index"]).unwrap(), "tf1_ckpt/m.index");
    assert_eq!(preferred(&["m.ckpt-1.index", "m.ckpt-2.pt"]), None);
    assert_eq!(preferred(&["m.pt", "m.safetensors"]), None);
}
