//! A shard: one file of examples, in TFRecord or HDF5 format. Its first bytes tell which.

use std::path::{Path, PathBuf};

use trainmark_harness::{Failure, Refusal, without_panics};

use super::example::{Example, Limits, Padded};
use super::{hdf5, tfrecord};

/// What is known of a shard without reading all of it.
#[derive(Clone, Debug)]
pub struct Shard {
    pub path: PathBuf,
    /// The number of examples, which may be an estimate.
    pub examples: u64,
    /// The length of the first example, with its padding.
    pub padded_length: usize,
}

/// How to find the number of examples in a TFRecord file, which does not state it.
#[derive(Clone, Copy, Debug)]
pub enum Counting {
    /// Go through the headers of all records.
    Exact,
    /// Divide the size of the file by that of its first record.
    Estimated,
}

impl Shard {
    /// Checks the first example of a file, and counts the examples.
    pub fn survey(path: &Path, limits: Limits, counting: Counting) -> Result<Self, Refusal> {
        let mut reader = Reader::open(path, limits)?;
        let Some(first) = reader.read_padded()? else {
            return Err(Refusal::malformed(path)("it holds no examples"));
        };
        reader.check(&first)?;

        let examples = match &mut reader.format {
            Format::Hdf5(file) => file.rows(),
            Format::TfRecord(file) => match counting {
                Counting::Exact => count_records(file, path)?,
                Counting::Estimated => estimate_records(file, path)?,
            },
        };
        Ok(Self { path: path.to_owned(), examples, padded_length: first.input_ids.len() })
    }
}

/// Counts the records of a file whose first record has been read.
fn count_records(file: &mut tfrecord::Reader, path: &Path) -> Result<u64, Refusal> {
    let mut records = 1;
    while file.skip().map_err(|error| bad_example(path, records + 1, error))? {
        records += 1;
    }
    Ok(records)
}

/// Estimates the records of a file whose first record has been read.
fn estimate_records(file: &tfrecord::Reader, path: &Path) -> Result<u64, Refusal> {
    let file_bytes = path.metadata().map_err(Refusal::unreadable(path))?.len();
    let first_record_bytes = file_bytes.saturating_sub(file.bytes_left());
    Ok(file_bytes / first_record_bytes.max(1))
}

/// Reads the examples of a shard in order, and checks each.
pub struct Reader {
    format: Format,
    path: PathBuf,
    limits: Limits,
    /// The number of the example that was read last, counted from 1.
    example_number: u64,
}

/// The reader for a shard's format.
enum Format {
    TfRecord(tfrecord::Reader),
    Hdf5(Box<hdf5::Reader>),
}

impl Reader {
    /// Opens a shard of either format.
    pub fn open(path: &Path, limits: Limits) -> Result<Self, Refusal> {
        let is_hdf5 = hdf5_pure::is_hdf5(path).map_err(Refusal::unreadable(path))?;
        let format = if is_hdf5 {
            let reader =
                without_panics(|| hdf5::Reader::open(path)).map_err(Refusal::malformed(path))?;
            Format::Hdf5(Box::new(reader))
        } else {
            Format::TfRecord(tfrecord::Reader::open(path).map_err(Refusal::unreadable(path))?)
        };
        Ok(Self { format, path: path.to_owned(), limits, example_number: 0 })
    }

    /// The next example, or `None` at the end of the file.
    pub fn read(&mut self) -> Result<Option<Example>, Refusal> {
        let Some(padded) = self.read_padded()? else {
            return Ok(None);
        };
        Ok(Some(self.check(&padded)?))
    }

    fn read_padded(&mut self) -> Result<Option<Padded>, Refusal> {
        self.example_number += 1;
        let result = match &mut self.format {
            Format::TfRecord(reader) => reader.read(),
            Format::Hdf5(reader) => without_panics(|| reader.read()),
        };
        result.map_err(|error| bad_example(&self.path, self.example_number, error))
    }

    /// Checks the example that was read last, and removes its padding.
    fn check(&self, padded: &Padded) -> Result<Example, Refusal> {
        padded
            .to_example(self.limits)
            .map_err(|error| bad_example(&self.path, self.example_number, error))
    }
}

/// The refusal for an example that is damaged or does not fit the model.
fn bad_example(path: &Path, number: u64, error: Failure) -> Refusal {
    let cause = format!("{}, example {number}: {error}", path.display());
    Refusal::bad_data(cause, "replace the file, or use a model that fits it").with_source(error)
}
