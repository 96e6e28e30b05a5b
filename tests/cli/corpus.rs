//! Published logs, edited logs and raw captures, against the official tools' recorded answers.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Map, Value};

use crate::support::{Scratch, codes, items, shared};

/// The rounds that the corpus has, such as `1.0`.
fn rounds() -> Vec<String> {
    let mut rounds = Vec::new();
    for entry in std::fs::read_dir(shared("corpus")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let round = name.strip_prefix('v').and_then(|rest| rest.strip_suffix(".tar.xz"));
        rounds.extend(round.map(str::to_owned));
    }
    assert!(!rounds.is_empty(), "the corpus has no round");
    rounds
}

fn answers(path: &str) -> Map<String, Value> {
    let file: Value = serde_json::from_slice(&std::fs::read(shared(path)).unwrap()).unwrap();
    file["entries"].as_object().unwrap().clone()
}

fn unpack(name: &str) -> Scratch {
    let scratch = Scratch::new();
    let mut tar = Command::new("tar");
    tar.arg("-xf").arg(shared(&format!("corpus/{name}.tar.xz"))).arg("-C").arg(scratch.path(""));
    assert!(tar.status().unwrap().success());
    scratch
}

#[track_caller]
fn entry<'a>(list: &'a Value, path: &str) -> &'a Value {
    let found = items(list)
        .iter()
        .find(|entry| entry["path"].as_str().unwrap().ends_with(&format!("/{path}")));
    found.unwrap_or_else(|| panic!("{path} was not looked at"))
}

fn verdict(answer: &Value) -> &'static str {
    if answer["verdict"] == "pass" { "pass" } else { "fail" }
}

#[track_caller]
fn assert_close(found: &Value, expected: &Value, what: &str) {
    match (found.as_f64(), expected.as_f64()) {
        (Some(found), Some(expected)) => {
            assert!((found / expected - 1.0).abs() < 1e-9, "{what}: {found}, not {expected}")
        }
        (found, expected) => assert_eq!(found, expected, "{what}"),
    }
}

fn assert_compliance(logs: &Value, expected: &Map<String, Value>) {
    for (path, answer) in expected {
        let log = entry(logs, path);
        assert_eq!(log["official"], verdict(answer), "{path}: {log:#}");
        assert_eq!(log["official_crashes"], answer["verdict"] == "crash", "{path}: {log:#}");
        assert!(
            log["official"] == "pass" || !codes(log, "error").is_empty(),
            "{path} fails with no error"
        );
    }
}

/// The answer with DLRM's run count restored, and with `train_samples` where BERT logs need it.
fn rcp_answer<'a>(answers: &'a Value, set: &Value) -> &'a Value {
    let always_one = answers["default"]["convergence"]
        .as_array()
        .is_some_and(|all| all.iter().all(|v| v == 1 || v == 1e9));
    let needs_flag = set["benchmark"] == "bert" && always_one;
    answers
        .get(if needs_flag { "bert_train_samples" } else { "dlrm_restored" })
        .unwrap_or(&answers["default"])
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn every_official_verdict_matches() {
    for round in &rounds() {
        let expected = |name| answers(&format!("corpus/expected/v{round}/{name}.json"));
        let scratch = unpack(&format!("v{round}"));
        let found = scratch.run(&format!("check v{round} --json")).json();
        assert_compliance(&found["logs"], &expected("compliance"));
        for (path, answer) in &expected("systems") {
            assert_eq!(entry(&found["systems"], path)["official"], verdict(answer), "{path}");
        }
        let (rcps, unpruned) =
            (expected("rcp"), scratch.run(&format!("check v{round} --full-rcps --json")).json());
        for (path, answers) in &rcps {
            let set = entry(&found["sets"], path);
            assert_eq!(set["rcp"].is_null(), answers["applies"] == false, "{path}");
            let mut comparisons = vec![(&set["rcp"], rcp_answer(answers, set))];
            if !codes(set, "note").contains(&"rcp-needs-flag") {
                comparisons.extend(
                    answers
                        .get("full_rcps")
                        .map(|answer| (&entry(&unpruned["sets"], path)["rcp"], answer)),
                );
            }
            for (rcp, answer) in comparisons.into_iter().filter(|(rcp, _)| !rcp.is_null()) {
                assert_eq!(rcp["verdict"], verdict(answer), "{path}: {rcp:#}");
                for field in ["min_mean", "norm_factor", "submission_mean"]
                    .into_iter()
                    .filter(|field| answer[field].is_number())
                {
                    assert_close(&rcp[field], &answer[field], &format!("{path}: {field}"));
                }
            }
        }
        for (organisation, answer) in &expected("packages") {
            let folder_passes = |(path, folder): (&String, &Value)| {
                let set = entry(&found["sets"], path);
                let tolerated = if set["benchmark"] == "unet3d" { 4 } else { 1 };
                folder["files"] == folder["expected_files"]
                    && folder["noncompliant"].as_u64().unwrap() <= tolerated
                    && (folder["division"] != "closed" || folder["seeds"] == "pass")
                    && (rcps[path]["applies"] == false
                        || rcp_answer(&rcps[path], set)["verdict"] == "pass")
            };
            let systems_pass = expected("systems").iter().all(|(path, a)| {
                !path.starts_with(&format!("{organisation}/")) || a["verdict"] == "pass"
            });
            let passes =
                systems_pass && answer["dirs"].as_object().unwrap().iter().all(folder_passes);
            assert_eq!(
                entry(&found["packages"], organisation)["official"] == "pass",
                passes,
                "v{round} {organisation}"
            );
        }
        // Last, as the official subcommand writes into the tree.
        for (organisation, answer) in &expected("packages") {
            let ran =
                scratch.run(&format!("package_checker v{round}/{organisation} training {round}.0"));
            let answer = answer.get("dlrm_restored").unwrap_or(&answer["default"]);
            assert_eq!(ran.status == 0, answer["verdict"] == "pass", "v{round} {organisation}");
        }
    }
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn every_score_matches() {
    for round in &rounds() {
        let scratch = unpack(&format!("v{round}"));
        let [first, second] =
            [(); 2].map(|()| scratch.run(&format!("summarize v{round} --json")).json());
        assert_eq!(first, second);
        for (path, answer) in &answers(&format!("corpus/expected/v{round}/scores.json")) {
            let set = entry(&first["sets"], path);
            assert_close(&set["official_minutes"], &answer["minutes"], path);
            assert_close(&set["minutes"], &answer["minutes"], path);
            assert_close(&set["joules"], &answer["energy"], path);
            for (name, minutes) in answer["run_minutes"].as_object().unwrap() {
                assert_close(
                    &entry(&set["runs"], name)["minutes"],
                    minutes,
                    &format!("{path}/{name}"),
                );
            }
        }
    }
}

/// Each of these was read by eye, and is a true fault. A new one has to be, too.
#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn the_audit_faults_no_published_log_that_passes_officially() {
    let mut faults = BTreeSet::new();
    for round in &rounds() {
        let found = unpack(&format!("v{round}")).run(&format!("check v{round} --json")).json();
        for subject in items(&found["logs"])
            .iter()
            .chain(items(&found["sets"]))
            .filter(|subject| subject["official"] == "pass")
        {
            faults.extend(
                codes(subject, "error")
                    .into_iter()
                    .map(|code| format!("{}: {code}", subject["path"])),
            );
        }
    }
    assert_eq!(faults, BTreeSet::new());
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn whole_rounds_keep_their_scores_and_their_repeats_are_notes() {
    let scratch = unpack("large-rounds");
    let checked = scratch.run("check . --json").json();
    let mut shared_logs = 0;
    let mut faulted = Vec::new();
    for set in items(&checked["sets"]) {
        if set["official"] == "pass" && set["verdict"] == "fail" {
            assert!(codes(set, "error").iter().all(|&code| code == "settings-differ"), "{set:#}");
            faulted.push(set["path"].as_str().unwrap());
        }
        assert!(!codes(set, "warning").contains(&"logs-shared"), "{set:#}");
        shared_logs += codes(set, "note").iter().filter(|&&code| code == "logs-shared").count();
    }
    assert_eq!(shared_logs, 14);
    // The runs of each of these were made with different learning rates or warm-ups.
    let in_google = |chips| {
        format!("./v4.1/Google/results/cloud-tpu-v5p-{chips}-maxdiffusion/stable_diffusion")
    };
    assert_eq!(faulted, [in_google(128), in_google(2048)]);
    for set in items(&scratch.run("summarize . --json").json()["sets"]) {
        assert_close(&set["minutes"], &set["official_minutes"], &set["path"].to_string());
    }
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn edited_logs_get_the_official_verdict_and_the_audit() {
    let (scratch, expected) = (Scratch::new(), answers("corpus/mutants/expected.json"));
    let mut command = scratch.command("check --ruleset 1.0 --json");
    command.args(expected.keys().map(|path| shared("corpus/mutants").join(path)));
    let found = crate::support::Ran::from(command.output().unwrap()).json();
    assert_compliance(&found["logs"], &expected);
    for (path, answer) in &expected {
        let strict = scratch
            .command("compliance_checker --ruleset 1.0.0 --werror")
            .arg(shared("corpus/mutants").join(path))
            .output();
        assert_eq!(strict.unwrap().status.success(), answer["verdict_werror"] == "pass", "{path}");
        let log = entry(&found["logs"], path);
        let audited = match answer["mutation"].as_str().unwrap() {
            "aborted" => "run-aborted",
            "stop_before_start_time" => "time-impossible",
            "target_after_stop" => "stopped-early",
            _ => continue,
        };
        assert!(
            [codes(log, "error"), codes(log, "warning")].concat().contains(&audited),
            "{path}: {log:#}"
        );
    }
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn raw_captures_read_like_clean_ones() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(shared("captures"), scratch.path("in")).unwrap();
    let minutes = |name: &str| {
        scratch.run(&format!("summarize {name} --ruleset 1.0 --json")).json()["sets"][0]["runs"][0]
            ["minutes"]
            .clone()
    };
    let base = minutes("in/00_base.txt");
    assert!(base.is_number());
    // The official verdict, the one error if any, a warning that must be there, and whether the run keeps its time.
    let table = [
        (&[0, 1, 2, 4, 5, 27][..], "pass", None, None, true),
        (&[3, 7], "fail", Some("capture-wrapped"), None, true),
        (&[6, 10], "fail", Some("capture-trailing"), None, true),
        (&[8], "pass", None, Some("capture-joined"), true),
        (&[9], "fail", Some("capture-joined"), None, true),
        (&[11], "fail", Some("truncated"), None, false),
        (&[12], "pass", None, Some("quality-not-finite"), true),
        (&[13, 28], "pass", Some("setting-invalid"), None, false),
        (&[14], "fail", Some("several-runs"), None, false),
        (&[15], "fail", Some("no-records"), None, false),
        (&[16], "fail", Some("malformed-record"), None, false),
        (&[17, 18], "fail", Some("quality-not-a-number"), None, false),
        (&[19], "pass", Some("run-aborted"), None, false),
        (&[20], "pass", Some("time-impossible"), None, false),
        (&[21], "pass", None, Some("stopped-early"), false),
        (&[22], "pass", None, Some("cache-not-cleared"), true),
        (&[23, 25], "fail", Some("metadata-missing"), None, false),
        (&[24], "fail", Some("target-missed"), None, false),
        (&[26], "fail", Some("unknown-benchmark"), None, false),
        (&[29], "pass", Some("time-ambiguous"), None, false),
    ];
    let names: Vec<_> = std::fs::read_dir(shared("captures"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap())
        .collect();
    for (numbers, official, error, warning, same_time) in table {
        for number in numbers {
            let name = format!(
                "in/{}",
                names.iter().find(|name| name.starts_with(&format!("{number:02}_"))).unwrap()
            );
            let found = scratch
                .run(&format!("check {name} --ruleset 1.0 --json"))
                .exits(error.is_some().into())
                .json();
            let log = &found["logs"][0];
            assert_eq!(
                (&log["official"], codes(log, "error")),
                (&official.into(), Vec::from_iter(error)),
                "{name}"
            );
            assert!(
                warning.is_none_or(|code| codes(log, "warning").contains(&code)),
                "{name}: {log:#}"
            );
            assert_eq!(minutes(&name) == base, same_time, "{name}");
            if same_time {
                scratch.run(&format!("clean {name} --out {number}.txt")).exits(0);
                scratch.run(&format!("compliance_checker --ruleset 1.0.0 {number}.txt")).exits(0);
            }
        }
    }
    scratch.run("check in/25_twenty_faults.txt").says("20 records, the first at line 150");
    scratch.run("check in/23_no_status.txt").says("23_no_status.txt:196");
    scratch.run("check in/26_benchmark_case.txt").says("did you mean `bert`?");
    scratch.run("clean in/14_two_trials.txt --out two").exits(0);
    scratch.run("check two/result_0.txt two/result_1.txt").exits(0);
}
