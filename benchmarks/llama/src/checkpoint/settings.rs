//! Holds a checkpoint's `config.json` against the run's settings.
//!
//! The shapes of the tensors say nothing of the heads, the rotations or the norms. With those
//! wrong, a checkpoint would load and then compute nonsense.

use std::path::Path;

use serde::Deserialize;
use trainmark_harness::{Refusal, read_text};

use super::MAX_JSON_BYTES;
use crate::config::LlamaConfig;
use crate::model::{SCALED_BELOW_TURNS, UNSCALED_ABOVE_TURNS, UNSCALED_POSITIONS};

/// What `transformers` takes for a Llama whose file does not say.
const DEFAULT_ROTARY_BASE: f64 = 10_000.0;
const DEFAULT_NORM_EPSILON: f64 = 1e-6;

#[derive(Deserialize)]
struct Stated {
    num_hidden_layers: u32,
    hidden_size: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    intermediate_size: u32,
    vocab_size: u32,
    #[serde(default)]
    tie_word_embeddings: bool,
    rms_norm_eps: Option<f64>,
    hidden_act: Option<String>,
    /// `transformers` 5 writes this one, and earlier releases write the next two.
    rope_parameters: Option<Rotation>,
    rope_scaling: Option<Rotation>,
    rope_theta: Option<f64>,
}

#[derive(Clone, Default, Deserialize)]
struct Rotation {
    rope_type: Option<String>,
    /// An older name of `rope_type`.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Rotation {
    /// The value of `rotary_scaling` that computes the same, if one does.
    fn scaling(&self) -> Option<f64> {
        let has_usual_bands = self.low_freq_factor == Some(SCALED_BELOW_TURNS)
            && self.high_freq_factor == Some(UNSCALED_ABOVE_TURNS)
            && self.original_max_position_embeddings == Some(UNSCALED_POSITIONS);
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Some(1.0),
            Some("llama3") if has_usual_bands => self.factor,
            Some(_) => None,
        }
    }
}

/// Refuses settings that differ from the file's, and says which to give. The file need not exist.
pub fn check(path: &Path, config: &LlamaConfig) -> Result<(), Refusal> {
    if !path.exists() {
        return Ok(());
    }
    let text = read_text(path, MAX_JSON_BYTES)?;
    let stated: Stated = serde_json::from_str(&text).map_err(Refusal::malformed(path))?;
    let unsupported = |what: &str| {
        let cause = format!("{}: the model's {what} is not Llama 3.1's", path.display());
        Refusal::bad_data(cause, "use another checkpoint")
    };
    if stated.hidden_act.as_deref().is_some_and(|name| name != "silu") {
        return Err(unsupported("activation function"));
    }
    let rotation = stated.rope_parameters.or(stated.rope_scaling).unwrap_or_default();
    let scaling = rotation.scaling().ok_or_else(|| unsupported("rotary scaling"))?;
    let base = rotation.rope_theta.or(stated.rope_theta).unwrap_or(DEFAULT_ROTARY_BASE);
    let key_value_heads = stated.num_key_value_heads.unwrap_or(stated.num_attention_heads);
    let epsilon = stated.rms_norm_eps.unwrap_or(DEFAULT_NORM_EPSILON);

    let changes = [
        change("layers", config.layers, stated.num_hidden_layers),
        change("width", config.width, stated.hidden_size),
        change("heads", config.heads, stated.num_attention_heads),
        change("key_value_heads", config.key_value_heads, key_value_heads),
        change("feed_forward", config.feed_forward, stated.intermediate_size),
        change("vocabulary", config.vocabulary, stated.vocab_size),
        change("tied_embeddings", config.tied_embeddings, stated.tie_word_embeddings),
        change("rotary_base", config.rotary_base, base),
        change("rotary_scaling", config.rotary_scaling, scaling),
        change("norm_epsilon", config.norm_epsilon, epsilon),
    ];
    let changes: Vec<_> = changes.into_iter().flatten().collect();
    if changes.is_empty() {
        return Ok(());
    }
    let cause = format!("{} describes another model than the settings do", path.display());
    Err(Refusal::bad_setting(cause, format!("add {}", changes.join(" "))))
}

/// The option that gives a key the stated value, if it has another.
fn change<T: PartialEq + std::fmt::Debug>(key: &str, own: T, stated: T) -> Option<String> {
    if own == stated { None } else { Some(format!("--set {key}={stated:?}")) }
}
