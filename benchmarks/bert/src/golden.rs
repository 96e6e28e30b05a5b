//! Tests the model and its optimiser against numbers that the reference implementation computed.

use trainmark_golden::{Case, Form, Json, integers, items, number};
use trainmark_harness::{Benchmark, Context, preset_config};
use trainmark_nn::ops::Dropout;
use trainmark_nn::{Activation, Lamb, Seed, Tensor};

use crate::Bert;
use crate::config::BertConfig;
use crate::data::{Example, Limits, MicroBatch, Padded, Tokens};
use crate::plan::Blueprint;

/// Every golden case, paired with every form of the kernels that is under test.
fn cases() -> Vec<(Json, Form)> {
    let golden: Json = serde_json::from_str(include_str!("../tests/golden.json")).unwrap();
    let mut cases = Vec::new();
    for case in items(&golden["cases"]) {
        for form in Form::tested() {
            cases.push((case.clone(), form));
        }
    }
    cases
}

fn reference_config() -> BertConfig {
    preset_config::<Bert>("reference").unwrap()
}

/// The model of a case, with the case's weights.
fn build(case: &Json, form: Form) -> Bert {
    let size = |key: &str| number(&case["config"][key]) as u32;
    let schedule = |key: &str| number(&case["training"]["schedule"][key]);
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
    let context = Context::new(form.backend(), Seed::new(0));
    let mut bert = Bert::build(Blueprint { config, checkpoint: None }, &context).unwrap();
    trainmark_golden::load(&mut bert.params, &case["parameters"]);
    bert
}

/// One of the batches of a case.
fn batch(case: &Json, index: u32) -> MicroBatch {
    let batch = &case["batches"][index as usize];
    let examples = items(&batch["input_ids"]).len();
    let examples: Vec<Example> = (0..examples).map(|row| example(batch, row)).collect();
    examples.iter().collect()
}

/// One row of a golden batch.
fn example(batch: &Json, row: usize) -> Example {
    let field = |name: &str| -> Vec<i64> {
        integers(&batch[name][row]).into_iter().map(i64::from).collect()
    };
    let weights = field("masked_lm_weights").into_iter().map(|weight| weight as f32).collect();
    let padded = Padded {
        input_ids: field("input_ids"),
        input_mask: field("input_mask"),
        segment_ids: field("segment_ids"),
        masked_lm_positions: field("masked_lm_positions"),
        masked_lm_ids: field("masked_lm_ids"),
        masked_lm_weights: Some(weights),
        next_sentence_labels: field("next_sentence_labels"),
    };
    padded.to_example(Limits::NONE).unwrap()
}

/// Turns packed rows into the reference's `[examples, length, width]`, with zeros as padding.
fn padded(hidden: &Activation, tokens: &Tokens, length: usize) -> Tensor {
    let hidden = hidden.to_tensor().unwrap();
    let mut sequences = Vec::new();
    for rows in tokens.sequences() {
        let sequence = hidden.narrow(0, rows.start, rows.len()).unwrap();
        sequences.push(sequence.pad_with_zeros(0, 0, length - rows.len()).unwrap());
    }
    Tensor::stack(&sequences, 0).unwrap()
}

fn log_softmax(logits: &Activation) -> Tensor {
    let logits = logits.to_tensor().unwrap();
    let log_sums = logits.log_sum_exp(1).unwrap().unsqueeze(1).unwrap();
    logits.broadcast_sub(&log_sums).unwrap()
}

#[test]
fn outputs_predictions_and_every_gradient_match() {
    for (json, form) in cases() {
        let case = Case::new(&json, form).with_zero_gradients(&json["zero_gradient_parameters"]);
        let expected = &json["expected"];
        let Bert { model, mut params, .. } = build(&json, form);
        let batch = batch(&json, 0);
        let length = items(&json["batches"][0]["input_ids"][0]).len();

        let mut hidden = model.embeddings.forward(&params, &batch.tokens, Dropout::OFF).unwrap();
        case.assert_output("embeddings", &padded(&hidden, &batch.tokens, length));
        for (index, layer) in model.layers.iter().enumerate() {
            hidden = layer.forward(&params, &hidden, &batch.tokens, None, Dropout::OFF).unwrap();
            case.assert_output(&format!("layer.{index}"), &padded(&hidden, &batch.tokens, length));
        }

        let word_logits = model.words.forward(&params, &hidden, &batch.masked_rows).unwrap();
        case.assert_output("masked_lm_log_probs", &log_softmax(&word_logits));
        let pair_logits = model.next_sentence.forward(&params, &hidden, &batch.first_rows).unwrap();
        case.assert_output("next_sentence_log_probs", &log_softmax(&pair_logits));
        let predictions = model.predict(&params, &batch).unwrap();
        assert_eq!(predictions, integers(&expected["masked_lm_predictions"]));

        let objective = model.loss(&params, &batch, Dropout::OFF).unwrap();
        case.assert_loss("loss", params.backward(objective).unwrap(), &expected["loss"]);
        case.assert_gradients(&params);
        let norm = Lamb::gradient_norm(&params).unwrap();
        case.assert_close("gradients", norm, &expected["gradient_global_norm"]);
    }
}

#[test]
fn five_lamb_updates_match() {
    for (json, form) in cases() {
        let training = &json["training"];
        let case = Case::new(training, form).with_zero_gradients(&json["zero_gradient_parameters"]);
        let mut bert = build(&json, form);

        for (step, index) in integers(&training["batch_order"]).into_iter().enumerate() {
            let update = bert.train(vec![batch(&json, index)], step as u64).unwrap();
            case.assert_loss("losses", update.loss, &training["expected"]["losses"][step]);
        }
        case.assert_deltas(&bert.params, &json["parameters"]);

        let last = bert.train(vec![batch(&json, 0)], 5).unwrap();
        case.assert_loss("losses", last.loss, &training["expected"]["final_loss"]);
    }
}

/// The loss of the third update, when each update has so many copies of the same micro-batch.
fn third_loss(case: &Json, form: Form, copies: usize) -> f64 {
    let mut bert = build(case, form);
    let mut loss = f64::NAN;
    for step in 1..=3 {
        let micro_batches = (0..copies).map(|_| batch(case, 0)).collect();
        loss = bert.train(micro_batches, step).unwrap().loss.value().unwrap();
    }
    loss
}

#[test]
fn accumulating_a_micro_batch_twice_changes_nothing() {
    for (json, form) in cases().into_iter().take(2) {
        let once = third_loss(&json, form, 1);
        let twice = third_loss(&json, form, 2);
        assert!((once / twice - 1.0).abs() < 1e-5, "{once} and {twice}");
    }
}

#[test]
fn the_reference_preset_has_the_official_size_and_schedule() {
    let context = Context::new(Form::Fused.backend(), Seed::new(0));
    for (batch_size, interval) in [(256, 150_000), (3072, 175_000), (12288, 275_000)] {
        let config = BertConfig { batch_size, ..reference_config() };
        let workload = Bert::plan(&config, None, &context).unwrap().workload;
        assert_eq!(workload.parameters, 336_226_108);
        assert_eq!(workload.schedule.evaluation_interval, interval);
    }
}
