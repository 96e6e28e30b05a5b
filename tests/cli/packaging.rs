//! `system` and `package`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;

use crate::samples::{RESTAMP, RUNS, log, package, record, short_log, unstamped};
use crate::support::{Ran, Scratch};

fn pack(scratch: &Scratch, options: &str) -> Ran {
    scratch.run(&format!("package {RUNS} --org Acme --system rig --out out {options}"))
}

#[test]
fn a_detected_description_passes_the_check() {
    let scratch = Scratch::new();
    let described = scratch.run("system --org Acme").exits(0).says("fill in division").json();
    assert_eq!(described.as_object().unwrap().len(), 33);
    assert!(described["host_processor_vcpu_count"].as_str().unwrap().parse::<u32>().unwrap() > 0);
    scratch.run("system --out rig.json").exits(0);
    scratch.run("check rig.json").exits(0);
    scratch.run("system --out rig.json").exits(2).says("rig.json");
}

#[test]
fn a_package_holds_the_logs_as_they_were_and_a_script_that_repeats_a_run() {
    let scratch = Scratch::new();
    for seed in 0..5 {
        scratch.write(&format!("it's;{seed}"), short_log(seed).replace('\n', "\r\n"));
    }
    scratch.write("show.sh", format!("{RESTAMP}\nrestamp \"$1\""));
    let trials = format!("trials dlrm --out {RUNS} --seed 0 -- sh show.sh it's;{{seed}}");
    scratch.run(&trials).exits(0);
    for file in ["code/train.py", "code/.git/config", "code/target/CACHEDIR.TAG"] {
        scratch.write(file, "");
    }
    for _ in 0..2 {
        pack(&scratch, "--source code")
            .exits(0)
            .says("passes ruleset 1.0.0")
            .says("setup.sh is yours to write");
    }
    assert_eq!(
        scratch.read("out/Acme/results/rig/dlrm/result_4.txt"),
        scratch.read(&format!("{RUNS}/result_4.txt"))
    );
    scratch.run("summarize out").exits(0).says("score: 0.018 s to train");
    let described: Value =
        serde_json::from_str(&scratch.read("out/Acme/systems/rig.json")).unwrap();
    assert_eq!([&described["submitter"], &described["division"]], ["Acme", "closed"]);

    let folder = scratch.path("out/Acme/benchmarks/dlrm/implementations");
    let names = |name| {
        let mut names: Vec<_> = fs::read_dir(folder.join(name))
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        names.sort();
        names
    };
    assert_eq!(names("trainer"), ["IMPLEMENTATION.md", "train.py"]);
    assert_eq!(
        names("rig"),
        [
            "README.md",
            "init_datasets.sh",
            "ledger.jsonl",
            "rig_trainer.json",
            "run_and_time.sh",
            "setup.sh"
        ]
    );
    let script = |name: &str| {
        Ran::from(
            Command::new(folder.join("rig").join(name))
                .env("SEED", "2")
                .current_dir(scratch.path(""))
                .output()
                .unwrap(),
        )
    };
    assert_eq!(unstamped(&script("run_and_time.sh").exits(0).out), scratch.read("it's;2"));
    script("setup.sh").exits(1);

    scratch.write("out/Acme/results/rig/dlrm/result_0.txt", "precious");
    pack(&scratch, "").exits(2).says("result_0.txt exists already");
    assert_eq!(scratch.read("out/Acme/results/rig/dlrm/result_0.txt"), "precious");
    scratch.write(&format!("{RUNS}/result_2.txt"), log(2));
    pack(&scratch, "").exits(2).says("result_2.txt is not the log that the ledger records");
}

#[test]
fn a_package_is_held_to_its_ledger() {
    let scratch = Scratch::new();
    for seed in 0..7 {
        scratch.write(&format!("log-{seed}"), short_log(seed));
    }
    scratch.write("show.sh", format!("{RESTAMP}\nrestamp \"$1\""));
    let trials = format!("trials dlrm --out {RUNS} --runs 7 --seed 0 -- sh show.sh log-{{seed}}");
    scratch.run(&trials).exits(0);
    pack(&scratch, "").exits(0);
    assert!(!scratch.run("check out").exits(0).out.contains("ledger-mismatch"));

    let pick = |runs: [u32; 5]| {
        for (result, run) in runs.into_iter().enumerate() {
            let log = scratch.read(&format!("{RUNS}/attempts/attempt_{run}_run_{run}.log"));
            scratch.write(&format!("out/Acme/results/rig/dlrm/result_{result}.txt"), log);
        }
    };
    pick([0, 1, 2, 3, 6]);
    scratch.run("check out").exits(1).says("error[ledger-mismatch]");
    scratch.run("summarize out").exits(1);
    pick([0, 1, 2, 3, 4]);
    scratch.run("check out").exits(0).says("warning[ledger-mismatch]");
}

#[test]
fn what_cannot_be_submitted_is_refused_and_nothing_is_written() {
    type Edit = fn(u64, String) -> String;
    let irregular: Edit =
        |_, log| record(0, "trainmark_irregularity", "\"the seed was typed\"", "") + &log;
    let cases: [(Edit, &str, &str); 5] = [
        (irregular, "", "the seed was typed"),
        (
            |_, log| log.replace("\"closed\"", "\"open\""),
            "--division closed",
            "of the open division",
        ),
        (|_, log| log.replace("success", "aborted"), "", "5 of 5 runs failed"),
        (|_, log| log, "--implementation ../up", "cannot name a folder"),
        (|_, log| log, "--system-file short.json", "lacks `number_of_nodes`"),
    ];
    for (edit, options, cause) in cases {
        let scratch = package(edit);
        fs::remove_dir_all(scratch.path("Acme/systems")).unwrap();
        scratch.write("short.json", r#"{"status": "onprem"}"#);
        pack(&scratch, options).exits(2).says(cause);
        assert_eq!(fs::read_dir(scratch.path("out")).into_iter().flatten().count(), 0);
    }
    pack(&package(irregular), "--division open").exits(0);

    let unseeded = || package(|_, log| log.replace("\"seed\"", "\"grain\""));
    pack(&unseeded(), "").exits(2).says("there is no `seed`");
    pack(&unseeded(), "--division open").exits(0);
    let bypassed = unseeded();
    bypassed.write("Acme/results/box/package_checker_params", "seed-checker-bypass");
    pack(&bypassed, "").exits(0).says("is in force");
}

#[test]
fn the_script_runs_the_packaged_code_however_the_command_named_it() {
    for (directory, source, command) in [
        (".", "src", &["sh", "src/train.sh"][..]),
        (".", "src", &["./src/train.sh", "--data=data/set"]),
        (".", "lib/src", &["sh", "-c", "cd lib/src && sh train.sh"]),
        (".", "src", &["sh", "ROOT/src/train.sh"]),
        ("work", "src", &["sh", "../src/train.sh"]),
        ("src", "src", &["sh", "train.sh"]),
    ] {
        let scratch = Scratch::new();
        for seed in 0..5 {
            scratch.write(&format!("{source}/{seed}.log"), short_log(seed));
        }
        let train = format!(
            "#!/bin/sh\n{RESTAMP}\n[ -z \"$1\" ] || [ -e \"${{1#*=}}\" ] || exit 9\n\
             restamp \"$(dirname \"$0\")/$SEED.log\"\n"
        );
        let path = format!("{source}/train.sh");
        scratch.write(&path, train);
        fs::set_permissions(scratch.path(&path), PermissionsExt::from_mode(0o755)).unwrap();
        scratch.write("data/set", "");
        scratch.write("work/notes", "");

        let mut trials = scratch.command("trials dlrm --seed 0 --out");
        trials.arg(scratch.path(RUNS)).arg("--").current_dir(scratch.path(directory));
        let root = scratch.path("");
        trials.args(command.iter().map(|word| word.replace("ROOT/", root.to_str().unwrap())));
        Ran::from(trials.output().unwrap()).exits(0);
        pack(&scratch, &format!("--source {source}")).exits(0);

        fs::remove_dir_all(scratch.path(source)).unwrap();
        let script = scratch.path("out/Acme/benchmarks/dlrm/implementations/rig/run_and_time.sh");
        let ran =
            Command::new(script).env("SEED", "2").env("TMPDIR", &root).current_dir("/").output();
        assert_eq!(unstamped(&Ran::from(ran.unwrap()).exits(0).out), short_log(2), "{command:?}");
    }
}
