//! `probe` on a whole machine, with a profile and in a sweep. No test here judges a speed.

use serde_json::{Value, json};

use crate::support::{Ran, Scratch, items};

/// Each benchmark's reference preset, narrow enough for a test.
const NARROW: [(&str, &str); 5] = [
    ("bert", "width=64 heads=2 feed_forward=64 vocabulary=500"),
    ("dlrm", "embedding_width=4 bottom_mlp=8 top_mlp=8 table_rows=1000,50"),
    (
        "llama31_8b",
        "width=32 heads=2 key_value_heads=1 feed_forward=32 vocabulary=500 sequence_length=256",
    ),
    ("rnnt", "encoder_width=32 prediction_width=16 joint_width=16 classes=16"),
    ("unet3d", "widths=8,16 patch=16,16,16"),
];

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

fn fitted(scratch: &Scratch, benchmark: &str, options: &str) -> Ran {
    let (_, settings) = NARROW.iter().find(|(name, _)| *name == benchmark).unwrap();
    let mut command = scratch.command(&format!("probe {benchmark} --fit --threads 1 {options}"));
    command.args(settings.split(' ').map(|setting| format!("--set={setting}")));
    std::fs::create_dir_all(scratch.path("tmp")).unwrap();
    Ran::from(command.env("TMPDIR", scratch.path("tmp")).output().unwrap())
}

#[test]
fn every_benchmark_is_fitted_and_goes_through_its_files_and_an_evaluation() {
    for (benchmark, _) in NARROW {
        let scratch = Scratch::new();
        let probe = fitted(&scratch, benchmark, "--seconds 0.01 --profile --json").exits(0).json();
        assert_eq!(probe["preset"], "reference");
        assert!(number(&probe["steps"]) >= 3.0);
        for reduction in items(&probe["reductions"]) {
            assert_eq!(probe["settings"][reduction["key"].as_str().unwrap()], reduction["to"]);
            assert!(number(&reduction["to"]) < number(&reduction["from"]), "{reduction}");
        }
        let rate = number(&probe["samples_per_second"]);
        let [low, high] = [0, 1].map(|end| number(&probe["samples_per_second_interval"][end]));
        assert!(low <= rate && rate <= high);

        let projection = &probe["projection"];
        let minutes = number(&projection["minutes"]);
        assert!((1e-9..minutes).contains(&number(&projection["evaluation_minutes"])), "{probe}");
        let published = &probe["published"];
        let own_rate = number(&published["ratio"]) * number(&published["samples_per_second"]);
        assert!((own_rate * 60.0 * minutes / number(&projection["samples"]) - 1.0).abs() < 1e-9);

        let profile = items(&probe["profile"]);
        for phase in ["data", "forward", "backward", "optimiser"] {
            assert!(profile.iter().any(|row| row["phase"] == phase), "{benchmark} has no {phase}");
        }
        assert!(profile.iter().all(|row| number(&row["seconds"]) > 0.0), "{probe}");
        assert_eq!(scratch.path("tmp").read_dir().unwrap().count(), 0, "files were left behind");
    }
}

#[test]
fn the_flops_of_a_profile_are_those_of_the_model() {
    let shape = "--set batch_size=8 --set table_rows=9,9 --set embedding_width=4 --set bottom_mlp=5 --set top_mlp=6";
    let probe = Scratch::new().run(&format!("probe dlrm {shape} --profile --json")).exits(0).json();
    let flops: f64 = items(&probe["profile"]).iter().filter_map(|row| row["flops"].as_f64()).sum();
    let weights = 13 * 5 + 5 * 4 + (4 + 3) * 6 + 6;
    assert_eq!(flops, f64::from(6 * 8 * (weights + 3 * 4)));
    let per_second = number(&probe["flops_per_second"]);
    assert!((per_second * number(&probe["step_seconds"]) / flops - 1.0).abs() < 1e-9);
    assert_eq!(number(&probe["peak_share"]), per_second / number(&probe["peak_flops_per_second"]));
}

#[test]
fn tables_are_cut_down_to_the_memory_and_the_cut_is_stated() {
    let probe = "trainmark probe dlrm --fit --steps 1 --threads 1 --set batch_size=64 --set eval_batch_size=64";
    let ran = Scratch::new().shell(&format!("ulimit -v 1500000; {probe}")).exits(0);
    ran.says("table_rows from at most 39,979,771 to at most 156,170, to fit the memory");
}

#[test]
fn a_sweep_runs_one_model_at_every_value_and_plots_it() {
    let scratch = Scratch::new();
    let options = "--seconds 0.01 --sweep threads=1,2 --json --html page.html";
    let found = fitted(&scratch, "bert", options).exits(0).json();
    let [first, second] = items(&found["probes"]) else { panic!("{found}") };
    assert_eq!(
        (&second["threads"], &second["sweep"]),
        (&json!(2), &json!({"key": "threads", "value": "2"}))
    );
    assert!(first["settings"] == second["settings"] && !items(&second["reductions"]).is_empty());
    let page = scratch.read("page.html");
    assert!(page.contains("bert: speed against threads") && page.contains("not an MLPerf result"));

    scratch.write("saved.json", found.to_string());
    scratch.run("compare saved.json saved.json").exits(0).says("bert threads=2");
    scratch.run("probe dlrm --preset mini --steps 2 --sweep batch_size=8,16").exits(0).says("█");
}

#[test]
fn all_goes_on_after_a_benchmark_that_cannot_run_and_does_not_succeed() {
    let scratch = Scratch::new();
    let all = scratch.run("probe all --preset mini --steps 1 --json").exits(0).json();
    assert!(items(&all["probes"]).len() >= 5);
    let some =
        scratch.run("probe all --preset mini --steps 1 --set layers=1 --json").exits(2).json();
    let names: Vec<_> = items(&some["probes"]).iter().map(|probe| &probe["benchmark"]).collect();
    assert_eq!(names, ["bert", "llama31_8b"]);
    assert!(some["failures"][0].as_str().unwrap().contains("dlrm has no key `layers`"));
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_measured() {
    for (options, cause) in [
        ("all --html missing/page.html", "cannot write missing/page.html"),
        ("all --data .", "makes its own data"),
        ("all --max-steps 9", "the probe goes by time"),
        ("dlrm --fit --preset mini", "only a reference preset can be fitted"),
        ("dlrm --sweep threads=one,2", "no number of threads"),
        ("dlrm --sweep threads=0,1", "cannot run on 0 threads"),
        ("dlrm --sweep batch=1,2", "no key `batch`"),
        ("dlrm --seconds 0", "expected a positive number"),
    ] {
        Scratch::new().run(&format!("probe {options}")).exits(2).says(cause);
    }
}

#[test]
fn a_log_names_the_machine_and_the_summary_shows_it() {
    let scratch = Scratch::new();
    scratch.run("trials dlrm --runs 3 --seed 1 --out runs").exits(0);
    scratch
        .run("summarize runs --verbose")
        .says("machine: ")
        .says("cores busy")
        .says("phases: data ");
}
