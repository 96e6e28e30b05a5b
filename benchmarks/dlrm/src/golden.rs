//! Tests the model against numbers that the reference implementation computed.

use std::fs::File;

use trainmark_golden::{Case, Form, Json, formula, integers};
use trainmark_harness::{Benchmark, Context, preset_config};
use trainmark_nn::{Layout, Params, Seed, Sgd};

use crate::config::DlrmConfig;
use crate::data::{Batch, DENSE_COLUMNS, StagedBatch};
use crate::rate::RateSchedule;
use crate::{Dlrm, Model};

fn golden() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

fn rates(json: &Json) -> RateSchedule {
    let number = |key: &str| json[key].as_f64().unwrap();
    RateSchedule {
        base: number("base_lr"),
        warmup_steps: number("warmup_steps"),
        decay_start: number("decay_start_step"),
        decay_steps: number("decay_steps"),
    }
}

fn reference_config() -> DlrmConfig {
    preset_config::<Dlrm>("reference").unwrap()
}

/// The reference model with the golden file's tables and weights.
fn build(golden: &Json, form: Form) -> Dlrm {
    let table_rows = integers(&golden["config"]["table_rows"]);
    let mut layout = Layout::default();
    let model = Model::new(&mut layout, &reference_config(), &table_rows);
    let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
    trainmark_golden::load(&mut params, &golden["parameters"]);
    Dlrm { model, params, optimiser: Sgd::default(), rates: rates(&golden["training"]["schedule"]) }
}

/// One of the golden file's batches.
fn batch(golden: &Json, index: usize) -> Batch {
    let batch = &golden["batches"][index];
    let labels = integers(&batch["labels"]).into_iter().map(|label| label as f32).collect();
    Batch { dense: formula(&batch["dense"]), rows: integers(&batch["sparse"]), labels }
}

fn staged(golden: &Json, index: usize, model: &Model, form: Form) -> StagedBatch {
    model.stager(&form.backend()).stage(batch(golden, index)).unwrap()
}

#[test]
fn outputs_and_every_gradient_match() {
    let golden = golden();
    for form in Form::tested() {
        let case = Case::new(&golden, form);
        let Dlrm { model, mut params, .. } = build(&golden, form);
        let Batch { dense, rows, labels } = batch(&golden, 0);

        let input = params.input(dense, (labels.len(), DENSE_COLUMNS)).unwrap();
        let bottom = model.bottom.forward(&params, &input).unwrap();
        case.assert_output("bottom_mlp", &bottom.to_tensor().unwrap());
        let interaction = model.interaction.forward(&params, &bottom, &rows).unwrap();
        case.assert_output("interaction", &interaction.to_tensor().unwrap());
        let StagedBatch { dense, rows, .. } = staged(&golden, 0, &model, form);
        let logits = model.logits(&params, dense, rows).unwrap();
        case.assert_output("logits", &logits.to_tensor().unwrap());

        let objective = model.loss(&params, staged(&golden, 0, &model, form)).unwrap();
        case.assert_loss("loss", params.backward(objective).unwrap(), &golden["expected"]["loss"]);
        case.assert_gradients(&params);
    }
}

#[test]
fn five_updates_match() {
    let golden = golden();
    let training = &golden["training"];
    for form in Form::tested() {
        let case = Case::new(training, form);
        let mut dlrm = build(&golden, form);

        for (step, index) in integers(&training["batch_order"]).into_iter().enumerate() {
            let update = dlrm
                .train(staged(&golden, index as usize, &dlrm.model, form), step as u64)
                .unwrap();
            case.assert_loss("losses", update.loss, &training["expected"]["losses"][step]);
        }
        case.assert_deltas(&dlrm.params, &golden["parameters"]);

        let last = dlrm.train(staged(&golden, 0, &dlrm.model, form), 5).unwrap();
        case.assert_loss("losses", last.loss, &training["expected"]["final_loss"]);
    }
}

#[test]
fn the_schedule_matches() {
    for case in golden()["schedule_cases"].as_array().unwrap() {
        let steps = integers(&case["steps"]);
        let expected_rates = case["learning_rates"].as_array().unwrap();
        for (step, expected) in steps.into_iter().zip(expected_rates) {
            let rate = rates(case).at(step.into());
            let expected = expected.as_f64().unwrap();
            assert!((rate / expected - 1.0).abs() < 1e-12, "step {step}: {rate}, not {expected}");
        }
    }
}

#[test]
fn the_reference_preset_has_the_official_size_and_schedule() {
    const RECORD_BYTES: u64 = 160;
    const BATCH_SIZE: u64 = 55296;
    // The files have the official sizes, but are sparse and take no room.
    let folder = tempfile::tempdir().unwrap();
    for (name, records) in [("day_train.bin", 4_195_197_692), ("day_test.bin", 89_137_319)] {
        let file = File::create(folder.path().join(name)).unwrap();
        file.set_len(RECORD_BYTES * records).unwrap();
    }

    let context = Context::new(Form::Fused.backend(), Seed::new(0));
    let workload = Dlrm::plan(&reference_config(), Some(folder.path()), &context).unwrap().workload;
    assert_eq!(workload.parameters, 24_036_595_969);
    assert!(workload.irregularities.is_empty(), "{:?}", workload.irregularities);
    assert_eq!(workload.schedule.evaluation_interval, 3793 * BATCH_SIZE);
    assert_eq!(workload.schedule.total_steps, 75869);
}

#[test]
fn initialisation_has_the_reference_variances() {
    let mut layout = Layout::default();
    Model::new(&mut layout, &reference_config(), &[400]);
    let params = Params::new(layout, &Form::Fused.backend(), Seed::new(1)).unwrap();
    for (name, variance) in [
        // 2 / (inputs + outputs)
        ("top_l.2.weight", 2.0 / 2048.0),
        // 1 / outputs
        ("top_l.2.bias", 1.0 / 1024.0),
        // 1 / (3 × rows), for a uniform distribution between ±1 / √rows
        ("emb_l.0.weight", 1.0 / 1200.0),
    ] {
        let squares = params.get(name).unwrap().sqr().unwrap();
        let found: f32 = squares.mean_all().unwrap().to_scalar().unwrap();
        assert!((found / variance - 1.0).abs() < 0.15, "{name}: {found}");
    }
}
