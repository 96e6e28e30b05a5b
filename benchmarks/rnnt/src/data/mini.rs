//! The embedded digits, joined into strings. scripts/derive_rnnt_mini.py states their layout.

use std::fs;
use std::io::Read;
use std::path::Path;

use flate2::read::GzDecoder;
use trainmark_harness::{Embedded, Failure};
use trainmark_nn::Seed;

use super::listing::{Content, StoredFeatures, Utterance, write_manifest};
use super::pieces::model_file;
use super::prepare::{MANIFESTS, PIECES_FILE};

static DIGITS: &[u8] = include_bytes!("../../data/digits.bin.gz");

pub const MINI: Embedded = Embedded { files: &[DIGITS], revision: 1, unpack };

const WORDS: [&str; 10] =
    ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"];
const RECORDINGS: usize = 3000;
const BINS: u16 = 13;
const STEPS_PER_UNIT: f32 = 8.0;
const DIGITS_PER_STRING: [usize; 4] = [3, 4, 5, 6];

/// How often each recording of the two sets is used. With one order alone, the prediction network learns the strings by heart.
const PASSES: [u64; 2] = [3, 1];

fn unpack(folder: &Path) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    GzDecoder::new(DIGITS).read_to_end(&mut bytes)?;
    let (headers, mut rest) = bytes.split_at(3 * RECORDINGS);
    let mut sets = [Vec::new(), Vec::new()];
    for &[is_held_out, digit, frames] in headers.as_chunks().0 {
        let values = rest
            .split_off(..2 * usize::from(frames) * usize::from(BINS))
            .ok_or("the embedded data is cut short")?;
        sets[usize::from(is_held_out)].push((WORDS[usize::from(digit)], u32::from(frames), values));
    }
    for ((name, set), passes) in MANIFESTS.into_iter().zip(sets).zip(PASSES) {
        let shuffled = |pass| {
            let mut recordings = set.clone();
            Seed::new(pass).shuffle(&mut recordings);
            recordings
        };
        let recordings = Vec::from_iter((0..passes).flat_map(shuffled));
        let (path, mut rest, mut features, mut utterances) =
            (Path::new(name).with_extension("f32"), &recordings[..], Vec::new(), Vec::new());
        for count in DIGITS_PER_STRING.into_iter().cycle() {
            let Some(string) =
                rest.split_off(..count.min(rest.len())).filter(|string| !string.is_empty())
            else {
                break;
            };
            let (first_frame, frames) = (
                (features.len() / 4 / usize::from(BINS)) as u32,
                string.iter().map(|recording| recording.1).sum(),
            );
            let values = string
                .iter()
                .flat_map(|recording| recording.2.as_chunks().0)
                .map(|&bytes| f32::from(i16::from_le_bytes(bytes)) / STEPS_PER_UNIT);
            features.extend(values.flat_map(f32::to_le_bytes));
            let text = Vec::from_iter(string.iter().map(|recording| recording.0)).join(" ");
            utterances.push(Utterance {
                path: path.clone(),
                content: Content::Features(StoredFeatures { first_frame, frames, bins: BINS }),
                text,
            });
        }
        fs::write(folder.join(path), features)?;
        let mut manifest = Vec::new();
        write_manifest(&mut manifest, &utterances)?;
        fs::write(folder.join(name), manifest)?;
    }
    Ok(fs::write(
        folder.join(PIECES_FILE),
        model_file(WORDS.map(|word| (format!(" {word}"), -1.0))),
    )?)
}
