//! `trials` around shell scripts that misbehave.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};

use crate::samples::{RESTAMP, log, short_log, unstamped};
use crate::support::{Ran, Scratch};

const TRIALS: &str = "trials dlrm --out runs --seed 0";
const COMMAND: &str = "-- sh train.sh {seed}";

/// A trainer that notes each seed in `started`, does what `lines` say, and prints that seed's log.
fn trainer(lines: &str) -> Scratch {
    let scratch = Scratch::new();
    for seed in 0..9 {
        scratch.write(&format!("{seed}.log"), short_log(seed));
    }
    scratch.write(
        "train.sh",
        format!(
            "{RESTAMP}\n[ $1 = $SEED ] || exit 9\necho $1 >> started\n{lines}\nrestamp $1.log\n"
        ),
    );
    scratch
}

fn trials(scratch: &Scratch, options: &str) -> Ran {
    scratch.run(&format!("{TRIALS} {options} {COMMAND}"))
}

fn result(scratch: &Scratch, place: u64) -> String {
    unstamped(&scratch.read(&format!("runs/result_{place}.txt")))
}

fn spawn(scratch: &Scratch) -> Child {
    scratch
        .command(&format!("{TRIALS} {COMMAND}"))
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap()
}

fn ends(scratch: &Scratch) -> Vec<Value> {
    let ledger = scratch.read("runs/ledger.jsonl");
    ledger
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|entry| entry["entry"] == "end")
        .collect()
}

#[track_caller]
fn wait_for(mut condition: impl FnMut() -> bool) {
    assert!((0..3000).any(|_| condition() || {
        sleep(Duration::from_millis(20));
        false
    }));
}

/// Starts a child in the trainer's group and one that leaves it, notes all three in `pids`, and hangs.
const HANG: &str =
    "trap '' TERM; sleep 600 & a=$!; setsid sleep 600 & echo $$ $a $! > new; mv new pids; wait";

fn all_are_dead(scratch: &Scratch) -> bool {
    let is_dead = |pid| {
        fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
    };
    scratch.read("pids").split_whitespace().all(is_dead)
}

#[test]
fn a_script_is_scored_with_its_logs_unaltered_and_hashed() {
    let scratch = trainer("");
    scratch.write("drop", "#!/bin/sh\necho before >> started");
    fs::set_permissions(scratch.path("drop"), std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .unwrap();
    trials(&scratch, "--before ./drop")
        .exits(0)
        .says("score: 0.018 s to train")
        .says("convergence check passed");
    assert_eq!(
        scratch.read("started"),
        (0..5).map(|seed| format!("before\n{seed}\n")).collect::<String>()
    );
    assert_eq!(result(&scratch, 3), short_log(3));
    let sum =
        Command::new("sha256sum").arg(scratch.path("runs/result_3.txt")).output().unwrap().stdout;
    assert_eq!(ends(&scratch)[3]["log_sha256"].as_str().unwrap().as_bytes(), &sum[..64]);

    trials(&scratch, "--before ./drop").exits(0).says("seed 4 (made earlier)");
    trials(&scratch, "--before ./drop --runs 6").exits(2).says("`runs` was 5, and now is 6");
    assert_eq!(scratch.read("started").lines().count(), 10);
    scratch.write("runs/result_1.txt", "edited");
    trials(&scratch, "--before ./drop").exits(2).says("result_1.txt is not the log");
    assert_eq!(scratch.read("runs/result_1.txt"), "edited");
    fs::remove_file(scratch.path("runs/ledger.jsonl")).unwrap();
    trials(&scratch, "").exits(2).says("holds runs already");
}

#[test]
fn the_median_window_is_scored_and_the_rest_kept_apart() {
    let scratch = trainer("[ $1 != 0 ] || { head -n 20 0.log; exit 1; }");
    trials(&scratch, "--runs 7").exits(0).says("score: 0.024 s to train");
    // The first window has a failed run and scores 4 too; of the two, the later sorts as the median.
    assert_eq!([0, 4].map(|place| result(&scratch, place)), [short_log(1), short_log(5)]);
    assert_eq!(fs::read_dir(scratch.path("runs/attempts")).unwrap().count(), 7);
    scratch.run("check runs").exits(0);
}

#[test]
fn every_way_to_fail_is_named_and_ends_the_set_early() {
    for (lines, cause, attempts) in [
        ("echo RESULT,dlrm; exit 0", "failed: the file has no", 2),
        ("[ $1 = 1 ] && exit 1", "there is no `seed` in attempt_1_run_1.log", 2),
        ("head -n 21 $1.log; exit 0", "no `run_stop`", 2),
        ("restamp $1.log; exit 3", "status 3, although its log converged", 2),
        ("kill -BUS $$", "bus error", 2),
        ("sh -c 'kill -KILL $$'; exit $?", "out-of-memory", 2),
        (
            "sed 's/\"seed\", \"value\": ./\"seed\", \"value\": 7/' $1.log | restamp; exit",
            "the seed 7 is logged",
            2,
        ),
        ("[ $1 = 2 ] && sed s/24.0/12.0/ $1.log | restamp && exit", "is 12.0 in", 3),
    ] {
        let scratch = trainer(lines);
        trials(&scratch, "").exits(1).says(cause).says("no score");
        assert_eq!(ends(&scratch).len(), attempts, "{lines}");
    }
    let scratch = trainer("[ $1 != 0 ] || { restamp $1.log; exit 3; }");
    trials(&scratch, "")
        .exits(0)
        .says("PASS: 4 of 5 runs reached the target")
        .says("score: 0.024 s to train");
    scratch.run("check runs/result_0.txt").exits(1).says("run-incomplete");
    let copier = trainer("restamp 1.log; exit");
    trials(&copier, "--runs 7").exits(1).says("no score");
    assert_eq!(ends(&copier).len(), 3);
    scratch
        .run("trials bert --out other --seed 2 -- sh train.sh {seed}")
        .exits(1)
        .says("the log is of dlrm");
}

#[test]
fn a_command_that_cannot_start_uses_up_no_run() {
    let scratch = trainer("");
    scratch.run("trials dlrm --out a -- ./absent").exits(2).says("cannot run `./absent`");
    trials(&scratch, "--before false").exits(2).says("before the trial exited with status 1");
    assert!(ends(&scratch).is_empty() && !scratch.path("started").exists());
    trials(&scratch, "--threads 2").exits(2).says("trainmark's own trainer");
    scratch.run(&format!("{TRIALS} -- ./train.sh")).exits(2).says("Permission denied");
    trials(&scratch, "--runs 3 --package out --org A --system b").exits(2).says("needs 5 runs");
    trials(&scratch, "").exits(0);

    trials(&scratch, "--dry-run --runs 6").exits(2).says("another plan");
    let mut elsewhere = scratch.command(&format!("trials dlrm --out . --seed 0 {COMMAND}"));
    Ran::from(elsewhere.current_dir(scratch.path("runs")).output().unwrap())
        .exits(2)
        .says("`directory`");
}

#[cfg(target_os = "linux")]
#[test]
fn limits_end_every_process_of_the_trial() {
    std::thread::scope(|scope| {
        for (limit, exit) in
            [("--time-limit 3", "time_limit"), ("--silence-limit 0.05m", "silence_limit")]
        {
            scope.spawn(move || {
                let scratch = trainer(HANG);
                trials(&scratch, &format!("{limit} --runs 1"))
                    .exits(1)
                    .says(&exit.replace('_', " "));
                assert!(ends(&scratch)[0]["exit"] == exit && all_are_dead(&scratch));
            });
        }
        let talker = trainer("for n in $(seq 40); do echo step; sleep 0.1; done");
        trials(&talker, "--silence-limit 3 --runs 1").says("seed 0: 0.006 s");
    });
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_supervisor_leaves_no_orphan_and_resumes() {
    for signal in ["KILL", "TERM"] {
        let scratch =
            trainer(&format!("if [ $1 = 2 ] && [ ! -e pids ]; then echo half; {HANG}; fi"));
        let mut supervisor = spawn(&scratch);
        wait_for(|| scratch.path("pids").exists());
        trials(&scratch, "").exits(2).says("another `trials` is at work");
        assert!(!all_are_dead(&scratch));
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", supervisor.id())])
            .status()
            .unwrap();
        assert!(!supervisor.wait().unwrap().success());
        wait_for(|| all_are_dead(&scratch));

        trials(&scratch, "").exits(0).says("score: 0.018 s to train");
        assert_eq!(scratch.read("started"), "0\n1\n2\n2\n3\n4\n");
        assert_eq!(scratch.read("runs/attempts/attempt_2_run_2.log"), "half\n");
        assert!(ends(&scratch)[2]["verdict"]["void"].is_string());
    }
}

#[test]
fn kills_at_any_moment_lose_and_repeat_no_finished_run() {
    let mut rng = SmallRng::seed_from_u64(1);
    for _ in 0..4 {
        let scratch = trainer("");
        for _ in 0..6 {
            let mut supervisor = spawn(&scratch);
            sleep(Duration::from_micros(rng.random_range(0..80_000)));
            supervisor.kill().and_then(|()| supervisor.wait()).unwrap();
        }
        trials(&scratch, "").exits(0).says("score: 0.018 s to train");
        assert!((0..5).all(|run| result(&scratch, run) == short_log(run)));
        let attempts =
            fs::read_dir(scratch.path("runs/attempts")).unwrap().map(|entry| entry.unwrap().path());
        let logs = attempts
            .filter(|path| path.extension().is_some())
            .map(|path| fs::read_to_string(path).unwrap());
        assert_eq!(logs.filter(|log| log.contains("run_stop")).count(), 5);
    }
}

#[test]
fn a_ledger_cut_anywhere_in_its_last_entry_resumes() {
    let scratch = trainer("");
    trials(&scratch, "").exits(0);
    let ledger = scratch.read("runs/ledger.jsonl");
    for lost in [1, 2, 70, ledger.lines().last().unwrap().len() + 1] {
        scratch.write("runs/ledger.jsonl", &ledger[..ledger.len() - lost]);
        trials(&scratch, "").exits(0).says("score: 0.018 s to train");
        assert_eq!((ends(&scratch).len(), scratch.read("started").lines().count()), (5, 5));
    }
    scratch.write("runs/ledger.jsonl", ledger.replacen("\"run\":1", "\"run\":4", 1));
    trials(&scratch, "").exits(2).says("ledger.jsonl:4: the entry does not follow");
    scratch.write("runs/ledger.jsonl", ledger.replacen("\"version\":1", "\"version\":2", 1));
    trials(&scratch, "").exits(2).says("reads version 1");
}

#[test]
fn a_log_that_ran_out_of_room_is_not_held_against_the_trainer() {
    let scratch = trainer("if [ $1 = 1 ] && mkdir full; then ulimit -f 1; fi 2> /dev/null");
    trials(&scratch, "").exits(2).says("no room left");
    trials(&scratch, "").exits(0).says("PASS: 5 of 5 runs");
    assert_eq!(ends(&scratch)[1]["verdict"], json!({"void": "the disk was full"}));
}

#[test]
fn an_old_log_fails_and_another_seed_is_a_warning() {
    let scratch = trainer("cat old.log; exit");
    for old in [short_log(0), log(0)] {
        scratch.write("old.log", old);
        trials(&scratch, "").exits(1).says("instants lie outside the attempt").says("no score");
        scratch.run("summarize runs").exits(1);
        fs::remove_dir_all(scratch.path("runs")).unwrap();
    }

    let scratch = trainer("restamp $(($1 + 1)).log; exit");
    trials(&scratch, "").exits(0).says("logs the seed 1, but was given 0");
    scratch.run("check runs").exits(0).says("warning[seed-not-given]");
}

#[test]
fn the_ledger_catches_what_no_log_can_show() {
    type Edit = fn(&Scratch);
    fn copy(scratch: &Scratch, from: &str, to: &str) {
        scratch.write(&format!("runs/{to}"), scratch.read(&format!("runs/{from}")));
    }
    let edits: [(Edit, &str); 7] = [
        (
            |scratch| {
                for run in 0..5 {
                    let fastest = format!("attempts/attempt_{run}_run_{run}.log");
                    copy(scratch, &fastest, &format!("result_{run}.txt"));
                }
            },
            "result_0.txt is not the log that the ledger records, and 4 more",
        ),
        (
            |scratch| {
                let halved = scratch.read("runs/result_2.txt").replace("024,", "013,");
                scratch.write("runs/result_2.txt", halved);
            },
            "result_2.txt is not the log",
        ),
        (|scratch| copy(scratch, "attempts/attempt_0_run_0.log", "result_5.txt"), "not one of"),
        (|scratch| fs::remove_file(scratch.path("runs/result_3.txt")).unwrap(), "is missing"),
        (|scratch| scratch.write("runs/ledger.jsonl", ""), "the ledger is empty"),
        (|scratch| scratch.write("runs/ledger.jsonl", "no\n"), "cannot be read: line 1"),
        (|scratch| fs::remove_file(scratch.path("runs/ledger.jsonl")).unwrap(), "is gone"),
    ];
    for (edit, cause) in edits {
        let scratch = trainer("");
        trials(&scratch, "--runs 7").exits(0);
        scratch.run("check runs").exits(0);
        edit(&scratch);
        scratch.run("check runs").exits(1).says("not the runs that the ledger chose").says(cause);
        scratch.run("summarize runs").exits(1).says("no score").says(cause);
        scratch.run("package runs --org Acme --system box --out out").exits(2);
        assert!(!scratch.path("out/Acme").exists());
    }
}

#[test]
fn a_failed_run_cannot_be_restored_but_a_result_can_be_compressed() {
    let scratch = trainer("[ $1 != 0 ] || { restamp $1.log; exit 3; }");
    trials(&scratch, "").exits(0);
    let gzip = Command::new("gzip").arg(scratch.path("runs/result_1.txt")).status();
    assert!(gzip.unwrap().success());
    scratch.run("summarize runs").says("score: 0.024 s to train");
    scratch.write("runs/result_0.txt", scratch.read("runs/attempts/attempt_0_run_0.log"));
    scratch.run("summarize runs").exits(1).says("the ledger records a failure");
    scratch.run("summarize runs/result_0.txt runs/result_2.txt").exits(1).says("ledger-mismatch");
}

#[test]
fn too_few_runs_for_a_score_are_told_before_any_is_made() {
    let scratch = trainer("");
    trials(&scratch, "--runs 2 --dry-run").exits(0).says("dlrm will have no score from 2 runs");
    trials(&scratch, "--runs 3 --dry-run").exits(0).says("will be provisional");
    assert!(!scratch.path("started").exists());
}

#[test]
fn json_is_all_that_is_printed_and_says_how_the_campaign_ended() {
    let scratch = trainer("");
    let packaging = "--package out --org Acme --system box";
    let output = trials(&scratch, &format!("--json {packaging}")).exits(0).json();
    assert_eq!([&output["verdict"], &output["package"]["verdict"]], ["pass", "pass"]);
    assert_eq!(output["sets"], scratch.run("summarize runs --json").json()["sets"]);

    let output = trials(&trainer("exit 1"), "--json").exits(1).json();
    assert_eq!([&output["verdict"], &output["sets"]], [&json!("fail"), &json!([])]);
    assert_eq!(output["unfinished"][0]["reason"], "too many runs failed");
}
