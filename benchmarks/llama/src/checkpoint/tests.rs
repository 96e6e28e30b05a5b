use std::collections::HashMap;
use std::fs;

use serde_json::json;
use trainmark_harness::{Benchmark, Context, preset_config};
use trainmark_nn::{Backend, Seed, Tensor};

use super::*;
use crate::Llama;
use crate::data::MicroBatch;
use crate::model::Pass;

fn mini() -> LlamaConfig {
    LlamaConfig { layers: 2, ..preset_config::<Llama>("mini").unwrap() }
}

fn build(config: &LlamaConfig, seed: u64) -> Result<Llama, Failure> {
    let context = Context::new(Backend::Fused, Seed::new(seed));
    Llama::build(Llama::plan(config, None, &context)?.blueprint, &context)
}

fn starting_from(path: &Path, config: LlamaConfig) -> LlamaConfig {
    LlamaConfig { checkpoint: path.display().to_string(), ..config }
}

fn refusal(path: &Path, config: LlamaConfig) -> String {
    build(&starting_from(path, config), 0).err().unwrap().to_string()
}

/// Writes a model in bf16 as two shards with an index, and returns its tensors.
fn write_shards(folder: &Path) -> HashMap<String, Tensor> {
    let params = build(&mini(), 1).unwrap().params;
    let mut shards = [HashMap::new(), HashMap::new()];
    let mut weight_map = HashMap::new();
    for (index, name) in params.names().enumerate() {
        let tensor = params.get(name).unwrap().to_dtype(DType::BF16).unwrap();
        shards[index % 2].insert(name.to_owned(), tensor);
        weight_map.insert(name, format!("model-{}.safetensors", index % 2));
    }
    for (index, shard) in shards.iter().enumerate() {
        let path = folder.join(format!("model-{index}.safetensors"));
        candle_core::safetensors::save(shard, path).unwrap();
    }
    fs::write(folder.join(INDEX_FILE), json!({ "weight_map": weight_map }).to_string()).unwrap();
    shards.into_iter().flatten().collect()
}

#[test]
fn shards_in_bf16_load() {
    let folder = tempfile::tempdir().unwrap();
    let written = write_shards(folder.path());
    let loaded = build(&starting_from(folder.path(), mini()), 2).unwrap().params;
    assert_eq!(loaded.names().count(), written.len());
    for (name, tensor) in written {
        let found = trainmark_golden::elements(&loaded.get(&name).unwrap());
        assert_eq!(found, trainmark_golden::elements(&tensor), "{name}");
    }
}

#[test]
fn a_checkpoint_that_does_not_fit_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path();
    write_shards(path);
    for (config, cause) in [
        (LlamaConfig { layers: 3, ..mini() }, "it lacks `model.layers.2."),
        (LlamaConfig { layers: 1, ..mini() }, "no use for `model.layers.1."),
        (LlamaConfig { tied_embeddings: true, ..mini() }, "no use for `lm_head.weight`"),
        (LlamaConfig { vocabulary: 1000, ..mini() }, "[1024, 64], but the model's is [1000, 64]"),
    ] {
        let refusal = refusal(path, config);
        assert!(refusal.contains(cause), "{refusal}");
    }

    let shard = path.join("model-1.safetensors");
    let bytes = fs::read(&shard).unwrap();
    fs::write(&shard, &bytes[..bytes.len() - 1]).unwrap();
    assert!(refusal(path, mini()).contains("model-1.safetensors is not a whole safetensors file"));
    fs::remove_file(&shard).unwrap();
    assert!(refusal(path, mini()).contains("model-1.safetensors: No such file"));
}

#[test]
fn settings_that_no_shape_shows_are_held_to_config_json() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("config.json");
    let mut stated = json!({
        "num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 8,
        "num_key_value_heads": 4, "intermediate_size": 128, "vocab_size": 1024,
        "rms_norm_eps": 1e-5, "rope_theta": 500000.0, "rope_scaling": null,
    });
    fs::write(&path, stated.to_string()).unwrap();
    let remedy = settings::check(&path, &mini()).unwrap_err().remedy;
    assert_eq!(remedy, "add --set heads=8 --set key_value_heads=4 --set rotary_scaling=1.0");

    stated["rope_scaling"] = json!({ "type": "linear", "factor": 8.0 });
    fs::write(&path, stated.to_string()).unwrap();
    assert!(settings::check(&path, &mini()).unwrap_err().cause.contains("rotary scaling"));
}

/// `transformers` computed both losses. In f32, its sum over the 49,152 logits loses the fifth
/// decimal: it finds 4.048086 with AVX2, and 4.048095 with AVX-512.
#[test]
#[ignore = "needs HuggingFaceTB/SmolLM2-135M, in the folder that TRAINMARK_SMOLLM2 names"]
fn smollm2_has_the_loss_that_transformers_finds() {
    let folder = std::env::var("TRAINMARK_SMOLLM2").unwrap();
    let config = LlamaConfig {
        checkpoint: folder,
        layers: 30,
        width: 576,
        heads: 9,
        key_value_heads: 3,
        feed_forward: 1536,
        vocabulary: 49152,
        tied_embeddings: true,
        rotary_base: 100_000.0,
        rotary_scaling: 1.0,
        ..mini()
    };
    let Llama { model, params, .. } = build(&config, 0).unwrap();
    let mut batch = MicroBatch::new(13);
    batch.push(&[504, 8011, 30442, 359, 260, 9326, 18110, 13708, 327, 11076, 281, 5522, 5727, 30]);
    let objective = model.loss(&params, &batch, 13.0, Pass::Evaluation).unwrap();
    let loss = params.loss(objective).unwrap().value().unwrap();
    let in_f32 = 4.048087;
    let in_f64 = 4.048101;
    assert!((loss - in_f32).abs() < 2e-5, "{loss}");
    assert!((loss - in_f64).abs() < 1e-5, "{loss}");
}
