//! A file of examples in either format, which is told by its first bytes.

use std::path::{Path, PathBuf};

use trainmark_harness::{Failure, Refusal, without_panics};

use super::example::{Example, Limits, Padded};
use super::{hdf5, tfrecord};

enum Format {
    TfRecord(tfrecord::Reader),
    Hdf5(hdf5::Reader),
}

pub struct Reader {
    format: Format,
    path: PathBuf,
    limits: Limits,
    /// Counted from 1.
    number: u64,
}

#[derive(Clone, Debug)]
pub struct Shard {
    pub path: PathBuf,
    pub examples: u64,
    /// Of an example with its padding.
    pub length: usize,
}

impl Reader {
    pub fn open(path: &Path, limits: Limits) -> Result<Self, Refusal> {
        let format = if hdf5_pure::is_hdf5(path).map_err(Refusal::reading(path))? {
            Format::Hdf5(
                without_panics(|| hdf5::Reader::open(path)).map_err(Refusal::damaged(path))?,
            )
        } else {
            Format::TfRecord(tfrecord::Reader::open(path).map_err(Refusal::reading(path))?)
        };
        Ok(Self { format, path: path.to_owned(), limits, number: 0 })
    }

    fn blame(&self, fault: Failure) -> Refusal {
        Refusal::new(
            format!("{}, example {}: {fault}", self.path.display(), self.number),
            "replace the file, or use a model that fits it",
        )
    }

    fn read_padded(&mut self) -> Result<Option<(Padded, Example)>, Refusal> {
        self.number += 1;
        let padded = match &mut self.format {
            Format::TfRecord(reader) => reader.read(),
            Format::Hdf5(reader) => without_panics(|| reader.read()),
        };
        let checked = |padded: Padded| padded.check(self.limits).map(|example| (padded, example));
        padded.and_then(|padded| padded.map(checked).transpose()).map_err(|fault| self.blame(fault))
    }

    pub fn read(&mut self) -> Result<Option<Example>, Refusal> {
        Ok(self.read_padded()?.map(|(_, example)| example))
    }
}

impl Shard {
    /// Checks the first example. A TFRecord is counted by its headers if `exactly`, or else estimated by its size.
    pub fn survey(path: &Path, limits: Limits, exactly: bool) -> Result<Self, Refusal> {
        let mut reader = Reader::open(path, limits)?;
        let (first, _) =
            reader.read_padded()?.ok_or_else(|| Refusal::damaged(path)("it holds no examples"))?;
        let examples = match &mut reader.format {
            Format::Hdf5(file) => file.rows,
            Format::TfRecord(file) if exactly => loop {
                reader.number += 1;
                match file.skip() {
                    Ok(true) => {}
                    Ok(false) => break reader.number - 1,
                    Err(fault) => return Err(reader.blame(fault)),
                }
            },
            Format::TfRecord(file) => {
                let size = path.metadata().map_err(Refusal::reading(path))?.len();
                size / size.saturating_sub(file.bytes_left).max(1)
            }
        };
        Ok(Self { path: path.to_owned(), examples, length: first.input_ids.len() })
    }
}
