//! `data prepare` and `data verify`, and what a run says about its data.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Ran, Scratch, shared};
use crate::training::{values, with_clicks};

/// A reference preset made small enough for the text of [`with_texts`].
const SMALL_BERT: &str = "bert --preset reference --set layers=1 --set width=8 --set heads=2 \
                          --set feed_forward=8 --set vocabulary=1024 --set batch_size=4";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Three different texts in `text/`, with the vocabulary of the mini preset beside them.
fn with_texts() -> Scratch {
    let scratch = Scratch::new();
    let licence = fs::read_to_string(in_repository("LICENSE")).unwrap();
    let lines: Vec<&str> = licence.lines().collect();
    for (index, part) in lines.chunks(lines.len().div_ceil(3)).enumerate() {
        scratch.write(&format!("text/part-0000{index}-of-00003"), part.join("\n"));
    }
    scratch.write(
        "text/vocab.txt",
        fs::read(in_repository("crates/wikipedia/data/vocab.txt")).unwrap(),
    );
    scratch
}

fn with_shards() -> Scratch {
    let scratch = with_texts();
    scratch.run("data prepare bert text --sequence-length 32 --out data").exits(0);
    scratch
}

fn copy(scratch: &Scratch, from: &str, to: &str) {
    scratch.write(to, fs::read(scratch.path(from)).unwrap());
}

#[track_caller]
fn assert_logs_irregularity(ran: &Ran, words: &str) {
    let logged = values(&ran.out, "trainmark_irregularity");
    assert!(logged.iter().any(|text| text.as_str().unwrap().contains(words)), "{logged:?}");
    assert!(ran.err.contains(words), "{}", ran.err);
}

#[test]
fn a_preparation_states_its_cost_first() {
    let scratch = with_texts();
    let ran = scratch.run("data prepare bert text --out data --dry-run").exits(0);
    let first_line = ran.err.lines().next().unwrap();
    assert!(["of time", "of memory", "of disk"].iter().all(|part| first_line.contains(part)));
    assert!(!scratch.path("data").exists());
    scratch.run("data prepare bert text --out data").exits(0).says(first_line);
}

#[test]
fn a_home_made_evaluation_set_is_unfit_and_a_finished_one_is_taken_as_it_is() {
    let scratch = with_shards();
    let ran = scratch.run(&format!("run {SMALL_BERT} --data data --max-steps 1")).exits(1);
    assert_logs_irregularity(&ran, "the evaluation set is not the official eval_10k");

    copy(&scratch, "data/eval.tfrecord", "eval_10k");
    let ran = scratch.run("data prepare bert text --eval eval_10k --out again").exits(0);
    assert!(!ran.err.contains("will not be the official one"), "{}", ran.err);
    let read = |name| fs::read(scratch.path(name)).unwrap();
    assert!(read("again/eval.tfrecord") == read("eval_10k"));
}

#[test]
fn equal_missing_and_leaked_shards_are_named() {
    let check = |scratch: &Scratch, words: &str| {
        scratch.run("data verify bert data").exits(1).says(words);
        let ran = scratch.run(&format!("run {SMALL_BERT} --data data --max-steps 1")).exits(1);
        assert_logs_irregularity(&ran, words);
    };
    let scratch = with_shards();
    scratch.run("data verify bert data").exits(0);
    let middle = "data/part-00001-000.tfrecord";

    copy(&scratch, "data/part-00000-000.tfrecord", middle);
    check(&scratch, &format!("are equal: (data/part-00000-000.tfrecord, {middle})"));
    copy(&scratch, "data/eval.tfrecord", middle);
    check(&scratch, &format!("among the training data: {middle} equals data/eval.tfrecord"));

    // Here the evaluation examples are only a part of a file.
    let read = |name| fs::read(scratch.path(name)).unwrap();
    scratch.write(middle, [read("data/part-00000-000.tfrecord"), read(middle)].concat());
    scratch
        .run("data verify bert data")
        .exits(1)
        .says(&format!("distinct examples, such as in {middle}"));

    fs::remove_file(scratch.path(middle)).unwrap();
    check(&scratch, &format!("these files are missing: {middle}"));
}

/// Criteo-like lines that all differ.
fn day(lines: std::ops::Range<usize>) -> String {
    lines.map(|n| format!("{}\t{n}{}\n", n % 2, "\t".repeat(38))).collect()
}

#[test]
fn missing_and_leaked_days_are_named_before_the_work() {
    let scratch = Scratch::new();
    scratch.write("days/day_0", day(0..100));
    scratch.write("days/day_1", day(100..200));
    scratch.write("days/day_4", day(0..100));
    scratch
        .run("data prepare dlrm days --out data --dry-run")
        .says("these files are missing: days/day_2, days/day_3")
        .says("days/day_0 equals days/day_4")
        .says("the official data from day_0 to day_23");

    scratch.run("data prepare dlrm days --out data").exits(0);
    scratch.run("data verify dlrm data").exits(1).says("50 of 50 records from data/test_data.bin");
    with_clicks().run("data verify dlrm data").exits(0);
}

#[test]
fn text_that_would_be_misread_is_refused_before_anything_is_written() {
    let scratch = with_texts();
    scratch.write("articles.txt", "{\"text\": \"One article.\"}\n{\"text\": \"Another.\"}\n");
    scratch.write("few-pieces.txt", "[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\n");
    scratch.write("packed.txt", b"BZh91AY&SY\0\0");
    for (arguments, cause) in [
        ("articles.txt --vocab text/vocab.txt", "articles.txt: it is JSON or JSON Lines"),
        ("text --vocab few-pieces.txt", "% of its word pieces [UNK]"),
        ("packed.txt --vocab text/vocab.txt", "packed.txt is a .bz2 file"),
        ("text --vocab /dev/zero", "/dev/zero is not a regular file"),
    ] {
        scratch.run(&format!("data prepare bert {arguments} --out data")).exits(2).says(cause);
        assert!(!scratch.path("data").exists());
    }
    scratch.run("data verify bert text").exits(1).says("holds no evaluation examples");
    scratch.write("text/eval", "A sentence.\n");
    scratch.run("data verify bert text").exits(1).says("is text, and not yet examples");
}

#[test]
fn what_would_be_ignored_or_never_end_is_refused() {
    let scratch = Scratch::new();
    for options in [
        "rnnt --set word_pieces=/dev/zero",
        "rnnt --set train_files=[\"/dev/zero\"]",
        "bert --set checkpoint=/dev/zero",
    ] {
        scratch.run(&format!("run {options}")).exits(2).says("not a regular file");
    }
    scratch.run("probe dlrm --max-steps 0").exits(2).says("--max-steps is 0");
    let mut command = scratch.command("run dlrm --dry-run");
    Ran::from(command.env("TRAINMARK_SIMD", "portabel").output().unwrap())
        .exits(2)
        .says("TRAINMARK_SIMD is \"portabel\", but this CPU has portable");
}

#[test]
fn the_mini_cache_is_checked_before_each_run_and_replaced() {
    for benchmark in ["bert", "dlrm", "rnnt", "unet3d"] {
        let scratch = Scratch::new();
        let run = || {
            let mut command = scratch.command(&format!("run {benchmark} --dry-run"));
            Ran::from(command.env("TRAINMARK_CACHE", scratch.path("cache")).output().unwrap())
                .exits(0)
        };
        run();
        let entries = walkdir::WalkDir::new(scratch.path("cache")).min_depth(2).into_iter();
        let largest = entries.flatten().max_by_key(|entry| entry.metadata().unwrap().len());
        let path = largest.unwrap().into_path();
        let whole = fs::read(&path).unwrap();

        let mut zeroed = whole.clone();
        zeroed[whole.len() / 2..][..whole.len() / 10].fill(0);
        fs::write(&path, zeroed).unwrap();
        run();
        assert!(fs::read(&path).unwrap() == whole, "{benchmark}");

        fs::remove_file(&path).unwrap();
        run();
        assert!(fs::read(&path).unwrap() == whole, "{benchmark}");
    }
}

#[test]
fn a_mini_run_says_when_it_is_another_task() {
    let scratch = Scratch::new();
    for (options, words) in [
        ("bert --set layers=2 --set checkpoint=none", "`layers` is 2, where the preset has 1"),
        ("bert --set eval_files=part-00.tfrecord", "part-00.tfrecord is in both sets"),
        ("rnnt --set eval_files=[\"train.json\"]", "`eval_files` is [\"train.json\"]"),
        ("unet3d --set target=0.5", "`target` is 0.5"),
    ] {
        let ran = scratch.run(&format!("run {options} --max-steps 1")).says("not the mini task");
        assert_logs_irregularity(&ran, words);
    }
    let tuned = scratch.run("run dlrm --set learning_rate=1 --max-steps 1");
    assert_eq!(values(&tuned.out, "trainmark_irregularity"), [] as [Value; 0]);
}

#[test]
fn every_view_says_that_runs_on_other_data_are_not_the_mini_task() {
    const WORDS: &str = "not the mini task";
    let scratch = Scratch::new();
    // The first hash gives most labels away. An AUC of exactly 1 would miss the target's range.
    let line = |n: usize| {
        let label = if n.is_multiple_of(23) { 1 - n % 2 } else { n % 2 };
        format!("{label}\t{}{}\t{:x}{}\n", n % 5, "\t".repeat(12), n % 6, "\t".repeat(25))
    };
    scratch.write("clicks.tsv", (0..2000).map(line).collect::<String>());
    scratch.run("data prepare dlrm clicks.tsv --out data").exits(0);
    let trials =
        "trials dlrm --data data --set batch_size=16 --set warmup_steps=0 --set learning_rate=0.1";
    scratch.run(&format!("{trials} --seed 1 --out runs")).exits(0).says(WORDS);
    for view in ["check runs", "summarize runs", "compare runs runs"] {
        scratch.run(view).exits(0).says(WORDS);
        scratch.run(&format!("{view} --json")).exits(0).says(WORDS);
    }
    scratch.run("summarize runs --csv table.csv --html page.html").exits(0);
    scratch.run("package runs --org Lab --system box --out open").exits(0);
    for file in ["table.csv", "page.html", "open/Lab/systems/box.json"] {
        assert!(scratch.read(file).contains(WORDS), "{file}");
    }
    scratch.run("summarize runs").says("so this task is easier");
}

#[test]
fn the_starting_weights_can_be_scored_without_training() {
    let ran = Scratch::new().run("run bert --evaluate-only").exits(0);
    assert!(ran.out.starts_with("the starting weights score 0.15"), "{}", ran.out);
    assert!(!ran.out.contains("MLLOG") && !ran.out.contains("RESULT"));
    Scratch::new()
        .run("run dlrm --preset probe --set table_rows=9,9 --evaluate-only")
        .exits(1)
        .says("generated inputs");
}

/// A scratch folder in which `cases` leads to files that other programs wrote.
fn with_cases() -> Scratch {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(shared("cases/inputs"), scratch.path("cases")).unwrap();
    scratch
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn folders_as_the_official_recipes_leave_them_are_read() {
    let scratch = with_cases();
    let twelve_and_ten = "12 training and 10 evaluation examples in 2 files, \
                          with 4219 and 3450 tokens, of which 631 and 514 are masked";
    let one_and_one = "1 training utterances (0.00 hours), 1 for evaluation, and 200 word pieces";
    for (arguments, summary) in [
        ("bert cases/bert-varlength", twelve_and_ten),
        ("bert cases/bert-nvidia-folder", twelve_and_ten),
        ("bert cases/bert-hdf5-2-latest-gzip", "20 training and 20 evaluation examples"),
        ("rnnt cases/rnnt-reference-layout", one_and_one),
        ("rnnt cases/rnnt-reference-layout/LibriSpeech", one_and_one),
    ] {
        scratch.run(&format!("data verify {arguments}")).exits(0).says(summary);
    }
    scratch.run("data verify bert cases/shard-set/gap").exits(1).says("part-00001-of-00003.hdf5");
    scratch.run("data verify bert cases/shard-set/identical").exits(1).says("are equal");
    scratch
        .run("data prepare unet3d cases/unet3d-nifti2 --out out")
        .exits(2)
        .says("is NIfTI-2, which is not read")
        .says("nib-convert");
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn nvidias_checkpoint_folder_loads_and_a_later_pickle_protocol_is_named() {
    let scratch = with_cases();
    let run = format!(
        "run {SMALL_BERT} --data cases/bert-checkpoints/data --set vocabulary=1018 --set positions=64"
    );
    scratch
        .run(&format!("{run} --set checkpoint=cases/bert-checkpoints/phase1 --evaluate-only"))
        .exits(0)
        .says("model.ckpt-28252.pt is loaded");
    scratch
        .run(&format!("{run} --set checkpoint=cases/bert-checkpoints/protocol4.pt --dry-run"))
        .exits(2)
        .says("pickle protocol 4");
}
