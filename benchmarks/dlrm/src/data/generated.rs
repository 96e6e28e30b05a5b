//! Files of random records, for timing the loader and the model without the real data.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use trainmark_nn::{Draws, Seed};

use super::dataset::{EVAL_FILE, TRAIN_FILE};
use super::record::{self, CATEGORICAL, DENSE, FIELDS, LABEL, Record};

/// Roughly one sample in so many is a click, as in Criteo's logs.
const SAMPLES_PER_CLICK: u64 = 30;

const LARGEST_COUNT: u32 = 1000;

/// Writes a training and an evaluation file with so many samples.
pub fn write_generated(
    folder: &Path,
    table_rows: &[u32],
    train_samples: u64,
    eval_samples: u64,
) -> io::Result<()> {
    for (name, samples) in [(TRAIN_FILE, train_samples), (EVAL_FILE, eval_samples)] {
        let mut draws = Seed::new(0).named(name).draws();
        let mut file = BufWriter::new(File::create_new(folder.join(name))?);
        for index in 0..samples {
            let mut record = random_record(table_rows, &mut draws);
            record[LABEL] = index.is_multiple_of(SAMPLES_PER_CLICK).into();
            file.write_all(record::as_bytes(&[record]))?;
        }
        file.flush()?;
    }
    Ok(())
}

fn random_record(table_rows: &[u32], draws: &mut Draws) -> Record {
    let mut record = [0; FIELDS];
    for count in &mut record[DENSE] {
        *count = skewed_below(LARGEST_COUNT, draws);
    }
    for (row, &rows) in record[CATEGORICAL].iter_mut().zip(table_rows) {
        *row = skewed_below(rows, draws);
    }
    record
}

/// A number by Zipf's law. As in real logs, a few rows of a table are then used often, and most
/// rarely.
fn skewed_below(bound: u32, draws: &mut Draws) -> i32 {
    let rank = (f64::from(bound) + 1.0).powf(draws.between(0.0, 1.0));
    (rank as u32).clamp(1, bound.min(i32::MAX as u32)) as i32 - 1
}
