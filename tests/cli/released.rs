//! Opens what the release 0.1.0 stored. The specimens are in `tests/released`.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::support::{Scratch, items};

/// Where the specimens were made. RNN-T's manifests name their sound files by absolute paths.
const ORIGINAL_FOLDER: &str = "/tmp/trainmark-specimens";
const BENCHMARKS: [&str; 4] = ["bert", "dlrm", "rnnt", "unet3d"];
/// Fields that hold prose for people, which a release may reword.
const PROSE_FIELDS: [&str; 5] = ["message", "remedy", "explanation", "conclusion", "note"];

/// A copy of the specimens that a test may change.
fn specimens() -> Scratch {
    let scratch = Scratch::new();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released/0.1.0");
    for entry in walkdir::WalkDir::new(&source) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(&source).unwrap();
            scratch.write(name.to_str().unwrap(), fs::read(&path).unwrap());
        }
    }
    let here = scratch.path("");
    let here = here.to_str().unwrap().trim_end_matches('/');
    for manifest in ["prepared/rnnt/train.json", "prepared/rnnt/eval.json"] {
        scratch.write(manifest, scratch.read(manifest).replace(ORIGINAL_FOLDER, here));
    }
    scratch
}

fn stored_json(scratch: &Scratch, name: &str) -> Value {
    serde_json::from_str(&scratch.read(name)).unwrap()
}

/// Every released field must still be there with its value. New fields are welcome.
#[track_caller]
fn assert_still_holds(released: &Value, current: &Value, place: &str) {
    match (released, current) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                let place = format!("{place}.{name}");
                let found = current.get(name).unwrap_or_else(|| panic!("{place} is gone"));
                let is_prose = PROSE_FIELDS.contains(&name.as_str()) && value.is_string();
                if is_prose {
                    assert!(found.is_string(), "{place}");
                } else {
                    assert_still_holds(value, found, &place);
                }
            }
        }
        (Value::Array(released), Value::Array(current)) => {
            assert_eq!(released.len(), current.len(), "the length of {place}");
            for (index, (released, current)) in released.iter().zip(current).enumerate() {
                assert_still_holds(released, current, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(released, current, "{place}"),
    }
}

/// For output that describes this machine, only the fields and their types can be compared.
#[track_caller]
fn assert_same_fields(released: &Value, current: &Value) {
    for (name, value) in released.as_object().unwrap() {
        let found = current.get(name).unwrap_or_else(|| panic!("{name} is gone"));
        assert_eq!(std::mem::discriminant(value), std::mem::discriminant(found), "{name}");
    }
}

#[test]
fn campaigns_packages_and_rcp_files_give_the_released_json() {
    let scratch = specimens();
    for (name, command) in [
        ("check", "check campaign-finished package"),
        ("summarize", "summarize campaign-finished package"),
        ("compare", "compare campaign-finished package"),
        ("rcp-show", "rcp show dlrm --batch 256 --ruleset mini-1 --custom-rcps rcps.json"),
    ] {
        let current = scratch.run(&format!("{command} --json")).exits(0).json();
        assert_still_holds(&stored_json(&scratch, &format!("json/{name}.json")), &current, name);
    }
}

#[test]
fn logs_keep_their_verdicts_and_findings() {
    let scratch = specimens();
    let released = stored_json(&scratch, "json/check-logs.json");
    let paths: Vec<_> =
        items(&released["logs"]).iter().map(|log| log["path"].as_str().unwrap()).collect();
    assert_eq!(paths.len(), 2 * BENCHMARKS.len() + 1);
    let current = scratch.run(&format!("check {} --json", paths.join(" "))).exits(1).json();
    assert_still_holds(&released, &current, "check");
}

#[test]
fn a_finished_campaign_is_packaged_with_a_released_system_description() {
    let scratch = specimens();
    let names = "--org Example --system box --system-file json/system.json";
    scratch.run(&format!("package campaign-finished {names} --out new")).exits(0);
    for run in 0..5 {
        assert_eq!(
            scratch.read(&format!("new/Example/results/box/dlrm/result_{run}.txt")),
            scratch.read(&format!("campaign-finished/result_{run}.txt"))
        );
    }
    let described = scratch.run("system --org Example --name box").exits(0).json();
    assert_same_fields(&stored_json(&scratch, "json/system.json"), &described);
}

#[cfg(feature = "train")]
mod training {
    use super::*;

    #[test]
    fn a_finished_campaign_is_not_run_again() {
        let scratch = specimens();
        let ledger = scratch.read("campaign-finished/ledger.jsonl");
        let ran = scratch.run("trials dlrm --seed 1 --threads 2 --out campaign-finished").exits(0);
        assert_eq!(ran.err.matches("(made earlier)").count(), 5);
        assert_eq!(scratch.read("campaign-finished/ledger.jsonl"), ledger);
    }

    #[test]
    fn a_campaign_that_was_killed_resumes_to_a_score() {
        let scratch = specimens();
        let first_result = scratch.read("campaign-unfinished/result_0.txt");
        let ran = scratch.run("trials dlrm --seed 1 --threads 2 --out campaign-unfinished");
        let ran = ran.exits(0).says("the mean of the middle 3 of 5 runs");
        assert_eq!(ran.err.matches("(made earlier)").count(), 2);
        assert_eq!(scratch.read("campaign-unfinished/result_0.txt"), first_result);
    }

    #[test]
    fn prepared_data_is_read_whole() {
        let scratch = specimens();
        for benchmark in BENCHMARKS {
            let ran = scratch.run(&format!("data verify {benchmark} prepared/{benchmark}"));
            ran.exits(0).says(scratch.read(&format!("verified/{benchmark}.txt")).trim_end());
        }
    }

    #[test]
    fn an_unfinished_preparation_resumes_to_the_released_bytes() {
        let scratch = specimens();
        scratch.run("data prepare dlrm inputs/dlrm --out prepared/dlrm-unfinished").exits(0);
        for name in ["train_data.bin", "test_data.bin", "dataset.json"] {
            let read = |folder| fs::read(scratch.path(&format!("prepared/{folder}/{name}")));
            assert_eq!(read("dlrm-unfinished").unwrap(), read("dlrm").unwrap(), "{name}");
        }
    }

    #[test]
    fn configurations_keep_every_value() {
        let scratch = specimens();
        for benchmark in BENCHMARKS {
            let config = format!("configs/{benchmark}.toml");
            let run = format!("run {benchmark} --data prepared/{benchmark} --config {config}");
            let resolved = scratch.run(&format!("{run} --dry-run")).exits(0).out;
            for line in scratch.read(&config).lines().filter(|&line| line != "version = 1") {
                assert!(resolved.lines().any(|found| found == line), "{benchmark}: {line}");
            }
        }
    }

    /// The names, types and shapes in a safetensors file.
    fn tensors_in(path: &Path) -> Vec<(String, safetensors::Dtype, Vec<usize>)> {
        let bytes = fs::read(path).unwrap();
        let file = safetensors::SafeTensors::deserialize(&bytes).unwrap();
        let mut tensors: Vec<_> = file
            .iter()
            .map(|(name, tensor)| (name.to_owned(), tensor.dtype(), tensor.shape().to_vec()))
            .collect();
        tensors.sort();
        tensors
    }

    #[test]
    fn prepared_data_trains_to_weights_with_the_released_names_and_shapes() {
        let scratch = specimens();
        for benchmark in BENCHMARKS {
            let inputs = format!("--data prepared/{benchmark} --config configs/{benchmark}.toml");
            let run = format!("run {benchmark} {inputs} --max-steps 1 --seed 1");
            let ran = scratch.run(&format!("{run} --save {benchmark}.safetensors"));
            ran.exits(1).says("stopped by --max-steps after 1 steps");
            assert_eq!(
                tensors_in(&scratch.path(&format!("{benchmark}.safetensors"))),
                tensors_in(&scratch.path(&format!("weights/{benchmark}.safetensors")))
            );
        }
    }

    #[test]
    fn saved_weights_load_as_a_checkpoint() {
        let scratch = specimens();
        let released = "weights/bert.safetensors";
        let run = "run bert --data prepared/bert --config configs/bert.toml --max-steps 0";
        scratch
            .run(&format!("{run} --set checkpoint={released} --save again.safetensors"))
            .exits(1);
        let read = |name| fs::read(scratch.path(name)).unwrap();
        assert!(read("again.safetensors") == read(released));
    }

    #[test]
    fn a_probe_has_the_released_fields() {
        let scratch = specimens();
        let current = scratch.run("probe dlrm --preset mini --steps 1 --json").exits(0).json();
        assert_same_fields(&stored_json(&scratch, "json/probe.json"), &current);
    }
}
