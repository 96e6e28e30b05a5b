//! A folder of prepared data, as far as it is known from its listing and its manifest.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::slice::from_ref;

use trainmark_harness::{Refusal, SetFaults};

use super::manifest::{Contents, MANIFEST_FILE, Manifest, REMAKE};
use super::prepare::WORK_FOLDER;
use super::record::{CATEGORICAL_COLUMNS, RECORD_BYTES};

/// The name of the training file that `data prepare` writes.
pub const TRAIN_FILE: &str = "train_data.bin";

/// The name of the evaluation file that `data prepare` writes.
pub const EVAL_FILE: &str = "test_data.bin";

/// How the name of the training file ends when the reference's preprocessing wrote it.
const REFERENCE_TRAIN_SUFFIX: &str = "_train.bin";

/// How the name of the evaluation file ends when the reference's preprocessing wrote it.
const REFERENCE_EVAL_SUFFIX: &str = "_test.bin";

/// The sizes of the embedding tables for the official data.
pub const OFFICIAL_TABLE_ROWS: [u32; CATEGORICAL_COLUMNS] = [
    39884406, 39043, 17289, 7420, 20263, 3, 7120, 1543, 63, 38532951, 2953546, 403346, 10, 2208,
    11938, 155, 4, 976, 14, 39979771, 25641295, 39664984, 585935, 12972, 108, 36,
];

/// A file of records, with their number.
#[derive(Clone, Debug)]
pub struct RecordFile {
    pub path: PathBuf,
    pub records: u64,
}

/// The files of a prepared folder.
#[derive(Debug)]
pub struct Dataset {
    pub train: RecordFile,
    pub eval: RecordFile,
    /// The manifest, which a folder from the reference's own preprocessing lacks.
    pub manifest: Option<Manifest>,
}

impl Dataset {
    /// Finds the files of a folder and checks their sizes, without reading any record.
    pub fn find(folder: &Path) -> Result<Self, Refusal> {
        let listing = list(folder).map_err(Refusal::unreadable(folder))?;
        let manifest = Manifest::read_from(folder)?;
        if manifest.is_none() && folder.join(WORK_FOLDER).exists() {
            return Err(Refusal::bad_data(
                format!("the preparation of {} has not finished", folder.display()),
                "repeat `trainmark data prepare dlrm`, which resumes it",
            ));
        }

        let train_path = choose_file(folder, &listing, TRAIN_FILE, REFERENCE_TRAIN_SUFFIX)?;
        let train = measure(train_path, manifest.as_ref().map(|manifest| &manifest.train))?;
        let eval_path = choose_file(folder, &listing, EVAL_FILE, REFERENCE_EVAL_SUFFIX)?;
        let eval = measure(eval_path, manifest.as_ref().map(|manifest| &manifest.eval))?;
        Ok(Self { train, eval, manifest })
    }

    /// Whether the two files are equal.
    pub fn set_faults(&self) -> Result<SetFaults, Refusal> {
        SetFaults::of_equal_files(from_ref(&self.train.path), from_ref(&self.eval.path))
    }

    /// The table sizes that the manifest states, or the official ones if there is no manifest.
    pub fn table_rows(&self) -> &[u32] {
        match &self.manifest {
            Some(manifest) => &manifest.table_rows,
            None => &OFFICIAL_TABLE_ROWS,
        }
    }
}

fn list(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    Ok(paths)
}

/// Chooses the file that has this name, or else the only one that has this suffix.
fn choose_file(
    folder: &Path,
    listing: &[PathBuf],
    name: &str,
    suffix: &str,
) -> Result<PathBuf, Refusal> {
    let named = folder.join(name);
    if listing.contains(&named) {
        return Ok(named);
    }
    let with_suffix: Vec<&PathBuf> =
        listing.iter().filter(|path| path.to_string_lossy().ends_with(suffix)).collect();
    let [path] = with_suffix[..] else {
        let cause = format!("{} has neither {name} nor a single *{suffix}", folder.display());
        return Err(Refusal::bad_data(cause, REMAKE));
    };
    Ok(path.clone())
}

/// Counts the records of a file by its size, and compares that with what the manifest states.
fn measure(path: PathBuf, stated: Option<&Contents>) -> Result<RecordFile, Refusal> {
    let refuse = |problem: &str| Refusal::bad_data(format!("{} {problem}", path.display()), REMAKE);

    let metadata = fs::metadata(&path).map_err(Refusal::unreadable(&path))?;
    if !metadata.is_file() {
        return Err(refuse("is not a file"));
    }
    let bytes = metadata.len();
    if bytes == 0 {
        return Err(refuse("is empty"));
    }
    if !bytes.is_multiple_of(RECORD_BYTES) {
        return Err(refuse(&format!(
            "is truncated: {bytes} bytes are no whole number of {RECORD_BYTES}-byte records"
        )));
    }
    let records = bytes / RECORD_BYTES;
    if let Some(stated) = stated
        && stated.records != records
    {
        return Err(refuse(&format!(
            "is truncated or extended: it has {records} records, and {MANIFEST_FILE} says {}",
            stated.records
        )));
    }

    // Opening the file now finds a lack of permission before the run has begun.
    File::open(&path).map_err(Refusal::unreadable(&path))?;
    Ok(RecordFile { path, records })
}
