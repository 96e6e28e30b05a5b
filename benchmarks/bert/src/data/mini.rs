//! The embedded articles, their word pieces and the checkpoint. data/NOTICE says where each comes from.

use std::fs;
use std::path::Path;

use rayon::prelude::*;
use trainmark_harness::{Embedded, Failure};
use trainmark_nn::Seed;

use super::example::Example;
use super::prepare::pairs::Pairing;
use super::prepare::text::{Articles, Vocabulary};
use super::prepare::{EVAL_FILE, write_examples};

static TRAIN: &[u8] = include_bytes!("../../data/train.txt.gz");
static EVAL: &[u8] = include_bytes!("../../data/eval.txt.gz");
static VOCABULARY: &[u8] = include_bytes!("../../data/vocab.txt");
static CHECKPOINT: &[u8] = include_bytes!("../../data/checkpoint.safetensors");

pub const MINI: Embedded =
    Embedded { files: &[TRAIN, EVAL, VOCABULARY, CHECKPOINT], revision: 1, unpack };

const LENGTH: usize = 64;
const PASSES: usize = 4;
const SHARDS: usize = 32;
const EVAL_EXAMPLES: usize = 1000;

fn unpack(folder: &Path) -> Result<(), Failure> {
    let vocabulary = Vocabulary::read(VOCABULARY)?;
    let examples = |text: &[u8]| -> Result<_, Failure> {
        let articles = vocabulary.encode(&Articles::new(text)?.take(usize::MAX / 2)?)?;
        Ok(Pairing { vocabulary: &vocabulary, articles: &articles, length: LENGTH }
            .examples(PASSES, Seed::new(0)))
    };
    let write = |name: &str, examples: &[Example]| {
        let mut bytes = Vec::new();
        write_examples(&mut bytes, examples, LENGTH)?;
        fs::write(folder.join(name), bytes)
    };
    let train = examples(TRAIN)?;
    (train.par_chunks(train.len().div_ceil(SHARDS)).enumerate())
        .try_for_each(|(index, shard)| write(&format!("part-{index:02}.tfrecord"), shard))?;
    write(EVAL_FILE, &examples(EVAL)?[..EVAL_EXAMPLES])?;
    Ok(fs::write(folder.join("checkpoint.safetensors"), CHECKPOINT)?)
}
