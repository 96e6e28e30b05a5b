//! `data verify dlrm`: reads and checks every record of a data folder.

use std::fs::File;
use std::path::Path;

use trainmark_harness::{DataProgress, Refusal};
use xxhash_rust::xxh3::Xxh3;

use super::dataset::{Dataset, RecordFile};
use super::leak::LeakSearch;
use super::manifest::{Contents, MANIFEST_FILE};
use super::record::{self, LABEL, REMEDY, Record};

/// The number of records that are read at once, which take 2.5 MiB.
const BLOCK_RECORDS: u64 = 1 << 14;

/// What reading a whole file has found.
pub struct Scan {
    /// The file's size and checksum.
    pub contents: Contents,
    /// The number of records whose label is 1.
    pub positives: u64,
}

/// Reads both files of a folder, and says what they hold.
pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let dataset = Dataset::find(folder)?;
    let manifest = dataset.manifest.as_ref();

    let mut faults = dataset.set_faults()?;
    let mut leaks = LeakSearch::new(&dataset.eval)?;
    let train =
        scan(&dataset.train, dataset.table_rows(), progress, |block| leaks.see_training(block))?;
    leaks.report(&dataset.train, &dataset.eval, &mut faults);
    check_scan(&train, &dataset.train.path, manifest.map(|manifest| &manifest.train))?;
    let eval = scan(&dataset.eval, dataset.table_rows(), progress, |_| {})?;
    check_scan(&eval, &dataset.eval.path, manifest.map(|manifest| &manifest.eval))?;

    let checksums = match manifest {
        Some(_) => "checksums match",
        None => "there is no manifest with checksums",
    };
    faults.verdict(format!(
        "{} training samples ({} positive), {} evaluation samples ({} positive); {checksums}",
        train.contents.records, train.positives, eval.contents.records, eval.positives
    ))
}

/// Reads and checks every record of a file, and shows each block of them to `visit`.
pub fn scan(
    file: &RecordFile,
    table_rows: &[u32],
    progress: DataProgress,
    mut visit: impl FnMut(&[Record]),
) -> Result<Scan, Refusal> {
    let opened = File::open(&file.path).map_err(Refusal::unreadable(&file.path))?;
    let task = format!("checking {}", file.path.display());
    let mut hash = Xxh3::new();
    let mut positives = 0;
    for start in (0..file.records).step_by(BLOCK_RECORDS as usize) {
        let end = file.records.min(start + BLOCK_RECORDS);
        let block = record::read(&opened, &file.path, start..end, table_rows)?;
        visit(&block);
        hash.update(record::as_bytes(&block));
        positives += block.iter().filter(|record| record[LABEL] == 1).count() as u64;
        progress(&task, end, file.records);
    }
    Ok(Scan { contents: Contents::new(file.records, &hash), positives })
}

/// Refuses a file that is not what the manifest states, or whose records all have the same label.
fn check_scan(scan: &Scan, path: &Path, stated: Option<&Contents>) -> Result<(), Refusal> {
    if stated.is_some_and(|stated| *stated != scan.contents) {
        let cause = format!("{} does not match its checksum in {MANIFEST_FILE}", path.display());
        return Err(Refusal::bad_data(cause, REMEDY));
    }
    if scan.positives == 0 || scan.positives == scan.contents.records {
        let cause = format!("every record of {} has the same label", path.display());
        return Err(Refusal::bad_data(cause, "use more data"));
    }
    Ok(())
}
