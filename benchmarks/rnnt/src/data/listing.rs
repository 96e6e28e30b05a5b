//! Lists the utterances of one input: a JSON manifest, or LibriSpeech's `*.trans.txt` files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_harness::{Refusal, file_name, files_in, read_text};

use super::listed::Listed;
use super::{MAX_LISTING_BYTES, manifest};

/// The utterances of a manifest, of a transcript file, or of all transcript files below a folder.
///
/// `root` is where a manifest's relative paths are looked for first. No sound file is opened.
pub fn list(path: &Path, root: &Path) -> Result<Vec<Listed>, Refusal> {
    let utterances = if path.is_dir() || is_transcript_file(path) {
        list_chapters(path)?
    } else {
        manifest::read(path, root)?
    };
    if utterances.is_empty() {
        return Err(Refusal::bad_data(
            format!("{} lists no utterances", path.display()),
            "give a JSON manifest, or a folder with *.trans.txt files",
        ));
    }
    Ok(utterances)
}

fn is_transcript_file(path: &Path) -> bool {
    file_name(path).ends_with(".trans.txt")
}

/// The utterances of every transcript file at or below a path. LibriSpeech has one for a chapter.
fn list_chapters(path: &Path) -> Result<Vec<Listed>, Refusal> {
    let files = files_in(path)?;
    let present: HashSet<&Path> = files.iter().map(PathBuf::as_path).collect();

    // All results are gathered first, so that the fault reported is always the earliest one.
    let chapters: Vec<Result<Vec<Listed>, Refusal>> = files
        .par_iter()
        .filter(|file| is_transcript_file(file))
        .map(|file| list_chapter(file, &present))
        .collect();
    let mut utterances = Vec::new();
    for chapter in chapters {
        utterances.extend(chapter?);
    }
    Ok(utterances)
}

/// The utterances of one transcript file. Each line is an utterance's id and then its words.
fn list_chapter(transcript_file: &Path, present: &HashSet<&Path>) -> Result<Vec<Listed>, Refusal> {
    let text = read_text(transcript_file, MAX_LISTING_BYTES)?;
    let mut utterances = Vec::new();
    for (index, line) in text.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() {
            continue;
        }
        let (id, words) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let path = sound_file(transcript_file, id, present);
        let origin = format!("{}:{}", transcript_file.display(), index + 1);
        utterances.push(Listed::new(path, &words.trim().to_lowercase(), origin));
    }
    Ok(utterances)
}

/// The sound file beside a transcript file: `<id>.flac`, or `<id>.wav` if only that exists.
///
/// The files that are known to be `present` spare the disk a question for each utterance.
fn sound_file(transcript_file: &Path, id: &str, present: &HashSet<&Path>) -> PathBuf {
    let flac = transcript_file.with_file_name(format!("{id}.flac"));
    let wav = transcript_file.with_file_name(format!("{id}.wav"));
    if present.contains(flac.as_path()) {
        return flac;
    }
    let has_only_wav = present.contains(wav.as_path()) || (wav.exists() && !flac.exists());
    if has_only_wav { wav } else { flac }
}
