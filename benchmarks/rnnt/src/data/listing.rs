//! Lists utterances from the reference's JSON manifests, or from LibriSpeech's `*.trans.txt`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, file_name, files_in, read_text};

use crate::audio::{FRAMES_PER_SECOND, Format, Sound};

const MAX_MANIFEST_BYTES: u64 = 1 << 30;
const MAX_TRANSCRIPT_BYTES: usize = 1 << 14;

#[derive(Clone, Debug)]
pub enum Content {
    Sound(Format),
    /// Part of a file of little-endian f32 `[frame, bin]`.
    Features(StoredFeatures),
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct StoredFeatures {
    pub first_frame: u32,
    pub frames: u32,
    pub bins: u16,
}

#[derive(Clone, Debug)]
pub struct Utterance {
    pub path: PathBuf,
    pub content: Content,
    pub text: String,
}

#[derive(Deserialize, Serialize)]
struct Entry {
    files: Vec<Recording>,
    #[serde(skip_deserializing)]
    original_duration: f64,
    #[serde(skip_deserializing)]
    original_num_samples: u64,
    transcript: String,
}

#[derive(Deserialize, Serialize)]
struct Recording {
    fname: PathBuf,
    #[serde(skip_deserializing)]
    speed: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    trainmark_features_v1: Option<StoredFeatures>,
}

impl StoredFeatures {
    pub fn bytes(self) -> std::ops::Range<u64> {
        let frame_bytes = 4 * u64::from(self.bins);
        u64::from(self.first_frame) * frame_bytes
            ..(u64::from(self.first_frame) + u64::from(self.frames)) * frame_bytes
    }
}

impl Utterance {
    /// Checks the file's header. `origin` says where it was listed.
    fn new(
        path: PathBuf,
        stored: Option<StoredFeatures>,
        text: String,
        origin: String,
    ) -> Result<Self, Refusal> {
        let content = match stored {
            _ if text.len() > MAX_TRANSCRIPT_BYTES => {
                Err("its transcript is longer than 16 KiB".into())
            }
            None => Sound::open(&path).map(|sound| Content::Sound(sound.format)),
            Some(stored) => match path.metadata() {
                Ok(file) if !stored.bytes().is_empty() && stored.bytes().end <= file.len() => {
                    Ok(Content::Features(stored))
                }
                Ok(_) => Err("it does not hold those frames".into()),
                Err(error) => Err(error.into()),
            },
        };
        let content = content.map_err(|fault| {
            Refusal::new(
                format!("{origin}: {}: {fault}", path.display()),
                "restore the file, or remove it from the list",
            )
        })?;
        Ok(Self { path, content, text })
    }

    pub fn seconds(&self) -> f64 {
        match self.content {
            Content::Sound(format) => format.seconds(),
            Content::Features(stored) => f64::from(stored.frames) / FRAMES_PER_SECOND,
        }
    }
}

/// From a manifest, whose paths start from `root` or else from its own folder, or from the transcripts below a folder.
pub fn list(path: &Path, root: &Path) -> Result<Vec<Utterance>, Refusal> {
    let found: Vec<_> = if path.is_dir() || file_name(path).ends_with(".trans.txt") {
        let transcripts =
            files_in(path)?.into_par_iter().filter(|path| file_name(path).ends_with(".trans.txt"));
        transcripts
            .map(|path| chapter(&path))
            .collect::<Vec<_>>()
            .into_iter()
            .collect::<Result<Vec<_>, _>>()?
            .concat()
    } else {
        manifest(path, root)?
    };
    if found.is_empty() {
        return Err(Refusal::new(
            format!("{} lists no utterances", path.display()),
            "give a JSON manifest, or a folder with *.trans.txt files",
        ));
    }
    Ok(found)
}

fn chapter(path: &Path) -> Result<Vec<Utterance>, Refusal> {
    let text = read_text(path, MAX_MANIFEST_BYTES)?;
    let utterance = |(line, number): (&str, usize)| {
        let (id, words) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        let [flac, wav] =
            ["flac", "wav"].map(|ending| path.with_file_name(format!("{id}.{ending}")));
        Utterance::new(
            if !flac.exists() && wav.exists() { wav } else { flac },
            None,
            words.trim().to_lowercase(),
            format!("{}:{number}", path.display()),
        )
    };
    text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()).map(utterance).collect()
}

fn manifest(path: &Path, root: &Path) -> Result<Vec<Utterance>, Refusal> {
    let entries: Vec<Entry> = serde_json::from_str(&read_text(path, MAX_MANIFEST_BYTES)?)
        .map_err(Refusal::damaged(path))?;
    let utterance = |(index, mut entry): (usize, Entry)| {
        let origin = format!("{}, entry {}", path.display(), index + 1);
        let recording = entry.files.pop().ok_or_else(|| {
            Refusal::new(format!("{origin}: `files` is empty"), "remove the entry")
        })?;
        let file = Some(root.join(&recording.fname))
            .filter(|file| file.exists())
            .unwrap_or_else(|| path.with_file_name("").join(&recording.fname));
        Utterance::new(file, recording.trainmark_features_v1, entry.transcript, origin)
    };
    entries.into_par_iter().enumerate().map(utterance).collect::<Vec<_>>().into_iter().collect()
}

pub fn write_manifest(file: &mut dyn Write, utterances: &[Utterance]) -> io::Result<()> {
    let entry = |utterance: &Utterance| {
        let (original_num_samples, trainmark_features_v1) = match utterance.content {
            Content::Sound(format) => (format.samples, None),
            Content::Features(stored) => (0, Some(stored)),
        };
        let files =
            vec![Recording { fname: utterance.path.clone(), speed: 1.0, trainmark_features_v1 }];
        Entry {
            files,
            original_duration: utterance.seconds(),
            original_num_samples,
            transcript: utterance.text.clone(),
        }
    };
    Ok(serde_json::to_writer_pretty(file, &Vec::from_iter(utterances.iter().map(entry)))?)
}
