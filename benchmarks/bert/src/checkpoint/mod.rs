//! Starting weights, read directly from a TensorFlow 1 bundle, a PyTorch archive or safetensors.

mod bundle;
mod format;
mod names;
mod safetensors;
mod table;

use std::path::{Path, PathBuf};

use trainmark_harness::{Failure, Refusal, file_name, files_in, locate, without_panics};
use trainmark_nn::{DType, Layout, Params};

use self::format::Format;
use self::names::{Mapping, is_transposed, map_parameters};

/// The value of the `checkpoint` key that asks for random weights.
const NONE: &str = "none";

/// The endings by which a file in a folder is taken for a checkpoint.
const ENDINGS: [&str; 3] = [".index", ".pt", ".safetensors"];

/// The size of the data of the official checkpoint, which includes the optimiser's state.
const OFFICIAL_BUNDLE_BYTES: u64 = 4_034_713_312;

/// An open checkpoint that has been found to fit the model.
pub struct Checkpoint {
    path: PathBuf,
    format: Format,
    /// Where each of the model's parameters is in the file.
    mappings: Vec<Mapping>,
}

impl Checkpoint {
    /// Opens the checkpoint that is named, or else the only one in the folder, and checks it
    /// against the model. Returns `None` if none is wanted, or if none is named and none is there.
    pub fn find(named: &str, folder: &Path, layout: &Layout) -> Result<Option<Self>, Refusal> {
        if named == NONE || named == crate::constructed::NAME {
            return Ok(None);
        }
        let root = search_root(named, folder);
        let candidates = candidates(&root)?;
        if candidates.is_empty() && named.is_empty() {
            return Ok(None);
        }

        let remedy = format!(
            "name one that fits with --set checkpoint=FILE, or give `{NONE}` for random weights"
        );
        let [path] = &candidates[..] else {
            let cause = format!("{} holds {} checkpoints", root.display(), candidates.len());
            return Err(Refusal::bad_setting(cause, remedy));
        };
        let checkpoint = without_panics(|| Self::open(path, layout)).map_err(|error| {
            Refusal::bad_data(format!("{}: {error}", path.display()), remedy).with_source(error)
        })?;
        Ok(Some(checkpoint))
    }

    /// Opens a file and reads every parameter once, so that damage is found before the run.
    fn open(path: &Path, layout: &Layout) -> Result<Self, Failure> {
        let format = Format::open(path)?;
        let mappings = map_parameters(format.shapes(), layout)?;
        let checkpoint = Self { path: path.to_owned(), format, mappings };
        for mapping in &checkpoint.mappings {
            checkpoint.read(mapping)?;
        }
        Ok(checkpoint)
    }

    /// Reads the values of a parameter, in the model's layout and without padding.
    fn read(&self, mapping: &Mapping) -> Result<Vec<f32>, Failure> {
        let stored_name = &mapping.stored_name;
        let mut tensor =
            self.format.read(stored_name).map_err(|error| format!("`{stored_name}`: {error}"))?;
        if is_transposed(stored_name) {
            tensor = tensor.t()?;
        }
        let unpadded = tensor.narrow(0, 0, mapping.rows)?;
        let values: Vec<f32> = unpadded.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?;
        if !values.iter().all(|value| value.is_finite()) {
            return Err(format!("`{stored_name}` holds values that are not finite").into());
        }
        Ok(values)
    }

    /// Sets every parameter to its stored value.
    pub fn load(&self, params: &mut Params) -> Result<(), Refusal> {
        for mapping in &self.mappings {
            let values = self.read(mapping).map_err(Refusal::malformed(&self.path))?;
            params.set(&mapping.name, &values).map_err(Refusal::malformed(&self.path))?;
        }
        Ok(())
    }

    /// How this differs from the official checkpoint. Only a bundle can be compared with it.
    pub fn irregularity(&self) -> Option<String> {
        let Format::Bundle(bundle) = &self.format else {
            return None;
        };
        let bytes = bundle.data_bytes;
        if bytes == OFFICIAL_BUNDLE_BYTES {
            return None;
        }
        Some(format!(
            "the checkpoint has {bytes} bytes, where the official one has {OFFICIAL_BUNDLE_BYTES}"
        ))
    }
}

/// The file or folder that the `checkpoint` key stands for.
fn search_root(named: &str, folder: &Path) -> PathBuf {
    if named.is_empty() {
        return folder.to_owned();
    }
    // The stem of a bundle is no file itself, so `locate` would not find it in the folder.
    bundle::index_of(&folder.join(named)).unwrap_or_else(|| locate(named, folder))
}

/// The checkpoints below a folder, or the one that a file belongs to.
fn candidates(root: &Path) -> Result<Vec<PathBuf>, Refusal> {
    if !root.is_dir() {
        let path = bundle::index_of(root).unwrap_or_else(|| root.to_owned());
        return Ok(vec![path]);
    }
    let mut files = files_in(root)?;
    files.retain(|path| ENDINGS.iter().any(|ending| file_name(path).ends_with(ending)));
    Ok(files)
}
