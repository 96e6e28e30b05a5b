//! The mini data: embedded recordings of single digits, which are joined into strings of digits.
//!
//! scripts/derive_rnnt_mini.py makes the embedded file and states its layout.

use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use trainmark_harness::{Embedded, Failure};
use trainmark_nn::Seed;

use super::pieces::{ScoredPiece, unigram_model_file};
use super::prepare::{EVAL_MANIFEST, PIECES_FILE, TRAIN_MANIFEST};
use super::utterance::{Content, StoredFeatures};
use super::{Utterance, manifest};

static DIGITS: &[u8] = include_bytes!("../../data/digits.bin.gz");

/// The data of the mini preset.
pub const MINI: Embedded = Embedded { files: &[DIGITS], revision: 1, unpack };

/// The transcript of each digit.
const WORDS: [&str; 10] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
/// The score of every word piece. Each word is one piece, so the value does not matter.
const PIECE_SCORE: f64 = -1.0;

/// The number of recordings in the embedded file.
const RECORDINGS: usize = 3000;
/// The size of a recording's header: whether it is held out, its digit, and its number of frames.
const HEADER_BYTES: usize = 3;
/// The number of features in a frame.
const BINS: u16 = 13;
/// The features are embedded as i16, after being multiplied by this.
const FIXED_POINT_SCALE: f32 = 8.0;

/// The lengths of the strings, which are used in turn.
const DIGITS_PER_STRING: [usize; 4] = [3, 4, 5, 6];
/// The number of strings that each training recording is part of. With only one, the prediction
/// network learns the strings by heart.
const TRAIN_PASSES: u64 = 3;
/// The number of strings that each evaluation recording is part of.
const EVAL_PASSES: u64 = 1;

/// One spoken digit of the embedded file.
#[derive(Clone, Copy)]
struct Recording<'a> {
    is_held_out: bool,
    word: &'static str,
    frames: u32,
    /// Little-endian i16 `[frame, bin]`.
    fixed_point_features: &'a [u8],
}

impl Recording<'_> {
    /// Appends the features as little-endian f32.
    fn append_features(&self, file: &mut Vec<u8>) {
        let (numbers, _) = self.fixed_point_features.as_chunks();
        for &number in numbers {
            let value = f32::from(i16::from_le_bytes(number)) / FIXED_POINT_SCALE;
            file.extend(value.to_le_bytes());
        }
    }
}

/// Fills a folder with both sets and the word pieces.
fn unpack(folder: &Path) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    GzDecoder::new(DIGITS).read_to_end(&mut bytes)?;
    let (eval, train): (Vec<_>, Vec<_>) =
        parse_recordings(&bytes)?.into_iter().partition(|recording| recording.is_held_out);
    write_set(folder, TRAIN_MANIFEST, &shuffled_passes(&train, TRAIN_PASSES))?;
    write_set(folder, EVAL_MANIFEST, &shuffled_passes(&eval, EVAL_PASSES))?;

    let pieces = WORDS.map(|word| ScoredPiece { text: format!(" {word}"), score: PIECE_SCORE });
    fs::write(folder.join(PIECES_FILE), unigram_model_file(&pieces))?;
    Ok(())
}

/// Splits the embedded file, which holds all the headers and then all the features.
fn parse_recordings(bytes: &[u8]) -> Result<Vec<Recording<'_>>, Failure> {
    let (headers, mut features) = bytes.split_at(HEADER_BYTES * RECORDINGS);
    let (headers, _) = headers.as_chunks::<HEADER_BYTES>();
    let mut recordings = Vec::new();
    for &[is_held_out, digit, frames] in headers {
        let size = size_of::<i16>() * usize::from(frames) * usize::from(BINS);
        let fixed_point_features =
            features.split_off(..size).ok_or("the embedded data is cut short")?;
        recordings.push(Recording {
            is_held_out: is_held_out != 0,
            word: WORDS[usize::from(digit)],
            frames: u32::from(frames),
            fixed_point_features,
        });
    }
    Ok(recordings)
}

/// The recordings `passes` times over, each time in another fixed order.
fn shuffled_passes<'a>(recordings: &[Recording<'a>], passes: u64) -> Vec<Recording<'a>> {
    let mut all = Vec::new();
    for pass in 0..passes {
        let mut shuffled = recordings.to_vec();
        Seed::new(pass).shuffle(&mut shuffled);
        all.extend(shuffled);
    }
    all
}

/// Joins consecutive recordings into strings, and writes their features and their manifest.
fn write_set(folder: &Path, manifest_name: &str, recordings: &[Recording]) -> Result<(), Failure> {
    let features_name = Path::new(manifest_name).with_extension("f32");
    let mut features_file = Vec::new();
    let mut utterances = Vec::new();
    let mut first_frame = 0;
    for string in cut_into_strings(recordings) {
        for recording in string {
            recording.append_features(&mut features_file);
        }
        let frames = string.iter().map(|recording| recording.frames).sum();
        let words: Vec<&str> = string.iter().map(|recording| recording.word).collect();
        utterances.push(Utterance {
            path: features_name.clone(),
            content: Content::Features(StoredFeatures { first_frame, frames, bins: BINS }),
            text: words.join(" "),
        });
        first_frame += frames;
    }
    fs::write(folder.join(features_name), features_file)?;

    let mut manifest_file = Vec::new();
    manifest::write(&mut manifest_file, &utterances)?;
    fs::write(folder.join(manifest_name), manifest_file)?;
    Ok(())
}

/// Cuts a list into parts with the lengths of [`DIGITS_PER_STRING`]. The last may be shorter.
fn cut_into_strings<T>(mut recordings: &[T]) -> Vec<&[T]> {
    let mut strings = Vec::new();
    while !recordings.is_empty() {
        let length = DIGITS_PER_STRING[strings.len() % DIGITS_PER_STRING.len()];
        let (string, rest) = recordings.split_at(length.min(recordings.len()));
        strings.push(string);
        recordings = rest;
    }
    strings
}
