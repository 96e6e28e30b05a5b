//! Tests that prepare shards and read them back.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use trainmark_harness::Preparation;
use trainmark_nn::Seed;

use super::example::{Example, Limits, Token};
use super::prepare::articles::Articles;
use super::prepare::vocabulary::Vocabulary;
use super::shard::{Counting, Reader, Shard};
use super::training::TrainingSet;
use super::{prepare, verify};

/// The limits of BERT-Large.
const LIMITS: Limits = Limits { vocabulary: 30522, positions: 512 };

// The special word pieces of the embedded vocabulary.
const CLS: u32 = 2;
const SEP: u32 = 3;
const MASK: u32 = 4;

const FIRST_SHARD: &str = "part-00000-000.tfrecord";

fn embedded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crates/wikipedia/data").join(name)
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

/// One rank's examples of the first batches, from nine copies of a shard.
fn training_batches(shard: &Shard, share: Range<usize>, batches: usize) -> Vec<Vec<Example>> {
    let mut set = TrainingSet::new(vec![shard.clone(); 9], LIMITS, 9, share, Seed::new(1));
    (0..batches).map(|_| set.next_batch().unwrap()).collect()
}

#[test]
fn an_epoch_has_every_example_once_and_is_the_same_on_any_number_of_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let path = prepare_in(&folder).out.join("eval.tfrecord");
    let examples = read_all(&path);
    let shard = Shard::survey(&path, LIMITS, Counting::Exact).unwrap();

    let epoch = training_batches(&shard, 0..9, examples.len());
    let from_first_file: Vec<&Example> = epoch.iter().map(|batch| &batch[0]).collect();
    assert!(examples.iter().all(|example| from_first_file.contains(&example)));
    assert!(!examples.iter().eq(from_first_file), "the examples are shuffled");

    for share in [0..5, 5..9, 3..4] {
        let own = training_batches(&shard, share.clone(), examples.len());
        assert!(own.iter().zip(&epoch).all(|(own, whole)| *own == whole[share.clone()]));
    }
}

#[test]
fn ranks_that_share_a_file_take_their_own_examples_from_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = prepare_in(&folder).out.join("eval.tfrecord");
    let shards = vec![Shard::survey(&path, LIMITS, Counting::Exact).unwrap()];
    let mut whole = TrainingSet::new(shards.clone(), LIMITS, 100, 0..100, Seed::new(1));
    let mut part = TrainingSet::new(shards, LIMITS, 100, 40..45, Seed::new(1));
    for _ in 0..20 {
        assert!(part.next_batch().unwrap() == whole.next_batch().unwrap()[40..45]);
    }
}

#[test]
fn the_length_of_a_large_file_is_estimated_and_a_short_one_makes_up_its_number() {
    let folder = tempfile::tempdir().unwrap();
    let path = prepare_in(&folder).out.join(FIRST_SHARD);
    let examples = read_all(&path).len();
    let mut shard = Shard::survey(&path, LIMITS, Counting::Estimated).unwrap();
    assert_eq!(shard.counting, Counting::Estimated);
    assert!(f64::abs(shard.examples as f64 / examples as f64 - 1.0) < 0.02);

    shard.examples = examples as u64 + 10;
    let whole_epoch = |shard: &Shard| {
        let size = examples + 10;
        TrainingSet::new(vec![shard.clone()], LIMITS, size, 0..size, Seed::new(1)).next_batch()
    };
    assert!(whole_epoch(&shard).is_ok());
    shard.counting = Counting::Exact;
    assert!(whole_epoch(&shard).unwrap_err().to_string().contains("has shrunk"));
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
