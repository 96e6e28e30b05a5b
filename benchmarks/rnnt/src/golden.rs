//! Tests the model, its decoder and its features against numbers from the reference implementation.

use trainmark_golden::{Case, Form, Json, formula, integers, items, number, units};
use trainmark_harness::{Benchmark, Context, preset_config};
use trainmark_nn::ops::{Dropout, Joint, Linear, Sequences};
use trainmark_nn::{Activation, Device, Init, Layout, Params, Seed, Tensor};

use crate::Rnnt;
use crate::audio::{Features, LogMel, without_silence};
use crate::config::RnntConfig;
use crate::data::{MicroBatch, StagedBatch};
use crate::decode::{Limits, greedy};
use crate::model::{Dropouts, Model, Packed};
use crate::wer::WordErrors;

fn golden() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

fn reference_config() -> RnntConfig {
    preset_config::<Rnnt>("reference").unwrap()
}

fn size(json: &Json) -> usize {
    number(json) as usize
}

fn sizes(json: &Json) -> Vec<usize> {
    items(json).iter().map(size).collect()
}

/// Each utterance's labels, without the reference's padding.
fn labels(json: &Json) -> Vec<Vec<u32>> {
    items(&json["targets"])
        .iter()
        .zip(sizes(&json["target_lengths"]))
        .map(|(padded, length)| integers(padded)[..length].to_vec())
        .collect()
}

/// The golden inputs. The reference holds their features as `[frame, utterance, width]`.
fn micro_batch(inputs: &Json, form: Form) -> StagedBatch {
    let values = formula(&inputs["features"]);
    let lengths = sizes(&inputs["feature_lengths"]);
    let width = reference_config().input_width();
    let mut features = Vec::new();
    for (utterance, &length) in lengths.iter().enumerate() {
        let frames = values.chunks(width).skip(utterance).step_by(lengths.len()).take(length);
        features.push(frames.flatten().copied().collect());
    }
    MicroBatch::padded_together(features, labels(inputs), width)
        .staged(&form.backend(), width)
        .unwrap()
}

/// Packed sequences as `[sequence, step, width]`, with zeros past each sequence's end.
fn padded(packed: &Packed) -> Tensor {
    let lengths = packed.sequences.lengths();
    let longest = *lengths.iter().max().unwrap();
    let mut rows = Vec::new();
    for sequence in 0..lengths.len() {
        for step in 0..longest {
            rows.push(packed.sequences.row(sequence, step));
        }
    }
    packed.values.take_rows(&rows).unwrap().to_tensor().unwrap()
}

/// The limits of a case of greedy decoding. A null means no limit.
fn limits(json: &Json) -> Limits {
    let limit = |key: &str| json[key].as_u64().map_or(usize::MAX, |limit| limit as usize);
    Limits {
        per_frame: limit("max_symbols_per_step"),
        per_utterance: limit("max_symbols_per_sample"),
    }
}

#[test]
fn outputs_gradients_and_greedy_tokens_match() {
    let golden = golden();
    for form in Form::tested() {
        let case = Case::new(&golden, form);
        let mut layout = Layout::default();
        let model = Model::new(&mut layout, &reference_config());
        let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
        trainmark_golden::load(&mut params, &golden["parameters"]);

        let batch = || micro_batch(&golden["inputs"], form);
        let encoded = padded(&model.encode(&params, batch().features, Dropout::OFF).unwrap());
        case.assert_output("encoder", &encoded);
        let predicted = padded(&model.predict(&params, &batch().labels, Dropout::OFF).unwrap());
        case.assert_output("prediction", &predicted);

        let loss = model.loss(&params, batch(), Dropouts::OFF).unwrap();
        case.assert_loss("loss", params.backward(loss).unwrap(), &golden["expected"]["loss"]);
        case.assert_gradients(&params);

        for json in items(&golden["greedy_cases"]) {
            let found = greedy(&model, &params, batch().features, limits(json)).unwrap();
            let expected: Vec<Vec<u32>> = items(&json["tokens"]).iter().map(integers).collect();
            assert_eq!(found, expected);
        }
    }
}

#[test]
fn a_nan_in_any_part_of_the_model_fails_the_decoding() {
    let golden = golden();
    for form in Form::tested() {
        let mut layout = Layout::default();
        let model = Model::new(&mut layout, &reference_config());
        let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
        trainmark_golden::load(&mut params, &golden["parameters"]);
        let decode = |params: &Params| {
            let features = micro_batch(&golden["inputs"], form).features;
            greedy(&model, params, features, Limits { per_frame: 2, per_utterance: 4 })
        };
        // This also packs the weights, so each change below must drop the packed copies.
        let clean = decode(&params).unwrap();

        let names: Vec<String> = params.names().map(str::to_owned).collect();
        for name in names {
            let weights = params.get(&name).unwrap().to_dtype(trainmark_nn::DType::F32).unwrap();
            let weights: Vec<f32> = weights.flatten_all().unwrap().to_vec1().unwrap();
            params.set(&name, &vec![f32::NAN; weights.len()]).unwrap();
            let error = decode(&params).expect_err(&name).to_string();
            assert!(error.ends_with("output is not finite"), "{name}: {error}");
            params.set(&name, &weights).unwrap();
        }
        assert_eq!(decode(&params).unwrap(), clean);
    }
}

/// A matrix of these rows, as an input.
fn matrix(params: &Params, rows: &[Vec<f32>]) -> Activation {
    params.input(rows.concat(), (rows.len(), rows[0].len())).unwrap()
}

/// Tests the loss on given logits, although the op always computes its logits itself.
///
/// The joint gets one hidden unit for each cell of the lattices, and inputs that switch on only the
/// unit of the cell at hand. Its weights are then the logits, and their gradient is the logits'.
#[test]
fn the_loss_alone_matches() {
    let json = &golden()["loss_case"];
    let [utterances, max_frames, max_steps, classes] =
        sizes(&json["logits"]["shape"]).try_into().unwrap();
    let cells = utterances * max_frames * max_steps;
    let labels = labels(json);
    let frames = Sequences::new(sizes(&json["logit_lengths"]));
    let steps = Sequences::new(labels.iter().map(|labels| labels.len() + 1));

    // The logits are `[cell, class]`, and the weights `[class, cell]`.
    let logits = formula(&json["logits"]);
    let mut weights = Vec::new();
    for class in 0..classes {
        for cell in 0..cells {
            weights.push(logits[cell * classes + class]);
        }
    }
    // A frame gives 1 to the units of its cells, and a step gives -1 to those of all other steps.
    let frame_rows: Vec<Vec<f32>> = frames.map(|utterance, frame| {
        let is_of_frame = |cell| cell / max_steps == utterance * max_frames + frame;
        (0..cells).map(|cell| f32::from(is_of_frame(cell))).collect()
    });
    let step_rows: Vec<Vec<f32>> = steps.map(|_, step| {
        let is_of_other_step = |cell| cell % max_steps != step;
        (0..cells).map(|cell| -f32::from(is_of_other_step(cell))).collect()
    });

    for form in Form::tested() {
        let case = Case::new(json, form);
        let mut layout = Layout::default();
        let output = Linear::new(&mut layout, "joint", [cells, classes], [Init::Constant(0.0); 2]);
        let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
        params.set("joint.weight", &weights).unwrap();

        let encoded = matrix(&params, &frame_rows);
        let predicted = matrix(&params, &step_rows);
        let loss = Joint::new(output)
            .loss(&params, (&encoded, &frames), (&predicted, &steps), &labels, Dropout::OFF)
            .unwrap();
        case.assert_loss("loss", params.backward(loss).unwrap(), &json["expected"]["loss"]);
        let gradient = params.gradient("joint.weight").unwrap();
        case.assert_output("logits_gradient", &gradient.t().unwrap());
    }
}

#[test]
fn word_errors_match() {
    for pair in items(&golden()["wer"]["pairs"]) {
        let hypothesis = pair["hypothesis"].as_str().unwrap();
        let reference = pair["reference"].as_str().unwrap();
        let expected = WordErrors { errors: size(&pair["errors"]), words: size(&pair["words"]) };
        assert_eq!(WordErrors::between(hypothesis, reference), expected);
    }
}

/// The golden waveform. Each segment is 16-bit noise plus a sawtooth, with amplitudes of its own.
fn waveform(spec: &Json) -> Vec<f32> {
    const FULL_SCALE: f32 = 32768.0;
    let mut random_units = units("waveform");
    let mut samples = Vec::new();
    for segment in items(&spec["segments"]) {
        let noise_amplitude = number(&segment["noise"]) as i64;
        let tone_amplitude = number(&segment["tone"]) as i64;
        let period = number(&segment["period"]) as i64;
        for index in samples.len() as i64..number(&segment["end"]) as i64 {
            let uniform = (random_units.next().unwrap() + 1.0) / 2.0;
            let noise = (uniform * (2 * noise_amplitude + 1) as f64) as i64 - noise_amplitude;
            let sawtooth = index % period * 2 * tone_amplitude / period - tone_amplitude;
            samples.push((noise + sawtooth) as f32 / FULL_SCALE);
        }
    }
    samples
}

/// Features as `[bin, frame]`, which is how the reference holds them.
fn by_bin(features: &Features) -> Tensor {
    let shape = (features.frames(), features.bins);
    Tensor::from_slice(&features.values, shape, &Device::Cpu).unwrap().t().unwrap()
}

#[test]
fn features_match() {
    let golden: Json = serde_json::from_str(include_str!("../tests/golden_features.json")).unwrap();
    let config = reference_config();
    let log_mel = LogMel::new(config.feature_bins as usize);
    let samples = waveform(&golden["waveform"]);
    for json in items(&golden["cases"]) {
        let case = Case::new(json, Form::Fused);
        let kept =
            if json["trim_silence"] == true { without_silence(&samples) } else { 0..samples.len() };
        assert_eq!(kept.start, size(&json["expected"]["first_sample"]));
        assert_eq!(kept.len(), size(&json["expected"]["sample_count"]));

        let mut features = log_mel.spectrogram(&samples[kept]).unwrap();
        case.assert_output("log_mel", &by_bin(&features));
        features.normalise();
        case.assert_output("normalized", &by_bin(&features));
        let stacked = features.stacked(config.stacked_frames as usize);
        case.assert_output("stacked", &Tensor::new(stacked, &Device::Cpu).unwrap());
    }
}

#[test]
fn the_reference_preset_has_the_official_size_rates_and_forget_bias() {
    let context = Context::new(Form::Fused.backend(), Seed::new(0));
    let plan = Rnnt::plan(&reference_config(), None, &context).unwrap();
    assert_eq!(plan.workload.parameters, 49_006_080);

    let config = RnntConfig {
        learning_rate: 1.0,
        warmup_epochs: 1,
        hold_epochs: 1,
        decay_factor: 0.5,
        encoder_width: 4,
        ..reference_config()
    };
    let steps_per_epoch = 3;
    let rates = [0, 1, 2, 5, 6, 9, 300].map(|step| config.learning_rate_at(step, steps_per_epoch));
    assert_eq!(rates, [0.5, 0.75, 1.0, 1.0, 0.5, 0.25, 1e-5]);

    let mut layout = Layout::default();
    Model::new(&mut layout, &config);
    let params = Params::new(layout, &Form::Fused.backend(), Seed::new(0)).unwrap();
    for (matrix, forget_bias) in [("ih", 0.5), ("hh", 0.0)] {
        // There are four biases for each gate, in the order input, forget, cell and output.
        let name = format!("encoder.pre_rnn.lstm.bias_{matrix}_l1");
        let biases: Vec<f32> = params.get(&name).unwrap().to_vec1().unwrap();
        assert_eq!(biases[4..8], [forget_bias; 4]);
        assert!(biases[8..].iter().all(|&bias| bias.abs() <= 0.25 && bias != 0.0));
    }
}
