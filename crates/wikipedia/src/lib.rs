//! The English Wikipedia articles of BERT's and Llama's mini presets, embedded once for both.
//!
//! The texts are gzipped, with a sentence on each line and an empty line between articles.
//! data/NOTICE gives their credit and their licence.

#![deny(missing_docs)]

/// The 93 articles to train on.
pub static TRAIN: &[u8] = include_bytes!("../data/train.txt.gz");
/// The 10 articles that are held out.
pub static EVAL: &[u8] = include_bytes!("../data/eval.txt.gz");
/// The 1,024 lower-case word pieces that were learnt from the training articles, one on each line.
pub static VOCABULARY: &[u8] = include_bytes!("../data/vocab.txt");
