//! One utterance: where it is stored, what is said in it, and how it is read.
//!
//! `data prepare` hashes the `Debug` text of [`Utterance`] and of the types inside it. Renaming any
//! of them, or a field, would keep folders that were already begun from resuming.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Failure, Refusal, RefusalKind};

use crate::audio::{FRAMES_PER_SECOND, Features, Format, Sound, SoundError};

/// The size of the longest transcript. The loss takes memory in proportion to it.
const MAX_TRANSCRIPT_KIB: usize = 16;

/// The remedy for a listed file that is missing or damaged.
const RESTORE: &str = "restore the file, or remove it from the list";
/// The remedy for a listed file that may be intact, but is in another format.
const CONVERT: &str =
    "trainmark does not read this format: convert the file to FLAC, or remove it from the list";

/// A recording with its transcript.
#[derive(Clone, Debug)]
pub struct Utterance {
    /// The file that holds the recording.
    pub path: PathBuf,
    /// What that file holds.
    pub content: Content,
    /// The transcript.
    pub text: String,
}

/// How an utterance is stored.
#[derive(Clone, Debug)]
pub enum Content {
    /// As a whole FLAC or WAV file.
    Sound(Format),
    /// As features that were computed beforehand, which is how the mini data is stored.
    Features(StoredFeatures),
}

/// Where an utterance lies in a file of little-endian f32 `[frame, bin]`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct StoredFeatures {
    /// The index of its first frame in the file.
    pub first_frame: u32,
    /// The number of its frames.
    pub frames: u32,
    /// The number of bins in a frame.
    pub bins: u16,
}

/// An utterance that has been read from its file.
pub enum Decoded {
    /// Mono samples from -1 to 1, and their rate in hertz.
    Sound { samples: Vec<f32>, rate: u32 },
    /// Features that are not yet normalised.
    Features(Features),
}

impl Utterance {
    /// Makes an utterance after checking its file's header or size.
    ///
    /// The file is a sound file unless `stored` is given. `origin` says where the utterance was
    /// listed, for messages.
    pub fn open(
        path: PathBuf,
        stored: Option<StoredFeatures>,
        text: String,
        origin: &str,
    ) -> Result<Self, Refusal> {
        let place = format!("{origin}: {}", path.display());
        if text.len() > MAX_TRANSCRIPT_KIB * 1024 {
            let cause = format!("{place}: its transcript is longer than {MAX_TRANSCRIPT_KIB} KiB");
            return Err(Refusal::bad_data(cause, RESTORE));
        }
        let content = match stored {
            Some(stored) => {
                stored.check_file(&path, &place)?;
                Content::Features(stored)
            }
            None => {
                let sound = Sound::open(&path).map_err(|error| refuse_sound(error, &place))?;
                Content::Sound(sound.format)
            }
        };
        Ok(Self { path, content, text })
    }

    /// How long the utterance lasts.
    pub fn seconds(&self) -> f64 {
        match self.content {
            Content::Sound(format) => format.seconds(),
            Content::Features(stored) => stored.seconds(),
        }
    }
}

/// Reads and decodes a sound file, or the features that are stored in a part of a file.
pub fn decode(path: &Path, stored: Option<StoredFeatures>) -> Result<Decoded, Refusal> {
    let decoded = match stored {
        None => decode_sound(path),
        Some(stored) => stored.read(path).map(Decoded::Features),
    };
    decoded.map_err(Refusal::malformed(path))
}

fn decode_sound(path: &Path) -> Result<Decoded, Failure> {
    let sound = Sound::open(path)?;
    let rate = sound.format.rate;
    Ok(Decoded::Sound { samples: sound.decode()?, rate })
}

/// The refusal of a listed sound file. `place` names the list and the file.
fn refuse_sound(error: SoundError, place: &str) -> Refusal {
    let kind = match error {
        SoundError::Io(_) => RefusalKind::Read,
        _ => RefusalKind::Data,
    };
    let remedy = if error.is_unsupported_format() { CONVERT } else { RESTORE };
    Refusal::of_kind(kind, format!("{place}: {error}"), remedy).with_source(error)
}

impl StoredFeatures {
    /// How long the utterance lasts.
    pub fn seconds(self) -> f64 {
        f64::from(self.frames) / FRAMES_PER_SECOND
    }

    /// The bytes of the file that hold the utterance.
    fn byte_range(self) -> Range<u64> {
        let frame_bytes = size_of::<f32>() as u64 * u64::from(self.bins);
        let start = u64::from(self.first_frame) * frame_bytes;
        start..start + u64::from(self.frames) * frame_bytes
    }

    /// Checks that the file is long enough. `place` names the list and the file.
    fn check_file(self, path: &Path, place: &str) -> Result<(), Refusal> {
        let metadata = path.metadata().map_err(|error| {
            let cause = format!("{place}: {error}");
            Refusal::of_kind(RefusalKind::Read, cause, RESTORE).with_source(error)
        })?;
        let range = self.byte_range();
        if range.is_empty() || range.end > metadata.len() {
            let cause = format!("{place}: it does not hold those frames");
            return Err(Refusal::bad_data(cause, RESTORE));
        }
        Ok(())
    }

    fn read(self, path: &Path) -> Result<Features, Failure> {
        let range = self.byte_range();
        let mut bytes = vec![0; (range.end - range.start) as usize];
        File::open(path)?.read_exact_at(&mut bytes, range.start)?;
        let (numbers, _) = bytes.as_chunks();
        let values: Vec<f32> = numbers.iter().map(|&number| f32::from_le_bytes(number)).collect();
        if !values.iter().all(|value| value.is_finite()) {
            return Err("it holds a value that is not finite".into());
        }
        Ok(Features { values, bins: usize::from(self.bins) })
    }
}
