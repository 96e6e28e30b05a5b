//! `data prepare bert`: from text and a vocabulary to TFRecord shards.

pub(super) mod pairs;
pub(super) mod text;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use trainmark_harness::{DataProgress, Output, Preparation, Refusal, file_name, files_in};
use trainmark_nn::Seed;

use self::pairs::{MARKERS, Pairing};
use self::text::{Article, Articles, Vocabulary};
use super::example::Example;
use super::source::{OFFICIAL_EVAL_EXAMPLES, OFFICIAL_LENGTH, verify};
use super::tfrecord;

const PASSES: usize = 10;
/// The text of one shard. The official parts are a little smaller.
const SHARD_TEXT_BYTES: usize = 32 << 20;
const LENGTHS: std::ops::RangeInclusive<usize> = MARKERS + 2..=1 << 16;
const HELD_OUT_EVERY: usize = 10;
const VOCABULARY_FILE: &str = "vocab.txt";
pub const EVAL_FILE: &str = "eval.tfrecord";

struct Job {
    vocabulary: Vocabulary,
    length: usize,
    seed: Seed,
    output: Output,
}

pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    let length = request.sequence_length.unwrap_or(OFFICIAL_LENGTH);
    if !LENGTHS.contains(&length) {
        return Err(Refusal::new(
            format!("examples cannot be {length} tokens long"),
            format!("give --sequence-length from {} to {}", LENGTHS.start(), LENGTHS.end()),
        ));
    }
    let vocabulary_path = vocabulary_path(request)?;
    let vocabulary =
        Vocabulary::read(File::open(&vocabulary_path).map_err(Refusal::reading(&vocabulary_path))?)
            .map_err(Refusal::damaged(&vocabulary_path))?;
    let (mut held_out, mut train): (Vec<_>, Vec<_>) = texts(&request.inputs, request)?
        .into_iter()
        .partition(|path| file_name(path).starts_with("eval"));
    if !request.held_out.is_empty() {
        held_out = texts(&request.held_out, request)?;
        train.retain(|path| !held_out.contains(path));
    }
    if train.is_empty() {
        return Err(Refusal::new(
            "there is no training text among the inputs",
            "name the text files",
        ));
    }
    let inputs = [&train[..], &held_out, &[vocabulary_path]].concat();
    let output = Output::open(
        &request.out,
        &format!("bert {length} {} {}", request.seed, train.len()),
        &inputs,
    )?;
    let (job, done) =
        (Job { vocabulary, length, seed: Seed::new(request.seed), output }, AtomicU64::new(0));
    let mut articles = Vec::new();
    for path in &held_out {
        articles.extend(
            open(path)?.take(SHARD_TEXT_BYTES / held_out.len()).map_err(Refusal::damaged(path))?,
        );
    }
    held_out.first().map(|path| job.write(EVAL_FILE, &articles, path)).transpose()?;
    train.par_iter().enumerate().try_for_each(|(index, path)| {
        job.training_shards(index, path, held_out.is_empty() && index == 0)?;
        progress("making examples", 1 + done.fetch_add(1, Ordering::Relaxed), train.len() as u64);
        Ok(())
    })?;
    job.output.finish()?;
    verify(&request.out, progress)
}

fn vocabulary_path(request: &Preparation) -> Result<PathBuf, Refusal> {
    let beside = request
        .inputs
        .iter()
        .flat_map(|input| input.ancestors().take(2))
        .map(|folder| folder.join(VOCABULARY_FILE));
    request
        .vocabulary
        .clone()
        .or_else(|| beside.into_iter().find(|path| path.is_file()))
        .ok_or_else(|| {
            Refusal::new(
                format!("there is no {VOCABULARY_FILE} beside the text"),
                "name the word pieces with --vocab FILE",
            )
        })
}

/// In a folder, the files that by their names are text, and not the vocabulary.
fn texts(inputs: &[PathBuf], request: &Preparation) -> Result<Vec<PathBuf>, Refusal> {
    let is_text = |path: &PathBuf| {
        let name = file_name(path).to_lowercase();
        let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
        name != VOCABULARY_FILE
            && Some(path) != request.vocabulary.as_ref()
            && (name.ends_with(".txt") || !name.contains('.'))
    };
    let mut files = Vec::new();
    for input in inputs {
        files.extend(files_in(input)?.into_iter().filter(|path| path == input || is_text(path)));
    }
    Ok(files)
}

fn open(path: &Path) -> Result<Articles<'static>, Refusal> {
    Articles::new(File::open(path).map_err(Refusal::reading(path))?).map_err(Refusal::damaged(path))
}

impl Job {
    fn training_shards(
        &self,
        index: usize,
        path: &Path,
        lends_evaluation: bool,
    ) -> Result<(), Refusal> {
        let mut text = open(path)?;
        for chunk in 0.. {
            let mut articles = text.take(SHARD_TEXT_BYTES).map_err(Refusal::damaged(path))?;
            if chunk > 0 && articles.is_empty() {
                break;
            }
            if chunk == 0 && lends_evaluation {
                if articles.len() < 2 {
                    let cause =
                        format!("{} holds too few articles to hold one out", path.display());
                    return Err(Refusal::new(
                        cause,
                        "put an empty line between articles, or give --eval FILE",
                    ));
                }
                let (every, mut count) = (HELD_OUT_EVERY.min(articles.len()), 0);
                let is_held_out = |_: &mut _| {
                    count += 1;
                    count % every == 0
                };
                self.write(
                    EVAL_FILE,
                    &articles.extract_if(.., is_held_out).collect::<Vec<_>>(),
                    path,
                )?;
            }
            self.write(&format!("part-{index:05}-{chunk:03}.tfrecord"), &articles, path)?;
        }
        Ok(())
    }

    fn write(
        &self,
        name: &str,
        articles: &[Article<String>],
        origin: &Path,
    ) -> Result<(), Refusal> {
        if self.output.has(name) {
            return Ok(());
        }
        let articles = self.vocabulary.encode(articles).map_err(Refusal::damaged(origin))?;
        if articles.is_empty() {
            return Err(Refusal::damaged(origin)("it holds no text"));
        }
        let examples =
            Pairing { vocabulary: &self.vocabulary, articles: &articles, length: self.length }
                .examples(PASSES, self.seed.named(name));
        // They are shuffled, so the first are a fair sample.
        let kept = if name == EVAL_FILE {
            OFFICIAL_EVAL_EXAMPLES.min(examples.len())
        } else {
            examples.len()
        };
        self.output.write(name, |file| write_examples(file, &examples[..kept], self.length))
    }
}

pub fn write_examples(file: &mut dyn Write, examples: &[Example], length: usize) -> io::Result<()> {
    examples.iter().try_for_each(|example| tfrecord::write(file, example.padded(length)))
}
