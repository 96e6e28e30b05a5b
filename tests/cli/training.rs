//! `run_and_time`, `trials` and `probe`.

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Ran, Scratch, items};

fn events(log: &str) -> Vec<Value> {
    log.lines()
        .filter_map(|line| line.strip_prefix(":::MLLOG "))
        .map(|json| serde_json::from_str(json).unwrap())
        .collect()
}

pub fn values(log: &str, key: &str) -> Vec<Value> {
    events(log)
        .into_iter()
        .filter(|event| event["key"] == key)
        .map(|event| event["value"].clone())
        .collect()
}

#[track_caller]
fn assert_aborted(log: &str, reason: &str) {
    let last = events(log).pop().unwrap();
    assert_eq!(
        (&last["key"], &last["metadata"]["status"]),
        (&"run_stop".into(), &"aborted".into())
    );
    assert!(last["metadata"]["reason"].as_str().unwrap().contains(reason), "{last}");
    assert!(!log.contains("RESULT"));
}

/// Criteo-like lines in which the first hash gives the label away, prepared into `data/`.
pub fn with_clicks() -> Scratch {
    let scratch = Scratch::new();
    let line = |n: usize| {
        format!("{}\t{}{}\t{:x}{}\n", n % 2, n % 5, "\t".repeat(12), n % 6, "\t".repeat(25))
    };
    scratch.write("clicks.tsv", (0..2000).map(line).collect::<String>());
    scratch.run("data prepare dlrm clicks.tsv --out data").exits(0).says("1800 training samples");
    scratch
}

#[test]
fn trials_give_a_checked_score_and_never_overwrite_it() {
    let scratch = Scratch::new();
    scratch
        .run("trials dlrm --out runs --seed 1")
        .exits(0)
        .says("predicts which flights from New York arrive late")
        .says("AUC of at least 0.775 (higher is better)")
        .says("seconds     AUC  epochs  samples/s")
        .says("the mean of the middle 3 of 5 runs")
        .says("PASS: 5 of 5 runs reached the target")
        .says("spread")
        .says("not an MLPerf result");
    scratch.run("check runs").exits(0).says("ruleset mini-1");
    let set = &scratch.run("summarize runs --json").exits(0).json()["sets"][0];
    let mut minutes: Vec<_> =
        items(&set["runs"]).iter().map(|run| run["minutes"].as_f64().unwrap()).collect();
    minutes.sort_by(f64::total_cmp);
    assert_eq!(set["minutes"], minutes[1..4].iter().sum::<f64>() / 3.0);
    let logs = [0, 1, 2, 3, 4].map(|run| scratch.read(&format!("runs/result_{run}.txt")));
    assert_eq!(
        logs.each_ref().map(|log| values(log, "seed")[0].clone()),
        [1, 2, 3, 4, 5].map(Value::from)
    );
    scratch.run("trials dlrm --out runs").exits(2).says("another plan");
    scratch
        .run("trials dlrm --out runs --seed 1 --verbose")
        .exits(0)
        .says("seed 5 (made earlier)")
        .says("at batch size 256");
    scratch
        .run("package runs --org Lab --system box --out closed --division closed")
        .exits(2)
        .says("not an MLPerf benchmark");
    scratch
        .run("package runs --org Lab --system box --out open")
        .exits(0)
        .says("not an MLPerf result");

    let mut alone = Command::new(env!("CARGO_BIN_EXE_run_and_time"));
    alone.args(["dlrm", "--seed", "1"]).env("TRAINMARK_CACHE", scratch.path("cache"));
    let log = Ran::from(alone.output().unwrap()).exits(0).out;
    let accuracies = values(&log, "eval_accuracy");
    assert_eq!(accuracies, values(&logs[0], "eval_accuracy"));
    assert_ne!(accuracies, values(&logs[1], "eval_accuracy"));
    assert_eq!(
        accuracies.iter().position(|auc| auc.as_f64().unwrap() >= 0.775),
        Some(accuracies.len() - 1)
    );
    let lines: Vec<_> =
        log.lines().filter(|line| !line.starts_with(":::MLLOG")).map(|line| &line[..11]).collect();
    assert_eq!(lines, ["STARTING TI", "ENDING TIMI", "RESULT,DLRM"]);
    let time = |key| {
        events(&log).iter().find(|event| event["key"] == key).unwrap()["time_ms"].as_f64().unwrap()
    };
    let accounts: f64 = values(&log, "trainmark_seconds")[0]
        .as_object()
        .unwrap()
        .values()
        .filter_map(Value::as_f64)
        .sum();
    assert!((1000.0 * accounts - (time("run_stop") - time("run_start"))).abs() <= 1.0);
}

#[test]
fn logs_take_their_names_from_the_system_description() {
    let scratch = with_clicks();
    scratch.write("system.json", "\u{feff}{\"submitter\": \"A \\\"Lab\\\"\", \"system_name\": 7, \"status\": \"Available cloud\"}");
    scratch
        .run("trials dlrm --data data --max-steps 1 --system-file system.json --out runs")
        .exits(1)
        .says("too many runs failed");
    let log = scratch.read("runs/result_1.txt");
    let names = ["org", "platform", "status"]
        .map(|key| values(&log, &format!("submission_{key}")).remove(0));
    assert_eq!(names, ["A \"Lab\"", "7", "cloud"]);
    assert!(!scratch.path("runs/result_2.txt").exists());
}

#[test]
fn every_failure_ends_in_aborted_without_a_result() {
    let scratch = with_clicks();
    for (options, reason) in [
        ("--max-steps 3", "--max-steps"),
        ("--set learning_rate=1e30", "the loss is"),
        ("--set epochs=1 --set target=0.99 --set batch_size=4096", "short of the target"),
    ] {
        assert_aborted(&scratch.run(&format!("run dlrm {options}")).exits(1).out, reason);
    }
    let mut records = std::fs::read(scratch.path("data/train_data.bin")).unwrap();
    records[160 * 7] = 9;
    scratch.write("data/train_data.bin", records);
    scratch.run("data verify dlrm data").exits(1).says("train_data.bin: record 8: the label is 9");
    assert_aborted(
        &scratch.run("run dlrm --data data --set batch_size=2000").exits(1).out,
        "record 8",
    );
}

#[test]
fn ctrl_c_aborts_the_run() {
    let scratch = Scratch::new();
    let mut command = scratch.command("run dlrm --set target=0.99 --set epochs=1000");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut output, mut log) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    while !log.contains("run_start") {
        assert_ne!(output.read_line(&mut log).unwrap(), 0);
    }
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
    output.read_to_string(&mut log).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_aborted(&log, "interrupted");
}

#[test]
fn preflight_refuses_with_the_cause_and_writes_nothing() {
    let scratch = with_clicks();
    scratch.write("taken.txt", "precious");
    scratch.write("bad.toml", "\u{feff}epochs = 1\r\nbatch_size = \"many\"\r\n");
    for (folder, bytes) in [("empty", 0), ("cut", 170)] {
        scratch.write(&format!("{folder}/day_train.bin"), vec![0; bytes]);
    }
    for (options, cause) in [
        ("--set learning_rat=1", "did you mean `learning_rate`?"),
        ("--set batch_size=0", "`batch_size` must be at least 1"),
        ("--set learning_rate=nan", "must be a positive number"),
        ("--config bad.toml", "bad.toml:2: `batch_size`"),
        ("--preset large", "choose from mini"),
        ("--preset reference", "needs data"),
        ("--data absent", "cannot read absent"),
        ("--data empty", "is empty"),
        ("--data cut", "is truncated"),
        ("--device cuda:999", "CUDA"),
        ("--device cuda:x", "no device `cuda:x`"),
        ("--precision tf32", "only a GPU computes in tf32"),
        ("--precision bf16 --kernels plain", "the plain kernels compute in f32"),
        ("--threads 0", "0 threads"),
        ("--set embedding_width=4000000000", "GB of memory"),
        ("--save taken.txt", "exists already"),
    ] {
        for dry_run in ["", "--dry-run"] {
            let ran = scratch
                .run(&format!("run dlrm {options} {dry_run} --log new.txt"))
                .exits(2)
                .says(cause)
                .says("help:");
            assert!(ran.out.is_empty() && !scratch.path("new.txt").exists());
        }
    }
    scratch.run("run dlrm --log taken.txt").exits(2).says("exists already");
    scratch.run("run dlrm --log absent/log.txt --dry-run").exits(2).says("cannot write");
    assert_eq!(scratch.read("taken.txt"), "precious");
}

#[test]
fn the_division_follows_the_configuration() {
    let scratch = with_clicks();
    let dry_run = |options| {
        scratch
            .run(&format!("run dlrm --preset reference --data data --dry-run {options}"))
            .exits(0)
    };
    dry_run("--set batch_size=32768")
        .says("closed division")
        .says("an RCP covers batch size 32768")
        .says("not the official");
    dry_run("--set batch_size=99999 --seed 1").says("no RCP covers").says("was typed");
    dry_run("--set top_mlp=8,8").says("open division: `top_mlp` is [8, 8]");
    dry_run("--set target=0.7").says("open division: `target`");
}

#[test]
fn both_forms_train_alike_and_save_their_weights() {
    let scratch = with_clicks();
    let [fused, plain] = ["fused", "plain"].map(|kernels| {
        let log = scratch
            .run(&format!(
                "run dlrm --data data --seed 3 --kernels {kernels} --save {kernels}.safetensors"
            ))
            .out;
        let weights = std::fs::read(scratch.path(&format!("{kernels}.safetensors"))).unwrap();
        assert!(
            String::from_utf8_lossy(&weights)
                .contains(r#""top_l.4.weight":{"dtype":"F32","shape":[1,64]"#)
        );
        values(&log, "eval_accuracy")[0].as_f64().unwrap()
    });
    assert!((fused - plain).abs() < 1e-3, "{fused} and {plain}");
}

#[test]
fn a_probe_reports_figures_but_never_a_result() {
    let scratch = Scratch::new();
    let small = "--set batch_size=8 --set table_rows=9,9";
    let report = scratch.run(&format!("probe dlrm {small} --steps 2 --json")).exits(0).json();
    assert!(
        (report["samples_per_second"].as_f64().unwrap() * report["step_seconds"].as_f64().unwrap()
            - 8.0)
            .abs()
            < 1e-9
    );
    assert_aborted(
        &scratch.run(&format!("run dlrm --preset probe {small}")).exits(1).out,
        "generated inputs",
    );
}

#[test]
fn a_closed_probe_projects_the_time_to_train() {
    let probe = |options| {
        Scratch::new().run(&format!("probe dlrm --preset reference --set table_rows=9,9 --set batch_size=8 --steps 1 {options}")).exits(0)
    };
    let report = probe("--json").json();
    let [samples, minutes] =
        ["samples", "minutes"].map(|key| report["projection"][key].as_f64().unwrap());
    // The reference needs most of one pass over 4.2 billion samples.
    assert!((3e9..4.2e9).contains(&samples), "{samples}");
    assert!(
        (minutes * 60.0 * report["samples_per_second"].as_f64().unwrap() / samples - 1.0).abs()
            < 1e-9
    );
    probe("").says("a projection, not a result");
    probe("--set top_mlp=8").says("no projection");
}

#[test]
fn a_launched_process_never_trains_alone_for_want_of_mpi() {
    let scratch = Scratch::new();
    let launched = |arguments| {
        Ran::from(
            scratch
                .command(arguments)
                .envs([("PMI_SIZE", "2"), ("TRAINMARK_MPI_LIBRARY", "./absent.so")])
                .output()
                .unwrap(),
        )
    };
    launched("run dlrm").exits(2).says("no MPI library could be loaded");
    launched("trials dlrm --out runs").exits(2).says("once for each rank");
}

#[test]
fn a_campaign_is_not_resumed_with_other_kernels_or_threads() {
    let scratch = Scratch::new();
    let trials = "trials dlrm --runs 1 --max-steps 1 --out runs";
    scratch.run(trials).exits(1);
    scratch.run(trials).exits(1).says("(made earlier)");
    for flag in ["--kernels plain", "--threads 61"] {
        scratch.run(&format!("{trials} {flag}")).exits(2).says("another plan");
    }
    let ledger = scratch.read("runs/ledger.jsonl");
    scratch.write(
        "runs/ledger.jsonl",
        ledger.replace("\"resources\":\"fused", "\"resources\":\"CUDA"),
    );
    scratch.run(trials).exits(2).says("`resources` had `CUDA");
}

#[test]
fn the_suite_says_first_which_benchmarks_will_have_no_score() {
    let ran = Scratch::new().run("trials all --runs 3 --out runs --dry-run").exits(0);
    assert!(ran.says("unet3d will have no score from 3 runs").err.matches("no score").count() == 1);
}

#[test]
fn help_lists_the_benchmarks() {
    for command in ["--help", "run --help", "trials --help"] {
        Scratch::new().run(command).exits(0).says("\n  rnnt        RNN-T transcribes");
    }
}

#[test]
fn bf16_on_a_cpu_without_the_instructions_is_refused_unless_it_is_to_be_emulated() {
    let scratch = Scratch::new();
    let run = |options: &str, emulate: &str| {
        let mut command = scratch.command(&format!("run dlrm --seed 1 {options}"));
        // Narrow vectors make every CPU one without them.
        command.env("TRAINMARK_SIMD", "portable").env("TRAINMARK_EMULATE_BF16", emulate);
        Ran::from(command.output().unwrap())
    };
    run("--precision bf16 --dry-run", "0").exits(2).says("needs AVX-512 BF16");

    let one_update = "--max-steps 1 --set eval_every_epochs=0.0001";
    let in_bf16 = run(&format!("--precision bf16 {one_update}"), "1").exits(1);
    let in_bf16 = in_bf16.says("bf16 is emulated").says("fused portable in emulated bf16");
    let loss_of = |ran: Ran| {
        let records = events(&ran.out);
        let record = records.iter().find(|record| record["key"] == "train_loss").unwrap();
        record["value"].as_f64().unwrap()
    };
    let error = (loss_of(in_bf16) - loss_of(run(one_update, "1"))).abs();
    assert!(0.0 < error && error < 0.01, "{error}");
}
