//! Folders, packages, scores, and the official subcommands.

use std::os::unix::fs::symlink;

use serde_json::json;

use crate::samples::{RUNS, package, record};
use crate::support::{Scratch, codes, items};

fn edit_description(scratch: &Scratch, old: &str, new: &str) {
    scratch.write(
        "Acme/systems/box.json",
        scratch.read("Acme/systems/box.json").replacen(old, new, 1),
    );
}

#[test]
fn a_good_package_passes_and_scores_without_being_written_to() {
    let scratch = package(|_, log| log);
    let found = scratch.run("check . --json").exits(0).json();
    assert_eq!(
        (&found["packages"][0]["official"], &found["sets"][0]["rcp"]["verdict"]),
        (&json!("pass"), &json!("pass"))
    );
    let set = &scratch.run("summarize Acme --json").exits(0).json()["sets"][0];
    assert_eq!(
        [&set["minutes"], &set["official_minutes"], &set["provisional"]],
        [&json!(3.0), &json!(3.0), &json!(false)]
    );
    scratch
        .run("summarize Acme --csv t.csv --xlsx t.xlsx")
        .exits(0)
        .says("dropped: fastest")
        .says("score: 3.000 min");
    assert!(scratch.read("t.csv").contains("closed,onprem,Acme,'=box,2,2,4,2,4,2,2;2,,,3.0,"));
    assert_eq!(std::fs::read_dir(scratch.path(RUNS)).unwrap().count(), 5);
    scratch
        .run(&format!("summarize Acme --csv {RUNS}/result_0.txt"))
        .exits(2)
        .says("one of the inputs");
}

#[test]
fn the_audit_refuses_sets_that_the_official_tools_accept() {
    type Edit = fn(u64, String) -> String;
    let cases: [(Edit, &str); 4] = [
        (|run, log| if run < 2 { log.replace("24.0", "12.0") } else { log }, "settings-differ"),
        (
            |run, log| {
                log.replace(
                    &record(0, "seed", &run.to_string(), ""),
                    &record(0, "seed", "7", &run.to_string()),
                )
            },
            "seed-reused",
        ),
        (
            |run, log| if run < 2 { log.replace("\"box\"", "null") } else { log },
            "too-many-failures",
        ),
        (|_, log| log, "division-mismatch"),
    ];
    for (edit, code) in cases {
        let scratch = package(edit);
        if code == "division-mismatch" {
            edit_description(&scratch, "closed", "close");
        }
        let found = scratch.run("check Acme --json").exits(1).json();
        assert_eq!(found["packages"][0]["official"], "pass", "{code}");
        assert!(codes(&found["sets"][0], "error").contains(&code), "{found:#}");
    }
}

#[test]
fn one_aborted_run_is_tolerated_and_two_void_the_score() {
    for (aborted, status, minutes) in [(1, 0, json!(4.0)), (2, 1, json!(null))] {
        let scratch =
            package(|run, log| if run < aborted { log.replace("success", "aborted") } else { log });
        scratch.run(&format!("check {RUNS}")).exits(status);
        let set = &scratch.run("summarize Acme --json").exits(status).json()["sets"][0];
        assert_eq!(
            [&set["minutes"], &set["official_minutes"], &set["runs"][0]["minutes"]],
            [&minutes, &json!(3.0), &json!(null)]
        );
    }
}

#[test]
fn too_few_runs_are_provisional_and_misplaced_ones_have_no_score() {
    let scratch = package(|_, log| log);
    std::fs::remove_file(scratch.path(&format!("{RUNS}/result_4.txt"))).unwrap();
    scratch.run("check Acme").exits(1).says("dlrm needs 5 runs, found 4");
    scratch.run("summarize Acme").exits(0).says("score: 2.500 min").says("provisional");
    std::fs::rename(scratch.path(RUNS), scratch.path("Acme/results/box/ssd")).unwrap();
    scratch
        .run("summarize Acme --ruleset 1.0")
        .exits(1)
        .says("is a dlrm log, in a folder of ssd runs");
    std::fs::rename(scratch.path("Acme/results/box/ssd"), scratch.path("Acme/results/box/dlrn"))
        .unwrap();
    scratch.run("check Acme").exits(1).says("did you mean `dlrm`?").says("(official: pass)");
}

#[test]
fn the_rcp_verdict_explains_itself() {
    let scratch = package(|_, log| log.replace("1.85", "1.45").replace("1.9}", "1.5}"));
    scratch
        .run("check Acme")
        .exits(1)
        .says("needed 0.500 epochs")
        .says("must need at least 0.877")
        .says("points in use: 32768");
    scratch.run("check Acme --rcp-bypass").exits(0);
    scratch
        .run(&format!("rcp_checker {RUNS} --rcp_version 1.0.0"))
        .exits(1)
        .says("RCP test FAILED");
    scratch.write(
        "own.json",
        r#"{"a": {"Benchmark": "dlrm", "BS": 55296, "Epochs to converge": [1.4, 1.5, 1.5, 1.6]}}"#,
    );
    scratch.run(&format!("rcp_checker {RUNS} --rcp-version=1.0.0 --custom_rcps own.json")).exits(0);
    scratch.run("rcp show bert --batch 1024").exits(0).says("interpolated between").says("pruned");
    scratch.run("rcp show bert --batch 99999").exits(1).says("No RCP covers");
}

#[test]
fn descriptions_as_people_save_them_are_read_with_the_official_verdict() {
    for (old, new) in
        [("{", "\u{feff}{"), ("\"accelerators_per_node\": \"2\"", "\"accelerators_per_node\": 2")]
    {
        let scratch = package(|_, log| log);
        edit_description(&scratch, old, new);
        scratch.run("check Acme").exits(1).says("the official checker crashes");
        scratch.run("system_desc_checker Acme/systems/box.json training 1.0.0").exits(1);
        scratch.run("summarize Acme --csv t.csv").exits(0);
        assert!(scratch.read("t.csv").contains("Acme,'=box,2,2,4,2,4,"));
    }
}

#[test]
fn a_hostile_tree_neither_hangs_nor_stops_the_rest() {
    let scratch = package(|_, log| log);
    scratch.write("other/result_0.txt", [0xff_u8, 0, 0x1f, 0x8b].repeat(999));
    scratch.write("other/result_1.txt", [0x1f, 0x8b, 8, 0, 0]);
    symlink("result_2.txt", scratch.path("other/result_2.txt")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(scratch.path("other/result_3.txt"))
            .status()
            .unwrap()
            .success()
    );
    symlink("..", scratch.path("other/up")).unwrap();
    symlink(".", scratch.path("loop")).unwrap();
    let found = scratch.run("check . --json").exits(1).json();
    assert_eq!(
        (items(&found["logs"]).len(), &found["packages"][0]["verdict"]),
        (9, &json!("pass"))
    );
}

#[test]
fn the_official_subcommands_write_the_official_files() {
    let scratch = package(|_, log| log.replace("1.9}", "1.89}"));
    scratch.run(&format!("compliance_checker --ruleset 1.0.0 {RUNS}/result_0.txt")).exits(0);
    scratch.run(&format!("compliance_checker {RUNS}/result_0.txt")).exits(1);
    let transcript = scratch.read("compliance_checker.log");
    assert!(transcript.starts_with("INFO - SUCCESS\n") && transcript.ends_with("ERROR - FAILED\n"));
    scratch
        .run("result_summarizer ./{*} training 1.0.0 -csv t.csv --generate_private_ids")
        .exits(0);
    assert!(
        scratch.read("t_detailed.json").contains(r#""dlrm:RCP": "Pass""#)
            && scratch.read("t.json").contains(r#""dlrm": 3.0"#)
    );
    assert!(scratch.read("Acme/results/box/privateid.json").contains("private_id"));
    assert!(
        scratch.read(&format!("{RUNS}/scaling.json")).starts_with(r#"{"scaling_factor": 1.00"#)
    );

    scratch.write(&format!("{RUNS}/scaling.json"), r#"{"scaling_factor": 2}"#);
    scratch
        .run("package_checker Acme training 1.0.0 --rcp_bypass --seed-checker-bypass")
        .exits(0)
        .says("scaled by 2");
    scratch.run("summarize Acme").says("score: 6.000 min");
    scratch.run("repo_checker Acme training 2.0.0").exits(0);
    scratch.write("Acme/read me", "");
    scratch.run("repo_checker Acme training 2.0.0").exits(1).says("the name has a space");
}
