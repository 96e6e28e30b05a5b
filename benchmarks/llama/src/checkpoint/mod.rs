//! Starting weights in Hugging Face's format: one safetensors file, or a folder of shards.

mod settings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use trainmark_harness::{Failure, Refusal, Safetensors, read_text, require_file};
use trainmark_nn::{DType, Layout, Params};

use crate::config::LlamaConfig;

const SINGLE_FILE: &str = "model.safetensors";
const INDEX_FILE: &str = "model.safetensors.index.json";
const MAX_JSON_BYTES: u64 = 16 << 20;

/// Older checkpoints store the rotary frequencies, which follow from the settings.
const DERIVED_ENDING: &str = "rotary_emb.inv_freq";

/// The list of a sharded checkpoint's files.
#[derive(Deserialize)]
struct Index {
    /// The file of each tensor.
    weight_map: BTreeMap<String, PathBuf>,
}

/// Files whose tensors are known to be exactly those of the model.
pub struct Checkpoint {
    shards: Vec<Shard>,
}

struct Shard {
    path: PathBuf,
    file: Safetensors,
    /// The parameters that it holds.
    names: Vec<String>,
}

impl Checkpoint {
    /// Reads the headers, and holds them and any `config.json` beside them against the model.
    pub fn open(path: &Path, config: &LlamaConfig, layout: &Layout) -> Result<Self, Refusal> {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        settings::check(&folder.join("config.json"), config)?;

        let mut lacking: BTreeMap<_, _> = layout.shapes().collect();
        let mut shards = Vec::new();
        for path in files_of(path)? {
            require_file(&path)?;
            let file = Safetensors::open(&path).map_err(not_safetensors(&path))?;
            let mut names = Vec::new();
            for (name, shape) in BTreeMap::from_iter(file.shapes()) {
                if name.ends_with(DERIVED_ENDING) {
                    continue;
                }
                match lacking.remove(name.as_str()) {
                    Some(expected) if expected == shape => names.push(name),
                    Some(expected) => {
                        let cause =
                            format!("`{name}` is {shape:?}, but the model's is {expected:?}");
                        return Err(misfit(&path, &cause));
                    }
                    None => {
                        return Err(misfit(&path, &format!("the model has no use for `{name}`")));
                    }
                }
            }
            shards.push(Shard { path, file, names });
        }
        if let Some(name) = lacking.keys().next() {
            return Err(misfit(path, &format!("it lacks `{name}`")));
        }
        Ok(Self { shards })
    }

    /// Sets every parameter, with one tensor in memory at a time.
    pub fn load(&self, params: &mut Params) -> Result<(), Failure> {
        for Shard { path, file, names } in &self.shards {
            for name in names {
                let values = read_floats(file, name)
                    .map_err(|error| format!("{}: `{name}`: {error}", path.display()))?;
                params.set(name, &values)?;
            }
        }
        Ok(())
    }
}

fn read_floats(file: &Safetensors, name: &str) -> Result<Vec<f32>, Failure> {
    let tensor = file.read(name)?;
    // Narrower types are quantised, and mean nothing without their scales.
    if !matches!(tensor.dtype(), DType::BF16 | DType::F16 | DType::F32 | DType::F64) {
        return Err(
            format!("it is stored as {}, which is not read", tensor.dtype().as_str()).into()
        );
    }
    let values: Vec<f32> = tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
    if !values.iter().all(|value| value.is_finite()) {
        return Err("it holds a NaN or an infinity".into());
    }
    Ok(values)
}

/// The safetensors files that a file, an index or a model's folder stands for.
fn files_of(path: &Path) -> Result<Vec<PathBuf>, Refusal> {
    if path.is_dir() {
        let index = path.join(INDEX_FILE);
        return files_of(&if index.exists() { index } else { path.join(SINGLE_FILE) });
    }
    if !path.to_string_lossy().ends_with(".index.json") {
        return Ok(vec![path.to_owned()]);
    }
    let text = read_text(path, MAX_JSON_BYTES)?;
    let index: Index = serde_json::from_str(&text).map_err(Refusal::malformed(path))?;
    let names: BTreeSet<_> = index.weight_map.into_values().collect();
    Ok(names.into_iter().map(|name| path.with_file_name(name)).collect())
}

fn not_safetensors(path: &Path) -> impl Fn(Failure) -> Refusal {
    move |error| {
        let cause = format!("{} is not a whole safetensors file: {error}", path.display());
        let remedy = "download it again, or convert a checkpoint of another format to safetensors";
        Refusal::bad_data(cause, remedy).with_source(error)
    }
}

fn misfit(path: &Path, cause: &str) -> Refusal {
    let cause = format!("the checkpoint {} does not fit: {cause}", path.display());
    Refusal::bad_data(cause, "give the model the checkpoint's shape with --set, or use another")
}

#[cfg(test)]
mod tests;
