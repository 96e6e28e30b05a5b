//! One log at a time.

use std::io::Write;
use std::process::Stdio;

use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::samples::{log, record};
use crate::support::{Ran, Scratch, codes, items};

/// The official verdict, then the codes of the errors and of the warnings.
fn judged(log: impl AsRef<[u8]>) -> String {
    let scratch = Scratch::new();
    scratch.write("log.txt", log);
    let ran = scratch.run("check log.txt --ruleset 1.0 --json");
    let log = &ran.json()["logs"][0];
    ran.exits((!codes(log, "error").is_empty()).into());
    format!(
        "{} [{}] [{}]",
        log["official"].as_str().unwrap(),
        codes(log, "error").join(" "),
        codes(log, "warning").join(" ")
    )
}

#[test]
fn each_fault_is_reported_once_with_its_code() {
    let edit = |old: &str, new: &str| log(0).replacen(old, new, 1);
    let without = |key: &str| {
        log(0).lines().filter(|line| !line.contains(key)).collect::<Vec<_>>().join("\n")
    };
    let stop = |time_ms| record(time_ms, "run_stop", "null", ", \"status\": \"success\"");
    let early_evaluation = record(0, "eval_accuracy", "0.5", ", \"epoch_num\": 1.8");
    for (log, expected) in [
        (log(0), "pass [] []"),
        (without("\"run_start"), "fail [key-missing] []"),
        (log(0).lines().take(20).collect::<Vec<_>>().join("\n"), "fail [run-incomplete] []"),
        (log(0)[..log(0).len() - 700].to_owned(), "fail [truncated] []"),
        (edit("0.803", "0.8024"), "fail [target-missed] []"),
        (edit("\"value\": 2,", "\"value\": 3,"), "fail [value-not-allowed] []"),
        (edit("\"dlrm\"", "\"DLRM\""), "fail [unknown-benchmark] []"),
        (log(0) + &log(1), "fail [several-runs] []"),
        (edit("success", "aborted"), "pass [run-aborted] []"),
        (edit(&stop(60_000), &stop(1000)), "pass [stopped-early] []"),
        (edit(&stop(60_000), &stop(0)), "pass [time-impossible] []"),
        (log(0) + &stop(90_000), "pass [time-ambiguous] []"),
        (early_evaluation + &log(0), "pass [evaluated-before-start] []"),
        (edit("55296", "-5"), "pass [setting-invalid] []"),
        (edit("24.0", "null"), "pass [setting-invalid] []"),
        (edit("\"box\"", "null"), "pass [setting-invalid] []"),
        (edit("24.0", "\"24\""), "pass [] [setting-invalid]"),
        (edit("true", "false"), "pass [] [cache-not-cleared]"),
        (edit("1.85", "1.5"), "pass [] [evaluation-cadence]"),
        (edit("89137319", "1000"), "pass [] [sample-count]"),
        (edit("INTERVAL_START", "START"), "pass [] [record-unusual]"),
        (
            log(0) + &record(60_000, "eval_stop", "null", ", \"epoch_num\": 2"),
            "pass [] [interval-unpaired]",
        ),
        (edit("\"closed\"", "\"open\"").replace("0.803", "0.6"), "pass [] [open-quality]"),
    ] {
        assert_eq!(judged(&log), expected, "{log}");
    }
}

#[test]
fn a_diagnostic_gives_the_line_the_record_and_a_remedy() {
    let scratch = Scratch::new();
    scratch
        .write("log.txt", format!("noise\n{}", log(0).replace("\"value\": 2,", "\"value\": 3,")));
    let ran = scratch
        .run("check log.txt --ruleset v1.0")
        .exits(1)
        .says("expected 2, found 3")
        .says("--> log.txt:17");
    ran.says("| :::MLLOG {").says("= help: use an allowed value");
    scratch.run("explain value-not-allowed").exits(0).says("use an allowed value");
    scratch.run("explain value-not-alowed").exits(2).says("did you mean `value-not-allowed`?");
    scratch
        .run("rules dlrm --division closed")
        .exits(0)
        .says("at least 0.8025")
        .says("value-not-allowed");
}

#[test]
fn the_round_is_inferred_and_rounds_that_disagree_are_named() {
    let scratch = Scratch::new();
    scratch.write("log.txt", log(0));
    scratch
        .run("check log.txt")
        .exits(0)
        .says("using ruleset 1.0.0")
        .says("would fail under 1.1.0, 2.0.0, 2.1.0");
    scratch.write("training_results_v2.1/log.txt", log(0));
    scratch
        .run("check training_results_v2.1/log.txt")
        .exits(1)
        .says("using ruleset 2.1.0, from the folder name");
}

#[test]
fn clean_turns_a_raw_capture_into_the_very_same_records() {
    let raw: String = (log(0) + &log(1))
        .lines()
        .map(|line| format!("3%\r\x1b[32m0: {line}\x1b[0m\r\n"))
        .collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(raw.as_bytes()).unwrap();
    let scratch = Scratch::new();
    scratch.write("raw", gzip.finish().unwrap());
    scratch.run("clean raw").exits(2).says("it holds 2 runs");
    scratch.run("clean raw --out runs").exits(0);
    assert_eq!(
        [scratch.read("runs/result_0.txt"), scratch.read("runs/result_1.txt")],
        [log(0), log(1)]
    );
    scratch.run("clean raw --out runs").exits(2).says("exists");
}

#[test]
fn standard_input_is_read_and_a_closed_pipe_changes_no_verdict() {
    let scratch = Scratch::new();
    for (text, status) in [(log(0), 0), (log(0).replace("0.803", "0.7"), 1)] {
        let mut command = scratch.command("check -");
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        drop(child.stdout.take());
        child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert_eq!(Ran::from(child.wait_with_output().unwrap()).exits(status).err, "");
    }
}

#[test]
fn what_cannot_be_read_is_status_2_and_stops_nothing_else() {
    let scratch = Scratch::new();
    scratch.write("log.txt", log(0));
    scratch
        .run("check absent.txt /dev/zero log.txt")
        .exits(2)
        .says("absent.txt")
        .says("/dev/zero")
        .says("PASS log.txt");
}

#[test]
fn text_from_a_log_cannot_steer_the_terminal() {
    let scratch = Scratch::new();
    scratch.write("log.txt", log(0).replace("\"onprem\"", "\x1b[2J"));
    assert!(!scratch.run("check log.txt").exits(1).out.contains('\x1b'));
}

#[test]
fn damaged_logs_always_get_a_verdict_with_a_reason() {
    let (scratch, mut rng) = (Scratch::new(), StdRng::seed_from_u64(1));
    let pieces =
        [":::MLLOG ", "\"", "{", "[", "NaN", "1e999", "\r", "\n", "null", "\\u", "\u{0}", "é", "-"];
    for case in 0..400 {
        let mut bytes = log(0).into_bytes();
        for _ in 0..rng.random_range(1..4) {
            let start = rng.random_range(0..bytes.len() - 9);
            bytes.splice(
                start..start + rng.random_range(0..9),
                pieces[rng.random_range(0..pieces.len())].bytes(),
            );
        }
        scratch.write(&format!("runs/result_{case}.txt"), bytes);
    }
    let found = scratch.run("check runs --json").exits(1).json();
    assert_eq!(items(&found["logs"]).len(), 400);
    assert!(
        items(&found["logs"])
            .iter()
            .all(|log| log["official"] == "pass" || !codes(log, "error").is_empty())
    );
}
