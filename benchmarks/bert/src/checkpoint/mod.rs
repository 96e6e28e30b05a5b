//! Starting weights, read directly from a TensorFlow 1 bundle, a PyTorch archive or safetensors.

mod bundle;
mod safetensors;

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use candle_core::pickle::PthTensors;
use trainmark_harness::{Failure, Refusal, file_name, files_in, locate, without_panics};
use trainmark_nn::{DType, Layout, Params, Tensor};

use self::bundle::Bundle;
use self::safetensors::Safetensors;

/// The value of `checkpoint` that asks for random weights.
const NONE: &str = "none";
const OFFICIAL_BUNDLE_BYTES: u64 = 4_034_713_312;
/// NVIDIA pads the vocabulary to a multiple of this.
const VOCABULARY_MULTIPLES: [usize; 2] = [8, 16];
const BY_WORD: [&str; 2] = ["bert.embeddings.word_embeddings.weight", "cls.predictions.bias"];

enum Format {
    Bundle(Bundle),
    Torch(PthTensors),
    Safetensors(Safetensors),
}

pub struct Checkpoint {
    path: PathBuf,
    format: Format,
    /// For each parameter: its name, its name in the file, and its number of rows.
    tensors: Vec<(String, String, usize)>,
}

impl Checkpoint {
    /// Opens the one that is named, or else the only one in the folder, and checks it against the model.
    pub fn find(named: &str, folder: &Path, layout: &Layout) -> Result<Option<Self>, Refusal> {
        if [NONE, crate::constructed::NAME].contains(&named) {
            return Ok(None);
        }
        let root = if named.is_empty() {
            folder.to_owned()
        } else {
            bundle::index_of(&folder.join(named)).unwrap_or_else(|| locate(named, folder))
        };
        let mut found = if root.is_dir() {
            files_in(&root)?
        } else {
            vec![bundle::index_of(&root).unwrap_or(root.clone())]
        };
        found.retain(|path| {
            !root.is_dir()
                || [".index", ".pt", ".safetensors"]
                    .iter()
                    .any(|end| file_name(path).ends_with(end))
        });
        let remedy = format!(
            "name one that fits with --set checkpoint=FILE, or give `{NONE}` for random weights"
        );
        match &found[..] {
            [] if named.is_empty() => Ok(None),
            [path] => without_panics(|| Self::open(path, layout))
                .map(Some)
                .map_err(|fault| Refusal::new(format!("{}: {fault}", path.display()), remedy)),
            _ => Err(Refusal::new(
                format!("{} holds {} checkpoints", root.display(), found.len()),
                remedy,
            )),
        }
    }

    fn open(path: &Path, layout: &Layout) -> Result<Self, Failure> {
        let format = Format::open(path)?;
        let mut stored: BTreeMap<_, _> = format
            .shapes()
            .into_iter()
            .filter_map(|(name, shape)| Some((our_name(&name)?, (name, shape))))
            .collect();
        let mut tensors = Vec::new();
        for (name, shape) in layout.shapes() {
            let (stored_name, mut found) =
                stored.remove(name).ok_or_else(|| format!("it has no tensor for `{name}`"))?;
            if is_transposed(&stored_name) {
                found.reverse();
            }
            let is_padded = |multiple| {
                BY_WORD.contains(&name)
                    && found.split_first()
                        == Some((&shape[0].next_multiple_of(multiple), &shape[1..]))
            };
            if found != shape && !VOCABULARY_MULTIPLES.into_iter().any(is_padded) {
                return Err(format!(
                    "`{stored_name}` has the shape {found:?}, where the model has {shape:?}"
                )
                .into());
            }
            tensors.push((name.to_owned(), stored_name, shape[0]));
        }
        if let Some((_, (name, _))) =
            stored.iter().find(|(name, _)| name.starts_with("bert.encoder."))
        {
            return Err(format!("the model has no place for its `{name}`").into());
        }
        let checkpoint = Self { path: path.to_owned(), format, tensors };
        checkpoint.each_tensor(|_, _| Ok(()))?;
        Ok(checkpoint)
    }

    fn each_tensor(
        &self,
        mut take: impl FnMut(&str, &[f32]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        for (name, stored_name, rows) in &self.tensors {
            let tensor = self
                .format
                .read(stored_name)
                .map_err(|fault| format!("`{stored_name}`: {fault}"))?;
            let tensor = if is_transposed(stored_name) { tensor.t()? } else { tensor };
            let values: Vec<f32> =
                tensor.narrow(0, 0, *rows)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
            if !values.iter().all(|value| value.is_finite()) {
                return Err(format!("`{stored_name}` holds values that are not finite").into());
            }
            take(name, &values)?;
        }
        Ok(())
    }

    pub fn load(&self, params: &mut Params) -> Result<(), Refusal> {
        self.each_tensor(|name, values| Ok(params.set(name, values)?))
            .map_err(Refusal::damaged(&self.path))
    }

    pub fn irregularity(&self) -> Option<String> {
        let Format::Bundle(bundle) = &self.format else { return None };
        (bundle.bytes != OFFICIAL_BUNDLE_BYTES).then(|| {
            format!(
                "the checkpoint has {} bytes, where the official one has {OFFICIAL_BUNDLE_BYTES}",
                bundle.bytes
            )
        })
    }
}

impl Format {
    fn open(path: &Path) -> Result<Self, Failure> {
        let mut head = [0; 9];
        File::open(path)?
            .read_exact(&mut head)
            .map_err(|_| "it is too short to be a checkpoint")?;
        match head {
            _ if file_name(path).ends_with(".index") => Ok(Self::Bundle(Bundle::open(path)?)),
            [b'P', b'K', 3, 4, ..] => {
                check_archive(path)?;
                let nested = ["model", "state_dict"]
                    .into_iter()
                    .find_map(|key| PthTensors::new(path, Some(key)).ok());
                Ok(Self::Torch(nested.map_or_else(|| PthTensors::new(path, None), Ok)?))
            }
            [.., b'{'] => Ok(Self::Safetensors(Safetensors::open(path)?)),
            [0x80, 2, 0x8a, ..] => Err(
                "it is in the format of PyTorch before 1.6; load and save it once with a later one"
                    .into(),
            ),
            _ => Err("it is not a TensorFlow bundle, a PyTorch archive or safetensors".into()),
        }
    }

    fn shapes(&self) -> HashMap<String, Vec<usize>> {
        match self {
            Self::Bundle(bundle) => bundle.shapes(),
            Self::Torch(archive) => archive
                .tensor_infos()
                .iter()
                .map(|(name, info)| (name.clone(), info.layout.dims().to_vec()))
                .collect(),
            Self::Safetensors(file) => file.shapes(),
        }
    }

    fn read(&self, name: &str) -> Result<Tensor, Failure> {
        match self {
            Self::Bundle(bundle) => bundle.read(name),
            Self::Torch(archive) => Ok(archive.get(name)?.ok_or("it is missing")?),
            Self::Safetensors(file) => file.read(name),
        }
    }
}

/// candle stops reading an entry before the point at which its checksum is tested.
fn check_archive(path: &Path) -> Result<(), Failure> {
    let mut archive = zip::ZipArchive::new(std::io::BufReader::new(File::open(path)?))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // PyTorch can be told to write none.
        if entry.crc32() != 0 {
            std::io::copy(&mut entry, &mut std::io::sink())
                .map_err(|error| format!("entry {index} of the archive is damaged ({error})"))?;
        }
    }
    Ok(())
}

/// TensorFlow's dense layers are `[inputs, outputs]`.
fn is_transposed(stored_name: &str) -> bool {
    stored_name.ends_with("/kernel")
}

/// `None` for the optimiser's state.
fn our_name(stored_name: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in stored_name.trim_start_matches("module.").split(['/', '.']) {
        match part {
            "adam_m" | "adam_v" | "LAMB" | "LAMB_1" | "beta1_power" | "beta2_power"
            | "global_step" => return None,
            "kernel" | "gamma" | "output_weights" => parts.push("weight"),
            "beta" | "output_bias" => parts.push("bias"),
            "dense_act" => parts.push("dense"),
            _ if part.starts_with("layer_") => parts.extend(part.split('_')),
            _ => parts.push(part),
        }
    }
    parts.extend(stored_name.ends_with("_embeddings").then_some("weight"));
    Some(parts.join("."))
}
