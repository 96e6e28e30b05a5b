//! A shard: one file of examples, in TFRecord or HDF5 format. Its first bytes tell which.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Failure, Refusal, format_of, require_file, without_panics};

use super::example::{Example, Limits, Padded};
use super::{hdf5, tfrecord};

/// The records from whose sizes the length of a large TFRecord file is estimated, to about 1%.
const SAMPLED_RECORDS: u64 = 256;

/// What a file holds, going by its first bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Hdf5,
    TfRecord,
    Text,
    /// Another format, by its usual ending.
    Foreign(&'static str),
    /// None of those. It may be a damaged shard.
    Unknown,
}

impl Content {
    pub fn of(path: &Path) -> Result<Self, Refusal> {
        /// An HDF5 file may begin with a block of the user's, of 512 bytes or a multiple.
        const HDF5_OFFSETS: [usize; 4] = [0, 512, 1024, 2048];
        const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
        const HEAD_BYTES: u64 = 4096;

        require_file(path)?;
        let mut head = Vec::new();
        let file = File::open(path).map_err(Refusal::unreadable(path))?;
        file.take(HEAD_BYTES).read_to_end(&mut head).map_err(Refusal::unreadable(path))?;
        let has_signature = |&offset: &usize| {
            head.get(offset..).is_some_and(|rest| rest.starts_with(HDF5_SIGNATURE))
        };
        Ok(if tfrecord::starts_with_header(&head) {
            Self::TfRecord
        } else if HDF5_OFFSETS.iter().any(has_signature) {
            Self::Hdf5
        } else if let Some(ending) = format_of(path) {
            Self::Foreign(ending)
        } else if !head.is_empty() && !head.contains(&0) {
            Self::Text
        } else {
            Self::Unknown
        })
    }
}

/// What is known of a shard without reading all of it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Shard {
    pub path: PathBuf,
    /// The number of examples, which is at least 1.
    pub examples: u64,
    /// How that number was found.
    pub counting: Counting,
    /// The length of the first example with its padding, or `None` if examples are not padded.
    pub padded_length: Option<usize>,
    /// The size of the file, if it is a TFRecord file.
    pub tfrecord_bytes: Option<u64>,
}

/// How to find the number of examples in a TFRecord file, which does not state it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Counting {
    /// Go through the headers of all records.
    Exact,
    /// Divide the size of the file by the mean size of its first records.
    Estimated,
}

impl Shard {
    /// Checks the first example of a file, and counts the examples.
    pub fn survey(path: &Path, limits: Limits, counting: Counting) -> Result<Self, Refusal> {
        let mut reader = Reader::open(path, limits)?;
        let Some(first) = reader.read_block(1)?.pop() else {
            return Err(Refusal::malformed(path)("it holds no examples"));
        };
        first.to_example(limits).map_err(|error| bad_example(path, 1, error))?;

        let Format::TfRecord(records) = &mut reader.format else {
            let file =
                without_panics(|| hdf5::File::open(path)).map_err(Refusal::malformed(path))?;
            return Ok(Self {
                path: path.to_owned(),
                examples: file.rows(),
                counting: Counting::Exact,
                padded_length: file.padded_length(),
                tfrecord_bytes: None,
            });
        };
        let bytes = path.metadata().map_err(Refusal::unreadable(path))?.len();
        let most = if counting == Counting::Exact { u64::MAX } else { SAMPLED_RECORDS };
        let counted = skip_records(records, path, 1, most)?;
        let bytes_per_record = (bytes - records.bytes_left()) as f64 / counted as f64;
        let uncounted = (records.bytes_left() as f64 / bytes_per_record).ceil() as u64;
        Ok(Self {
            path: path.to_owned(),
            examples: counted + uncounted,
            counting: if uncounted == 0 { Counting::Exact } else { Counting::Estimated },
            padded_length: Some(first.input_ids.len()),
            tfrecord_bytes: Some(bytes),
        })
    }
}

/// Skips on from `passed` records to `wanted`, or to the end. Returns how many have been passed.
fn skip_records(
    file: &mut tfrecord::Reader,
    path: &Path,
    mut passed: u64,
    wanted: u64,
) -> Result<u64, Refusal> {
    while passed < wanted && file.skip().map_err(|error| bad_example(path, passed + 1, error))? {
        passed += 1;
    }
    Ok(passed)
}

/// Reads the examples of a shard in order, and checks each.
pub struct Reader {
    format: Format,
    path: PathBuf,
    limits: Limits,
    /// The examples that have been read from the file, or skipped.
    passed: u64,
    /// Those of them that have not been returned yet.
    ready: VecDeque<Example>,
}

enum Format {
    TfRecord(tfrecord::Reader),
    Hdf5,
}

impl Reader {
    /// Opens a shard of either format.
    pub fn open(path: &Path, limits: Limits) -> Result<Self, Refusal> {
        let format = match Content::of(path)? {
            Content::Hdf5 => Format::Hdf5,
            Content::TfRecord | Content::Unknown => {
                Format::TfRecord(tfrecord::Reader::open(path).map_err(Refusal::unreadable(path))?)
            }
            Content::Text => {
                let cause = format!("{} is text, and not yet examples", path.display());
                let remedy = "make examples of it with `trainmark data prepare bert`";
                return Err(Refusal::bad_data(cause, remedy));
            }
            Content::Foreign(ending) => {
                let cause = format!("{} is a .{ending} file, which is not read", path.display());
                let remedy = "unpack or convert it: examples are uncompressed TFRecord, or HDF5";
                return Err(Refusal::bad_data(cause, remedy));
            }
        };
        Ok(Self { format, path: path.to_owned(), limits, passed: 0, ready: VecDeque::new() })
    }

    /// Opens a shard, and passes over so many examples without decoding them.
    pub fn open_at(path: &Path, limits: Limits, skipped: usize) -> Result<Self, Refusal> {
        let mut reader = Self::open(path, limits)?;
        reader.passed = match &mut reader.format {
            Format::TfRecord(records) => skip_records(records, path, 0, skipped as u64)?,
            Format::Hdf5 => skipped as u64,
        };
        Ok(reader)
    }

    /// The next example, or `None` at the end of the file.
    pub fn read(&mut self) -> Result<Option<Example>, Refusal> {
        if self.ready.is_empty() {
            for padded in self.read_block(hdf5::BLOCK_ROWS)? {
                self.passed += 1;
                let example = padded.to_example(self.limits);
                self.ready.push_back(
                    example.map_err(|error| bad_example(&self.path, self.passed, error))?,
                );
            }
        }
        Ok(self.ready.pop_front())
    }

    /// The next record, or up to `max_rows` rows, unchecked.
    fn read_block(&mut self, max_rows: u64) -> Result<Vec<Padded>, Refusal> {
        let path = &self.path;
        match &mut self.format {
            Format::TfRecord(records) => match records.read() {
                Ok(record) => Ok(Vec::from_iter(record)),
                Err(error) => Err(bad_example(path, self.passed + 1, error)),
            },
            Format::Hdf5 => {
                without_panics(|| hdf5::File::open(path)?.read_block(self.passed, max_rows))
                    .map_err(Refusal::malformed(path))
            }
        }
    }
}

/// The refusal for an example that is damaged or does not fit the model.
fn bad_example(path: &Path, number: u64, error: Failure) -> Refusal {
    let cause = format!("{}, example {number}: {error}", path.display());
    Refusal::bad_data(cause, "replace the file, or use a model that fits it").with_source(error)
}
