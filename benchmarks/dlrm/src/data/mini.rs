//! The embedded flights. scripts/derive_dlrm_mini.py states their layout.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use trainmark_harness::{Embedded, Failure, open_text};
use trainmark_nn::Seed;
use xxhash_rust::xxh3::Xxh3;

use super::dataset::{Contents, EVAL_FILE, MANIFEST_FILE, Manifest, TRAIN_FILE, write_json};
use super::record::{self, DENSE_COLUMNS, FIELDS, Record};

static FLIGHTS: &[u8] = include_bytes!("../../data/flights.bin.gz");

pub const MINI: Embedded = Embedded { files: &[FLIGHTS], revision: 1, unpack };

const SHUFFLE: Seed = Seed::new(2013);

fn unpack(folder: &Path) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    open_text(FLIGHTS)?.0.read_to_end(&mut bytes)?;
    let (header, body) =
        bytes.split_first_chunk::<12>().ok_or("the embedded data has no header")?;
    let [rows, dense, categorical] =
        bytemuck::cast::<_, [u32; 3]>(*header).map(|count| count as usize);
    let (flags, planes) = body.split_at(rows);
    let value = |row: usize, column: usize| {
        i32::from(u16::from_le_bytes([
            planes[2 * column * rows + row],
            planes[(2 * column + 1) * rows + row],
        ]))
    };
    let write = |name: &str, rows: &[usize]| -> Result<Contents, Failure> {
        let (mut file, mut hash) =
            (BufWriter::new(File::create_new(folder.join(name))?), Xxh3::new());
        for &row in rows {
            let mut record: Record = [0; FIELDS];
            record[0] = (flags[row] & 1).into();
            (0..dense + categorical).for_each(|column| record[1 + column] = value(row, column));
            file.write_all(record::bytes(&[record]))?;
            hash.update(record::bytes(&[record]));
        }
        file.into_inner()?.sync_all()?;
        Ok(Contents::new(rows.len() as u64, &hash))
    };
    let (mut train, eval): (Vec<_>, Vec<_>) = (0..rows).partition(|&row| flags[row] & 2 == 0);
    SHUFFLE.shuffle(&mut train);
    let table_size = |table| {
        (0..rows).map(|row| value(row, DENSE_COLUMNS + table) as u32 + 1).max().unwrap_or(1)
    };
    let manifest = Manifest::new(
        (0..categorical).map(table_size).collect(),
        write(TRAIN_FILE, &train)?,
        write(EVAL_FILE, &eval)?,
    );
    Ok(write_json(&folder.join(MANIFEST_FILE), &manifest)?)
}
