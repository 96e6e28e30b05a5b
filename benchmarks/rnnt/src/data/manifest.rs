//! Reads and writes the reference's JSON manifests, which list utterances.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, read_text};

use super::MAX_LISTING_BYTES;
use super::utterance::{Content, StoredFeatures, Utterance};

/// One utterance of a manifest. Its length is written for the reference's sake, but is not read:
/// the file's own header is trusted instead.
#[derive(Deserialize, Serialize)]
struct Entry {
    /// The utterance at one or more speeds. As in the reference, only the last is used.
    files: Vec<Recording>,
    #[serde(skip_deserializing)]
    original_duration: f64,
    #[serde(skip_deserializing)]
    original_num_samples: u64,
    transcript: String,
}

/// One of the files of an [`Entry`].
#[derive(Deserialize, Serialize)]
struct Recording {
    fname: PathBuf,
    #[serde(skip_deserializing)]
    speed: f64,
    /// An addition to the reference's format, which says that the file holds features.
    #[serde(skip_serializing_if = "Option::is_none")]
    trainmark_features_v1: Option<StoredFeatures>,
}

/// Reads a manifest and checks the header of every file in it. A relative path is looked for in
/// `root`, and then in the manifest's own folder.
pub fn read(path: &Path, root: &Path) -> Result<Vec<Utterance>, Refusal> {
    let text = read_text(path, MAX_LISTING_BYTES)?;
    let entries: Vec<Entry> = serde_json::from_str(&text).map_err(Refusal::malformed(path))?;
    // All results are gathered first, so that the fault reported is always the earliest one.
    let results: Vec<Result<Utterance, Refusal>> = entries
        .into_par_iter()
        .enumerate()
        .map(|(index, entry)| open_entry(entry, index + 1, path, root))
        .collect();
    results.into_iter().collect()
}

/// The utterance of a manifest's entry. Entries are numbered from 1.
fn open_entry(
    mut entry: Entry,
    number: usize,
    manifest: &Path,
    root: &Path,
) -> Result<Utterance, Refusal> {
    let origin = format!("{}, entry {number}", manifest.display());
    let Some(recording) = entry.files.pop() else {
        return Err(Refusal::bad_data(format!("{origin}: `files` is empty"), "remove the entry"));
    };
    let in_root = root.join(&recording.fname);
    let beside_manifest = manifest.with_file_name("").join(&recording.fname);
    let path = if in_root.exists() { in_root } else { beside_manifest };
    Utterance::open(path, recording.trainmark_features_v1, entry.transcript, &origin)
}

/// Writes a manifest of these utterances.
pub fn write(file: &mut dyn Write, utterances: &[Utterance]) -> io::Result<()> {
    let entries: Vec<Entry> = utterances.iter().map(entry_for).collect();
    Ok(serde_json::to_writer_pretty(file, &entries)?)
}

fn entry_for(utterance: &Utterance) -> Entry {
    let original_num_samples = match utterance.content {
        Content::Sound(format) => format.samples,
        Content::Features(_) => 0,
    };
    let trainmark_features_v1 = match utterance.content {
        Content::Sound(_) => None,
        Content::Features(stored) => Some(stored),
    };
    Entry {
        files: vec![Recording { fname: utterance.path.clone(), speed: 1.0, trainmark_features_v1 }],
        original_duration: utterance.seconds(),
        original_num_samples,
        transcript: utterance.text.clone(),
    }
}
