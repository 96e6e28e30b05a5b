//! One sample on disk: 40 little-endian 32-bit integers, with no header before them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub const DENSE_COLUMNS: usize = 13;
pub const CATEGORICAL_COLUMNS: usize = 26;
pub const FIRST_CATEGORICAL: usize = 1 + DENSE_COLUMNS;
pub const FIELDS: usize = FIRST_CATEGORICAL + CATEGORICAL_COLUMNS;
pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;

const _: () = assert!(cfg!(target_endian = "little"), "records are read without swapping bytes");

/// The label, the dense counts, and a row for each table.
pub type Record = [i32; FIELDS];

/// Reads a range of records and checks them against the sizes of the tables in use.
pub fn read(
    file: &File,
    path: &Path,
    range: Range<u64>,
    table_rows: &[u32],
) -> Result<Vec<Record>, String> {
    let mut records = vec![[0; FIELDS]; (range.end - range.start) as usize];
    file.read_exact_at(
        bytemuck::cast_slice_mut(records.as_flattened_mut()),
        range.start * RECORD_BYTES,
    )
    .map_err(|error| {
        let cause = if error.kind() == io::ErrorKind::UnexpectedEof {
            "the file has shrunk".to_owned()
        } else {
            error.to_string()
        };
        format!("{}: cannot read from record {}: {cause}", path.display(), range.start + 1)
    })?;
    for (index, record) in range.zip(&records) {
        check(record, table_rows)
            .map_err(|cause| format!("{}: record {}: {cause}", path.display(), index + 1))?;
    }
    Ok(records)
}

fn check(record: &Record, table_rows: &[u32]) -> Result<(), String> {
    if !matches!(record[0], 0 | 1) {
        return Err(format!("the label is {}, not 0 or 1", record[0]));
    }
    if let Some(count) = record[1..FIRST_CATEGORICAL].iter().find(|&&count| count < 0) {
        return Err(format!("a dense feature is {count}, below 0"));
    }
    let mut lookups = record[FIRST_CATEGORICAL..].iter().zip(table_rows).enumerate();
    match lookups.find(|&(_, (&row, &rows))| row < 0 || row as u32 >= rows) {
        Some((table, (row, rows))) => {
            Err(format!("table {table} has {rows} rows, so there is no row {row}"))
        }
        None => Ok(()),
    }
}

pub fn bytes(records: &[Record]) -> &[u8] {
    bytemuck::cast_slice(records.as_flattened())
}
