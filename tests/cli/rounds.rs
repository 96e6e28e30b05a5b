//! Many sets at once: `check` and `summarize` at a glance, the formats for CI, and `rank`.

use serde_json::{Value, json};

use crate::samples::{RUNS, log_lasting, package};
use crate::support::{Scratch, items};

/// One system's DLRM set, whose runs take `minutes` on average.
#[derive(Clone, Copy)]
struct Entry {
    round: &'static str,
    org: &'static str,
    system: &'static str,
    accelerator: &'static str,
    nodes: u32,
    minutes: u64,
}

const BOX: Entry = Entry {
    round: "v1.0",
    org: "Acme",
    system: "box",
    accelerator: "Chip A",
    nodes: 1,
    minutes: 8,
};
const RACK: Entry = Entry { system: "rack", nodes: 4, minutes: 4, ..BOX };
const RIVAL: Entry = Entry { org: "Rival", accelerator: "Chip B", minutes: 6, ..BOX };

impl Entry {
    fn folder(self) -> String {
        format!("{}/{}/results/{}/dlrm", self.round, self.org, self.system)
    }

    fn write_edited(self, scratch: &Scratch, edit: impl Fn(u64, String) -> String) {
        for run in 0..5 {
            let log = log_lasting(run, 60_000 * self.minutes + 1000 * run - 2000);
            let log = log.replace("\"Acme\"", &json!(self.org).to_string());
            scratch.write(&format!("{}/result_{run}.txt", self.folder()), edit(run, log));
        }
        let template = package(|_, log| log).read("Acme/systems/box.json");
        let mut description: Value = serde_json::from_str(&template).unwrap();
        description["submitter"] = self.org.into();
        description["system_name"] = self.system.into();
        description["accelerator_model_name"] = self.accelerator.into();
        description["number_of_nodes"] = self.nodes.to_string().into();
        description["accelerators_per_node"] = "8".into();
        let file = format!("{}/{}/systems/{}.json", self.round, self.org, self.system);
        scratch.write(&file, description.to_string());
    }

    fn write(self, scratch: &Scratch) {
        self.write_edited(scratch, |_, log| log);
    }
}

fn round() -> Scratch {
    let scratch = Scratch::new();
    for entry in [BOX, RACK, RIVAL] {
        entry.write(&scratch);
    }
    scratch
}

fn missing_the_target_twice(run: u64, log: String) -> String {
    if run < 2 { log.replace("0.803", "0.801") } else { log }
}

fn with_placeholder(_: u64, log: String) -> String {
    log.replace("\"box\"", "\"SUBMISSION_PLATFORM_PLACEHOLDER\"")
}

/// The given fields of each row of `rank`.
fn ranked(scratch: &Scratch, arguments: &str, fields: &[&str]) -> Value {
    let output = scratch.run(&format!("rank {arguments} --json")).json();
    let pick = |row: &Value| Value::from_iter(fields.iter().map(|&field| row[field].clone()));
    items(&output["rows"]).iter().map(pick).collect()
}

#[test]
fn a_check_of_many_sets_shows_failures_first_and_counts_the_rest() {
    let scratch = round();
    BOX.write_edited(&scratch, with_placeholder);
    RIVAL.write_edited(&scratch, missing_the_target_twice);
    let out = scratch.run("check v1.0").exits(1).out;
    let lines: Vec<_> = out.lines().collect();
    assert_eq!(lines[0], format!("FAIL {}", RIVAL.folder()));
    assert!(lines[1].starts_with("  error[too-many-failures]: 2 of 5 runs failed"), "{out}");
    assert!(lines[2].starts_with("  error[target-missed]: result_0.txt:"), "{out}");
    assert_eq!(out.matches("placeholder").count(), 2, "{out}");
    assert_eq!(lines.last(), Some(&"FAIL: failures in 1 of 3 sets (ruleset 1.0.0)"));
    scratch.run("check v1.0 --verbose").exits(1).says(":::MLLOG").says("PASS v1.0/Acme: package");
}

#[test]
fn a_run_that_the_rules_tolerate_is_no_failure_in_any_format() {
    let scratch = round();
    BOX.write_edited(&scratch, |run, log| missing_the_target_twice(run + 1, log));
    scratch
        .run("check v1.0")
        .exits(0)
        .says("tolerated  target-missed")
        .says("PASS: no failure in 3 sets");
    assert!(!scratch.run("check v1.0 --format github").exits(0).out.contains("::error"));
    scratch.run("check v1.0 --format junit").exits(0).says("failures=\"0\"");
    scratch.run("check v1.0 --format markdown").exits(0).says("**PASS");
}

#[test]
fn what_cannot_be_read_is_a_failure_in_every_format() {
    let scratch = round();
    scratch.run("check v1.0 absent").exits(2).says("FAIL: no failure in 3 sets; 1 unreadable path");
    scratch
        .run("check v1.0 absent --format github")
        .exits(2)
        .says("::error file=absent::cannot read");
    scratch.run("check v1.0 absent --format junit").exits(2).says("errors=\"1\"");
    scratch.run("check v1.0 absent --format markdown").exits(2).says("**FAIL");
    scratch.run("rank v1.0 absent").exits(2).says("cannot read absent");
}

#[test]
fn a_faulty_package_of_sound_sets_fails_at_a_glance() {
    let scratch = round();
    let description = scratch.read("v1.0/Acme/systems/box.json");
    scratch.write("v1.0/Acme/systems/box.json", description.replace("cooling", "chilling"));
    let ran = scratch.run("check v1.0").exits(1).says("FAIL v1.0/Acme\n  error[system-invalid]");
    ran.says("faults in the layout or descriptions of 1 of 2 packages");
}

#[test]
fn ignore_spares_a_warning_from_werror_but_never_an_error() {
    let scratch = round();
    BOX.write_edited(&scratch, with_placeholder);
    scratch.run("check v1.0 --werror").exits(1).says("error[placeholder]");
    let ran = scratch.run("check v1.0 --werror --ignore placeholder").exits(0);
    assert!(!ran.out.contains("placeholder"));

    RIVAL.write_edited(&scratch, missing_the_target_twice);
    let ran = scratch.run("check v1.0 --ignore too-many-failures,target-missed").exits(1);
    ran.says("are errors, which --ignore leaves").says("error[target-missed]");
    scratch.run("check v1.0 --ignore placehodler").exits(2).says("did you mean `placeholder`?");
}

#[test]
fn ignoring_a_repeated_key_lifts_the_official_werror_too() {
    let repeat_seed = |_, log: String| {
        let clear = log.lines().find(|line| line.contains("submission_status")).unwrap();
        format!("{clear}\n{log}")
    };
    let scratch = package(repeat_seed);
    let log = format!("{RUNS}/result_0.txt --ruleset 1.0 --werror");
    scratch.run(&format!("check {log}")).exits(1).says("key-repeated");
    scratch.run(&format!("check {log} --ignore key-repeated")).exits(0);
}

#[test]
fn names_stay_text_in_markdown_and_annotations() {
    let scratch = round();
    let hostile = Entry { system: "a`b,c:d%\n::error::x", ..BOX };
    hostile.write_edited(&scratch, missing_the_target_twice);
    let markdown = scratch.run("check v1.0 --format markdown").exits(1);
    markdown.says("- `` v1.0/Acme/results/a`b,c:d%\\n::error::x/dlrm ``\n");
    let github = scratch.run("check v1.0 --format github").exits(1);
    assert!(github.out.lines().all(|line| !line.starts_with("::error::")));
    github.says("::error file=v1.0/Acme/results/a`b%2Cc%3Ad%25\\n%3A%3Aerror%3A%3Ax/dlrm/result_0.txt,line=");
}

#[test]
fn summarize_gives_one_line_to_each_set_and_names_its_system_in_json() {
    let scratch = round();
    let out = scratch.run("summarize v1.0").exits(0).out;
    let words: Vec<Vec<_>> = out.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(words.len(), 1 + 3 + 1, "{out}");
    assert_eq!(words[2].join(" "), format!("PASS dlrm 4.000 min 32 × Chip A {}", RACK.folder()));
    scratch.run("summarize v1.0 --verbose").says("result_4.txt").says("convergence check passed");

    for command in ["check", "summarize"] {
        let set = &scratch.run(&format!("{command} v1.0 --json")).json()["sets"][1];
        let fields = ["org", "system", "accelerator", "accelerators", "batch_size", "verdict"];
        let found = Value::from_iter(fields.map(|field| set[field].clone()));
        assert_eq!(found, json!(["Acme", "rack", "Chip A", 32, 55296, "pass"]));
    }
}

#[test]
fn a_summary_counts_work_from_zero_and_names_the_metric() {
    let scratch = round();
    let ran = scratch.run(&format!("summarize {}", BOX.folder())).exits(0);
    let ran = ran.says("target: AUC of at least 0.8025 (higher is better)");
    // 0.9 epochs of 4,195,252,224 samples in 480 s.
    let row = ran.out.lines().find(|line| line.contains("result_2")).unwrap();
    let cells: Vec<_> = row.split_whitespace().collect();
    assert_eq!(cells, ["result_2.txt", "8.000", "0.8030", "0.900", "7,870,000"]);
    ran.says("the runs needed 0.900 epochs on average");
}

#[test]
fn rank_orders_by_time_and_relates_each_system_to_its_smallest() {
    let scratch = round();
    let fields = ["system", "org", "rank", "minutes", "accelerator_minutes", "scaling_efficiency"];
    assert_eq!(
        ranked(&scratch, "v1.0", &fields),
        json!([
            ["rack", "Acme", 1, 4.0, 128.0, 0.5],
            ["box", "Rival", 2, 6.0, 48.0, null],
            ["box", "Acme", 3, 8.0, 64.0, null],
        ])
    );
    let fields = ["org", "rank", "overall_rank"];
    let of_eight = json!([["Rival", 1, 2], ["Acme", 2, 3]]);
    assert_eq!(ranked(&scratch, "v1.0 --benchmark dlrm --accelerators 8", &fields), of_eight);
    assert_eq!(ranked(&scratch, "v1.0 --accelerator chip-b", &fields), json!([["Rival", 1, 2]]));
    assert_eq!(
        ranked(&scratch, "v1.0 --org ACME --system rack", &["scaling_baseline"]),
        json!([[8]])
    );
    scratch.run("rank v1.0 --accelerator hip").exits(1);
    scratch.run("rank v1.0 --org nobody").exits(1).says("no result matches");
    scratch.run("rank v1.0 --benchmark dlmr").exits(2).says("did you mean `dlrm`?");
}

#[test]
fn a_set_that_fails_or_is_of_another_kind_has_no_rank_among_the_others() {
    let scratch = round();
    RACK.write_edited(&scratch, |run, log| {
        log.replace("\"value\": 24.0", &format!("\"value\": 2{run}.0"))
    });
    let open = Entry { system: "open", minutes: 1, ..RIVAL };
    open.write_edited(&scratch, |_, log| log.replace("\"closed\"", "\"open\""));
    let description = scratch.read("v1.0/Rival/systems/open.json").replace("closed", "open");
    scratch.write("v1.0/Rival/systems/open.json", description);
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests");
    let others = format!("{tests}/released/0.1.0/campaign-finished {tests}/logs/pruned-results");
    assert_eq!(
        ranked(&scratch, &format!("v1.0 {others}"), &["division", "rank", "unranked"]),
        json!([
            ["closed", 1, null],
            ["closed", 2, null],
            ["closed", null, "fails `check` [settings-differ]"],
            ["open", 1, null],
            ["open", null, "the time of many models at once"],
            ["open", null, "not an MLPerf result"],
        ])
    );
    let mini = format!("rank v1.0 --mine {tests}/released/0.1.0/campaign-finished");
    scratch.run(&mini).exits(1).says("not ranked, not an MLPerf result");
}

#[test]
fn my_runs_are_placed_without_moving_the_others() {
    let scratch = round();
    for run in 0..3 {
        scratch.write(&format!("mine/result_{run}.txt"), log_lasting(run, 300_000 + run));
    }
    assert_eq!(
        ranked(&scratch, "v1.0 --mine mine", &["rank", "mine", "note"]),
        json!([
            [1, false, ""],
            [2, true, "yours, unverified; provisional"],
            [2, false, ""],
            [3, false, ""]
        ])
    );
    scratch.run("rank v1.0 --mine mine").exits(0).says("would be number 2 of 4, unverified");
    scratch.run("rank v1.0 --mine mine --org rival").exits(0).says("number 1 of 2");
    scratch.run("rank v1.0 --mine mine --org nobody").exits(1).says("no other result");
    scratch.run("rank v1.0 --mine mine/result_0.txt").exits(1).says("the rules ask for 5 runs");
    scratch.run("rank v1.0 --mine mine --benchmark bert").exits(2).says("no runs to place");
}

#[test]
fn rounds_stand_side_by_side_and_carried_over_runs_count_once() {
    let scratch = round();
    Entry { round: "v0.7", ..RACK }.write(&scratch);
    Entry { round: "v0.7", minutes: 10, ..BOX }.write(&scratch);
    assert_eq!(
        ranked(&scratch, "v0.7 v1.0", &["rank", "round", "carried_over_from"]),
        json!([
            [1, "v0.7", null],
            [1, "v1.0", "v0.7"],
            [2, "v1.0", null],
            [3, "v1.0", null],
            [4, "v0.7", null],
        ])
    );
    let ran = scratch.run("rank v1.0 v0.7 --org acme").exits(0);
    ran.says("10.00 min in v0.7  ->  8.000 min in v1.0  20% less time")
        .says("carried over: the same runs");
}

#[test]
fn rank_writes_csv_and_a_page_without_a_local_path_or_a_formula() {
    let scratch = round();
    Entry { system: "=twin", ..BOX }.write(&scratch);
    let folder = scratch.path("v1.0").display().to_string();
    scratch.run(&format!("rank {folder} --csv rows.csv --html rank.html")).exits(0);
    let csv = scratch.read("rows.csv");
    assert!(
        csv.starts_with(
            "path,round,benchmark,division,org,system,accelerator,accelerators,minutes,"
        )
    );
    assert!(csv.lines().count() == 5 && csv.contains(",'=twin,"), "{csv}");

    scratch.run(&format!("summarize {folder} --html summary.html")).exits(0);
    let [a, b] = [RACK, BOX].map(|entry| scratch.path(&entry.folder()).display().to_string());
    scratch.run(&format!("compare {a} {b} --html compare.html")).exits(0);
    let private = scratch.path("").file_name().unwrap().to_string_lossy().into_owned();
    for page in ["rank.html", "summary.html", "compare.html"] {
        let page = scratch.read(page);
        assert!(page.contains("Acme/results/box/dlrm") && !page.contains(&private));
    }
    assert!(scratch.read("summary.html").contains("also in Acme/results/"));
    for command in [format!("rank {folder}"), format!("compare {a} {b}")] {
        scratch
            .run(&format!("{command} --html {a}/result_0.txt"))
            .exits(2)
            .says("one of the inputs");
    }
}

#[test]
fn colour_needs_a_terminal_or_to_be_forced_and_never_reaches_a_format() {
    let scratch = round();
    let with = |variables: &str, arguments: &str| {
        let clear = "unset NO_COLOR CLICOLOR CLICOLOR_FORCE";
        scratch.shell(&format!("{clear}; {variables} trainmark {arguments}")).out
    };
    assert!(with("CLICOLOR_FORCE=1", "check v1.0").contains("\u{1b}[32mPASS\u{1b}[0m"));
    assert!(!with("", "check v1.0").contains('\u{1b}'));
    assert!(!with("NO_COLOR=1 CLICOLOR_FORCE=1", "check v1.0").contains('\u{1b}'));
    for format in ["--json", "--format markdown", "--format junit", "--format github"] {
        assert!(!with("CLICOLOR_FORCE=1", &format!("check v1.0 {format}")).contains('\u{1b}'));
    }
}

#[test]
fn explain_knows_terms_and_benchmarks() {
    let scratch = Scratch::new();
    scratch.run("explain rcp").exits(0).says("reference convergence point");
    scratch.run("explain Olympic mean").exits(0).says("without the fastest and the slowest");
    scratch.run("explain division").exits(0).says("The open division allows any model");
    scratch.run("explain ssd").exits(0).says("ssd in v2.0, v2.1").says("RetinaNet");
    scratch.run("explain").exits(0).says("time to train\n").says("\nRCP\n");
    scratch.run("explain divison").exits(2).says("did you mean `division`?");
}

#[test]
fn records_gives_each_record_as_json_and_names_a_malformed_one() {
    let scratch = Scratch::new();
    let log = log_lasting(7, 1000);
    scratch.write("log.txt", format!("noise\r\n{log}"));
    let out = scratch.run("records log.txt").exits(0).out;
    let seed: Value = serde_json::from_str(out.lines().nth(7).unwrap()).unwrap();
    assert_eq!(
        [&seed["line"], &seed["key"], &seed["value"]],
        [&json!(9), &json!("seed"), &json!(7)]
    );
    scratch.write("cut.txt", &log[..log.len() - 20]);
    let ran = scratch.run("records cut.txt").exits(1).says("cut.txt:25: ");
    assert_eq!(ran.out.lines().count(), 24);
    scratch.write("empty.txt", "");
    scratch.run("records empty.txt").exits(2).says("no MLLOG record");
}

#[test]
fn a_rank_is_by_the_time_that_the_rules_would_publish() {
    let scratch = round();
    let unscaled = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/logs/rcp-factor-unapplied");
    let minutes = &ranked(&scratch, &format!("{unscaled} --ruleset 5.0"), &["minutes"])[0][0];
    assert_eq!(format!("{:.3}", minutes.as_f64().unwrap()), "10.347");

    scratch.write(&format!("{}/scaling.json", BOX.folder()), r#"{"scaling_factor": 0.1}"#);
    assert_eq!(ranked(&scratch, "v1.0", &["minutes", "rank"])[2], json!([0.8, null]));
}

#[test]
fn a_count_of_nodes_that_cannot_be_true_gives_no_accelerators() {
    let scratch = round();
    let file = "v1.0/Rival/systems/box.json";
    let description = scratch.read(file);
    for nodes in ["\"0\"", "1.5", "\"two\"", "-2"] {
        let edited = format!("\"number_of_nodes\":{nodes}");
        scratch.write(file, description.replace("\"number_of_nodes\":\"1\"", &edited));
        assert_eq!(ranked(&scratch, "v1.0/Rival", &["accelerators"]), json!([[null]]), "{nodes}");
    }
}
