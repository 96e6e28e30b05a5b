//! Tests the model, its loss and its evaluation against numbers from the reference implementation.

use std::collections::BTreeMap;

use trainmark_golden::{Case, Form, Json, elements, formula, integers, items, number, units};
use trainmark_harness::{Benchmark, Context, preset_config};
use trainmark_nn::ops::{Lookup, Overlap, dice_and_cross_entropy};
use trainmark_nn::{Activation, Device, Init, Layout, Loss, Params, Seed, Tensor};

use crate::Unet3d;
use crate::config::UnetConfig;
use crate::model::Model;
use crate::volume::{Volume, voxel_count};
use crate::window::{Tiling, axis_weights};

/// The number of classes in every golden case.
const CLASSES: usize = 3;
/// The tolerance of a Dice score in a case that states none.
const DEFAULT_DICE_TOLERANCE: f64 = 1e-4;

fn models() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

fn evaluations() -> Json {
    serde_json::from_str(include_str!("../tests/golden_eval.json")).unwrap()
}

fn reference_config() -> UnetConfig {
    preset_config::<Unet3d>("reference").unwrap()
}

/// The shape of a golden tensor: `[sample, channel, depth, height, width]`.
fn shape(spec: &Json) -> [usize; 5] {
    std::array::from_fn(|axis| number(&spec["shape"][axis]) as usize)
}

fn sample_count(spec: &Json) -> usize {
    shape(spec)[0]
}

fn sides(spec: &Json) -> [usize; 3] {
    let [_, _, depth, height, width] = shape(spec);
    [depth, height, width]
}

/// Golden labels. A voxel's class is how many of its sample's thresholds a random number reaches.
fn labels(spec: &Json) -> Vec<u8> {
    let mut random_units = units(spec["name"].as_str().unwrap());
    let mut labels = Vec::new();
    for sample in 0..sample_count(spec) {
        let thresholds = items(&spec["thresholds"][sample]);
        for unit in random_units.by_ref().take(voxel_count(sides(spec))) {
            let reached = thresholds.iter().filter(|threshold| unit >= number(threshold));
            labels.push(reached.count() as u8);
        }
    }
    labels
}

/// One of our tensors, with its axes in the reference's order.
fn channels_first(x: &Tensor) -> Tensor {
    x.permute((0, 4, 1, 2, 3)).unwrap()
}

/// A golden tensor, with its axes in our order.
fn channels_last(spec: &Json) -> Tensor {
    let x = Tensor::from_vec(formula(spec), &shape(spec), &Device::Cpu).unwrap();
    x.permute((0, 2, 3, 4, 1)).unwrap()
}

fn floats(x: &Tensor) -> Vec<f32> {
    x.flatten_all().unwrap().to_vec1().unwrap()
}

/// Compares each foreground class's Dice score, as a mean over the samples.
fn scores(overlaps: &[Overlap]) -> Vec<f64> {
    overlaps[1..].iter().map(|overlap| overlap.dice()).collect()
}

fn assert_dice(json: &Json, logits: &[f64], labels: &[u8], samples: usize) {
    let sample_scores: Vec<Vec<f64>> = logits
        .chunks(logits.len() / samples)
        .zip(labels.chunks(labels.len() / samples))
        .map(|(logits, labels)| scores(&Overlap::count(logits, labels, CLASSES).unwrap()))
        .collect();
    let tolerance =
        json["float32_tolerance"]["dice_score"].as_f64().unwrap_or(DEFAULT_DICE_TOLERANCE);
    for (class, expected) in items(&json["expected"]["dice_score"]).iter().enumerate() {
        let found = sample_scores.iter().map(|scores| scores[class]).sum::<f64>() / samples as f64;
        assert!((found - number(expected)).abs() <= tolerance, "Dice {found}, not {expected}");
    }
}

/// The configuration of a golden model.
fn model_config(model_json: &Json) -> UnetConfig {
    // The reference's `filters` leave out the bottleneck, which is as wide as the level above it.
    let mut widths = integers(&model_json["config"]["filters"]);
    widths.push(widths[widths.len() - 1]);
    UnetConfig { widths, ..reference_config() }
}

/// Compares every block's output, the loss, the gradients and the Dice scores of one case.
///
/// It runs in micro-batches, as the plain form needs gigabytes for each sample at full width.
fn assert_model(model_json: &Json, json: &Json, form: Form, micro_batch_size: usize) {
    let mut layout = Layout::default();
    let model = Model::new(&mut layout, &model_config(model_json));
    let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
    trainmark_golden::load(&mut params, &model_json["parameters"]);

    let images = channels_last(&json["image"]);
    let labels = labels(&json["labels"]);
    let samples = sample_count(&json["image"]);
    let labels_per_micro_batch = labels.len() / samples * micro_batch_size;
    let share = micro_batch_size as f64 / samples as f64;

    // Each block's output for each micro-batch.
    let mut outputs: BTreeMap<String, Vec<Tensor>> = BTreeMap::new();
    let mut record = |name: &str, output: Activation| {
        outputs.entry(name.to_owned()).or_default().push(output.to_tensor().unwrap());
        output
    };
    let mut loss = Loss::default();
    for (index, labels) in labels.chunks(labels_per_micro_batch).enumerate() {
        let images = images.narrow(0, index * micro_batch_size, micro_batch_size).unwrap();
        let input = params.input(floats(&images), images.shape()).unwrap();
        let logits = model.logits_with_hook(&params, input, &mut record).unwrap();
        let logits = record("logits", logits);
        let mean_loss = dice_and_cross_entropy(&params, &logits, labels.to_vec()).unwrap();
        loss += params.backward(mean_loss.times(share).unwrap()).unwrap();
    }

    let case = Case::new(json, form);
    for (name, parts) in &outputs {
        case.assert_output(name, &channels_first(&Tensor::cat(parts, 0).unwrap()));
    }
    case.assert_loss("loss", loss, &json["expected"]["loss"]);
    case.assert_gradients(&params);
    let logits = Tensor::cat(&outputs["logits"], 0).unwrap();
    assert_dice(json, &elements(&logits), &labels, samples);
}

#[test]
fn the_narrow_model_matches() {
    let narrow = &models()["narrow"];
    for form in Form::tested() {
        assert_model(narrow, narrow, form, 2);
    }
}

#[test]
fn the_full_width_model_matches_in_f32() {
    let golden = models();
    let f32_form = Form::tested().pop().unwrap();
    for case in items(&golden["cases"]) {
        assert_model(&golden, case, f32_form, sample_count(&case["image"]));
    }
}

#[test]
#[ignore = "needs minutes and 12 GB"]
fn the_full_width_model_matches_in_the_plain_form() {
    let golden = models();
    for case in items(&golden["cases"]) {
        assert_model(&golden, case, Form::PlainF64, 1);
    }
}

#[test]
fn the_loss_and_the_score_match() {
    for json in items(&evaluations()["loss_cases"]) {
        let logits = channels_last(&json["logits"]);
        let labels = labels(&json["labels"]);
        let voxels = labels.len();
        assert_dice(json, &elements(&logits), &labels, sample_count(&json["logits"]));

        for form in Form::tested() {
            // The logits are the rows of a table, so that their gradient is a parameter's.
            let mut layout = Layout::default();
            let table = Lookup::new(&mut layout, "logits", [voxels, CLASSES], Init::Constant(0.0));
            let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
            params.set("logits.weight", &floats(&logits)).unwrap();
            let rows = table.forward(&params, (0..voxels).map(Some).collect()).unwrap();
            let input = rows.reshape(logits.shape()).unwrap();

            let case = Case::new(json, form);
            let loss = dice_and_cross_entropy(&params, &input, labels.clone()).unwrap();
            case.assert_loss("loss", params.backward(loss).unwrap(), &json["expected"]["loss"]);
            let gradient = params.gradient("logits.weight").unwrap();
            let gradient = gradient.reshape(logits.shape()).unwrap();
            case.assert_output("logits_gradient", &channels_first(&gradient));
        }
    }
}

/// A cheap model that stood in for the network when the reference's sliding window was run.
struct StandIn {
    /// For each class, the factor of the voxel's own intensity.
    gains: Vec<f64>,
    /// For each class, the factor of the window's mean intensity.
    mean_gains: Vec<f64>,
    /// An offset that depends on the place in the window: `[class, voxel]`.
    pattern: Vec<f32>,
}

impl StandIn {
    fn new(json: &Json) -> Self {
        Self {
            gains: items(&json["gain"]).iter().map(number).collect(),
            mean_gains: items(&json["mean_gain"]).iter().map(number).collect(),
            pattern: formula(&json["pattern"]),
        }
    }

    /// The `[voxel, class]` logits of one window.
    fn logits(&self, voxels: &[f32]) -> Vec<f64> {
        let mean = voxels.iter().copied().map(f64::from).sum::<f64>() / voxels.len() as f64;
        let mut logits = Vec::new();
        for (index, &intensity) in voxels.iter().enumerate() {
            for class in 0..CLASSES {
                let own_term = self.gains[class] * f64::from(intensity);
                let mean_term = self.mean_gains[class] * mean;
                let offset = f64::from(self.pattern[class * voxels.len() + index]);
                logits.push(own_term + mean_term + offset);
            }
        }
        logits
    }
}

#[test]
fn sliding_windows_match() {
    for json in items(&evaluations()["sliding_window_cases"]) {
        let window_sides = [number(&json["config"]["roi"]) as usize; 3];
        let image = Volume { sides: sides(&json["image"]), values: formula(&json["image"]) };
        let stand_in = StandIn::new(&json["standin"]);
        let tiling = Tiling::new(image.sides, window_sides);
        let kept = tiling.kept().map(Vec::from_iter);
        let labels = Volume { sides: image.sides, values: labels(&json["labels"]) }.select(&kept);
        let image = image.select(&kept);

        let backend = Form::Fused.backend();
        let params = Params::new(Layout::default(), &backend, Seed::new(0)).unwrap();
        let mut windows = 0;
        let model = |window: Activation| {
            windows += 1;
            let logits = stand_in.logits(&window.to_vec()?);
            let count = logits.len();
            Ok(params.input(logits.into_iter().map(|logit| logit as f32).collect(), count)?)
        };
        let image = backend.stage(vec![image.values], &image.sides).unwrap();
        let blended = tiling.predict(&params, image, CLASSES, model).unwrap();
        let logits = blended.into_logits().unwrap();
        assert_eq!(json["expected"]["windows"], windows);
        assert_dice(json, &logits, &labels.values, 1);

        let along = axis_weights(window_sides[0]);
        let weights = Volume::from_fn(window_sides, |[z, y, x]| along[z] * along[y] * along[x]);
        let weights = Tensor::new(weights.values, &Device::Cpu).unwrap();
        Case::new(json, Form::PlainF64).assert_output("window_weights", &weights);

        // These get the tolerance of f32, since the padding value is an f32 here, and was an f64
        // in the reference's run.
        let shape = (labels.values.len(), CLASSES);
        let logits = Tensor::from_vec(logits, shape, &Device::Cpu).unwrap();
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
    let context = Context::new(Form::Fused.backend(), Seed::new(0));
    let plan = Unet3d::plan(&config, None, &context).unwrap();
    assert_eq!(plan.workload.parameters, 31_190_243);

    let to_six_decimals = |rate: f64| (rate * 1e6).round() / 1e6;
    let rates = [100, 200, 300, 301].map(|epoch| to_six_decimals(config.learning_rate_at(epoch)));
    assert_eq!(rates, [0.6, 0.8, 0.8, 0.4]);
}
