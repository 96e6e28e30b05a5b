//! The data of the mini preset: embedded articles, their word pieces and a checkpoint.
//! data/NOTICE says where they come from.

use std::fs;
use std::io;
use std::path::Path;

use rayon::prelude::*;
use trainmark_harness::{Embedded, Failure};
use trainmark_nn::Seed;
use trainmark_wikipedia::{EVAL, TRAIN, VOCABULARY};

use super::example::Example;
use super::prepare::articles::Articles;
use super::prepare::pairs::Pairing;
use super::prepare::vocabulary::Vocabulary;
use super::prepare::{EVAL_FILE, write_examples};

static CHECKPOINT: &[u8] = include_bytes!("../../data/checkpoint.safetensors");

/// The embedded files, and how to make a data folder of them.
pub const MINI: Embedded =
    Embedded { files: &[TRAIN, EVAL, VOCABULARY, CHECKPOINT], revision: 1, unpack };

/// The length of an example, which is the mini preset's `positions`.
const LENGTH: usize = 64;

/// How often the text is used, each time with other cuts and masks.
const PASSES: usize = 4;

/// The number of training files.
const SHARDS: usize = 32;

/// The size of the evaluation set.
const EVAL_EXAMPLES: usize = 1000;

/// The seed of pairing and masking. It is fixed, so that every machine unpacks the same files.
const SEED: Seed = Seed::new(0);

/// Fills a folder with shards and the checkpoint.
fn unpack(folder: &Path) -> Result<(), Failure> {
    let vocabulary = Vocabulary::read(VOCABULARY)?;

    let train = make_examples(TRAIN, &vocabulary)?;
    let shard_size = train.len().div_ceil(SHARDS);
    train.par_chunks(shard_size).enumerate().try_for_each(|(index, examples)| {
        write_shard(&folder.join(format!("part-{index:02}.tfrecord")), examples)
    })?;

    let eval = make_examples(EVAL, &vocabulary)?;
    write_shard(&folder.join(EVAL_FILE), &eval[..EVAL_EXAMPLES])?;

    fs::write(folder.join("checkpoint.safetensors"), CHECKPOINT)?;
    Ok(())
}

fn make_examples(text: &[u8], vocabulary: &Vocabulary) -> Result<Vec<Example>, Failure> {
    let articles = Articles::new(text)?.take(usize::MAX)?;
    let articles = vocabulary.encode(&articles)?;
    let pairing = Pairing { vocabulary, articles: &articles, length: LENGTH };
    Ok(pairing.examples(PASSES, SEED))
}

fn write_shard(path: &Path, examples: &[Example]) -> io::Result<()> {
    let mut bytes = Vec::new();
    write_examples(&mut bytes, examples, LENGTH)?;
    fs::write(path, bytes)
}
