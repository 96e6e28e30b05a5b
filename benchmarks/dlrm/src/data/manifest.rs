//! `dataset.json`, which states the table sizes and the contents of a prepared folder.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};
use trainmark_harness::{Refusal, open_text};
use xxhash_rust::xxh3::Xxh3;

use super::record::CATEGORICAL_COLUMNS;

/// The name of the manifest in its folder.
pub const MANIFEST_FILE: &str = "dataset.json";

/// The remedy for a data folder that is incomplete or damaged.
pub const REMAKE: &str = "copy the data again, or make it with `trainmark data prepare dlrm`";

/// The version of the manifest's format.
const VERSION: u32 = 1;

/// The most that is read of a manifest. A real one has under a kilobyte.
const MAX_BYTES: u64 = 1 << 20;

/// The contents of `dataset.json`.
#[derive(Debug, Deserialize, Serialize)]
pub struct Manifest {
    version: u32,
    /// The table size of each categorical column. Columns beyond this list are unused.
    pub table_rows: Vec<u32>,
    /// What the training file holds.
    pub train: Contents,
    /// What the evaluation file holds.
    pub eval: Contents,
}

/// The size and the checksum of a file of records.
#[derive(Debug, Deserialize, PartialEq, Eq, Serialize)]
pub struct Contents {
    /// The number of records.
    pub records: u64,
    /// The 64-bit XXH3 hash of the file, in hexadecimal.
    pub xxh3: String,
}

impl Contents {
    /// Describes a file, given a hasher that has been fed all of it.
    pub fn new(records: u64, hash: &Xxh3) -> Self {
        Self { records, xxh3: format!("{:016x}", hash.digest()) }
    }
}

impl Manifest {
    /// A manifest of the current version.
    pub fn new(table_rows: Vec<u32>, train: Contents, eval: Contents) -> Self {
        Self { version: VERSION, table_rows, train, eval }
    }

    /// Reads and checks the manifest of a folder. Returns `None` if it has none.
    pub fn read_from(folder: &Path) -> Result<Option<Self>, Refusal> {
        let path = folder.join(MANIFEST_FILE);
        if !path.exists() {
            return Ok(None);
        }
        let refuse =
            |cause: &str| Refusal::bad_data(format!("{}: {cause}", path.display()), REMAKE);

        let (text, _) =
            File::open(&path).and_then(open_text).map_err(Refusal::unreadable(&path))?;
        let manifest: Self = serde_json::from_reader(text.take(MAX_BYTES))
            .map_err(|error| refuse(&error.to_string()).with_source(error))?;
        if manifest.version != VERSION {
            let found = manifest.version;
            return Err(refuse(&format!("this release reads version {VERSION}, not {found}")));
        }
        let tables = manifest.table_rows.len();
        if !(1..=CATEGORICAL_COLUMNS).contains(&tables) || manifest.table_rows.contains(&0) {
            let cause = format!("`table_rows` must hold 1 to {CATEGORICAL_COLUMNS} positive sizes");
            return Err(refuse(&cause));
        }
        Ok(Some(manifest))
    }
}
