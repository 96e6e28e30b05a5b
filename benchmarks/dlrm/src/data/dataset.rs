//! A folder of prepared data, as known from its listing and its manifest.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, open_text};
use xxhash_rust::xxh3::Xxh3;

use super::record::{CATEGORICAL_COLUMNS, RECORD_BYTES};

pub const TRAIN_FILE: &str = "train_data.bin";
pub const EVAL_FILE: &str = "test_data.bin";
pub const MANIFEST_FILE: &str = "dataset.json";
const MANIFEST_VERSION: u32 = 1;

pub const OFFICIAL_TRAIN_RECORDS: u64 = 4_195_197_692;
pub const OFFICIAL_EVAL_RECORDS: u64 = 89_137_319;
pub const OFFICIAL_TABLE_ROWS: [u32; CATEGORICAL_COLUMNS] = [
    39884406, 39043, 17289, 7420, 20263, 3, 7120, 1543, 63, 38532951, 2953546, 403346, 10, 2208,
    11938, 155, 4, 976, 14, 39979771, 25641295, 39664984, 585935, 12972, 108, 36,
];

const REMAKE: &str = "copy the data again, or make it with `trainmark data prepare dlrm`";

#[derive(Debug, Deserialize, Serialize)]
pub struct Manifest {
    version: u32,
    /// For the first so many categorical columns; the others are unused.
    pub table_rows: Vec<u32>,
    pub train: Contents,
    pub eval: Contents,
}

#[derive(Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Contents {
    pub records: u64,
    pub xxh3: String,
}

impl Contents {
    pub fn new(records: u64, hash: &Xxh3) -> Self {
        Self { records, xxh3: format!("{:016x}", hash.digest()) }
    }
}

impl Manifest {
    pub fn new(table_rows: Vec<u32>, train: Contents, eval: Contents) -> Self {
        Self { version: MANIFEST_VERSION, table_rows, train, eval }
    }

    fn read(path: &Path) -> Result<Self, Refusal> {
        let (text, _) = File::open(path).and_then(open_text).map_err(Refusal::reading(path))?;
        let refuse = |cause: String| Refusal::new(format!("{}: {cause}", path.display()), REMAKE);
        let manifest: Self = serde_json::from_reader(text.take(1 << 20))
            .map_err(|error| refuse(error.to_string()))?;
        if manifest.version != MANIFEST_VERSION {
            return Err(refuse(format!(
                "this release reads version {MANIFEST_VERSION}, not {}",
                manifest.version
            )));
        }
        if !(1..=CATEGORICAL_COLUMNS).contains(&manifest.table_rows.len())
            || manifest.table_rows.contains(&0)
        {
            return Err(refuse(format!(
                "`table_rows` must hold 1 to {CATEGORICAL_COLUMNS} positive sizes"
            )));
        }
        Ok(manifest)
    }
}

/// Replaces a file in one step, so that a crash leaves the old one or the new one.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let staging = path.with_extension("new");
    let file = File::create(&staging)?;
    serde_json::to_writer_pretty(&file, value)?;
    file.sync_all()?;
    fs::rename(staging, path)
}

#[derive(Clone, Debug)]
pub struct RecordFile {
    pub path: PathBuf,
    pub records: u64,
}

#[derive(Debug)]
pub struct Dataset {
    pub train: RecordFile,
    pub eval: RecordFile,
    /// The reference's own preprocessing leaves none.
    pub manifest: Option<Manifest>,
}

impl Dataset {
    pub fn find(folder: &Path) -> Result<Self, Refusal> {
        let listing = fs::read_dir(folder)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let listing: Vec<PathBuf> = listing.map_err(Refusal::reading(folder))?;
        let manifest_path = folder.join(MANIFEST_FILE);
        let manifest =
            manifest_path.exists().then(|| Manifest::read(&manifest_path)).transpose()?;
        if manifest.is_none() && folder.join(super::prepare::WORK_FOLDER).exists() {
            let cause = format!("the preparation of {} has not finished", folder.display());
            return Err(Refusal::new(
                cause,
                "repeat `trainmark data prepare dlrm`, which resumes it",
            ));
        }
        let find = |name: &str, suffix: &str, stated: Option<&Contents>| {
            let alike: Vec<_> =
                listing.iter().filter(|path| path.to_string_lossy().ends_with(suffix)).collect();
            match alike[..] {
                _ if listing.contains(&folder.join(name)) => measure(folder.join(name), stated),
                [path] => measure(path.clone(), stated),
                _ => Err(Refusal::new(
                    format!("{} has neither {name} nor a single *{suffix}", folder.display()),
                    REMAKE,
                )),
            }
        };
        let train =
            find(TRAIN_FILE, "_train.bin", manifest.as_ref().map(|manifest| &manifest.train))?;
        let eval = find(EVAL_FILE, "_test.bin", manifest.as_ref().map(|manifest| &manifest.eval))?;
        Ok(Self { train, eval, manifest })
    }

    pub fn table_rows(&self) -> &[u32] {
        self.manifest.as_ref().map_or(&OFFICIAL_TABLE_ROWS, |manifest| &manifest.table_rows)
    }
}

fn measure(path: PathBuf, stated: Option<&Contents>) -> Result<RecordFile, Refusal> {
    let metadata = fs::metadata(&path).map_err(Refusal::reading(&path))?;
    let (bytes, records) = (metadata.len(), metadata.len() / RECORD_BYTES);
    let problem = match stated {
        _ if !metadata.is_file() => "is not a file".to_owned(),
        _ if bytes == 0 => "is empty".to_owned(),
        _ if bytes % RECORD_BYTES != 0 => format!(
            "is truncated: {bytes} bytes are no whole number of {RECORD_BYTES}-byte records"
        ),
        Some(stated) if stated.records != records => {
            format!(
                "is truncated or extended: it has {records} records, and {MANIFEST_FILE} says {}",
                stated.records
            )
        }
        _ => {
            File::open(&path).map_err(Refusal::reading(&path))?;
            return Ok(RecordFile { path, records });
        }
    };
    Err(Refusal::new(format!("{} {problem}", path.display()), REMAKE))
}
