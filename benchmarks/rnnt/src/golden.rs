//! The model, its decoder and its features against numbers that the reference implementation computed.

use trainmark_golden::{Case, Form, Json, formula, integers, items, number, units};
use trainmark_harness::Benchmark;
use trainmark_nn::ops::{Dropout, Joint, Linear, Sequences};
use trainmark_nn::{Activation, Device, Init, Layout, Params, Seed, Tensor};

use crate::audio::{LogMel, without_silence};
use crate::config::RnntConfig;
use crate::data::MicroBatch;
use crate::decode::{Limits, greedy, word_errors};
use crate::{Model, Rnnt};

fn golden() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

fn reference_config() -> RnntConfig {
    toml::from_str(include_str!("../presets/reference.toml")).unwrap()
}

fn sizes(json: &Json) -> Vec<usize> {
    integers(json).into_iter().map(|size| size as usize).collect()
}

fn labels(json: &Json) -> Vec<Vec<u32>> {
    items(&json["targets"])
        .iter()
        .zip(sizes(&json["target_lengths"]))
        .map(|(labels, length)| integers(labels)[..length].to_vec())
        .collect()
}

/// `[sequence, step, width]`, with zeros past each end.
fn padded((x, sequences): (Activation, Sequences)) -> Tensor {
    let (count, longest) = (sequences.lengths().len(), *sequences.lengths().iter().max().unwrap());
    x.take_rows(&Vec::from_iter(
        (0..count * longest).map(|index| sequences.row(index / longest, index % longest)),
    ))
    .unwrap()
    .to_tensor()
    .unwrap()
}

#[test]
fn outputs_gradients_and_greedy_tokens_match() {
    let golden = golden();
    let (inputs, frames) = (&golden["inputs"], formula(&golden["inputs"]["features"]));
    let of_utterance = |(utterance, length)| {
        frames.chunks(240).skip(utterance).step_by(3).take(length).flatten().copied().collect()
    };
    let batch = MicroBatch {
        features: sizes(&inputs["feature_lengths"])
            .into_iter()
            .enumerate()
            .map(of_utterance)
            .collect(),
        labels: labels(inputs),
    };
    for form in Form::tested() {
        let (case, mut layout) = (Case::new(&golden, form), Layout::default());
        let model = Model::new(&mut layout, &reference_config());
        let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
        trainmark_golden::load(&mut params, &golden["parameters"]);
        case.assert_output(
            "encoder",
            &padded(model.encode(&params, &batch.features, Dropout::OFF).unwrap()),
        );
        case.assert_output(
            "prediction",
            &padded(model.predict(&params, &batch.labels, Dropout::OFF).unwrap()),
        );
        let loss = model.loss(&params, &batch, [Dropout::OFF; 3]).unwrap();
        case.assert_loss("loss", params.backward(loss).unwrap(), &golden["expected"]["loss"]);
        case.assert_gradients(&params);
        for json in items(&golden["greedy_cases"]) {
            let [per_frame, per_utterance] = ["step", "sample"].map(|scope| {
                json[format!("max_symbols_per_{scope}")]
                    .as_u64()
                    .map_or(usize::MAX, |limit| limit as usize)
            });
            assert_eq!(
                greedy(&model, &params, &batch.features, Limits { per_frame, per_utterance })
                    .unwrap(),
                Vec::from_iter(items(&json["tokens"]).iter().map(integers))
            );
        }
    }
}

/// The joint is given one unit for each cell, so that its weights are the logits, and their gradient that of the logits.
#[test]
fn the_loss_alone_matches() {
    let json = &golden()["loss_case"];
    let ([count, longest, columns, classes], labels) =
        (sizes(&json["logits"]["shape"]).try_into().unwrap(), labels(json));
    let (cells, logits) = (count * longest * columns, formula(&json["logits"]));
    let (frames, steps) = (
        Sequences::new(sizes(&json["logit_lengths"])),
        Sequences::new(labels.iter().map(|labels| labels.len() + 1)),
    );
    for form in Form::tested() {
        let (case, mut layout) = (Case::new(json, form), Layout::default());
        let joint = Joint::new(Linear::new(
            &mut layout,
            "joint",
            [cells, classes],
            [Init::Constant(0.0); 2],
        ));
        let mut params = Params::new(layout, &form.backend(), Seed::new(0)).unwrap();
        params
            .set(
                "joint.weight",
                &Vec::from_iter(
                    (0..logits.len()).map(|index| logits[index % cells * classes + index / cells]),
                ),
            )
            .unwrap();
        let side = |rows: Vec<Vec<f32>>| params.input(rows.concat(), (rows.len(), cells)).unwrap();
        let encoded = side(frames.map(|utterance, frame| {
            (0..cells)
                .map(|cell| f32::from(cell / columns == utterance * longest + frame))
                .collect()
        }));
        let predicted =
            side(steps.map(|_, step| {
                (0..cells).map(|cell| -f32::from(cell % columns != step)).collect()
            }));
        let loss = joint
            .loss(&params, (&encoded, &frames), (&predicted, &steps), &labels, Dropout::OFF)
            .unwrap();
        case.assert_loss("loss", params.backward(loss).unwrap(), &json["expected"]["loss"]);
        case.assert_output(
            "logits_gradient",
            &params.gradient("joint.weight").unwrap().t().unwrap(),
        );
    }
}

#[test]
fn word_errors_match() {
    for pair in items(&golden()["wer"]["pairs"]) {
        assert_eq!(
            word_errors(pair["hypothesis"].as_str().unwrap(), pair["reference"].as_str().unwrap()),
            ["errors", "words"].map(|key| number(&pair[key]) as usize)
        );
    }
}

#[test]
fn features_match() {
    let golden: Json = serde_json::from_str(include_str!("../tests/golden_features.json")).unwrap();
    let sample = |(unit, index): (f64, i64)| {
        let segment = items(&golden["waveform"]["segments"])
            .iter()
            .find(|segment| number(&segment["end"]) > index as f64)?;
        let [noise, period, tone] =
            ["noise", "period", "tone"].map(|key| number(&segment[key]) as i64);
        Some(
            (((unit + 1.0) / 2.0 * (2 * noise + 1) as f64) as i64 - noise
                + index % period * 2 * tone / period
                - tone) as f32
                / 32768.0,
        )
    };
    let samples: Vec<_> = units("waveform").zip(0..).map_while(sample).collect();
    for json in items(&golden["cases"]) {
        let (case, kept) = (
            Case::new(json, Form::Fused),
            if json["trim_silence"] == true { without_silence(&samples) } else { 0..samples.len() },
        );
        assert_eq!(
            [kept.start, kept.len()],
            ["first_sample", "sample_count"].map(|key| number(&json["expected"][key]) as usize)
        );
        let by_bin = |values: &[f32]| {
            Tensor::from_slice(values, ((), 80), &Device::Cpu).unwrap().t().unwrap()
        };
        let mut features = LogMel::new(80).of(&samples[kept]).unwrap();
        case.assert_output("log_mel", &by_bin(&features.values));
        features.normalise();
        case.assert_output("normalized", &by_bin(&features.values));
        case.assert_output("stacked", &Tensor::new(features.stacked(3), &Device::Cpu).unwrap());
    }
}

#[test]
fn the_reference_preset_has_the_official_size_rates_and_forget_bias() {
    let config = RnntConfig {
        learning_rate: 1.0,
        warmup_epochs: 1,
        hold_epochs: 1,
        decay_factor: 0.5,
        encoder_width: 4,
        ..reference_config()
    };
    assert_eq!(
        Rnnt::plan(
            &reference_config(),
            None,
            &trainmark_harness::Context::new(Form::Fused.backend(), trainmark_nn::Seed::new(0))
        )
        .unwrap()
        .workload
        .parameters,
        49_006_080
    );
    assert_eq!(
        [0, 1, 2, 5, 6, 9, 300].map(|step| config.rate(step, 3)),
        [0.5, 0.75, 1.0, 1.0, 0.5, 0.25, 1e-5]
    );
    let mut layout = Layout::default();
    Model::new(&mut layout, &config);
    let params = Params::new(layout, &Form::Fused.backend(), Seed::new(0)).unwrap();
    for (role, forget) in [("ih", 0.5), ("hh", 0.0)] {
        let biases: Vec<f32> =
            params.get(&format!("encoder.pre_rnn.lstm.bias_{role}_l1")).unwrap().to_vec1().unwrap();
        assert!(
            biases[4..8] == [forget; 4]
                && biases[8..].iter().all(|bias| bias.abs() <= 0.25 && *bias != 0.0)
        );
    }
}
