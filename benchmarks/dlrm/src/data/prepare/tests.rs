use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::data::dataset::Dataset;
use crate::data::record::Record;

/// Line `n` has `n` as its first dense feature, and a first hash that repeats every seven lines.
fn line(n: usize) -> String {
    format!("{}\t{n}\t-3{}\t{:x}{}\n", n % 2, "\t".repeat(11), 40_000_100 + n % 7, "\t".repeat(25))
}

fn request(folder: &Path, days: &[String], out: &str) -> Preparation {
    for (day, text) in days.iter().enumerate() {
        fs::write(folder.join(format!("day_{}", day * 5)), text).unwrap();
    }
    let mut request = Preparation::default();
    (request.inputs, request.out) = (vec![folder.to_owned()], folder.join(out));
    request
}

fn three_days() -> Vec<String> {
    [0..100, 100..200, 200..221].map(|lines| lines.map(line).collect()).to_vec()
}

fn records(file: &RecordFile) -> Vec<Record> {
    record::read(&File::open(&file.path).unwrap(), &file.path, 0..file.records, &[]).unwrap()
}

#[test]
fn follows_the_reference_preprocessing() {
    let folder = tempfile::tempdir().unwrap();
    let request = request(folder.path(), &three_days(), "out");
    prepare_in_buckets(&request, 3000, &|_, _, _| {}).unwrap();
    let dataset = Dataset::find(&request.out).unwrap();
    let (train, eval) = (records(&dataset.train), records(&dataset.eval));
    for record in train.iter().chain(&eval) {
        assert_eq!(
            [record[0], record[2], record[14], record[15]],
            [record[1] % 2, 0, record[1] % 7, 0]
        );
    }
    let mut lines: Vec<_> = train.iter().map(|record| record[1]).collect();
    assert!(lines[..20].iter().any(|&n| n >= 100) && !lines[..20].is_sorted());
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(0..200));
    assert_eq!(Vec::from_iter(eval.iter().map(|record| record[1])), Vec::from_iter(200..211));
    assert_eq!(dataset.table_rows()[..2], [7, 1]);
    assert!(prepare(&request, &|_, _, _| {}).unwrap_err().cause.contains("already"));
}

#[test]
fn resumes_to_the_same_bytes_after_a_crash_at_any_point() {
    let folder = tempfile::tempdir().unwrap();
    let (whole, reports) = (request(folder.path(), &three_days(), "whole"), AtomicUsize::new(0));
    prepare_in_buckets(&whole, 3000, &|_, _, _| _ = reports.fetch_add(1, Ordering::Relaxed))
        .unwrap();
    for crash_at in 0..reports.into_inner() {
        let (request, seen) =
            (request(folder.path(), &three_days(), &format!("out{crash_at}")), AtomicUsize::new(0));
        let crash = |_: &str, _, _| {
            if seen.fetch_add(1, Ordering::Relaxed) == crash_at {
                resume_unwind(Box::new(()));
            }
        };
        assert!(
            catch_unwind(AssertUnwindSafe(|| prepare_in_buckets(&request, 3000, &crash))).is_err()
        );
        assert!(Dataset::find(&request.out).unwrap_err().cause.contains("not finished"));
        prepare_in_buckets(&request, 3000, &|_, _, _| {}).unwrap();
        for name in [TRAIN_FILE, EVAL_FILE, MANIFEST_FILE] {
            assert!(
                fs::read(request.out.join(name)).unwrap()
                    == fs::read(whole.out.join(name)).unwrap(),
                "{name}"
            );
        }
    }
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let clean: String = (0..30).map(line).collect();
    let manifest = |text: String| {
        let folder = tempfile::tempdir().unwrap();
        let request = request(folder.path(), &[text], "out");
        prepare(&request, &|_, _, _| {}).unwrap();
        fs::read_to_string(request.out.join(MANIFEST_FILE)).unwrap()
    };
    let expected = manifest(clean.clone());
    assert!(expected.contains(r#""records": 27"#));
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n\r\n")),
        clean.replace('\n', "\r"),
        format!("Label,I1\n{}", clean.replace('\t', ",").replace("-3", "-3.0")),
        clean.strip_suffix('\n').unwrap().to_owned(),
    ] {
        assert_eq!(manifest(saved), expected);
    }
}

#[test]
fn a_bad_line_is_named() {
    for (bad, cause) in [
        ("1\t2\n".to_owned(), "day_0:2: expected 40 fields, found 2"),
        (
            line(1).replace("-3", "many"),
            "day_0:2: field 3: expected a 32-bit integer, found \"many\"",
        ),
        ("x".repeat(1 << 22), "day_0:2: the line is longer"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let refusal =
            prepare(&request(folder.path(), &[line(0) + &bad], "out"), &|_, _, _| {}).unwrap_err();
        assert!(refusal.cause.contains(cause), "{refusal}");
    }
}
