use std::fs;
use std::path::{Path, PathBuf};

use trainmark_harness::Preparation;
use trainmark_nn::Seed;

use super::example::{Example, Limits};
use super::prepare::text::{Articles, Vocabulary};
use super::shard::{Reader, Shard};
use super::{loader, prepare, verify};

const LIMITS: Limits = Limits { vocabulary: 30522, positions: 512 };

fn embedded(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("data").join(name)
}

fn read_all(path: &Path) -> Vec<Example> {
    let mut reader = Reader::open(path, LIMITS).unwrap();
    std::iter::from_fn(|| reader.read().unwrap()).collect()
}

fn prepared() -> (tempfile::TempDir, Preparation) {
    let (folder, mut request) = (tempfile::tempdir().unwrap(), Preparation::default());
    fs::copy(embedded("eval.txt.gz"), folder.path().join("text.gz")).unwrap();
    (request.inputs, request.out) =
        (vec![folder.path().join("text.gz")], folder.path().join("out"));
    (request.vocabulary, request.sequence_length) = (Some(embedded("vocab.txt")), Some(128));
    prepare(&request, &|_, _, _| {}).unwrap();
    (folder, request)
}

#[test]
fn examples_have_the_reference_statistics_and_preparation_resumes() {
    let (_folder, request) = prepared();
    let path = request.out.join("part-00000-000.tfrecord");
    let examples = read_all(&path);
    let slots: Vec<_> = examples
        .iter()
        .flat_map(|example| {
            example
                .masked
                .iter()
                .map(|&(position, word)| (example.tokens[position as usize].0, word))
        })
        .collect();
    let share = |count: usize| count as f64 / slots.len() as f64;
    assert!((share(slots.iter().filter(|(shown, _)| *shown == 4).count()) - 0.8).abs() < 0.01);
    assert!((share(slots.iter().filter(|(shown, word)| shown == word).count()) - 0.1).abs() < 0.01);
    assert!(
        (share(examples.iter().map(|example| example.tokens.len()).sum()).recip() - 0.15).abs()
            < 0.005
    );
    assert!(slots.iter().all(|(_, word)| ![2, 3].contains(word)));
    assert!(
        examples
            .iter()
            .all(|example| (example.tokens[0], example.tokens.last()) == ((2, 0), Some(&(3, 1))))
    );
    fs::remove_file(&path).unwrap();
    prepare(&request, &|_, _, _| {}).unwrap();
    assert!(read_all(&path) == examples);

    let shard = Shard::survey(&path, LIMITS, true).unwrap();
    let epoch: Vec<_> =
        loader::epoch(vec![shard; 9], LIMITS, Seed::new(1)).map(Result::unwrap).collect();
    assert_eq!(
        (epoch.len(), epoch.iter().filter(|example| **example == examples[7]).count()),
        (9 * examples.len(), 9)
    );
}

#[test]
fn a_damaged_shard_is_named() {
    let (_folder, request) = prepared();
    let path = request.out.join("eval.tfrecord");
    let mut bytes = fs::read(&path).unwrap();
    let survey = |limits| Shard::survey(&path, limits, true).unwrap_err().cause;
    assert!(survey(Limits { positions: 4, ..LIMITS }).contains("the model has 4 `positions`"));
    assert!(survey(Limits { vocabulary: 5, ..LIMITS }).contains("`input_ids` holds"));
    fs::write(&path, &bytes[..bytes.len() - 1]).unwrap();
    assert!(survey(LIMITS).contains("ends in the middle"));
    *bytes.iter_mut().nth_back(9).unwrap() ^= 1;
    fs::write(&path, &bytes).unwrap();
    let cause = verify(&request.out, &|_, _, _| {}).unwrap_err().cause;
    assert!(
        cause.contains("eval.tfrecord, example") && cause.contains("fails its checksum"),
        "{cause}"
    );
}

#[test]
fn text_is_split_into_articles_and_word_pieces() {
    let text = "\u{feff}One.\r\nTwo.\r\n\r\n\r\n<doc id=\"1\">\nTitle\n\nDr. J. Doe came. He left.\n\nMore.\n</doc>\nLast";
    let articles = Articles::new(text.as_bytes()).unwrap().take(1000).unwrap();
    assert_eq!(
        articles,
        [&["One.", "Two."][..], &["Dr. J. Doe came.", "He left.", "More."], &["Last"]]
    );
    let vocabulary = Vocabulary::read(&b"[UNK]\n[CLS]\n[SEP]\n[MASK]\ncaf\n##e\n$\n"[..]).unwrap();
    assert_eq!(
        vocabulary.encode(&[vec!["CAF\u{c9}$ cafx".into(), "\0".into()]]).unwrap(),
        [[[4, 5, 6, 0]]]
    );
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn both_formats_hold_the_same_examples() {
    let folder = Path::new(&std::env::var("TRAINMARK_SHARED").unwrap()).join("formats/bert");
    let [records, rows] =
        ["sample_text.tfrecord", "sample_text.hdf5"].map(|name| read_all(&folder.join(name)));
    assert!(records.len() == 45 && records == rows);
}
