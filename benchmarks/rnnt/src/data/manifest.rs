//! Reads and writes the reference's JSON manifests, which list utterances.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, file_name, read_text, require_file};

use super::MAX_LISTING_BYTES;
use super::listed::Listed;
use super::utterance::{Content, StoredFeatures, Utterance};

/// One utterance of a manifest. The fields that are not read are written for the reference's sake.
#[derive(Deserialize, Serialize)]
struct Entry {
    /// The utterance at one or more speeds. As in the reference, only the last is used.
    files: Vec<Recording>,
    /// Its length in seconds. If this is not a positive number, the file's header is asked.
    #[serde(default)]
    original_duration: serde_json::Value,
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

/// Reads a manifest. A relative path is looked for in `root`, and then in the manifest's own folder.
pub fn read(path: &Path, root: &Path) -> Result<Vec<Listed>, Refusal> {
    require_file(path)?;
    if file_name(path).ends_with(".pkl") {
        let cause = format!("{} is a pickled manifest, which is not read", path.display());
        return Err(Refusal::bad_data(cause, "name the JSON manifest that it was made from"));
    }
    let text = read_text(path, MAX_LISTING_BYTES)?;
    let entries: Vec<Entry> = serde_json::from_str(&text).map_err(Refusal::malformed(path))?;

    let own_folder = path.with_file_name("");
    // The first file of each folder decides for all, so that the disk is not asked about each.
    let mut bases: HashMap<PathBuf, &Path> = HashMap::new();
    let mut utterances = Vec::with_capacity(entries.len());
    for (index, mut entry) in entries.into_iter().enumerate() {
        let origin = format!("{}, entry {}", path.display(), index + 1);
        let Some(Recording { fname, trainmark_features_v1: stored, .. }) = entry.files.pop() else {
            return Err(Refusal::bad_data(
                format!("{origin}: `files` is empty"),
                "remove the entry",
            ));
        };
        let base = bases
            .entry(fname.with_file_name(""))
            .or_insert_with(|| if root.join(&fname).exists() { root } else { &own_folder });
        let stated_seconds = match stored {
            Some(stored) => Some(stored.seconds()),
            None => entry.original_duration.as_f64().filter(|&seconds| seconds > 0.0),
        };
        let sound = Listed::new(base.join(&fname), &entry.transcript, origin);
        utterances.push(Listed { stored, stated_seconds, ..sound });
    }
    Ok(utterances)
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
        original_duration: utterance.seconds().into(),
        original_num_samples,
        transcript: utterance.text.clone(),
    }
}
