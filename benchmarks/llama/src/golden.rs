//! Tests the model and its optimiser against numbers that `transformers` and NeMo computed.

use trainmark_golden::{Case, Form, Json, integers, items, number};
use trainmark_harness::{Benchmark, Context, preset_config};
use trainmark_nn::{Activation, AdamW, AdamWSettings, Lamb, Seed, Tensor};

use crate::Llama;
use crate::config::{ADAMW, LlamaConfig};
use crate::data::MicroBatch;
use crate::model::{Pass, frequencies};
use crate::rate::RateSchedule;

fn golden() -> Json {
    serde_json::from_str(include_str!("../tests/golden.json")).unwrap()
}

/// Every golden case, paired with every form of the kernels that is under test.
fn cases() -> Vec<(Json, Form)> {
    let mut cases = Vec::new();
    for case in items(&golden()["cases"]) {
        for form in Form::tested() {
            cases.push((case.clone(), form));
        }
    }
    cases
}

fn reference_config() -> LlamaConfig {
    preset_config::<Llama>("reference").unwrap()
}

fn rates(schedule: &Json) -> RateSchedule {
    RateSchedule {
        base: number(&schedule["base_lr"]),
        end: number(&schedule["end_lr"]),
        warmup_steps: number(&schedule["warmup_steps"]),
        end_step: number(&schedule["total_steps"]),
    }
}

/// The model of a case, with the case's weights. Its layers are recomputed, as the reference's are.
fn build(case: &Json, form: Form) -> Llama {
    let size = |key: &str| number(&case["config"][key]) as u32;
    let sample = batch(case, 0);
    let config = LlamaConfig {
        batch_size: sample.sequences() as u32,
        sequence_length: sample.length as u32,
        vocabulary: size("vocab_size"),
        width: size("hidden_size"),
        layers: size("num_hidden_layers"),
        heads: size("num_attention_heads"),
        key_value_heads: size("num_key_value_heads"),
        feed_forward: size("intermediate_size"),
        ..reference_config()
    };
    let context = Context::new(form.backend(), Seed::new(0));
    let blueprint = Llama::plan(&config, None, &context).unwrap().blueprint;
    let mut llama = Llama::build(blueprint, &context).unwrap();
    trainmark_golden::load(&mut llama.params, &case["parameters"]);
    llama.rates = rates(&case["training"]["schedule"]);
    let clip_norm = Some(number(&case["training"]["clip_global_norm"]));
    llama.optimiser = AdamW::new(&llama.params, AdamWSettings { clip_norm, ..ADAMW }).unwrap();
    llama
}

/// The sequences of one of the batches of a case, each as a micro-batch.
fn micro_batches(case: &Json, index: u32) -> Vec<MicroBatch> {
    let rows = items(&case["batches"][index as usize]["tokens"]);
    rows.chunks(1).map(batch_of).collect()
}

fn batch(case: &Json, index: u32) -> MicroBatch {
    batch_of(items(&case["batches"][index as usize]["tokens"]))
}

fn batch_of(rows: &[Json]) -> MicroBatch {
    let mut batch = MicroBatch::new(items(&rows[0]).len() - 1);
    for row in rows {
        batch.push(&integers(row));
    }
    batch
}

fn tensor(activation: &Activation) -> Tensor {
    activation.to_tensor().unwrap()
}

#[test]
fn every_output_matches() {
    for (json, form) in cases() {
        let case = Case::new(&json, form);
        let Llama { model, params, .. } = build(&json, form);
        let batch = batch(&json, 0);
        let positions = model.positions(&batch);

        let mut hidden = model.embed(&params, &batch).unwrap();
        case.assert_output("embeddings", &tensor(&hidden));
        let attended = model.layers[0].add_attention(&params, &hidden, &positions).unwrap();
        case.assert_output("attention.0", &(tensor(&attended) - tensor(&hidden)).unwrap());
        let fed = model.layers[0].add_feed_forward(&params, &attended).unwrap();
        case.assert_output("mlp.0", &(tensor(&fed) - tensor(&attended)).unwrap());
        for (index, layer) in model.layers.iter().enumerate() {
            hidden = layer.forward(&params, &hidden, &positions).unwrap();
            case.assert_output(&format!("layer.{index}"), &tensor(&hidden));
        }
        let normed = model.final_norm.forward(&params, &hidden).unwrap();
        case.assert_output("final_norm", &tensor(&normed));
        case.assert_output("logits", &tensor(&model.head.forward(&params, &normed).unwrap()));
    }
}

#[test]
fn the_loss_and_every_gradient_match_however_memory_is_saved() {
    for (json, form) in cases() {
        let case = Case::new(&json, form);
        let expected = &json["expected"];
        let batch = batch(&json, 0);
        for (recomputes, loss_piece_rows) in [(false, usize::MAX), (true, 50)] {
            let Llama { mut model, mut params, batch_tokens, .. } = build(&json, form);
            model.recomputes = recomputes;
            model.loss_piece_rows = loss_piece_rows;

            let evaluated = model.loss(&params, &batch, batch_tokens, Pass::Evaluation).unwrap();
            case.assert_loss("loss", params.loss(evaluated).unwrap(), &expected["loss"]);
            let objective = model.loss(&params, &batch, batch_tokens, Pass::Training).unwrap();
            case.assert_loss("loss", params.backward(objective).unwrap(), &expected["loss"]);
            case.assert_gradients(&params);
            let norm = Lamb::gradient_norm(&params).unwrap();
            case.assert_close("gradients", norm, &expected["gradient_global_norm"]);
        }
    }
}

#[test]
fn five_updates_match() {
    for (json, form) in cases() {
        let training = &json["training"];
        let case = Case::new(training, form);
        let mut llama = build(&json, form);

        for (step, index) in integers(&training["batch_order"]).into_iter().enumerate() {
            // Every other update takes its batch in micro-batches.
            let batch =
                if step % 2 == 0 { vec![batch(&json, index)] } else { micro_batches(&json, index) };
            let update = llama.train(batch, step as u64).unwrap();
            case.assert_loss("losses", update.loss, &training["expected"]["losses"][step]);
        }
        case.assert_deltas(&llama.params, &json["parameters"]);

        let last = llama.train(vec![batch(&json, 0)], 5).unwrap();
        case.assert_loss("losses", last.loss, &training["expected"]["final_loss"]);
    }
}

#[test]
fn rotary_frequencies_match() {
    for case in items(&golden()["rope_cases"]) {
        let scaling = case["rope_scaling"]["factor"].as_f64().unwrap_or(1.0);
        let head_width = number(&case["head_dim"]) as usize;
        let found = frequencies(number(&case["rope_theta"]), scaling, head_width);
        assert_eq!(found.len(), items(&case["frequencies"]).len());
        for (found, expected) in found.iter().zip(items(&case["frequencies"])) {
            assert!((found / number(expected) - 1.0).abs() < 1e-12, "{found}, not {expected}");
        }
    }
}

#[test]
fn learning_rates_match() {
    for case in items(&golden()["schedule_cases"]) {
        let expected = items(&case["learning_rates"]);
        for (step, expected) in integers(&case["steps"]).into_iter().zip(expected) {
            let found = rates(case).at(step.into());
            assert!((found - number(expected)).abs() < 1e-15, "{found}, not {expected}");
        }
    }
}

#[test]
fn the_reference_preset_has_the_official_size_and_schedule() {
    let context = Context::new(Form::Fused.backend(), Seed::new(0));
    for (batch_size, interval) in [(16, 12288), (96, 12288), (100, 12300)] {
        let config = LlamaConfig { batch_size, ..reference_config() };
        let workload = Llama::plan(&config, None, &context).unwrap().workload;
        assert_eq!(workload.parameters, 8_030_261_248);
        assert_eq!(workload.schedule.evaluation_interval, interval);
    }
}

#[test]
fn the_ends_of_the_branches_start_smaller() {
    let context = Context::new(Form::Fused.backend(), Seed::new(0));
    let config = LlamaConfig { layers: 2, ..preset_config::<Llama>("mini").unwrap() };
    let blueprint = Llama::plan(&config, None, &context).unwrap().blueprint;
    let params = Llama::build(blueprint, &context).unwrap().params;
    for name in params.names() {
        let values = trainmark_golden::elements(&params.get(name).unwrap());
        let mean_square =
            values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64;
        let expected = if name.contains("norm") {
            1.0
        } else if name.contains("o_proj") || name.contains("down_proj") {
            0.01
        } else {
            0.02
        };
        assert!((mean_square.sqrt() / expected - 1.0).abs() < 0.06, "{name}");
    }
}
