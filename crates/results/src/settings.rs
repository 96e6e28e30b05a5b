//! Which logged keys are hyperparameters, and when two values are the same.

use trainmark_mllog::Value;

const HYPERPARAMETER_PREFIXES: [&str; 6] = ["opt_", "lars_", "sgd_", "lr_", "scheduler_", "lora_"];
const OTHER_HYPERPARAMETERS: [&str; 3] =
    ["global_batch_size", "num_warmup_steps", "start_warmup_step"];
/// The relative error of a value that went through a 32-bit float.
const F32_ERROR: f64 = 2e-7;

pub(crate) fn is_hyperparameter(key: &str) -> bool {
    OTHER_HYPERPARAMETERS.contains(&key)
        || HYPERPARAMETER_PREFIXES.iter().any(|prefix| key.starts_with(prefix))
}

/// Whole numbers have to be equal, and fractions only nearly.
pub(crate) fn agree(a: &Value, b: &Value) -> bool {
    if a == b {
        return true;
    }
    match (a.as_f64(), b.as_f64()) {
        (Some(a), Some(b)) => a.fract() != 0.0 && (a - b).abs() <= F32_ERROR * a.abs(),
        _ => false,
    }
}

/// A value for people: text without its quotes, and anything else as JSON.
pub(crate) fn as_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// A name without its case, spaces and punctuation.
pub(crate) fn simplified(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
