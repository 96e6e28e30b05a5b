//! `--nvidia-env`.

use serde_json::json;

use crate::support::{Ran, Scratch};
use crate::training::{values, with_clicks};

/// Runs with `--nvidia-env`. The variables are separated by commas.
fn run_with(scratch: &Scratch, variables: &str, arguments: &str) -> Ran {
    let mut command = scratch.command(&format!("run {arguments} --nvidia-env"));
    let pairs = variables.split(", ").filter_map(|pair| pair.split_once('='));
    Ran::from(command.envs(pairs).output().unwrap())
}

fn dry_run(variables: &str, arguments: &str) -> Ran {
    run_with(&Scratch::new(), variables, &format!("{arguments} --dry-run"))
}

/// The value of a key among the settings that a dry run printed.
#[track_caller]
fn setting<'a>(ran: &'a Ran, key: &str) -> &'a str {
    let prefix = format!("{key} = ");
    ran.out.lines().find_map(|line| line.strip_prefix(&prefix)).expect(&ran.err)
}

fn hugectr_config(decay_power: f64) -> String {
    let rates = json!({
        "learning_rate": 0.5, "warmup_steps": 7, "decay_start": 8, "decay_steps": 9,
        "decay_power": decay_power,
    });
    json!({"solver": {"batchsize": 64}, "optimizer": {"sgd_hparam": rates}}).to_string()
}

#[test]
fn variables_carry_over_and_bad_ones_are_named() {
    let ran = dry_run(
        "LR=.25, MAX_STEPS=7100.0, WARMUP_PROPORTION=0.5, WARMUP_STEPS=0",
        "bert --preset mini",
    );
    assert_eq!(setting(&ran, "learning_rate"), "0.25");
    assert_eq!(setting(&ran, "warmup_steps"), "3550");

    dry_run("LR=fast", "unet3d").exits(2).says("LR is \"fast\"");
    dry_run("EMA=2", "rnnt").exits(2).says("EMA: `ema_factor` must be");
    dry_run("LR=1, SEED=abc", "bert").exits(2).says("SEED is \"abc\"");
    dry_run("DGXNGPU=1, GRADIENT_STEPS=0", "bert").exits(2).says("GRADIENT_STEPS is 0");
    dry_run("DGXNGPU=1, PHASE=1", "bert").exits(2).says("the benchmark is phase 2");
}

#[test]
fn llamas_batch_is_that_of_one_copy_of_the_model() {
    let variables = "DGXNNODES=8, DGXNGPU=8, MINIBS=2, CONTEXT_PARALLEL=2, LR=0.0008, \
                     MIN_LR=0.00008, WARMUP_STEPS=96, MAX_STEPS=1200000, FP8=True";
    let ran = dry_run(&format!("{variables}, VAL_CHECK_INTERVAL=192"), "llama31_8b")
        .exits(0)
        .says("closed division")
        .says("an RCP covers batch size 64")
        .says("not honoured, so the preset decides: FP8=True");
    assert_eq!(setting(&ran, "warmup_steps"), "96");

    dry_run(&format!("{variables}, VAL_CHECK_INTERVAL=100"), "llama31_8b").says("open division");
    dry_run("DGXNGPU=4, MINIBS=1, CONTEXT_PARALLEL=3", "llama31_8b").exits(2).says("do not split");
    dry_run("DGXNGPU=8, MODEL_SIZE=405b", "llama31_8b").exits(2).says("is the 8b model");
}

#[test]
fn a_configuration_for_other_machines_is_shown_but_not_run() {
    let variables = "DGXNNODES=8, DGXNGPU=8, BATCHSIZE=48, GRADIENT_STEPS=1, DATADIR=/absent";
    let ran = dry_run(variables, "bert")
        .exits(0)
        .says("closed division")
        .says("an RCP covers batch size 3072")
        .says("only the settings were checked");
    assert_eq!(setting(&ran, "batch_size"), "3072");
    assert_eq!(setting(&ran, "micro_batch_size"), "48");

    let scratch = Scratch::new();
    run_with(&scratch, variables, "bert")
        .exits(2)
        .says("is for 8 nodes (DGXNNODES), but was started on 1");
    run_with(&scratch, "DGXNGPU=8", "rnnt").exits(2).says("is for 8 ranks");
    dry_run("DGXNGPU=1", "rnnt --data absent").exits(2).says("cannot read absent");
}

#[test]
fn a_configuration_without_its_gpu_count_is_refused() {
    for variables in ["DGXNNODES=1, LR=0.1", "BATCHSIZE=56", ""] {
        for benchmark in ["bert", "rnnt"] {
            dry_run(variables, benchmark)
                .exits(2)
                .says("DGXNGPU is unset")
                .says("source ./config_");
        }
    }
}

#[test]
fn what_is_unset_is_as_in_nvidias_scripts_unless_a_preset_is_named() {
    assert_eq!(setting(&dry_run("DGXNGPU=1, BATCHSIZE=64", "rnnt"), "clip_gradients"), "true");
    assert_eq!(setting(&dry_run("DGXNGPU=1, BUCKET=0", "rnnt"), "buckets"), "6");
    assert_eq!(setting(&dry_run("DGXNGPU=8", "bert"), "learning_rate"), "0.004");

    let ran = dry_run("DGXNGPU=8", "unet3d").says("LR is unset, so it is 4.0");
    let settings = ["batch_size", "learning_rate", "warmup_epochs"].map(|key| setting(&ran, key));
    assert_eq!(settings, ["32", "4.0", "1000"]);
    let ran = dry_run("DGXNGPU=8", "unet3d --preset reference-80");
    assert_eq!(["batch_size", "learning_rate"].map(|key| setting(&ran, key)), ["80", "1.5"]);
}

#[test]
fn the_global_batch_is_the_one_that_nvidia_trains_with() {
    for (benchmark, variables, batch_size) in [
        ("unet3d", "DGXNGPU=2, BATCH_SIZE=1, ASYNC_PARAMS=-sgs 2", "1"),
        (
            "unet3d",
            "DGXNNODES=13, DGXNGPU=8, BATCH_SIZE=1, ASYNC_PARAMS= --nodes_for_eval 3 ",
            "80",
        ),
        (
            "unet3d",
            "DGXNNODES=100, DGXNGPU=8, BATCH_SIZE=1, ASYNC_PARAMS=--nodes_for_eval=20 -sgs 8",
            "80",
        ),
        ("unet3d", "DGXNGPU=8, BATCH_SIZE=1, EXTRA_PARAMS=--spatial_group_size 4", "2"),
        ("bert", "DGXNGPU=1, BATCHSIZE=16, PACKING_FACTOR=2", "32"),
    ] {
        assert_eq!(
            setting(&dry_run(variables, benchmark), "batch_size"),
            batch_size,
            "{variables}"
        );
    }
    dry_run("DGXNGPU=8, ASYNC_PARAMS=-sgs 3", "unet3d").exits(2).says("no groups of -sgs 3");
    dry_run("DGXNGPU=8, ASYNC_PARAMS=--nodes_for_eval 1", "unet3d").exits(2).says("leaves 0 GPUs");
    dry_run("DGXNGPU=8, EXTRA_PARAMS=--packed_samples", "bert")
        .exits(2)
        .says("PACKING_FACTOR is unset");
}

#[test]
fn what_is_not_honoured_is_said_and_logged() {
    let variables = "DGXNGPU=1, BATCH_SIZE=2, EVALUATE_EVERY=14, \
                     EXTRA_PARAMS=-ucl --momentum 0.8 -sls 1024";
    let words = "so the preset decides: EVALUATE_EVERY=14, `--momentum 0.8` in EXTRA_PARAMS";
    let ran = run_with(&Scratch::new(), variables, "unet3d --preset mini --max-steps 1").exits(1);
    assert!(ran.err.contains(&format!("{words}\n")), "{}", ran.err);
    let notes = values(&ran.out, "trainmark_note");
    assert!(notes.iter().any(|note| note.as_str().unwrap().ends_with(words)), "{notes:?}");

    let ran = dry_run("DGXNGPU=1, MAX_SYMBOL=300, VAL_FREQUENCY=1", "rnnt").exits(0);
    assert!(!ran.err.contains("not honoured"), "{}", ran.err);
    dry_run("DGXNGPU=1, MAX_SYMBOL=100", "rnnt").says("the preset decides: MAX_SYMBOL=100");
}

#[test]
fn hugectrs_json_is_read_and_its_python_is_named() {
    let scratch = with_clicks();
    let variables = "CONFIG=dgx.json, DATADIR=data, BATCH_SIZE=1";
    scratch.write("dgx.json", hugectr_config(2.0));
    let ran = run_with(&scratch, variables, "dlrm --dry-run").exits(0).says("closed division");
    assert_eq!(["batch_size", "decay_start_step"].map(|key| setting(&ran, key)), ["64", "8"]);
    assert!(!ran.err.contains("not honoured"), "{}", ran.err);

    scratch.write("dgx.json", hugectr_config(1.0));
    run_with(&scratch, variables, "dlrm --dry-run").says("decay_power = 1.0 in dgx.json");

    scratch.write("model.py", "import hugectr\n");
    run_with(&scratch, "CONFIG=model.py", "dlrm --dry-run")
        .exits(2)
        .says("Python configs are not read")
        .says("batch_size, learning_rate, warmup_steps, decay_start_step, decay_steps");
}
