//! `ab`, and `compare` with a limit or on probes. The commands print times, and take none.

use serde_json::{Value, json};

use crate::samples::{log_lasting, record};
use crate::support::{Ran, Scratch, items};

/// A trainer that needs as many samples as its seed says, and logs its argument as the time of each.
const TRAINER: &str = r#"samples=$((100 + SEED % 900))
echo "$1 $SEED" >> order
say() { echo ":::MLLOG {\"time_ms\": $1, \"key\": \"$2\", \"value\": 1, \"metadata\": {$3}}"; }
say 0 run_start
say $((samples * $1)) eval_accuracy "\"${2:-samples_count}\": $samples"
say $((samples * $1)) run_stop '"status": "success"'"#;

fn ab(scratch: &Scratch, a: &str, b: &str, options: &str) -> Ran {
    scratch.write("train.sh", TRAINER);
    Ran::from(
        scratch.command(&format!("ab {options}")).args(["--a", a, "--b", b]).output().unwrap(),
    )
}

#[test]
fn the_gate_passes_within_its_limit_and_fails_beyond_it() {
    for (millis, status, verdict) in
        [(100, 0, "pass"), (104, 0, "pass"), (50, 0, "pass"), (115, 1, "slower")]
    {
        let a = format!("sh train.sh {millis}");
        let found = ab(&Scratch::new(), &a, "sh train.sh 100", "--json").exits(status).json();
        assert_eq!(found["verdict"], verdict);
        let ratio = found["throughput_ratio"].as_f64().unwrap();
        assert!((ratio - 100.0 / f64::from(millis)).abs() < 1e-6, "{found}");
        let [low, high] = [0, 1].map(|end| found["throughput_interval"][end].as_f64().unwrap());
        assert!(low <= ratio && ratio <= high && found["pairs"].as_u64().unwrap() < 20, "{found}");
    }
    ab(&Scratch::new(), "sh train.sh 115", "sh train.sh 100", "--max-slowdown 20%")
        .exits(0)
        .says("pass: A is at most 20% slower than B");
}

#[test]
fn each_pair_shares_a_new_seed_and_the_commands_take_turns_to_go_first() {
    let scratch = Scratch::new();
    ab(&scratch, "sh train.sh 2", "sh train.sh 1", "--out kept").exits(1).says("2.00 times slower");
    let order = scratch.read("order");
    let (sides, seeds): (String, Vec<_>) =
        order.lines().map(|it| it.split_once(' ').unwrap()).unzip();
    assert_eq!(sides, "211221122112");
    assert!(seeds.chunks(2).all(|pair| pair[0] == pair[1]) && seeds[0] != seeds[2]);

    let kept: Value = serde_json::from_str(&scratch.read("kept/ab.json")).unwrap();
    assert_eq!(kept["runs"][5]["seed"].to_string(), seeds[11]);
    assert!(scratch.read("kept/b/result_5.txt").contains("run_stop"));
    ab(&scratch, "true", "true", "--out kept").exits(2).says("kept is not empty");
}

#[test]
fn a_command_that_fails_or_prints_nothing_usable_is_never_a_pass() {
    for (a, cause) in [
        ("sh train.sh 1; echo out of luck >&2; exit 3", "exited with status 3"),
        ("echo out of luck >&2; false", "| out of luck"),
        ("no-such-trainer", "status 127"),
        ("true", "neither an MLLOG log nor the JSON of a probe"),
        ("sh train.sh 1 | head -n 2", "no `run_start` that is followed by a `run_stop`"),
        ("sh train.sh 1 | sed s/success/aborted/", "on line 3 has the status \"aborted\""),
        ("sh train.sh 0", "no later than its `run_start`"),
        ("sh train.sh 1 epoch_num", "cannot be compared"),
        ("echo '{\"samples_per_second\": 0}'", "needs a positive `samples_per_second`"),
        ("echo '{\"samples_per_second\": '", "not the JSON of a probe"),
        ("echo '{\"probes\": [{\"samples_per_second\": 9}], \"failures\": [1]}'", "probes failed"),
    ] {
        let ran = ab(&Scratch::new(), a, "sh train.sh 100", "--json").exits(2).says(cause);
        assert_eq!(ran.out, "");
    }
}

#[test]
fn when_time_runs_out_the_gate_is_undecided_and_leaves_no_half_pair() {
    let scratch = Scratch::new();
    let hangs_in_third_pair = "[ $(wc -l < order) -lt 4 ] || sleep 600; sh train.sh 100";
    scratch.write("order", "");
    let options = "--time-limit 5s --out kept --json";
    let found = ab(&scratch, "sh train.sh 100", hangs_in_third_pair, options).exits(2).json();
    assert_eq!((&found["verdict"], &found["pairs"]), (&json!("undecided"), &json!(2)));
    assert!(found["seconds_to_go"].as_f64().unwrap() > 0.0);
    assert!(
        scratch.path("kept/a/result_1.txt").exists()
            && !scratch.path("kept/a/result_2.txt").exists()
    );
}

#[test]
fn a_definition_names_the_work_and_without_any_the_times_are_compared() {
    let scratch = Scratch::new();
    scratch
        .write("own.toml", "name = 'own'\nmetric = 'm'\nat_least = 1\nruns = 3\nwork = 'tokens'");
    let [a, b] = ["sh train.sh 2 tokens", "sh train.sh 1 tokens"];
    assert_eq!(ab(&scratch, a, b, "--define own.toml --json").exits(1).json()["unit"], "tokens");
    ab(&scratch, a, b, "").exits(1).says("the logs count no work");
}

/// A probe of 10 samples an update, whose ops take these shares of a second.
fn probe(linear: f64, attention: f64, norm: f64, rest: f64) -> Value {
    let ops = [
        ("linear", linear),
        ("attention", attention),
        ("norm", norm),
        ("lamb", rest),
        ("add", rest),
    ];
    let row = |(op, seconds)| json!({"op": op, "phase": "forward", "seconds": seconds, "calls": 1, "flops": null});
    let seconds = linear + attention + norm + 2.0 * rest;
    let rate = 10.0 / seconds;
    json!({
        "benchmark": "bert", "preset": "probe", "step_seconds": seconds, "samples_per_second": rate,
        "samples_per_second_interval": [0.99 * rate, 1.01 * rate], "profile": ops.map(row),
    })
}

#[test]
fn the_gate_reads_probes_and_counts_their_wait_for_data() {
    let scratch = Scratch::new();
    let mut probe = probe(0.7, 0.1, 0.1, 0.05);
    scratch.write("b.json", probe.to_string());
    probe["data_wait_seconds"] = 0.25.into();
    scratch.write("a.json", probe.to_string());
    let found = ab(&scratch, "cat a.json", "cat b.json", "--json").exits(1).json();
    assert!((found["throughput_ratio"].as_f64().unwrap() - 0.8).abs() < 1e-6, "{found}");
}

#[test]
fn compare_names_the_op_that_was_slowed_and_not_the_largest() {
    let scratch = Scratch::new();
    scratch.write("b.json", probe(0.7, 0.1, 0.1, 0.05).to_string());
    let named = |a: Value, order: &str| -> Vec<Value> {
        scratch.write("a.json", a.to_string());
        let found = scratch.run(&format!("compare {order} --json")).exits(0).json();
        let ops = items(&found["benchmarks"][0]["ops"]).iter();
        ops.filter(|op| op["explains"] == true).map(|op| op["op"].clone()).collect()
    };
    assert_eq!(named(probe(0.9, 0.1, 0.1, 0.05), "a.json b.json"), ["linear"]);
    assert_eq!(named(probe(0.7, 0.1, 0.2, 0.05), "b.json a.json"), ["norm"]);
    // Here the whole machine is also a fifth slower, which costs `linear` more than the fault does.
    assert_eq!(named(probe(0.84, 0.12, 0.2, 0.06), "a.json b.json"), ["norm"]);
    scratch.run("compare a.json b.json").exits(0).says("What stands out: `norm` takes 20.0 ms");
    assert!(named(probe(0.84, 0.12, 0.12, 0.06), "a.json b.json").is_empty());
    scratch.run("compare a.json b.json").says("A is 20.0% slower than B. No op stands out");
}

#[test]
fn a_limit_on_probes_is_met_missed_or_left_open() {
    let scratch = Scratch::new();
    let baseline = probe(0.7, 0.1, 0.1, 0.05);
    scratch.write("b.json", baseline.to_string());
    let compare = |a: Value| {
        scratch.write("a.json", a.to_string());
        scratch.run("compare a.json b.json --max-slowdown 5%")
    };
    compare(baseline.clone()).exits(0).says("pass: ");
    compare(probe(0.85, 0.1, 0.1, 0.05)).exits(1).says("slower: ");
    compare(probe(0.75, 0.1, 0.1, 0.05)).exits(2).says("the interval includes the limit");

    let mut smaller = baseline.clone();
    smaller["reductions"] = json!([{"key": "layers", "from": 24, "to": 6, "reason": "time"}]);
    compare(smaller).exits(2).says("not the same model");
    compare(json!({"version": 2})).exits(2).says("a.json: it is a probe of version 2");
    scratch.run("compare b.json .").exits(2).says("is not the JSON of a probe");

    let mut other = baseline.clone();
    other["benchmark"] = "dlrm".into();
    scratch.write("b.json", json!({"probes": [baseline, other]}).to_string());
    compare(probe(0.7, 0.1, 0.1, 0.05)).exits(2).says("only B has this probe of dlrm");
}

/// Run `n` needs work that depends on its seed, and takes `percent` of a second for each thousandth
/// of an epoch, of which a fifth is evaluation.
fn write_runs(scratch: &Scratch, folder: &str, first_seed: u64, percent: u64) {
    for (run, thousandths) in [850, 900, 950, 875, 925].into_iter().enumerate() {
        let millis = 10 * percent * thousandths;
        let seconds = millis as f64 / 1000.0;
        let phases = json!({"data": 0.0, "training": 0.8 * seconds, "evaluation": 0.2 * seconds});
        let log = log_lasting(first_seed + run as u64, millis)
            .replace("1.85}", "1.8}")
            .replace("1.9}", &format!("1.{thousandths}}}"));
        let log = log + &record(millis, "trainmark_seconds", &phases.to_string(), "");
        scratch.write(&format!("{folder}/result_{run}.txt"), log);
    }
}

#[test]
fn runs_of_one_seed_are_paired_and_a_limit_judges_their_throughput() {
    let scratch = Scratch::new();
    write_runs(&scratch, "b", 0, 100);
    write_runs(&scratch, "paired", 0, 103);
    write_runs(&scratch, "apart", 10, 103);
    write_runs(&scratch, "slow", 0, 115);
    let compared = |a: &str| {
        scratch.run(&format!("compare {a} b --json")).exits(0).json()["benchmarks"][0].clone()
    };
    let [paired, apart] = ["paired", "apart"].map(compared);
    assert_eq!((&paired["paired_runs"], &paired["distinguishable"]), (&json!(5), &json!(true)));
    assert_eq!((&apart["paired_runs"], &apart["distinguishable"]), (&json!(0), &json!(false)));
    assert!((paired["phase_seconds"][1]["evaluation"].as_f64().unwrap() - 180.0).abs() < 1e-9);

    scratch.run("compare paired b --max-slowdown 5%").exits(0).says("pass: ").says("evaluation");
    assert_eq!(
        scratch.run("compare slow b --max-slowdown 5% --json").exits(1).json()["verdict"],
        "slower"
    );
    scratch.run("summarize b -v").exits(0).says("phases: data 0%, training 80%, evaluation 20%");
}
