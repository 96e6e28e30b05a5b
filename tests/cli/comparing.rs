//! `compare`, `rcp build` and the mini presets' RCPs.

use std::path::Path;

use serde_json::{Value, json};

use crate::samples::{log, log_lasting, record};
use crate::support::{Scratch, items};

/// Run `n` takes `minutes` and `n` seconds, and converges at this `epoch_num`.
fn write_set(scratch: &Scratch, folder: &str, runs: u64, minutes: u64, epoch: &str, rate: &str) {
    for run in 0..runs {
        let stop = |millis: u64| format!("{}, ", 1_621_000_000_000 + millis);
        let log = (log(minutes - 1)
            .replace(&stop(60_000 * minutes), &stop(60_000 * minutes + 1000 * run)))
        .replace(
            &record(0, "seed", &(minutes - 1).to_string(), ""),
            &record(0, "seed", &run.to_string(), ""),
        )
        .replace("1.9}", &format!("{epoch}}}"))
        .replace("24.0", rate);
        scratch.write(&format!("{folder}/result_{run}.txt"), log);
    }
}

#[test]
fn the_ratio_of_times_is_split_into_work_and_throughput() {
    let scratch = Scratch::new();
    write_set(&scratch, "a", 5, 30, "1.9", "24.0");
    write_set(&scratch, "b", 5, 10, "1.45", "12.0");
    let found = &scratch.run("compare a b --json").exits(0).json()["benchmarks"][0];
    let time = 1802.0 / 602.0;
    for (key, expected) in
        [("time_ratio", time), ("work_ratio", 2.0), ("throughput_ratio", 2.0 / time)]
    {
        assert!((found[key].as_f64().unwrap() - expected).abs() < 1e-9, "{found}");
    }
    let [low, high] = [0, 1].map(|end| found["time_interval"][end].as_f64().unwrap());
    assert!(1800.0 / 604.0 <= low && low < time && time < high && high <= 1804.0 / 600.0);
    assert_eq!(
        found["hyperparameters"][0],
        json!({"key": "opt_base_learning_rate", "a": "24.0", "b": "12.0"})
    );
    scratch
        .run("compare a b")
        .exits(0)
        .says("slower than B: it needs more work to converge, and its throughput is lower");
    scratch.run("compare a a").exits(0).says("cannot tell A from B");

    write_set(&scratch, "few", 2, 10, "1.9", "24.0");
    scratch.run("compare a few").exits(1).says("few has no score");
    scratch.run("compare . a").exits(2).says("both hold dlrm runs");
}

#[test]
fn built_rcps_catch_a_set_that_converges_too_fast() {
    let scratch = Scratch::new();
    write_set(&scratch, "reference", 9, 10, "1.95", "24.0");
    scratch.run("rcp build reference").exits(2).says("needs 10 converged runs");
    write_set(&scratch, "reference", 10, 10, "1.95", "24.0");
    scratch.run("rcp build reference --out rcps.json").exits(0);
    write_set(&scratch, "fast", 5, 10, "1.9", "24.0");
    scratch.run("check fast").exits(0);
    scratch.run("check fast --custom-rcps rcps.json").exits(1).says("rcp-failed");
    scratch.run("rcp build reference fast").exits(2).says("repeats an earlier run");
    scratch.write("unseeded.txt", log(0).replace("\"seed\"", "\"grain\""));
    scratch.run("rcp build unseeded.txt unseeded.txt").exits(2).says("repeats an earlier run");
    write_set(&scratch, "other", 1, 10, "1.95", "12.0");
    scratch
        .run("rcp build reference other")
        .exits(2)
        .says("`opt_base_learning_rate` is not the same");
}

#[test]
fn the_mini_rcps_are_those_of_the_stored_logs() {
    let (scratch, root) = (Scratch::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."));
    std::os::unix::fs::symlink(root.join("logs"), scratch.path("logs")).unwrap();
    for benchmark in ["bert", "dlrm", "rnnt", "unet3d"] {
        let stored = std::fs::read(root.join(format!("rcp/mini/{benchmark}.json"))).unwrap();
        let built = scratch.run(&format!("rcp build logs/{benchmark}")).exits(0).json();
        assert_eq!(built, serde_json::from_slice::<Value>(&stored).unwrap());
        let shown =
            scratch.run(&format!("rcp show {benchmark} --ruleset mini-1 --json")).exits(0).json();
        assert_eq!(items(&shown["points"]).len(), 2);

        // The logs must be of the preset as it is now.
        #[cfg(feature = "train")]
        {
            let settings = scratch.run(&format!("run {benchmark} --dry-run")).exits(0).out;
            let batch =
                settings.lines().find_map(|line| line.strip_prefix("batch_size = ")).unwrap();
            let log = scratch
                .run(&format!("clean logs/{benchmark}/batch-{batch}/run_0.txt.gz"))
                .exits(0)
                .out;
            assert!(
                log.contains(&json!(settings).to_string()),
                "run scripts/make_mini_rcps.py {benchmark}"
            );
        }
    }
}

#[test]
fn sets_of_other_sizes_targets_or_divisions_are_not_the_same_task() {
    for (old, new, key) in [
        ("89137319", "1000", "eval_samples"),
        ("4195197692", "1000000", "train_samples"),
        ("\"closed\"", "\"open\"", "division"),
    ] {
        let scratch = Scratch::new();
        write_set(&scratch, "a", 5, 10, "1.9", "24.0");
        write_set(&scratch, "b", 5, 30, "1.9", "24.0");
        for run in 0..5 {
            let path = format!("a/result_{run}.txt");
            scratch.write(&path, scratch.read(&path).replace(old, new));
        }
        let ran = scratch.run("compare a b").exits(0).says("not the same task");
        assert!(!ran.says(&format!("They differ in: {key}.")).out.contains("faster"));
        assert_eq!(scratch.run("compare a b --json").json()["benchmarks"][0]["same_task"], false);
    }
}

#[test]
fn a_sure_difference_in_throughput_is_stated_where_the_times_show_none() {
    let scratch = Scratch::new();
    for (folder, first_seed, millis_per_tenth) in [("a", 0, 10_000), ("b", 100, 11_000)] {
        for (run, tenths) in (0..).zip([3, 5, 7, 9, 4]) {
            let log = log_lasting(first_seed + run, millis_per_tenth * tenths);
            let log = log.replace("1.85", "1.05").replace("1.9}", &format!("1.{tenths}}}"));
            scratch.write(&format!("{folder}/result_{run}.txt"), log);
        }
    }
    scratch.run("compare a b").exits(0).says("A's throughput is 10.0% higher than B's");
}
