//! The data of the mini preset: embedded flights, which scripts/derive_dlrm_mini.py writes.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use trainmark_harness::{Embedded, Failure, open_text};
use trainmark_nn::Seed;
use xxhash_rust::xxh3::Xxh3;

use super::dataset::{EVAL_FILE, TRAIN_FILE};
use super::json::write_json;
use super::manifest::{Contents, MANIFEST_FILE, Manifest};
use super::record::{self, DENSE, DENSE_COLUMNS, FIELDS, LABEL, Record};

static FLIGHTS: &[u8] = include_bytes!("../../data/flights.bin.gz");

/// The embedded file, and how to make a data folder of it.
pub const MINI: Embedded = Embedded { files: &[FLIGHTS], revision: 1, unpack };

/// The seed of the training file's order. It is fixed, so that every machine unpacks the same file.
const SHUFFLE_SEED: Seed = Seed::new(2013);

/// The size of the header: the numbers of rows, of dense columns and of categorical columns.
const HEADER_BYTES: usize = 3 * size_of::<u32>();

/// The bit of a row's flags that is its label.
const LABEL_FLAG: u8 = 1;

/// The bit of a row's flags that puts it in the evaluation set.
const HELD_OUT_FLAG: u8 = 2;

/// Fills a folder with the two files of records and their manifest.
fn unpack(folder: &Path) -> Result<(), Failure> {
    let (mut stream, _) = open_text(FLIGHTS)?;
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes)?;
    let flights = Flights::parse(&bytes)?;

    let (eval_rows, mut train_rows): (Vec<usize>, Vec<usize>) =
        (0..flights.rows).partition(|&row| flights.is_held_out(row));
    SHUFFLE_SEED.shuffle(&mut train_rows);
    let train = write_records(&folder.join(TRAIN_FILE), &flights, &train_rows)?;
    let eval = write_records(&folder.join(EVAL_FILE), &flights, &eval_rows)?;

    let manifest = Manifest::new(flights.table_rows(), train, eval);
    write_json(&folder.join(MANIFEST_FILE), &manifest)?;
    Ok(())
}

/// Writes these rows to a new file, and returns what the manifest says of it.
fn write_records(path: &Path, flights: &Flights, rows: &[usize]) -> Result<Contents, Failure> {
    let mut file = BufWriter::new(File::create_new(path)?);
    let mut hash = Xxh3::new();
    for &row in rows {
        let records = [flights.record(row)];
        let bytes = record::as_bytes(&records);
        file.write_all(bytes)?;
        hash.update(bytes);
    }
    file.into_inner()?.sync_all()?;
    Ok(Contents::new(rows.len() as u64, &hash))
}

/// The embedded table, with a row for each flight. Its dense columns come first.
struct Flights<'a> {
    rows: usize,
    dense_columns: usize,
    categorical_columns: usize,
    /// One byte for each row.
    flags: &'a [u8],
    /// For each column, the low bytes of its 16-bit values and then their high bytes.
    planes: &'a [u8],
}

impl<'a> Flights<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Failure> {
        let (header, body) =
            bytes.split_first_chunk::<HEADER_BYTES>().ok_or("the embedded data has no header")?;
        let counts: [u32; 3] = bytemuck::cast(*header);
        let [rows, dense_columns, categorical_columns] = counts.map(|count| count as usize);
        let (flags, planes) = body.split_at(rows);
        Ok(Self { rows, dense_columns, categorical_columns, flags, planes })
    }

    fn is_held_out(&self, row: usize) -> bool {
        self.flags[row] & HELD_OUT_FLAG != 0
    }

    fn value(&self, row: usize, column: usize) -> u16 {
        let low = self.planes[2 * column * self.rows + row];
        let high = self.planes[(2 * column + 1) * self.rows + row];
        u16::from_le_bytes([low, high])
    }

    /// A row as a record. The categorical features that flights lack are 0.
    fn record(&self, row: usize) -> Record {
        let mut record = [0; FIELDS];
        record[LABEL] = i32::from(self.flags[row] & LABEL_FLAG);
        for column in 0..self.dense_columns + self.categorical_columns {
            record[DENSE.start + column] = i32::from(self.value(row, column));
        }
        record
    }

    /// The size of each categorical column's table, which is one more than its largest value.
    fn table_rows(&self) -> Vec<u32> {
        let mut table_rows = Vec::new();
        for column in DENSE_COLUMNS..DENSE_COLUMNS + self.categorical_columns {
            let largest = (0..self.rows).map(|row| self.value(row, column)).max().unwrap_or(0);
            table_rows.push(u32::from(largest) + 1);
        }
        table_rows
    }
}
