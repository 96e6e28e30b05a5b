//! `--define` and `emit`: a benchmark that is not MLPerf's, with a trainer in any language.

use std::env;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, codes, items};

const DEFINITION: &str = include_str!("../../examples/shell/line.toml");
const TRAINER: &str = include_str!("../../examples/shell/train.sh");

fn with_shell_trainer() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("line.toml", DEFINITION);
    scratch.write("train.sh", TRAINER);
    scratch
}

/// The trainer finds `trainmark` on its path.
fn trials(scratch: &Scratch, options: &str) -> Ran {
    let folder = Path::new(env!("CARGO_BIN_EXE_trainmark")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), env::var("PATH").unwrap());
    let mut command = scratch.command(&format!("trials {options} -- sh -e train.sh"));
    command.env("PATH", path).output().unwrap().into()
}

fn emitted(arguments: &[&str]) -> Value {
    let output = Scratch::new().command("emit").args(arguments).output().unwrap();
    let line = Ran::from(output).exits(0).out;
    assert_eq!(line.lines().count(), 1, "{line}");
    serde_json::from_str(line.strip_prefix(":::MLLOG ").unwrap()).unwrap()
}

#[test]
fn the_shell_trainer_is_run_checked_scored_and_compared_but_never_as_mlperf() {
    assert!(TRAINER.lines().count() <= 10);
    let scratch = with_shell_trainer();
    trials(&scratch, "line --define line.toml --out a --seed 1").exits(0).says("PASS: 5 of 5 runs");
    trials(&scratch, "line --define line.toml --out b --seed 80").exits(0);

    // The folder has its own copy of the definition.
    std::fs::remove_file(scratch.path("line.toml")).unwrap();
    scratch.run("check a").exits(0).says("not an MLPerf");
    scratch.run("check a/result_0.txt").exits(0).says("not an MLPerf");
    scratch.run("summarize a b --html report.html").exits(0).says("not an MLPerf");
    let page = scratch.read("report.html");
    assert!(page.contains("squared error") && page.contains("not an MLPerf"));
    scratch.run("compare a b").exits(0).says("not an MLPerf");
    assert_eq!(scratch.run("check a --json").json()["sets"][0]["mlperf"], false);

    scratch.run("package a --org Example --system box --out submission").exits(2).says("MLPerf");
    scratch.run("rcp build a b").exits(2);
}

#[test]
fn logs_are_held_to_the_definition_that_is_given() {
    let scratch = with_shell_trainer();
    trials(&scratch, "line --define line.toml --out runs --runs 3").exits(0);
    scratch.write("loose.txt", scratch.read("runs/result_0.txt"));
    scratch.run("check loose.txt --define line.toml").exits(0);

    scratch.write("strict.toml", DEFINITION.replace("0.0001", "1e-9"));
    let report = scratch.run("check loose.txt --define strict.toml --json").exits(1).json();
    assert!(!codes(&items(&report["logs"])[0], "error").is_empty());
    trials(&scratch, "line --define strict.toml --out runs --runs 3").exits(2);
}

#[test]
fn a_trainer_that_claims_success_short_of_the_target_gets_no_score() {
    let scratch = with_shell_trainer();
    scratch.write("line.toml", DEFINITION.replace("0.0001", "1e-9"));
    trials(&scratch, "line --define line.toml --out runs").exits(1).says("no score");
}

#[test]
fn mistakes_that_would_still_give_a_time_are_found() {
    let findings = |definition: &str, trainer: &str, subject: &str, level: &str| {
        let scratch = Scratch::new();
        scratch.write("line.toml", definition);
        scratch.write("train.sh", trainer);
        trials(&scratch, "line --define line.toml --out runs --runs 2 --seed 1");
        let report = scratch.run("check runs --json").json();
        codes(&report[subject][0], level).join(" ")
    };
    assert_eq!(findings(DEFINITION, TRAINER, "logs", "error"), "");
    assert_eq!(findings(DEFINITION, TRAINER, "logs", "warning"), "");

    let flipped = DEFINITION.replace("at_most", "at_least");
    assert_eq!(findings(&flipped, TRAINER, "logs", "error"), "stopped-late");
    let easier = DEFINITION.replace("0.0001", "0.1");
    assert_eq!(findings(&easier, TRAINER, "logs", "warning"), "stopped-late");
    let no_status = TRAINER.replace("--meta status=success", "status=success");
    assert_eq!(findings(DEFINITION, &no_status, "logs", "error"), "metadata-missing");
    let no_total = TRAINER.replace(r#"steps="$step""#, "steps=1");
    assert_eq!(findings(DEFINITION, &no_total, "logs", "warning"), "work-not-growing");
    let one_seed = format!("trainmark emit seed 7\n{TRAINER}");
    assert_eq!(findings(DEFINITION, &one_seed, "sets", "warning"), "seed-reused seed-not-given");
}

#[test]
fn a_log_of_the_harness_without_its_definition_asks_for_it() {
    let scratch = Scratch::new();
    scratch.write("log.txt", scratch.run("emit trainmark_ruleset custom").out);
    scratch.run("check log.txt").exits(2).says("give its definition with --define");
}

#[test]
fn a_bad_definition_is_refused_with_its_line_before_anything_is_written() {
    let scratch = with_shell_trainer();
    scratch.write("bad.toml", DEFINITION.replace("runs = 5", "rnus = 5"));
    let refusal = "bad.toml:5: there is no key `rnus`; did you mean `runs`?";
    trials(&scratch, "line --define bad.toml --out runs").exits(2).says(refusal);
    scratch.run("check train.sh --define bad.toml").exits(2).says(refusal);
    scratch.run("compare . . --define bad.toml").exits(2).says(refusal);

    trials(&scratch, "curve --define line.toml --out runs").exits(2).says("is of `line`");
    trials(&scratch, "line --out runs").exits(2).says("--define FILE");
    trials(&scratch, "line --define line.toml --ruleset 5.1 --out runs").exits(2);
    scratch.run("trials line --define line.toml --out runs").exits(2).says("after `--`");
    assert!(!scratch.path("runs").exists());
}

#[test]
fn emit_takes_numbers_and_json_as_such_and_anything_else_as_text() {
    for (argument, value) in [
        ("0.93", json!(0.93)),
        ("-1.5e-3", json!(-0.0015)),
        (".5", json!(0.5)),
        ("18446744073709551615", json!(u64::MAX)),
        ("true", json!(true)),
        (r#"{"a": [1]}"#, json!({"a": [1]})),
        (r#""7""#, json!("7")),
        ("two\n\"lines\"", json!("two\n\"lines\"")),
    ] {
        assert_eq!(emitted(&["key", argument])["value"], value, "{argument}");
    }
    let record = emitted(&["run_stop", "--meta", "status=success", "--meta", "note=a=b"]);
    assert_eq!(record["event_type"], "INTERVAL_END");
    assert_eq!(record["value"], Value::Null);
    assert_eq!(record["metadata"]["status"], "success");
    assert_eq!(record["metadata"]["note"], "a=b");
}

#[test]
fn emit_refuses_what_no_reader_would_take() {
    let scratch = Scratch::new();
    scratch.run("emit run_stop --meta success").exits(2).says("NAME=VALUE");
    scratch.run("emit run_stop --status=success").exits(2).says("--meta");
    for depth in [128, 1000] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        let refused = scratch.run(&format!("emit key --meta deep={nested}"));
        assert_eq!(refused.exits(2).says("deep").out, "");
    }
}
