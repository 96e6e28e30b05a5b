//! One sample on disk: 40 little-endian 32-bit integers. A file is a series of them, and no more.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use trainmark_harness::{Refusal, RefusalKind};

/// The number of dense features, which are counts.
pub const DENSE_COLUMNS: usize = 13;

/// The number of categorical features. Each has an embedding table.
pub const CATEGORICAL_COLUMNS: usize = 26;

/// The index of the label in a record.
pub const LABEL: usize = 0;

/// The indices of the dense features in a record.
pub const DENSE: Range<usize> = 1..1 + DENSE_COLUMNS;

/// The indices of the categorical features in a record.
pub const CATEGORICAL: Range<usize> = DENSE.end..DENSE.end + CATEGORICAL_COLUMNS;

/// The number of integers in a record.
pub const FIELDS: usize = CATEGORICAL.end;

/// The size of a record in a file.
pub const RECORD_BYTES: u64 = size_of::<Record>() as u64;

/// The remedy for a file whose records are damaged.
pub const REMEDY: &str = "copy or prepare the data again";

const _: () = assert!(cfg!(target_endian = "little"), "records are read without swapping bytes");

/// A sample: its label, its dense features, and its row in each table.
/// It is an array, so that records can be read and written as bytes without copying.
pub type Record = [i32; FIELDS];

/// The stored form of some records.
pub fn as_bytes(records: &[Record]) -> &[u8] {
    bytemuck::cast_slice(records.as_flattened())
}

/// The stored form of some records, as a buffer to read into.
pub fn as_bytes_mut(records: &mut [Record]) -> &mut [u8] {
    bytemuck::cast_slice_mut(records.as_flattened_mut())
}

/// Reads a range of records, and checks them against the sizes of the tables in use.
pub fn read(
    file: &File,
    path: &Path,
    range: Range<u64>,
    table_rows: &[u32],
) -> Result<Vec<Record>, Refusal> {
    let mut records = vec![[0; FIELDS]; (range.end - range.start) as usize];
    file.read_exact_at(as_bytes_mut(&mut records), range.start * RECORD_BYTES)
        .map_err(|error| read_failure(path, range.start, error))?;

    let largest = largest_values(table_rows);
    for (index, record) in range.zip(&records) {
        // This test has no branches, so it is many times faster than the one that finds the words.
        let fields = record.iter().zip(&largest);
        if fields.fold(true, |all, (&field, &largest)| all & (field as u32 <= largest)) {
            continue;
        }
        if let Some(problem) = find_problem(record, table_rows) {
            let cause = format!("{}: record {}: {problem}", path.display(), index + 1);
            return Err(Refusal::bad_data(cause, REMEDY));
        }
    }
    Ok(records)
}

/// The largest that each field may be, as an unsigned number. A table has at least one row.
fn largest_values(table_rows: &[u32]) -> [u32; FIELDS] {
    let mut largest = [u32::MAX; FIELDS];
    largest[LABEL] = 1;
    largest[DENSE].fill(i32::MAX as u32);
    for (largest, rows) in largest[CATEGORICAL].iter_mut().zip(table_rows) {
        *largest = rows.saturating_sub(1).min(i32::MAX as u32);
    }
    largest
}

/// The refusal for a failed read that began at the record with the index `start`.
fn read_failure(path: &Path, start: u64, error: io::Error) -> Refusal {
    let reason = match error.kind() {
        io::ErrorKind::UnexpectedEof => "the file has shrunk".to_owned(),
        _ => error.to_string(),
    };
    let cause = format!("{}: cannot read from record {}: {reason}", path.display(), start + 1);
    Refusal::of_kind(RefusalKind::Read, cause, REMEDY).with_source(error)
}

/// Describes the first field of a record that is out of range, if there is one.
fn find_problem(record: &Record, table_rows: &[u32]) -> Option<String> {
    let label = record[LABEL];
    if !matches!(label, 0 | 1) {
        return Some(format!("the label is {label}, not 0 or 1"));
    }
    for &count in &record[DENSE] {
        if count < 0 {
            return Some(format!("a dense feature is {count}, below 0"));
        }
    }
    for (table, (&row, &rows)) in record[CATEGORICAL].iter().zip(table_rows).enumerate() {
        if row < 0 || row as u32 >= rows {
            return Some(format!("table {table} has {rows} rows, so there is no row {row}"));
        }
    }
    None
}
