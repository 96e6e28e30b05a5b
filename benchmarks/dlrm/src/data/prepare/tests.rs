//! Tests that prepare small day files.

use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use trainmark_harness::Preparation;

use super::work::Day;
use super::{prepare, prepare_in_buckets};
use crate::data::dataset::{Dataset, EVAL_FILE, RecordFile, TRAIN_FILE};
use crate::data::manifest::MANIFEST_FILE;
use crate::data::record::{self, CATEGORICAL, DENSE, LABEL, Record};

/// A size of bucket with which [`three_days`] fill several.
const SMALL_BUCKET_BYTES: u64 = 3000;

fn no_progress(_task: &str, _done: u64, _total: u64) {}

/// A line whose label is the parity of `n`, and whose first counts are `n` and -3. Its first hash
/// repeats every seven lines, and needs reducing. All other fields are empty.
fn line(n: usize) -> String {
    let label = n % 2;
    let empty_counts = "\t".repeat(11);
    let hash = 40_000_100 + n % 7;
    let empty_hashes = "\t".repeat(25);
    format!("{label}\t{n}\t-3{empty_counts}\t{hash:x}{empty_hashes}\n")
}

/// The `n` of the [`line`] that a record was made from.
fn line_number(record: &Record) -> i32 {
    record[DENSE.start]
}

/// Two days of 100 lines for training, and a last day of 21.
fn three_days() -> Vec<String> {
    [0..100, 100..200, 200..221].map(|lines| lines.map(line).collect()).to_vec()
}

/// Writes day files to a folder, and returns the request to prepare them in its subfolder `out`.
/// They are numbered 0, 5 and 10, so that their order is not that of their names.
fn request(folder: &Path, days: &[String], out: &str) -> Preparation {
    for (day, text) in days.iter().enumerate() {
        fs::write(folder.join(format!("day_{}", day * 5)), text).unwrap();
    }
    let mut request = Preparation::default();
    request.inputs = vec![folder.to_owned()];
    request.out = folder.join(out);
    request
}

fn read_records(file: &RecordFile) -> Vec<Record> {
    let opened = File::open(&file.path).unwrap();
    record::read(&opened, &file.path, 0..file.records, &[]).unwrap()
}

#[test]
fn follows_the_reference_preprocessing() {
    let folder = tempfile::tempdir().unwrap();
    let request = request(folder.path(), &three_days(), "out");
    prepare_in_buckets(&request, SMALL_BUCKET_BYTES, &no_progress).unwrap();
    let dataset = Dataset::find(&request.out).unwrap();
    let train = read_records(&dataset.train);
    let eval = read_records(&dataset.eval);

    for record in train.iter().chain(&eval) {
        let n = line_number(record);
        assert_eq!(record[LABEL], n % 2);
        assert_eq!(record[DENSE][1], 0, "a negative count becomes 0");
        assert_eq!(record[CATEGORICAL][0], n % 7, "hashes are numbered as they appear");
        assert_eq!(record[CATEGORICAL][1], 0, "an empty field becomes 0");
    }
    assert_eq!(dataset.table_rows()[..2], [7, 1]);

    let mut train_lines: Vec<i32> = train.iter().map(line_number).collect();
    assert!(train_lines[..20].iter().any(|&n| n >= 100), "the days are mixed");
    assert!(!train_lines[..20].is_sorted(), "the records are shuffled");
    train_lines.sort_unstable();
    assert_eq!(train_lines, (0..200).collect::<Vec<_>>());

    let eval_lines: Vec<i32> = eval.iter().map(line_number).collect();
    assert_eq!(eval_lines, (200..211).collect::<Vec<_>>());

    assert!(prepare(&request, &no_progress).unwrap_err().cause.contains("already"));
}

/// Prepares data, and returns how often it reported its progress.
fn prepare_counting_reports(request: &Preparation) -> usize {
    let reports = AtomicUsize::new(0);
    let count = |_: &str, _, _| {
        reports.fetch_add(1, Ordering::Relaxed);
    };
    prepare_in_buckets(request, SMALL_BUCKET_BYTES, &count).unwrap();
    reports.into_inner()
}

/// Begins to prepare data, and panics out of it at the report of progress that has this index.
fn prepare_until_crash(request: &Preparation, crash_at: usize) {
    let reports = AtomicUsize::new(0);
    let crash = |_: &str, _, _| {
        if reports.fetch_add(1, Ordering::Relaxed) == crash_at {
            resume_unwind(Box::new(()));
        }
    };
    let run = || prepare_in_buckets(request, SMALL_BUCKET_BYTES, &crash);
    assert!(catch_unwind(AssertUnwindSafe(run)).is_err());
}

#[test]
fn resumes_to_the_same_bytes_after_a_crash_at_any_point() {
    let folder = tempfile::tempdir().unwrap();
    let uninterrupted = request(folder.path(), &three_days(), "whole");
    let reports = prepare_counting_reports(&uninterrupted);

    for crash_at in 0..reports {
        let resumed = request(folder.path(), &three_days(), &format!("out{crash_at}"));
        prepare_until_crash(&resumed, crash_at);
        assert!(Dataset::find(&resumed.out).unwrap_err().cause.contains("not finished"));

        prepare_in_buckets(&resumed, SMALL_BUCKET_BYTES, &no_progress).unwrap();
        for name in [TRAIN_FILE, EVAL_FILE, MANIFEST_FILE] {
            let found = fs::read(resumed.out.join(name)).unwrap();
            let expected = fs::read(uninterrupted.out.join(name)).unwrap();
            assert!(found == expected, "{name}");
        }
    }
}

#[test]
fn an_edit_of_the_same_size_to_a_day_that_was_dealt_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let mut days = three_days();
    prepare_until_crash(&request(folder.path(), &days, "out"), 2);
    days[0] = days[0].replacen("-3", "17", 1);
    let edited = request(folder.path(), &days, "out");
    let refusal = prepare_in_buckets(&edited, SMALL_BUCKET_BYTES, &no_progress).unwrap_err();
    assert!(refusal.cause.contains("day_0 has changed since"), "{refusal}");
}

#[test]
fn a_checkpoint_stores_a_day_as_a_pair() {
    let day = Day { name: "day_0".to_owned(), bytes: 12 };
    let stored = r#"["day_0",12]"#;
    assert_eq!(serde_json::to_string(&day).unwrap(), stored);
    assert_eq!(serde_json::from_str::<Day>(stored).unwrap(), day);
}

/// Prepares a lone day file, and returns the text of its manifest.
fn manifest_of(text: String) -> String {
    let folder = tempfile::tempdir().unwrap();
    let request = request(folder.path(), &[text], "out");
    prepare(&request, &no_progress).unwrap();
    fs::read_to_string(request.out.join(MANIFEST_FILE)).unwrap()
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean: String = (0..30).map(line).collect();
    let expected = manifest_of(clean.clone());
    assert!(expected.contains(r#""records": 27"#));

    let from_windows = format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n"));
    let with_carriage_returns = clean.replace('\n', "\r");
    let from_pandas = format!("Label,I1\n{}", clean.replace('\t', ",").replace("-3", "-3.0"));
    let without_last_ending = clean.strip_suffix('\n').unwrap().to_owned();
    for saved in [from_windows, with_carriage_returns, from_pandas, without_last_ending] {
        assert_eq!(manifest_of(saved), expected);
    }
}

#[test]
fn a_bad_line_is_named() {
    for (bad_line, cause) in [
        ("1\t2\n".to_owned(), "day_0:2: expected 40 fields, found 2"),
        (
            line(1).replace("-3", "many"),
            "day_0:2: field 3: expected a 32-bit integer, found \"many\"",
        ),
        ("x".repeat(1 << 22), "day_0:2: the line is longer"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let request = request(folder.path(), &[line(0) + &bad_line], "out");
        let refusal = prepare(&request, &no_progress).unwrap_err();
        assert!(refusal.cause.contains(cause), "{refusal}");
    }
}
