//! Starting weights, read directly from a TensorFlow 1 bundle, a PyTorch archive or safetensors.

mod bundle;
mod format;
mod names;
mod search;
mod table;

use std::path::{Path, PathBuf};

use trainmark_harness::{Failure, Refusal, require_file, without_panics};
use trainmark_nn::{DType, Layout, Params};

use self::format::Format;
use self::names::{Mapping, is_transposed, map_parameters};
pub use self::search::find;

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
    /// Opens a file, and checks the names and shapes of its tensors against the model.
    pub fn open(path: &Path, layout: &Layout) -> Result<Self, Refusal> {
        refusing(path, || Self::read_index(path, layout))
    }

    /// Reads every parameter once, so that damage is found before the run.
    pub fn verify(path: &Path, layout: &Layout) -> Result<(), Refusal> {
        require_file(path)?;
        refusing(path, || {
            format::verify_container(path)?;
            let checkpoint = Self::read_index(path, layout)?;
            for mapping in &checkpoint.mappings {
                checkpoint.read(mapping)?;
            }
            Ok(())
        })
    }

    fn read_index(path: &Path, layout: &Layout) -> Result<Self, Failure> {
        let format = Format::open(path)?;
        let mappings = map_parameters(format.shapes(), layout)?;
        Ok(Self { path: path.to_owned(), format, mappings })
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

/// Turns a failure or a panic in reading a checkpoint into its refusal.
fn refusing<T>(path: &Path, read: impl FnOnce() -> Result<T, Failure>) -> Result<T, Refusal> {
    without_panics(read).map_err(|error| {
        Refusal::bad_data(format!("{}: {error}", path.display()), search::REMEDY).with_source(error)
    })
}
