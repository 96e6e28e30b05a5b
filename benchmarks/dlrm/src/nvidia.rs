//! Takes settings from the variables of NVIDIA's `config_*.sh`, and from the JSON file of HugeCTR
//! that `CONFIG` names.

use std::path::Path;

use serde_json::{Value, json};
use trainmark_harness::{NvidiaVariables, Refusal, read_text, require_file};

use crate::data::{OFFICIAL_EVAL_SAMPLES, OFFICIAL_TABLE_ROWS, OFFICIAL_TRAIN_SAMPLES};
use crate::rate::DECAY_POWER;

/// A bound on the JSON file, which is read whole.
const MAX_JSON_BYTES: u64 = 1 << 20;

/// Where the JSON file has the value of each key.
const KEYS: [(&str, &str); 5] = [
    ("/solver/batchsize", "batch_size"),
    ("/optimizer/sgd_hparam/learning_rate", "learning_rate"),
    ("/optimizer/sgd_hparam/warmup_steps", "warmup_steps"),
    ("/optimizer/sgd_hparam/decay_start", "decay_start_step"),
    ("/optimizer/sgd_hparam/decay_steps", "decay_steps"),
];

/// The samples between two evaluations of the reference.
const EVALUATION_SAMPLES: f64 = 209_715_200.0;

/// The outputs of the reference's linear layers: the bottom MLP, and then the top one.
const LAYER_WIDTHS: [u32; 8] = [512, 256, 128, 1024, 1024, 512, 256, 1];

/// The variables of DLRM-DCNv2, the benchmark that replaced this one.
const LATER_VARIABLES: &[&str] =
    &["RUN_SCRIPT", "BATCHSIZE", "LEARNING_RATE", "WARMUP_STEPS", "DECAY_START", "DECAY_STEPS"];

/// The JSON file overrides `BATCH_SIZE`, because NVIDIA's trainer reads only that file.
pub fn read_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
    variables.copy(&[("BATCH_SIZE", "batch_size")])?;
    variables.pass_over(LATER_VARIABLES);
    let Some(file) = variables.text("CONFIG") else {
        let note = "CONFIG is unset, so the learning rate and its schedule are not NVIDIA's";
        variables.note(note.to_owned());
        return Ok(());
    };
    let path = Path::new(file);
    let json = read_json(path)?;

    let optimiser = &json["optimizer"]["type"];
    if optimiser.is_string() && optimiser != "SGD" {
        let cause = format!("{file}: the optimizer is {optimiser}");
        return Err(Refusal::bad_setting(cause, "trainmark has only the reference's SGD"));
    }
    for (pointer, key) in KEYS {
        let Some(number) = json.pointer(pointer).and_then(Value::as_f64) else {
            return Err(Refusal::malformed(path)(format!("it has no number at {pointer}")));
        };
        variables.set(key, number, file);
    }
    let batch_size = json["solver"]["batchsize"].as_f64().unwrap_or(1.0);
    if variables.number("BATCH_SIZE")?.is_some_and(|stated| stated != batch_size) {
        variables.note(format!("as in NVIDIA's trainer, {file} overrides BATCH_SIZE"));
    }
    if let Some(target) = target_of(&json) {
        variables.set("target", target, file);
    }
    for setting in unhonoured_settings(&json, batch_size) {
        variables.pass_over_setting(format!("{setting} in {file}"));
    }
    Ok(())
}

fn read_json(path: &Path) -> Result<Value, Refusal> {
    if path.extension().is_some_and(|ending| ending == "py") {
        let keys = KEYS.map(|(_, key)| key).join(", ");
        return Err(Refusal::bad_setting(
            format!("CONFIG is {}, and HugeCTR's Python configs are not read", path.display()),
            format!("unset CONFIG, and give the file's values to these keys with --set: {keys}"),
        ));
    }
    require_file(path)?;
    serde_json::from_str(&read_text(path, MAX_JSON_BYTES)?).map_err(Refusal::malformed(path))
}

/// The number in `"eval_metrics": ["AUC:0.8025"]`.
fn target_of(json: &Value) -> Option<f64> {
    json["solver"]["eval_metrics"][0].as_str()?.strip_prefix("AUC:")?.parse().ok()
}

/// The settings of the file that no key takes, and that differ from the reference's.
fn unhonoured_settings(json: &Value, batch_size: f64) -> Vec<String> {
    let steps_per_epoch = OFFICIAL_TRAIN_SAMPLES as f64 / batch_size;
    let mut found = Vec::new();
    for (pointer, reference) in [
        ("/optimizer/sgd_hparam/decay_power", f64::from(DECAY_POWER)),
        ("/optimizer/sgd_hparam/end_lr", 0.0),
        ("/solver/eval_interval", (EVALUATION_SAMPLES / batch_size).ceil()),
        ("/solver/max_iter", steps_per_epoch.floor()),
        ("/layers/0/eval_num_samples", OFFICIAL_EVAL_SAMPLES as f64),
        ("/layers/1/sparse_embedding_hparam/embedding_vec_size", f64::from(LAYER_WIDTHS[2])),
    ] {
        if let Some(value) = json.pointer(pointer)
            && value.as_f64() != Some(reference)
        {
            found.push(format!("{pointer} = {value}"));
        }
    }
    let tables = json.pointer("/layers/0/slot_size_array");
    if tables.is_some_and(|tables| *tables != json!(OFFICIAL_TABLE_ROWS)) {
        found.push("the sizes of the tables".to_owned());
    }
    let layers = json["layers"].as_array().into_iter().flatten();
    let widths: Vec<_> =
        layers.filter_map(|layer| layer["fc_param"]["num_output"].as_u64()).collect();
    if !widths.is_empty() && widths != LAYER_WIDTHS.map(u64::from) {
        found.push(format!("the layer widths {widths:?}"));
    }
    found
}
