//! The model, its loss and its evaluation against numbers that the reference implementation computed.

use std::collections::BTreeMap;

use trainmark_golden::{Case, Form, Json, elements, formula, integers, items, number, units};
use trainmark_harness::Benchmark;
use trainmark_nn::ops::{Lookup, dice_and_cross_entropy};
use trainmark_nn::{Activation, Device, Init, Layout, Loss, Params, Seed, Tensor};

use crate::config::UnetConfig;
use crate::volume::Volume;
use crate::{Model, Unet3d, window};

fn models() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

fn evaluations() -> Json {
    serde_json::from_str(include_str!("../tests/golden_eval.json")).unwrap()
}

fn reference_config() -> UnetConfig {
    toml::from_str(include_str!("../presets/reference.toml")).unwrap()
}

fn shape(spec: &Json) -> [usize; 5] {
    std::array::from_fn(|axis| number(&spec["shape"][axis]) as usize)
}

fn labels(spec: &Json) -> Vec<u8> {
    let [samples, _, depth, height, width] = shape(spec);
    let class = |(index, unit): (usize, f64)| {
        items(&spec["thresholds"][index / (depth * height * width)])
            .iter()
            .filter(|bound| unit >= number(bound))
            .count() as u8
    };
    units(spec["name"].as_str().unwrap())
        .take(samples * depth * height * width)
        .enumerate()
        .map(class)
        .collect()
}

fn channels_first(x: &Tensor) -> Tensor {
    x.permute((0, 4, 1, 2, 3)).unwrap()
}

fn channels_last(spec: &Json) -> Tensor {
    let x = Tensor::from_vec(formula(spec), &shape(spec), &Device::Cpu).unwrap();
    x.permute((0, 2, 3, 4, 1)).unwrap()
}

fn floats(x: &Tensor) -> Vec<f32> {
    x.flatten_all().unwrap().to_vec1().unwrap()
}

fn assert_dice(json: &Json, logits: &[f64], labels: &[u8], samples: usize) {
    let of_samples =
        logits.chunks(logits.len() / samples).zip(labels.chunks(labels.len() / samples));
    let scores: Vec<_> =
        of_samples.map(|(logits, labels)| window::dice_scores(logits, labels)).collect();
    for (class, expected) in items(&json["expected"]["dice_score"]).iter().enumerate() {
        let found = scores.iter().map(|scores| scores[class]).sum::<f64>() / samples as f64;
        assert!(
            (found - number(expected)).abs()
                <= json["float32_tolerance"]["dice_score"].as_f64().unwrap_or(1e-4),
            "Dice {found}, not {expected}"
        );
    }
}

/// So many samples at a time, as the plain form needs gigabytes for each at full width.
fn assert_model(model_json: &Json, json: &Json, form: Form, at_once: usize) {
    let mut widths = integers(&model_json["config"]["filters"]);
    widths.push(widths[widths.len() - 1]);
    let mut layout = Layout::default();
    let model = Model::new(&mut layout, &UnetConfig { widths, ..reference_config() });
    let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
    trainmark_golden::load(&mut params, &model_json["parameters"]);
    let (images, labels, samples) =
        (channels_last(&json["image"]), labels(&json["labels"]), shape(&json["image"])[0]);
    let (mut outputs, mut loss) = (BTreeMap::<_, Vec<_>>::new(), Loss::default());
    for (part, labels) in labels.chunks(labels.len() / samples * at_once).enumerate() {
        let mut keep = |name: &str, x: Activation| {
            outputs.entry(name.to_owned()).or_default().push(x.to_tensor().unwrap());
            x
        };
        let images = images.narrow(0, part * at_once, at_once).unwrap();
        let images = params.input(floats(&images), images.shape()).unwrap();
        let logits = model.logits(&params, images, &mut keep).unwrap();
        let of_part = dice_and_cross_entropy(&params, &keep("logits", logits), labels.to_vec())
            .unwrap()
            .times(at_once as f64 / samples as f64);
        loss += params.backward(of_part.unwrap()).unwrap();
    }
    let case = Case::new(json, form);
    outputs.iter().for_each(|(name, parts)| {
        case.assert_output(name, &channels_first(&Tensor::cat(parts, 0).unwrap()))
    });
    case.assert_loss("loss", loss, &json["expected"]["loss"]);
    case.assert_gradients(&params);
    assert_dice(json, &elements(&Tensor::cat(&outputs["logits"], 0).unwrap()), &labels, samples);
}

#[test]
fn the_narrow_model_matches() {
    let narrow = &models()["narrow"];
    Form::tested().into_iter().for_each(|form| assert_model(narrow, narrow, form, 2));
}

#[test]
fn the_full_width_model_matches_in_f32() {
    let (golden, form) = (models(), Form::tested().pop().unwrap());
    items(&golden["cases"])
        .iter()
        .for_each(|case| assert_model(&golden, case, form, shape(&case["image"])[0]));
}

#[test]
#[ignore = "needs minutes and 12 GB"]
fn the_full_width_model_matches_in_the_plain_form() {
    let golden = models();
    items(&golden["cases"]).iter().for_each(|case| assert_model(&golden, case, Form::PlainF64, 1));
}

#[test]
fn the_loss_and_the_score_match() {
    for json in items(&evaluations()["loss_cases"]) {
        for form in Form::tested() {
            // The logits are the rows of a table, so that their gradient is a parameter's.
            let (logits, labels) = (channels_last(&json["logits"]), labels(&json["labels"]));
            let (case, mut layout) = (Case::new(json, form), Layout::default());
            let table = Lookup::new(&mut layout, "logits", [labels.len(), 3], Init::Constant(0.0));
            let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
            params.set("logits.weight", &floats(&logits)).unwrap();
            assert_dice(json, &elements(&logits), &labels, shape(&json["logits"])[0]);
            let rows = table.forward(&params, (0..labels.len()).map(Some).collect()).unwrap();
            let loss =
                dice_and_cross_entropy(&params, &rows.reshape(logits.shape()).unwrap(), labels)
                    .unwrap();
            case.assert_loss("loss", params.backward(loss).unwrap(), &json["expected"]["loss"]);
            let gradient =
                params.gradient("logits.weight").unwrap().reshape(logits.shape()).unwrap();
            case.assert_output("logits_gradient", &channels_first(&gradient));
        }
    }
}

#[test]
fn sliding_windows_match() {
    for json in items(&evaluations()["sliding_window_cases"]) {
        let (case, standin, side) = (
            Case::new(json, Form::PlainF64),
            &json["standin"],
            number(&json["config"]["roi"]) as usize,
        );
        let ([_, _, sides @ ..], pattern, mut windows) =
            (shape(&json["image"]), formula(&standin["pattern"]), 0);
        let [gains, mean_gains] = ["gain", "mean_gain"]
            .map(|key| Vec::from_iter(items(&standin[key]).iter().map(number)));
        let model = |voxels: Vec<f32>| {
            let mean =
                voxels.iter().map(|&voxel| f64::from(voxel)).sum::<f64>() / voxels.len() as f64;
            windows += 1;
            let logit = |voxel: usize, class: usize| {
                gains[class] * f64::from(voxels[voxel])
                    + mean_gains[class] * mean
                    + f64::from(pattern[class * voxels.len() + voxel])
            };
            Ok((0..3 * voxels.len()).map(|index| logit(index / 3, index % 3)).collect())
        };
        let found = window::predict(
            &Volume { sides, values: formula(&json["image"]) },
            [side; 3],
            3,
            model,
        )
        .unwrap();
        let labels = Volume { sides, values: labels(&json["labels"]) }.select(&found.kept);
        assert_eq!(json["expected"]["windows"], windows);
        assert_dice(json, &found.logits, &labels.values, 1);
        let logits =
            Tensor::from_vec(found.logits, (labels.values.len(), 3), &Device::Cpu).unwrap();
        case.assert_output(
            "window_weights",
            &Tensor::new(window::weights([side; 3]).values, &Device::Cpu).unwrap(),
        );
        // The padding value is an f32 here, and was an f64 in the reference's run.
        Case::new(json, Form::Fused).assert_output("logits", &logits.t().unwrap());
    }
}

#[test]
fn the_reference_preset_has_the_official_size_and_rates() {
    let config = UnetConfig {
        decay_epochs: vec![300],
        decay_factor: 0.5,
        initial_learning_rate: 0.4,
        ..reference_config()
    };
    assert_eq!(
        Unet3d::plan(
            &config,
            None,
            &trainmark_harness::Context::new(Form::Fused.backend(), trainmark_nn::Seed::new(0))
        )
        .unwrap()
        .workload
        .parameters,
        31_190_243
    );
    assert_eq!(
        [100, 200, 300, 301].map(|epoch| (config.rate(epoch) * 1e6).round() / 1e6),
        [0.6, 0.8, 0.8, 0.4]
    );
}
