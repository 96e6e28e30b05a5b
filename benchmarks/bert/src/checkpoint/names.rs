//! Matches the tensors of a checkpoint with the model's parameters, by name and by shape.

use std::collections::{BTreeMap, HashMap};

use trainmark_harness::Failure;
use trainmark_nn::Layout;

/// NVIDIA pads the vocabulary to a multiple of one of these.
const VOCABULARY_MULTIPLES: [usize; 2] = [8, 16];

/// The parameters that have a row for each word, and so grow when the vocabulary is padded.
const VOCABULARY_PARAMETERS: [&str; 2] =
    ["bert.embeddings.word_embeddings.weight", "cls.predictions.bias"];

/// The parts of a TensorFlow name that mark the optimiser's state.
const OPTIMISER_STATE: [&str; 7] =
    ["adam_m", "adam_v", "LAMB", "LAMB_1", "beta1_power", "beta2_power", "global_step"];

/// Where one parameter of the model is in a checkpoint.
pub struct Mapping {
    /// The parameter's name in the model.
    pub name: String,
    /// The tensor's name in the file.
    pub stored_name: String,
    /// The parameter's number of rows. Any further rows in the file are padding.
    pub rows: usize,
}

/// A tensor as the file lists it.
struct StoredTensor {
    name: String,
    shape: Vec<usize>,
}

/// Finds a stored tensor of the right shape for every parameter.
pub fn map_parameters(
    stored_shapes: HashMap<String, Vec<usize>>,
    layout: &Layout,
) -> Result<Vec<Mapping>, Failure> {
    let mut unclaimed = BTreeMap::new();
    for (name, shape) in stored_shapes {
        if let Some(parameter) = parameter_name(&name) {
            unclaimed.insert(parameter, StoredTensor { name, shape });
        }
    }

    let mut mappings = Vec::new();
    for (name, shape) in layout.shapes() {
        let stored =
            unclaimed.remove(name).ok_or_else(|| format!("it has no tensor for `{name}`"))?;
        check_shape(&stored, name, shape)?;
        mappings.push(Mapping { name: name.to_owned(), stored_name: stored.name, rows: shape[0] });
    }

    // Spare tensors are common and harmless, but a spare layer means that this is another model.
    for (parameter, stored) in &unclaimed {
        if parameter.starts_with("bert.encoder.") {
            return Err(format!("the model has no place for its `{}`", stored.name).into());
        }
    }
    Ok(mappings)
}

/// Checks that a stored tensor has a parameter's shape, apart from transposition and padding.
fn check_shape(stored: &StoredTensor, parameter: &str, expected: &[usize]) -> Result<(), Failure> {
    let mut found = stored.shape.clone();
    if is_transposed(&stored.name) {
        found.reverse();
    }
    let may_be_padded = VOCABULARY_PARAMETERS.contains(&parameter);
    if found == expected || (may_be_padded && has_padded_rows(&found, expected)) {
        return Ok(());
    }
    let name = &stored.name;
    Err(format!("`{name}` has the shape {found:?}, where the model has {expected:?}").into())
}

/// Whether `found` is `expected` with its rows rounded up as NVIDIA rounds the vocabulary.
fn has_padded_rows(found: &[usize], expected: &[usize]) -> bool {
    VOCABULARY_MULTIPLES.into_iter().any(|multiple| {
        let mut padded = expected.to_vec();
        padded[0] = padded[0].next_multiple_of(multiple);
        found == padded
    })
}

/// Whether this is the weight of a TensorFlow dense layer. Those are `[inputs, outputs]`, where
/// the model's are `[outputs, inputs]`.
pub fn is_transposed(stored_name: &str) -> bool {
    stored_name.ends_with("/kernel")
}

/// Translates a name of TensorFlow's or NVIDIA's into the model's, which are Hugging Face's.
/// Returns `None` for the optimiser's state.
fn parameter_name(stored_name: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in stored_name.trim_start_matches("module.").split(['/', '.']) {
        if OPTIMISER_STATE.contains(&part) {
            return None;
        }
        if part.starts_with("layer_") {
            parts.extend(part.split('_'));
            continue;
        }
        parts.push(match part {
            "kernel" | "gamma" | "output_weights" => "weight",
            "beta" | "output_bias" => "bias",
            "dense_act" => "dense",
            other => other,
        });
    }
    if stored_name.ends_with("_embeddings") {
        parts.push("weight");
    }
    Some(parts.join("."))
}
