//! Faults that the official tools miss, and honest oddities that must keep their score.
//!
//! The logs in `tests/logs` have invented values.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::samples::{RUNS, log, log_lasting, package, record};
use crate::support::{Scratch, codes, items};

const START_MILLIS: u64 = 1_621_000_000_000;

/// A scratch folder in which `logs` leads to the stored logs.
fn with_logs() -> Scratch {
    let scratch = Scratch::new();
    let logs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/logs");
    std::os::unix::fs::symlink(logs, scratch.path("logs")).unwrap();
    scratch
}

fn first_set(scratch: &Scratch, command: &str, status: i32) -> Value {
    scratch.run(&format!("{command} --json")).exits(status).json()["sets"][0].take()
}

fn first_log(scratch: &Scratch, command: &str, status: i32) -> Value {
    scratch.run(&format!("{command} --json")).exits(status).json()["logs"][0].take()
}

fn open(log: String) -> String {
    log.replace("\"closed\"", "\"open\"")
}

fn shifted(log: &str, millis: u64) -> String {
    let shift = |line: &str| {
        let (before, rest) = line.split_once("\"time_ms\": ").unwrap();
        let (time, after) = rest.split_once(',').unwrap();
        format!("{before}\"time_ms\": {},{after}\n", time.parse::<u64>().unwrap() + millis)
    };
    log.lines().map(shift).collect()
}

fn set_of(log: impl Fn(u64) -> String) -> Scratch {
    let scratch = Scratch::new();
    for run in 0..5 {
        scratch.write(&format!("runs/result_{run}.txt"), log(run));
    }
    scratch
}

fn moved(log: &str, key: &str, millis: u64) -> String {
    log.replace(&record(0, key, "null", ""), &record(millis, key, "null", ""))
}

#[test]
fn a_start_that_is_moved_past_the_first_training_takes_the_score() {
    for keys in [&["run_start"][..], &["init_stop", "run_start"]] {
        let scratch = package(|_, log| keys.iter().fold(log, |log, key| moved(&log, key, 29_000)));
        scratch.run("check Acme").exits(1).says("training began before the clock");
        let set = first_set(&scratch, "summarize Acme", 1);
        assert!(set["minutes"].is_null() && set["official_minutes"].is_number());
    }
}

#[test]
fn a_start_in_doubt_is_a_warning_and_another_clock_is_none() {
    let block = |millis| {
        record(millis, "block_start", "null", ", \"first_epoch_num\": 1, \"epoch_count\": 1")
    };
    let skewed = moved(&moved(&log(0), "init_stop", 800), "run_start", 800);
    let paused = moved(&log(0), "run_start", 5000).replace(&block(1), &block(5000));
    let other_clock =
        log(0).replace(&block(1), &block(1).replace(&(START_MILLIS + 1).to_string(), "7"));
    for (log, warnings) in [(skewed, 1), (paused, 1), (other_clock, 0)] {
        let scratch = Scratch::new();
        scratch.write("log.txt", log);
        let found = first_log(&scratch, "check log.txt", 0);
        assert_eq!(codes(&found, "warning"), ["started-late"].repeat(warnings));
    }
}

#[test]
fn the_same_logs_under_two_systems_are_a_finding_on_both() {
    let level_with = |place: &str, old: &str, new: &str| {
        let scratch = package(|_, log| log);
        scratch.shell("mkdir v1.0 && mv Acme v1.0").exits(0);
        let (folder, name) = place.rsplit_once('/').unwrap();
        let description = scratch.read("v1.0/Acme/systems/box.json").replace(old, new);
        scratch.write(&format!("{folder}/systems/{name}.json"), description);
        for run in 0..5 {
            scratch.write(&format!("{folder}/results/{name}/dlrm/result_{run}.txt"), log(run));
        }
        let found = scratch.run("check . --json").json();
        let level_in = |set: &Value| {
            let finding = items(&set["findings"]).iter().find(|it| it["code"] == "logs-shared");
            finding.map_or(Value::Null, |finding| finding["level"].clone())
        };
        assert_eq!(level_in(&found["sets"][0]), level_in(&found["sets"][1]), "{place}");
        level_in(&found["sets"][0])
    };
    let more_gpus = ["\"accelerators_per_node\": \"2\"", "\"accelerators_per_node\": \"8\""];
    assert_eq!(level_with("v1.0/Acme/rack", "=box", "rack"), "warning");
    assert_eq!(level_with("v1.0/Other/box", "Acme", "Other"), "warning");
    assert_eq!(level_with("v1.0/Acme/box-POWER", "=box", "box"), "note");
    assert_eq!(level_with("v1.1/Acme/box", "=box", "box"), "note");
    assert_eq!(level_with("v1.1/Acme/box", more_gpus[0], more_gpus[1]), "warning");
    assert_eq!(level_with("copy/v1.0/Acme/box", "=box", "=box"), Value::Null);
}

const WEAK: &str = "logs/pruned-results/hpc_results_v3.0/Example/results/box/weak/cosmoflow";

#[test]
fn weak_scaling_instances_may_share_their_instants_but_not_their_results() {
    let scratch = with_logs();
    scratch.shell(&format!("mkdir -p hpc_v3.0/weak && cp -r {WEAK} hpc_v3.0/weak")).exits(0);
    let first = scratch.read(&format!("{WEAK}/result_0.txt"));
    let (_, rest) = first.split_once("\"eval_error\", \"value\": ").unwrap();
    let (error, _) = rest.split_once(',').unwrap();
    scratch.write("hpc_v3.0/weak/cosmoflow/result_1.txt", first.replace(error, "0.0999"));
    let set = first_set(&scratch, "check hpc_v3.0/weak/cosmoflow", 0);
    assert!(!set["findings"].to_string().contains("run-duplicated"), "{set:#}");
    scratch.write("hpc_v3.0/weak/cosmoflow/result_1.txt", first);
    scratch.run("check hpc_v3.0/weak/cosmoflow").exits(1).says("error[run-duplicated]");
}

#[test]
fn one_seed_is_a_warning_and_shifted_copies_are_an_error() {
    let one_seed = set_of(|run| open(log_lasting(7, 60_000 + 100 * run)));
    assert_eq!(codes(&first_set(&one_seed, "check runs", 0), "warning"), ["seed-reused"]);
    let copies = set_of(|run| shifted(&open(log(0)), 3_600_000 * run));
    assert_eq!(codes(&first_set(&copies, "check runs", 1), "error"), ["run-duplicated"]);
}

/// An open run with four evaluations.
fn log_with_course(seed: u64, stop: u64) -> String {
    let evaluation = |millis, quality, epoch: &str| {
        record(millis, "eval_accuracy", quality, &format!(", \"epoch_num\": {epoch}"))
    };
    let early = evaluation(10_000, "0.7112", "1.75") + &evaluation(20_000, "0.7823", "1.8");
    let log = open(log_lasting(seed, stop));
    let first = log.lines().find(|line| line.contains("eval_accuracy")).unwrap();
    log.replacen(first, &(early + first), 1)
}

#[test]
fn copies_with_other_seeds_and_nudged_times_are_a_warning() {
    let copies = set_of(|run| shifted(&log_with_course(run, 60_000 + run), 3_600_000 * run));
    assert!(codes(&first_set(&copies, "check runs", 0), "warning").contains(&"run-duplicated"));
}

#[test]
fn logs_are_known_under_another_system_although_they_are_shifted() {
    let scratch = package(|run, _| log_with_course(run, 60_000 + 100 * run));
    scratch.write("Acme/systems/rack.json", scratch.read("Acme/systems/box.json"));
    for run in 0..5 {
        let log = shifted(&scratch.read(&format!("{RUNS}/result_{run}.txt")), 3_600_000);
        scratch.write(&format!("Acme/results/rack/dlrm/result_{run}.txt"), log);
    }
    let found = scratch.run("check Acme --json").json();
    for set in items(&found["sets"]) {
        assert!(codes(set, "warning").contains(&"logs-shared"), "{set:#}");
    }
}

#[test]
fn compressed_results_are_one_error_of_their_set() {
    let scratch = package(|_, log| log);
    scratch.shell(&format!("gzip {RUNS}/*")).exits(0);
    assert_eq!(codes(&first_set(&scratch, "check Acme", 1), "error"), ["run-count"]);
}

#[test]
fn a_run_that_loses_all_its_progress_has_diverged() {
    let cause_of = |last_quality: &str| {
        let log = log_with_course(0, 60_000).replace("\"open\"", "\"closed\"");
        let (before, last) = log.rsplit_once("\"eval_accuracy\", \"value\": ").unwrap();
        let (_, after) = last.split_once(',').unwrap();
        let scratch = Scratch::new();
        scratch.write(
            "log.txt",
            format!("{before}\"eval_accuracy\", \"value\": {last_quality},{after}"),
        );
        codes(&first_log(&scratch, "check log.txt", 1), "error").join(" ")
    };
    assert_eq!(cause_of("0.5"), "diverged");
    assert_eq!(cause_of("0.75"), "target-missed");
}

#[test]
fn runs_that_differ_in_their_system_are_named_on_each_side() {
    for (key, old, new) in [
        ("submission_platform", "\"box\"", "\"rack\""),
        ("submission_org", "\"Acme\"", "\"Other\""),
        ("train_samples", "4195197692", "4195197000"),
        ("eval_samples", "89137319", "1000"),
        ("number_of_ranks", "\"value\": 8,", "\"value\": 16,"),
        ("trainmark_build", "\"ranks\": 8", "\"ranks\": 16"),
    ] {
        let scratch = set_of(|run| {
            let build = record(0, "trainmark_build", "{\"threads\": 2, \"ranks\": 8}", "");
            let size = record(0, "train_samples", "4195197692", "");
            let log = log(run)
                .replace(&record(60_000 * (run + 1), "train_samples", "4195197692", ""), "");
            let log = record(0, "number_of_ranks", "8", "") + &build + &size + &log;
            if run < 2 { log.replace(old, new) } else { log }
        });
        let set = first_set(&scratch, "check runs", 0);
        let finding = &set["findings"][0];
        assert_eq!([&finding["code"], &finding["key"]], ["settings-differ", key]);
        let message = finding["message"].as_str().unwrap();
        assert!(message.contains("in result_0.txt, result_1.txt, but"), "{message}");
        assert!(message.ends_with("in result_2.txt, result_3.txt, result_4.txt"), "{message}");
        scratch.run("summarize runs").exits(0).says(message);
    }
}

#[test]
fn values_that_are_only_oddly_written_keep_their_score() {
    let scratch = with_logs();
    for folder in ["list-of-one --ruleset 1.1", "list-as-text --ruleset 0.7"] {
        let folder = format!("logs/wrapped-value/{folder}");
        assert_eq!(first_set(&scratch, &format!("summarize {folder}"), 0)["minutes"], 1.0);
        let log = first_log(&scratch, &format!("check {folder}"), 0);
        assert!(codes(&log, "warning").contains(&"setting-invalid"));
    }
    let set = first_set(&scratch, "check logs/division-in-0.7/v0.7/Example", 0);
    assert_eq!(codes(&set, "warning"), ["division-mismatch"]);
    assert!(!set.to_string().contains("RCP"));
}

#[test]
fn an_rcp_needs_only_benchmark_batch_size_and_work() {
    let scratch = with_logs();
    let logs = "logs/rcp-from-reference-logs";
    let build = |folder: &str| scratch.run(&format!("rcp build --ruleset 5.1 {folder}")).exits(0);
    let control = build(&format!("{logs}/control"));
    assert_eq!(control.err, "");
    for (folder, edit) in [
        ("hyphens", "s/llama31_405b/llama31-405b/"),
        ("no-division", "/submission_division/d"),
        ("no-stop", "/run_stop/d"),
    ] {
        let copy = format!(
            "for log in {logs}/control/*; do sed {edit} $log > {folder}/${{log##*/}}; done"
        );
        scratch.shell(&format!("mkdir {folder}; {copy}")).exits(0);
    }
    let stored = [format!("{logs}/untimed"), format!("{logs}/rule-broken")];
    for folder in stored.iter().map(String::as_str).chain(["hyphens", "no-division", "no-stop"]) {
        assert_eq!(build(folder).says("is used, although").json(), control.json(), "{folder}");
    }
    scratch.shell("sed -i 's/\"value\": 5.5/\"value\": 6.5/' hyphens/*").exits(0);
    scratch.run("rcp build --ruleset 5.1 hyphens").exits(2).says("no run converged");
}

#[test]
fn pruned_results_are_no_set_and_nested_ones_are_a_set_of_their_own() {
    let found = with_logs().run(&format!("check {WEAK} --json")).exits(0).json();
    assert_eq!(items(&found["sets"]).len(), 1);

    let scratch = package(|_, log| log);
    scratch.write(&format!("{RUNS}/old/result_0.txt"), log(7));
    for path in ["Acme", RUNS] {
        let found = scratch.run(&format!("check {path} --json")).exits(0).json();
        assert_eq!(items(&found["logs"]).len(), 6);
        assert_eq!(codes(&found["sets"][1], "warning"), ["run-count", "rcp-failed", "nested-runs"]);
        scratch.run(&format!("summarize {path}")).exits(0);
    }
    scratch.run("result_summarizer Acme training 1.0.0").exits(0);
    for run in 0..5 {
        scratch.write(&format!("{RUNS}/old/result_{run}.txt"), log(7));
    }
    scratch.run("check Acme").exits(1).says("error[run-duplicated]");
    scratch.run("package_checker Acme training 1.0.0").exits(0);
}

#[test]
fn other_kinds_of_log_are_named() {
    for (file, name) in [
        ("inference_detail.txt", "an MLPerf Inference log"),
        ("round_0.5.txt", "the format of round 0.5"),
        ("hugectr_raw.txt", "HugeCTR's raw output"),
        ("../wrong-cause/diverged.txt --ruleset 0.6", "round 0.7 or later"),
    ] {
        let log = first_log(&with_logs(), &format!("check logs/other-log-kinds/{file}"), 1);
        assert_eq!(codes(&log, "error"), ["other-format"]);
        assert!(log["findings"][0]["message"].as_str().unwrap().contains(name), "{log:#}");
    }
}

#[test]
fn a_folders_name_outranks_the_date() {
    let set = first_set(&with_logs(), "summarize logs/round-by-date/submission_v5.1", 0);
    assert_eq!(
        json!([set["ruleset"], set["minutes"], set["provisional"]]),
        json!(["5.1.0", 1.0, true])
    );
}

#[test]
fn every_view_gives_what_the_rules_would_publish() {
    let scratch = with_logs();
    let summarize = "summarize logs/rcp-factor-unapplied --ruleset 5.0";
    let set = first_set(&scratch, summarize, 0);
    assert_eq!(set["minutes"], 10.0);
    assert_eq!(format!("{:.3}", set["normalised_minutes"].as_f64().unwrap()), "10.347");
    let ran = scratch.run(&format!("{summarize} --csv t.csv --html t.html")).exits(0);
    assert!(ran.err.ends_with("wrote t.html\nwrote t.csv\n"), "{}", ran.err);
    ran.says("the rules would publish 10.35 min");
    assert!(
        scratch.read("t.csv").contains("10.347")
            && scratch.read("t.html").contains("publish 10.35")
    );

    // Round 1.0 had no such factor.
    let sooner = package(|_, log| log.replace("1.9}", "1.89}"));
    assert_eq!(first_set(&sooner, "summarize Acme", 0)["normalised_minutes"], Value::Null);
}

#[test]
fn a_failure_is_put_down_to_its_cause() {
    let scratch = with_logs();
    scratch
        .run("check logs/formula-without-value/result_0.txt --ruleset 5.1")
        .exits(1)
        .says("expected 1373184");
    let tail = first_log(&scratch, "check logs/wrong-cause/tail-only.txt --ruleset 1.1", 1);
    assert_eq!(codes(&tail, "error"), ["start-missing"]);
    let ran = scratch.run("check logs/wrong-cause/diverged.txt --ruleset 1.1").exits(1);
    assert!(!ran.says("training diverged").out.contains("train longer"));
}

#[test]
fn too_little_data_and_training_past_the_target_are_warnings() {
    let scratch = with_logs();
    let check =
        |file| scratch.run(&format!("check logs/missed-faults/{file} --ruleset 1.0")).exits(0);
    check("train-samples.txt").says("1000 training samples, not 4195197692");
    check("past-target.txt").says("warning[stopped-late]: the target was met earlier");

    // Many logs of DLRM give the samples that were trained on.
    scratch.write("log.txt", log(0).replace("4195197692", "3775334400"));
    assert!(codes(&first_log(&scratch, "check log.txt", 0), "warning").is_empty());
}

#[test]
fn every_view_carries_the_verdict_and_its_reason() {
    let scratch = package(|run, log| if run < 2 { log.replace("24.0", "12.0") } else { log });
    scratch.run("check Acme").exits(1).says("the set has the error settings-differ");
    let ran = scratch.run("summarize Acme --csv t.csv --html t.html").exits(0);
    ran.says("of 5 runs; fails `check` [settings-differ]");
    assert!(scratch.read("t.csv").contains("dlrm fails the check: settings-differ"));
    assert!(scratch.read("t.html").contains("fails `check` [settings-differ]"));
    assert_eq!(first_set(&scratch, "summarize Acme", 0)["verdict"], "fail");
    scratch.run("compare Acme Acme").says("fails `check` [settings-differ]");

    let scratch = set_of(|run| open(log(run)));
    fs::remove_file(scratch.path("runs/result_4.txt")).unwrap();
    fs::create_dir(scratch.path("runs/result_4.txt")).unwrap();
    scratch.run("check runs").says("(official: fail, as the tools crash on result_4.txt)");
}

#[test]
fn werror_fails_whatever_has_a_warning() {
    let scratch = set_of(|run| {
        let repeat =
            if run == 0 { record(0, "submission_org", "\"Acme\"", "") } else { String::new() };
        repeat + &log(run)
    });
    for path in ["runs", "runs/result_0.txt"] {
        scratch.run(&format!("check {path}")).exits(0).says("warning[key-repeated]");
        scratch.run(&format!("check {path} --werror")).exits(1).says("error[key-repeated]");
    }
    scratch.run("check runs/result_1.txt --werror").exits(0);
}
