//! Reads a prepared set from end to end.

use std::fs::File;
use std::path::Path;

use trainmark_harness::{DataProgress, Refusal};
use xxhash_rust::xxh3::Xxh3;

use super::dataset::{Contents, Dataset, MANIFEST_FILE, RecordFile};
use super::record;

const BLOCK_RECORDS: u64 = 1 << 14;
const REMEDY: &str = "copy or prepare the data again";

/// Checks every record, and returns the file's checksum and its number of positive labels.
pub fn scan(
    file: &RecordFile,
    table_rows: &[u32],
    progress: DataProgress,
) -> Result<(Contents, u64), Refusal> {
    let opened = File::open(&file.path).map_err(Refusal::reading(&file.path))?;
    let (mut hash, mut positives, task) =
        (Xxh3::new(), 0, format!("checking {}", file.path.display()));
    for start in (0..file.records).step_by(BLOCK_RECORDS as usize) {
        let end = file.records.min(start + BLOCK_RECORDS);
        let block = record::read(&opened, &file.path, start..end, table_rows)
            .map_err(|cause| Refusal::new(cause, REMEDY))?;
        hash.update(record::bytes(&block));
        positives += block.iter().filter(|record| record[0] == 1).count() as u64;
        progress(&task, end, file.records);
    }
    Ok((Contents::new(file.records, &hash), positives))
}

pub fn verify(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
    let dataset = Dataset::find(folder)?;
    let stated = dataset.manifest.as_ref().map(|manifest| [&manifest.train, &manifest.eval]);
    let mut summary = Vec::new();
    for (index, (file, name)) in
        [(&dataset.train, "training"), (&dataset.eval, "evaluation")].into_iter().enumerate()
    {
        let (contents, positives) = scan(file, dataset.table_rows(), progress)?;
        if stated.is_some_and(|stated| *stated[index] != contents) {
            return Err(Refusal::new(
                format!("{} does not match its checksum in {MANIFEST_FILE}", file.path.display()),
                REMEDY,
            ));
        }
        if positives == 0 || positives == file.records {
            return Err(Refusal::new(
                format!("every record of {} has the same label", file.path.display()),
                "use more data",
            ));
        }
        summary.push(format!("{} {name} samples ({positives} positive)", file.records));
    }
    let checksums =
        if stated.is_some() { "checksums match" } else { "there is no manifest with checksums" };
    Ok(format!("{}; {checksums}", summary.join(", ")))
}
