//! Tests that prepare shards and read them back.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use trainmark_harness::Preparation;
use trainmark_nn::Seed;

use super::example::{Example, Limits, Token};
use super::prepare::articles::Articles;
use super::prepare::vocabulary::Vocabulary;
use super::shard::{Counting, Reader, Shard};
use super::{prepare, stream, verify};

/// The limits of BERT-Large.
const LIMITS: Limits = Limits { vocabulary: 30522, positions: 512 };

// The special word pieces of the embedded vocabulary.
const CLS: u32 = 2;
const SEP: u32 = 3;
const MASK: u32 = 4;

const FIRST_SHARD: &str = "part-00000-000.tfrecord";

fn embedded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join(name)
}

fn no_progress(_task: &str, _done: u64, _total: u64) {}

fn read_all(path: &Path) -> Vec<Example> {
    let mut reader = Reader::open(path, LIMITS).unwrap();
    std::iter::from_fn(|| reader.read().unwrap()).collect()
}

/// Prepares the mini preset's held-out articles in a folder, and returns the request that did so.
fn prepare_in(folder: &TempDir) -> Preparation {
    let text = folder.path().join("text.gz");
    fs::copy(embedded("eval.txt.gz"), &text).unwrap();
    let mut request = Preparation::default();
    request.inputs = vec![text];
    request.out = folder.path().join("out");
    request.vocabulary = Some(embedded("vocab.txt"));
    request.sequence_length = Some(128);
    prepare(&request, &no_progress).unwrap();
    request
}

#[test]
fn examples_have_the_reference_statistics() {
    let folder = tempfile::tempdir().unwrap();
    let examples = read_all(&prepare_in(&folder).out.join(FIRST_SHARD));

    let mut tokens = 0.0;
    let mut predictions = 0.0;
    let mut shown_as_mask = 0.0;
    let mut shown_unchanged = 0.0;
    for example in &examples {
        assert_eq!(example.tokens.first(), Some(&Token { word: CLS, segment: 0 }));
        assert_eq!(example.tokens.last(), Some(&Token { word: SEP, segment: 1 }));
        tokens += example.tokens.len() as f64;
        for masked in &example.masked {
            assert!(masked.word != CLS && masked.word != SEP);
            let shown = example.tokens[masked.position as usize].word;
            predictions += 1.0;
            shown_as_mask += f64::from(shown == MASK);
            shown_unchanged += f64::from(shown == masked.word);
        }
    }
    assert!(f64::abs(predictions / tokens - 0.15) < 0.005);
    assert!(f64::abs(shown_as_mask / predictions - 0.8) < 0.01);
    assert!(f64::abs(shown_unchanged / predictions - 0.1) < 0.01);
}

#[test]
fn preparation_resumes_with_the_same_examples() {
    let folder = tempfile::tempdir().unwrap();
    let request = prepare_in(&folder);
    let path = request.out.join(FIRST_SHARD);
    let examples = read_all(&path);

    fs::remove_file(&path).unwrap();
    prepare(&request, &no_progress).unwrap();
    assert!(read_all(&path) == examples);
}

#[test]
fn an_epoch_has_every_example_once() {
    // One more than are read at a time.
    const COPIES: usize = 9;
    let folder = tempfile::tempdir().unwrap();
    let path = prepare_in(&folder).out.join(FIRST_SHARD);
    let examples = read_all(&path);
    let shard = Shard::survey(&path, LIMITS, Counting::Exact).unwrap();

    let epoch: Vec<Example> =
        stream::epoch(vec![shard; COPIES], LIMITS, Seed::new(1)).map(Result::unwrap).collect();
    assert_eq!(epoch.len(), COPIES * examples.len());
    assert_eq!(epoch.iter().filter(|&example| *example == examples[7]).count(), COPIES);
}

#[test]
fn a_damaged_shard_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let request = prepare_in(&folder);
    let path = request.out.join("eval.tfrecord");
    let mut bytes = fs::read(&path).unwrap();
    let survey = |limits| Shard::survey(&path, limits, Counting::Exact).unwrap_err().cause;

    assert!(survey(Limits { positions: 4, ..LIMITS }).contains("the model has 4 `positions`"));
    assert!(survey(Limits { vocabulary: 5, ..LIMITS }).contains("`input_ids` holds"));

    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert!(survey(LIMITS).contains("ends in the middle"));

    let in_last_payload = bytes.len() - 10;
    bytes[in_last_payload] ^= 1;
    fs::write(&path, &bytes).unwrap();
    let cause = verify(&request.out, &no_progress).unwrap_err().cause;
    assert!(cause.contains("eval.tfrecord, example"), "{cause}");
    assert!(cause.contains("fails its checksum"), "{cause}");
}

#[test]
fn text_is_split_into_articles() {
    let text = "\u{feff}One.\r\nTwo.\r\n\r\n\r\n\
                <doc id=\"1\">\nTitle\n\nDr. J. Doe came. He left.\n\nMore.\n</doc>\n\
                Last";
    let articles = Articles::new(text.as_bytes()).unwrap().take(1000).unwrap();
    assert_eq!(
        articles,
        [vec!["One.", "Two."], vec!["Dr. J. Doe came.", "He left.", "More."], vec!["Last"]]
    );
}

#[test]
fn sentences_are_split_into_word_pieces() {
    let pieces = "[UNK]\n[CLS]\n[SEP]\n[MASK]\ncaf\n##e\n$\n";
    let vocabulary = Vocabulary::read(pieces.as_bytes()).unwrap();
    // The second sentence has no word pieces, and so is left out.
    let article = vec!["CAF\u{c9}$ cafx".to_owned(), "\0".to_owned()];
    assert_eq!(vocabulary.encode(&[article]).unwrap(), [[[4, 5, 6, 0]]]);
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn both_formats_hold_the_same_examples() {
    let folder = Path::new(&std::env::var("TRAINMARK_SHARED").unwrap()).join("formats/bert");
    let from_tfrecord = read_all(&folder.join("sample_text.tfrecord"));
    let from_hdf5 = read_all(&folder.join("sample_text.hdf5"));
    assert_eq!(from_tfrecord.len(), 45);
    assert!(from_tfrecord == from_hdf5);
}
