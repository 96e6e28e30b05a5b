//! `data prepare bert`: from text and a vocabulary to TFRecord shards.

pub(super) mod articles;
mod forecast;
mod inputs;
pub(super) mod pairs;
pub(super) mod vocabulary;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use trainmark_harness::{DataProgress, Forecast, Output, Preparation, Refusal};
use trainmark_nn::Seed;

use self::articles::{Article, Articles};
use self::inputs::{Texts, find_vocabulary};
use self::pairs::{MIN_PAIR_TOKENS, Pairing, SPECIAL_TOKENS};
use self::vocabulary::{EncodedArticle, Vocabulary};
use super::example::{Example, Limits};
use super::shard::{Content, Counting, Shard};
use super::source::{OFFICIAL_EVAL_EXAMPLES, OFFICIAL_LENGTH};
use super::tfrecord;
use super::verify::describe;

/// The name of the one evaluation shard.
pub const EVAL_FILE: &str = "eval.tfrecord";

/// How often the text is used, each time with other cuts and masks: the reference's `dupe_factor`.
const PASSES: usize = 10;

/// The amount of text that goes into one shard. The official parts are a little smaller.
const SHARD_TEXT_BYTES: usize = 32 << 20;

/// The shortest example that can hold a pair.
const MIN_LENGTH: usize = SPECIAL_TOKENS + MIN_PAIR_TOKENS;

/// A bound far above the official length, so that a mistyped number is refused at once.
const MAX_LENGTH: usize = 1 << 16;

/// Without evaluation text, one in so many of the first shard's articles is held out.
const HELD_OUT_EVERY: usize = 10;

/// The most word pieces that may be `[UNK]`. With more, a model scores well by predicting only that.
const MAX_UNKNOWN_SHARE: f64 = 0.5;

/// How much of the start of each text is tried before any work is done.
const TRIAL_TEXT_BYTES: usize = 16 << 10;

/// A request whose inputs have been found and tried.
struct Job {
    length: usize,
    vocabulary_path: PathBuf,
    vocabulary: Vocabulary,
    texts: Texts,
}

impl Job {
    fn new(request: &Preparation) -> Result<Self, Refusal> {
        request.allow_only(&["--eval", "--vocab", "--sequence-length"])?;
        let length = sequence_length(request)?;
        let vocabulary_path = find_vocabulary(request)?;
        let vocabulary = read_vocabulary(&vocabulary_path)?;
        let texts = Texts::find(request)?;
        for path in texts.train.iter().chain(&texts.held_out) {
            let start = open_articles(path)?.take(TRIAL_TEXT_BYTES);
            encode(&vocabulary, &start.map_err(Refusal::malformed(path))?, path)?;
        }
        if let Some(path) = &texts.examples_for_evaluation {
            Shard::survey(path, Limits::NONE, Counting::Exact)?;
        }
        Ok(Self { length, vocabulary_path, vocabulary, texts })
    }
}

/// Checks the request, and estimates its cost.
pub fn forecast(request: &Preparation) -> Result<Forecast, Refusal> {
    forecast::forecast(&Job::new(request)?.texts)
}

/// Makes the shards that are not yet in the output folder, checks all, and says what they hold.
pub fn prepare(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
    let Job { length, vocabulary_path, vocabulary, texts } = Job::new(request)?;
    let output = open_output(request, length, &texts, vocabulary_path)?;
    if let Some(path) = &texts.examples_for_evaluation {
        copy_evaluation_set(path, &output)?;
    }

    let writer = ShardWriter { vocabulary, length, seed: Seed::new(request.seed), output };
    writer.write_held_out_texts(&texts.held_out)?;
    writer.write_training_texts(&texts, progress)?;
    writer.output.finish()?;
    describe(&request.out, progress)
}

fn copy_evaluation_set(path: &Path, output: &Output) -> Result<(), Refusal> {
    let name = if Content::of(path)? == Content::Hdf5 { "eval.hdf5" } else { EVAL_FILE };
    let mut source = File::open(path).map_err(Refusal::unreadable(path))?;
    output.write(name, |file| io::copy(&mut source, file).map(drop))
}

/// Turns articles into word pieces. `origin` is the text that a refusal names.
fn encode(
    vocabulary: &Vocabulary,
    articles: &[Article],
    origin: &Path,
) -> Result<Vec<EncodedArticle>, Refusal> {
    let encoded = vocabulary.encode(articles).map_err(Refusal::malformed(origin))?;
    let unknown_share = vocabulary.unknown_share(&encoded);
    if unknown_share > MAX_UNKNOWN_SHARE {
        let percent = 100.0 * unknown_share;
        return Err(Refusal::bad_data(
            format!(
                "{}: the vocabulary makes {percent:.0}% of its word pieces [UNK]",
                origin.display()
            ),
            "give --vocab lower-case WordPiece pieces for this language, one on each line",
        ));
    }
    Ok(encoded)
}

/// Writes examples as TFRecords, each padded to `length` tokens.
pub fn write_examples(file: &mut dyn Write, examples: &[Example], length: usize) -> io::Result<()> {
    for example in examples {
        tfrecord::write(file, example.to_padded(length))?;
    }
    Ok(())
}

fn sequence_length(request: &Preparation) -> Result<usize, Refusal> {
    let length = request.sequence_length.unwrap_or(OFFICIAL_LENGTH);
    if !(MIN_LENGTH..=MAX_LENGTH).contains(&length) {
        return Err(Refusal::bad_setting(
            format!("examples cannot be {length} tokens long"),
            format!("give --sequence-length from {MIN_LENGTH} to {MAX_LENGTH}"),
        ));
    }
    Ok(length)
}

fn read_vocabulary(path: &Path) -> Result<Vocabulary, Refusal> {
    let file = File::open(path).map_err(Refusal::unreadable(path))?;
    Vocabulary::read(file).map_err(Refusal::malformed(path))
}

fn open_articles(path: &Path) -> Result<Articles<'static>, Refusal> {
    let file = File::open(path).map_err(Refusal::unreadable(path))?;
    Articles::new(file).map_err(Refusal::malformed(path))
}

/// Opens the output folder. One that was begun with other inputs or settings is refused.
fn open_output(
    request: &Preparation,
    length: usize,
    texts: &Texts,
    vocabulary_path: PathBuf,
) -> Result<Output, Refusal> {
    // Both are hashed into the folder's stamp, so a change here stops older folders from resuming.
    let settings = format!("bert {length} {} {}", request.seed, texts.train.len());
    let mut inputs = texts.train.clone();
    inputs.extend_from_slice(&texts.held_out);
    inputs.extend(texts.examples_for_evaluation.clone());
    inputs.push(vocabulary_path);
    Output::open(&request.out, &settings, &inputs)
}

/// Turns texts into shards in the output folder.
struct ShardWriter {
    vocabulary: Vocabulary,
    /// The length of an example, with its padding.
    length: usize,
    seed: Seed,
    output: Output,
}

impl ShardWriter {
    /// Makes the evaluation shard from an equal amount of each of these texts, if there are any.
    fn write_held_out_texts(&self, paths: &[PathBuf]) -> Result<(), Refusal> {
        let Some(first_path) = paths.first() else {
            return Ok(());
        };
        let bytes_of_each = SHARD_TEXT_BYTES / paths.len();
        let mut articles = Vec::new();
        for path in paths {
            let mut text = open_articles(path)?;
            articles.extend(text.take(bytes_of_each).map_err(Refusal::malformed(path))?);
        }
        self.write_shard(EVAL_FILE, &articles, first_path)
    }

    /// Makes the training shards, working on as many texts at once as fit the memory.
    fn write_training_texts(&self, texts: &Texts, progress: DataProgress) -> Result<(), Refusal> {
        let finished_texts = AtomicU64::new(0);
        let has_evaluation = !texts.held_out.is_empty() || texts.examples_for_evaluation.is_some();
        forecast::workers(texts)?.for_each(texts.train.iter().enumerate(), |(index, path)| {
            let supplies_evaluation = index == 0 && !has_evaluation;
            self.write_training_text(index, path, supplies_evaluation)?;
            let finished = 1 + finished_texts.fetch_add(1, Ordering::Relaxed);
            progress("making examples", finished, texts.train.len() as u64);
            Ok(())
        })
    }

    /// Makes the shards of one training text, and the evaluation shard too if it is to supply that.
    fn write_training_text(
        &self,
        index: usize,
        path: &Path,
        supplies_evaluation: bool,
    ) -> Result<(), Refusal> {
        let mut text = open_articles(path)?;
        for chunk in 0.. {
            let mut articles = text.take(SHARD_TEXT_BYTES).map_err(Refusal::malformed(path))?;
            // An empty first chunk goes on, so that an empty text is refused.
            if chunk > 0 && articles.is_empty() {
                break;
            }
            if chunk == 0 && supplies_evaluation {
                let held_out = hold_out(&mut articles, path)?;
                self.write_shard(EVAL_FILE, &held_out, path)?;
            }
            self.write_shard(&format!("part-{index:05}-{chunk:03}.tfrecord"), &articles, path)?;
        }
        Ok(())
    }

    /// Makes one shard, unless it exists already. `origin` is the text that a refusal names.
    fn write_shard(&self, name: &str, articles: &[Article], origin: &Path) -> Result<(), Refusal> {
        if self.output.has(name) {
            return Ok(());
        }
        let articles = encode(&self.vocabulary, articles, origin)?;
        if articles.is_empty() {
            return Err(Refusal::malformed(origin)("it holds no text"));
        }

        let pairing =
            Pairing { vocabulary: &self.vocabulary, articles: &articles, length: self.length };
        let mut examples = pairing.examples(PASSES, self.seed.named(name));
        if name == EVAL_FILE {
            // The examples are shuffled, so the first ones are a fair sample.
            examples.truncate(OFFICIAL_EVAL_EXAMPLES);
        }
        self.output.write(name, |file| write_examples(file, &examples, self.length))
    }
}

/// Removes every tenth article and returns those. Of fewer than ten, it removes the last.
fn hold_out(articles: &mut Vec<Article>, origin: &Path) -> Result<Vec<Article>, Refusal> {
    if articles.len() < 2 {
        return Err(Refusal::bad_data(
            format!("{} holds too few articles to hold one out", origin.display()),
            "put an empty line between articles, or give --eval FILE",
        ));
    }
    let period = HELD_OUT_EVERY.min(articles.len());
    let mut held_out = Vec::new();
    for (index, article) in std::mem::take(articles).into_iter().enumerate() {
        if (index + 1).is_multiple_of(period) {
            held_out.push(article);
        } else {
            articles.push(article);
        }
    }
    Ok(held_out)
}
