//! The file that says from what a folder is prepared, and whether it is finished.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::fingerprint::{fingerprint, hash_of_file};
use crate::refusal::Refusal;

pub(super) const STAMP_FILE: &str = "trainmark-prepare.toml";
const FORMAT_VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
pub(super) struct Stamp {
    format_version: u32,
    /// A hash of the settings, and of samples of the inputs.
    recipe: String,
    /// A hash of the whole of each input. A stamp of trainmark 0.1.0 has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    inputs: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub finished: bool,
}

impl Stamp {
    /// The stamp of an unfinished folder. It reads every input to its end.
    pub fn new(settings: &str, inputs: &[PathBuf]) -> Result<Self, Refusal> {
        let hash = |path: &PathBuf| match hash_of_file(path) {
            Ok(hash) => Ok(format!("{hash:016x}")),
            Err(error) => Err(Refusal::unreadable(path)(error)),
        };
        let hashes = inputs.par_iter().map(hash).collect::<Result<_, _>>()?;
        let samples = fingerprint(inputs).map_err(Refusal::unreadable(Path::new("the inputs")))?;
        Ok(Self {
            format_version: FORMAT_VERSION,
            recipe: format!("{samples}-{:016x}", xxh3_64(settings.as_bytes())),
            inputs: hashes,
            finished: false,
        })
    }

    /// The stamp of a folder, or `None` if `data prepare` did not make it.
    pub fn read_from(folder: &Path) -> Result<Option<Self>, Refusal> {
        let path = folder.join(STAMP_FILE);
        let text = match fs::read_to_string(&path) {
            Ok(text) => text,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            Err(error) => return Err(Refusal::unreadable(&path)(error)),
        };
        let stamp: Self = toml::from_str(&text).map_err(Refusal::malformed(&path))?;
        if stamp.format_version != FORMAT_VERSION {
            let found = stamp.format_version;
            let cause = format!(
                "{}: this release reads version {FORMAT_VERSION}, not {found}",
                path.display()
            );
            return Err(Refusal::bad_data(cause, "use a newer trainmark"));
        }
        Ok(Some(stamp))
    }

    /// How the folder that has the `earlier` stamp was prepared differently, if it was.
    pub fn difference_from(&self, earlier: &Self, inputs: &[PathBuf]) -> Option<String> {
        const OTHER_RECIPE: &str = "was prepared from other inputs or settings";
        let mut pairs = self.inputs.iter().zip(&earlier.inputs);
        if self.inputs.len() == earlier.inputs.len()
            && let Some(changed) = pairs.position(|(now, then)| now != then)
        {
            return Some(format!("{OTHER_RECIPE}: {} differs", inputs[changed].display()));
        }
        if self.recipe == earlier.recipe { None } else { Some(OTHER_RECIPE.to_owned()) }
    }
}
