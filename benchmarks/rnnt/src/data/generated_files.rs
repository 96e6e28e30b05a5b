//! WAV files of noise with random transcripts, for timing the front end and the model without the
//! real data.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use trainmark_harness::Failure;
use trainmark_nn::{Draws, Seed};

use super::pieces::{ScoredPiece, unigram_model_file};
use super::prepare::{EVAL_MANIFEST, PIECES_FILE, TRAIN_MANIFEST};
use super::utterance::Content;
use super::{Utterance, manifest};
use crate::audio::{Format, SAMPLE_RATE};

/// About the word pieces in a second of read English. Here each word is one piece.
pub const WORDS_PER_SECOND: f64 = 4.0;

/// The utterances of a set share so many files.
const FILES: usize = 16;

const LOUDNESS: f64 = 3000.0;

/// The size of a generated set.
#[derive(Clone, Copy)]
pub struct GeneratedSet {
    pub utterances: usize,
    /// The length of each.
    pub seconds: f64,
}

/// Writes both sets, and word pieces for a model of so many classes.
pub fn write_generated(
    folder: &Path,
    train: GeneratedSet,
    eval: GeneratedSet,
    classes: u32,
) -> Result<(), Failure> {
    // The two other classes are the unknown piece and the blank.
    let words: Vec<_> = (0..classes.saturating_sub(2).max(1)).map(|it| format!("w{it}")).collect();
    let piece = |word: &String| ScoredPiece { text: format!(" {word}"), score: -1.0 };
    let pieces: Vec<_> = words.iter().map(piece).collect();
    fs::write(folder.join(PIECES_FILE), unigram_model_file(&pieces))?;
    write_set(folder, TRAIN_MANIFEST, train, &words)?;
    write_set(folder, EVAL_MANIFEST, eval, &words)
}

fn write_set(
    folder: &Path,
    manifest_name: &str,
    set: GeneratedSet,
    words: &[String],
) -> Result<(), Failure> {
    let mut draws = Seed::new(0).named(manifest_name).draws();
    let samples = (set.seconds * f64::from(SAMPLE_RATE)) as u64;
    let format = Format { rate: SAMPLE_RATE, channels: 1, bits: 16, samples };
    let path_of = |index: usize| {
        PathBuf::from(manifest_name).with_extension(format!("{}.wav", index % FILES))
    };
    for index in 0..FILES.min(set.utterances) {
        write_noise(&folder.join(path_of(index)), samples, &mut draws)?;
    }

    let word_count = (set.seconds * WORDS_PER_SECOND).ceil() as usize;
    let mut utterances = Vec::new();
    for index in 0..set.utterances {
        let spoken: Vec<_> = (0..word_count).map(|_| &*words[draws.below(words.len())]).collect();
        let content = Content::Sound(format);
        utterances.push(Utterance { path: path_of(index), content, text: spoken.join(" ") });
    }
    let mut file = BufWriter::new(File::create_new(folder.join(manifest_name))?);
    manifest::write(&mut file, &utterances)?;
    Ok(file.flush()?)
}

fn write_noise(path: &Path, samples: u64, draws: &mut Draws) -> hound::Result<()> {
    let spec = hound::WavSpec {
        channels: 1,
        sample_rate: SAMPLE_RATE,
        bits_per_sample: 16,
        sample_format: hound::SampleFormat::Int,
    };
    let mut writer = hound::WavWriter::create(path, spec)?;
    for _ in 0..samples {
        writer.write_sample(draws.between(-LOUDNESS, LOUDNESS) as i16)?;
    }
    writer.finalize()
}
