//! The model against numbers that the reference implementation computed.

use trainmark_golden::{Case, Form, Json, formula, integers};
use trainmark_harness::Benchmark;
use trainmark_nn::{Layout, Params, Seed};

use crate::config::DlrmConfig;
use crate::data::Batch;
use crate::rate::RateSchedule;
use crate::{Dlrm, Model};

fn golden() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

fn rates(json: &Json) -> RateSchedule {
    let [base, warmup_steps, decay_start, decay_steps] =
        ["base_lr", "warmup_steps", "decay_start_step", "decay_steps"]
            .map(|key| json[key].as_f64().unwrap());
    RateSchedule { base, warmup_steps, decay_start, decay_steps }
}

fn reference_config() -> DlrmConfig {
    toml::from_str(include_str!("../presets/reference.toml")).unwrap()
}

fn build(golden: &Json, form: Form) -> Dlrm {
    let mut layout = Layout::default();
    let model =
        Model::new(&mut layout, &reference_config(), &integers(&golden["config"]["table_rows"]));
    let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
    trainmark_golden::load(&mut params, &golden["parameters"]);
    Dlrm { model, params, rates: rates(&golden["training"]["schedule"]) }
}

fn batch(golden: &Json, index: usize) -> Batch {
    let batch = &golden["batches"][index];
    let labels = integers(&batch["labels"]).into_iter().map(|label| label as f32).collect();
    Batch { dense: formula(&batch["dense"]), rows: integers(&batch["sparse"]), labels }
}

#[test]
fn outputs_and_every_gradient_match() {
    let golden = golden();
    for form in Form::tested() {
        let (case, Dlrm { model, mut params, .. }) =
            (Case::new(&golden, form), build(&golden, form));
        let Batch { dense, rows, .. } = batch(&golden, 0);
        let bottom =
            model.bottom.forward(&params, &params.input(dense.clone(), (64, 13)).unwrap()).unwrap();
        case.assert_output("bottom_mlp", &bottom.to_tensor().unwrap());
        case.assert_output(
            "interaction",
            &model.interaction.forward(&params, &bottom, &rows).unwrap().to_tensor().unwrap(),
        );
        case.assert_output(
            "logits",
            &model.logits(&params, dense, &rows).unwrap().to_tensor().unwrap(),
        );
        let loss = model.loss(&params, batch(&golden, 0)).unwrap();
        case.assert_loss("loss", params.backward(loss).unwrap(), &golden["expected"]["loss"]);
        case.assert_gradients(&params);
    }
}

#[test]
fn five_updates_match() {
    let golden = golden();
    let training = &golden["training"];
    for form in Form::tested() {
        let (case, mut dlrm) = (Case::new(training, form), build(&golden, form));
        for (step, index) in integers(&training["batch_order"]).into_iter().enumerate() {
            let update = dlrm.train(batch(&golden, index as usize), step as u64).unwrap();
            case.assert_loss("losses", update.loss, &training["expected"]["losses"][step]);
        }
        case.assert_deltas(&dlrm.params, &golden["parameters"]);
        let last = dlrm.train(batch(&golden, 0), 5).unwrap();
        case.assert_loss("losses", last.loss, &training["expected"]["final_loss"]);
    }
}

#[test]
fn the_schedule_matches() {
    for case in golden()["schedule_cases"].as_array().unwrap() {
        for (step, expected) in
            integers(&case["steps"]).into_iter().zip(case["learning_rates"].as_array().unwrap())
        {
            let rate = rates(case).at(step.into());
            assert!(
                (rate / expected.as_f64().unwrap() - 1.0).abs() < 1e-12,
                "step {step}: {rate}, not {expected}"
            );
        }
    }
}

#[test]
fn the_reference_preset_has_the_official_size_and_schedule() {
    let folder = tempfile::tempdir().unwrap();
    for (name, records) in [("day_train.bin", 4_195_197_692_u64), ("day_test.bin", 89_137_319)] {
        std::fs::File::create(folder.path().join(name)).unwrap().set_len(160 * records).unwrap();
    }
    let workload = Dlrm::plan(
        &reference_config(),
        Some(folder.path()),
        &trainmark_harness::Context::new(Form::Fused.backend(), trainmark_nn::Seed::new(0)),
    )
    .unwrap()
    .workload;
    assert_eq!((workload.parameters, workload.irregularities.len()), (24_036_595_969, 0));
    assert_eq!(
        (workload.schedule.evaluation_interval / 55296, workload.schedule.total_steps),
        (3793, 75869)
    );
}

#[test]
fn initialisation_has_the_reference_spreads() {
    let mut layout = Layout::default();
    Model::new(&mut layout, &reference_config(), &[400]);
    let params = Params::new(layout, &Form::Fused.backend(), Seed::new(1)).unwrap();
    for (name, variance) in [
        ("top_l.2.weight", 2.0 / 2048.0),
        ("top_l.2.bias", 1.0 / 1024.0),
        ("emb_l.0.weight", 1.0 / 1200.0),
    ] {
        let found: f32 =
            params.get(name).unwrap().sqr().unwrap().mean_all().unwrap().to_scalar().unwrap();
        assert!((found / variance - 1.0).abs() < 0.15, "{name}: {found}");
    }
}
