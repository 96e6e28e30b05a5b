//! The model and its optimiser against numbers that the reference implementation computed.

use trainmark_golden::{Case, Form, Json, integers, items, number};
use trainmark_harness::{Benchmark, Context};
use trainmark_nn::ops::{Dropout, Tokens};
use trainmark_nn::{Activation, Lamb, Seed, Tensor};

use crate::Bert;
use crate::config::BertConfig;
use crate::data::{Limits, MicroBatch, Padded};

fn cases() -> Vec<(Json, Form)> {
    let golden: Json = serde_json::from_str(include_str!("../tests/golden.json")).unwrap();
    items(&golden["cases"])
        .iter()
        .flat_map(|case| Form::tested().into_iter().map(|form| (case.clone(), form)))
        .collect()
}

pub fn reference_config() -> BertConfig {
    toml::from_str(include_str!("../presets/reference.toml")).unwrap()
}

fn build(case: &Json, form: Form) -> Bert {
    let (size, schedule) = (
        |key: &str| number(&case["config"][key]) as u32,
        |key: &str| number(&case["training"]["schedule"][key]),
    );
    let config = BertConfig {
        vocabulary: size("vocab_size"),
        width: size("hidden_size"),
        layers: size("num_hidden_layers"),
        heads: size("num_attention_heads"),
        feed_forward: size("intermediate_size"),
        positions: size("max_position_embeddings"),
        dropout: 0.0,
        learning_rate: schedule("base_lr"),
        warmup_steps: schedule("warmup_steps") as u32,
        training_steps: schedule("total_steps") as u32,
        ..reference_config()
    };
    let mut bert =
        Bert::build((config, None), &Context::new(form.backend(), Seed::new(0))).unwrap();
    trainmark_golden::load(&mut bert.params, &case["parameters"]);
    bert
}

fn batch(case: &Json, index: u32) -> MicroBatch {
    let batch = &case["batches"][index as usize];
    let example = |row: usize| {
        let field =
            |name: &str| integers(&batch[name][row]).into_iter().map(i64::from).collect::<Vec<_>>();
        let padded = Padded {
            input_ids: field("input_ids"),
            input_mask: field("input_mask"),
            segment_ids: field("segment_ids"),
            masked_lm_positions: field("masked_lm_positions"),
            masked_lm_ids: field("masked_lm_ids"),
            masked_lm_weights: Some(
                field("masked_lm_weights").into_iter().map(|weight| weight as f32).collect(),
            ),
            next_sentence_labels: field("next_sentence_labels"),
        };
        padded.check(Limits { vocabulary: u32::MAX, positions: u32::MAX }).unwrap()
    };
    (0..items(&batch["input_ids"]).len()).map(example).collect()
}

fn padded(x: &Activation, tokens: &Tokens, length: usize) -> Tensor {
    let x = x.to_tensor().unwrap();
    let pad = |rows: &std::ops::Range<usize>| {
        x.narrow(0, rows.start, rows.len())?.pad_with_zeros(0, 0, length - rows.len())
    };
    Tensor::stack(&tokens.sequences().iter().map(|rows| pad(rows).unwrap()).collect::<Vec<_>>(), 0)
        .unwrap()
}

fn log_softmax(logits: trainmark_nn::Result<Activation>) -> Tensor {
    let logits = logits.unwrap().to_tensor().unwrap();
    logits.log_sum_exp(1).and_then(|sums| logits.broadcast_sub(&sums.unsqueeze(1)?)).unwrap()
}

#[test]
fn outputs_predictions_and_every_gradient_match() {
    for (json, form) in cases() {
        let case = Case::new(&json, form).with_zero_gradients(&json["zero_gradient_parameters"]);
        let (Bert { model, mut params, .. }, batch, expected) =
            (build(&json, form), batch(&json, 0), &json["expected"]);
        let length = items(&json["batches"][0]["input_ids"][0]).len();
        let mut x = model.embeddings.forward(&params, &batch.tokens, Dropout::OFF).unwrap();
        case.assert_output("embeddings", &padded(&x, &batch.tokens, length));
        for (index, layer) in model.layers.iter().enumerate() {
            x = layer.forward(&params, &x, &batch.tokens, None, Dropout::OFF).unwrap();
            case.assert_output(&format!("layer.{index}"), &padded(&x, &batch.tokens, length));
        }
        case.assert_output(
            "masked_lm_log_probs",
            &log_softmax(model.words.forward(&params, &x, &batch.masked_rows)),
        );
        case.assert_output(
            "next_sentence_log_probs",
            &log_softmax(model.next_sentence.forward(&params, &x, &batch.first_rows)),
        );
        assert_eq!(
            model.predict(&params, &batch).unwrap(),
            integers(&expected["masked_lm_predictions"])
        );
        let loss = model.loss(&params, &batch, Dropout::OFF).unwrap();
        case.assert_loss("loss", params.backward(loss).unwrap(), &expected["loss"]);
        case.assert_gradients(&params);
        case.assert_close(
            "gradients",
            Lamb::gradient_norm(&params).unwrap(),
            &expected["gradient_global_norm"],
        );
    }
}

#[test]
fn five_lamb_updates_match() {
    for (json, form) in cases() {
        let (training, mut bert) = (&json["training"], build(&json, form));
        let case = Case::new(training, form).with_zero_gradients(&json["zero_gradient_parameters"]);
        for (step, index) in integers(&training["batch_order"]).into_iter().enumerate() {
            let update = bert.train(vec![batch(&json, index)], step as u64).unwrap();
            case.assert_loss("losses", update.loss, &training["expected"]["losses"][step]);
        }
        case.assert_deltas(&bert.params, &json["parameters"]);
        case.assert_loss(
            "losses",
            bert.train(vec![batch(&json, 0)], 5).unwrap().loss,
            &training["expected"]["final_loss"],
        );
    }
}

#[test]
fn accumulating_a_micro_batch_twice_changes_nothing() {
    for (json, form) in cases().into_iter().take(2) {
        let losses = [1, 2].map(|parts| {
            let mut bert = build(&json, form);
            (1..4)
                .map(|step| {
                    bert.train((0..parts).map(|_| batch(&json, 0)).collect(), step)
                        .unwrap()
                        .loss
                        .value()
                        .unwrap()
                })
                .fold(0.0, |_, last| last)
        });
        assert!((losses[0] / losses[1] - 1.0).abs() < 1e-5, "{losses:?}");
    }
}

#[test]
fn the_reference_preset_has_the_official_size_and_schedule() {
    for (batch_size, interval) in [(256, 150_000), (3072, 175_000), (12288, 275_000)] {
        let workload = Bert::plan(
            &BertConfig { batch_size, ..reference_config() },
            None,
            &trainmark_harness::Context::new(Form::Fused.backend(), trainmark_nn::Seed::new(0)),
        )
        .unwrap()
        .workload;
        assert_eq!(
            (workload.parameters, workload.schedule.evaluation_interval),
            (336_226_108, interval)
        );
    }
}
