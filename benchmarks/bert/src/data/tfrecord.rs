//! TFRecord files of `tf.train.Example` messages.
//!
//! A record is the length of its payload, a checksum of that length, the payload, and a checksum
//! of the payload.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use prost::Message;
use trainmark_harness::Failure;

use super::example::Padded;

const LENGTH_BYTES: usize = size_of::<u64>();
const CHECKSUM_BYTES: usize = size_of::<u32>();
const HEADER_BYTES: usize = LENGTH_BYTES + CHECKSUM_BYTES;

/// A bound on a payload, which is read whole. An official one has about 2.5 kB.
const MAX_PAYLOAD_BYTES: u64 = 16 << 20;

const READ_BUFFER_BYTES: usize = 64 << 10;

/// `tf.train.Example`.
#[derive(Message)]
struct TfExample {
    #[prost(message, required, tag = 1)]
    features: Features,
}

/// `tf.train.Features`.
#[derive(Clone, PartialEq, Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = 1)]
    by_name: BTreeMap<String, Feature>,
}

/// `tf.train.Feature`, without its list of byte strings, which BERT does not use.
#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(message, optional, tag = 2)]
    floats: Option<Floats>,
    #[prost(message, optional, tag = 3)]
    integers: Option<Integers>,
}

/// `tf.train.FloatList`.
#[derive(Clone, PartialEq, Message)]
struct Floats {
    #[prost(float, repeated, tag = 1)]
    values: Vec<f32>,
}

/// `tf.train.Int64List`.
#[derive(Clone, PartialEq, Message)]
struct Integers {
    #[prost(int64, repeated, tag = 1)]
    values: Vec<i64>,
}

/// The checksum that TensorFlow stores: a CRC-32C, rotated and with a constant added.
pub fn masked_crc(bytes: &[u8]) -> u32 {
    const MASK_ROTATION: u32 = 15;
    const MASK_DELTA: u32 = 0xa282_ead8;
    crc32c::crc32c(bytes).rotate_right(MASK_ROTATION).wrapping_add(MASK_DELTA)
}

/// Whether these bytes begin with the header of a record.
pub fn starts_with_header(bytes: &[u8]) -> bool {
    let Some((length, rest)) = bytes.split_first_chunk::<LENGTH_BYTES>() else { return false };
    rest.starts_with(&masked_crc(length).to_le_bytes())
}

/// Reads the records of a file in order.
pub struct Reader {
    file: BufReader<File>,
    bytes_left: u64,
}

impl Reader {
    /// Opens a file, without reading any of it.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let bytes_left = file.metadata()?.len();
        Ok(Self { file: BufReader::with_capacity(READ_BUFFER_BYTES, file), bytes_left })
    }

    /// The size of the records that have not been read or skipped.
    pub fn bytes_left(&self) -> u64 {
        self.bytes_left
    }

    /// Reads the next example, or returns `None` at the end of the file.
    pub fn read(&mut self) -> Result<Option<Padded>, Failure> {
        let Some(payload_bytes) = self.read_header()? else {
            return Ok(None);
        };
        let mut body = vec![0; payload_bytes + CHECKSUM_BYTES];
        self.file.read_exact(&mut body)?;
        let (payload, checksum) = body.split_at(payload_bytes);
        if masked_crc(payload).to_le_bytes() != checksum {
            return Err("it fails its checksum".into());
        }
        Ok(Some(decode(payload)?))
    }

    /// Skips the next record, checking only its header. Returns `false` at the end of the file.
    pub fn skip(&mut self) -> Result<bool, Failure> {
        let Some(payload_bytes) = self.read_header()? else {
            return Ok(false);
        };
        self.file.seek_relative((payload_bytes + CHECKSUM_BYTES) as i64)?;
        Ok(true)
    }

    /// Reads the next header. Returns the size of its payload, or `None` at the end of the file.
    fn read_header(&mut self) -> Result<Option<usize>, Failure> {
        if self.bytes_left == 0 {
            return Ok(None);
        }
        self.claim(HEADER_BYTES)?;
        let mut length = [0; LENGTH_BYTES];
        let mut checksum = [0; CHECKSUM_BYTES];
        self.file.read_exact(&mut length)?;
        self.file.read_exact(&mut checksum)?;
        if masked_crc(&length).to_le_bytes() != checksum {
            let cause = "its header fails the checksum, \
                         so this is a damaged file or not an uncompressed TFRecord";
            return Err(cause.into());
        }

        let length = u64::from_le_bytes(length);
        if length > MAX_PAYLOAD_BYTES {
            return Err("it is larger than 16 MiB".into());
        }
        let payload_bytes = length as usize;
        self.claim(payload_bytes + CHECKSUM_BYTES)?;
        Ok(Some(payload_bytes))
    }

    /// Subtracts from the bytes that are left, and fails if there are not so many.
    fn claim(&mut self, bytes: usize) -> Result<(), Failure> {
        let left = self.bytes_left.checked_sub(bytes as u64);
        self.bytes_left = left.ok_or("the file ends in the middle of it")?;
        Ok(())
    }
}

/// Writes an example as one record.
pub fn write(file: &mut dyn Write, example: Padded) -> io::Result<()> {
    let payload = encode(example);
    let length = (payload.len() as u64).to_le_bytes();
    file.write_all(&length)?;
    file.write_all(&masked_crc(&length).to_le_bytes())?;
    file.write_all(&payload)?;
    file.write_all(&masked_crc(&payload).to_le_bytes())
}

/// Turns a payload into an example.
fn decode(payload: &[u8]) -> Result<Padded, Failure> {
    let mut features = TfExample::decode(payload)?.features.by_name;
    let weights = features.remove("masked_lm_weights").and_then(|feature| feature.floats);
    let mut integers = |name: &str| -> Result<Vec<i64>, Failure> {
        match features.remove(name).and_then(|feature| feature.integers) {
            Some(list) => Ok(list.values),
            None => Err(format!("it has no list of integers `{name}`").into()),
        }
    };
    Ok(Padded {
        input_ids: integers("input_ids")?,
        input_mask: integers("input_mask")?,
        segment_ids: integers("segment_ids")?,
        masked_lm_positions: integers("masked_lm_positions")?,
        masked_lm_ids: integers("masked_lm_ids")?,
        masked_lm_weights: weights.map(|list| list.values),
        next_sentence_labels: integers("next_sentence_labels")?,
    })
}

/// Turns an example into a payload.
fn encode(example: Padded) -> Vec<u8> {
    let integers = |values| Feature { floats: None, integers: Some(Integers { values }) };
    let weights = example.masked_lm_weights.map(|values| Floats { values });
    let features = [
        ("input_ids", integers(example.input_ids)),
        ("input_mask", integers(example.input_mask)),
        ("segment_ids", integers(example.segment_ids)),
        ("masked_lm_positions", integers(example.masked_lm_positions)),
        ("masked_lm_ids", integers(example.masked_lm_ids)),
        ("masked_lm_weights", Feature { floats: weights, integers: None }),
        ("next_sentence_labels", integers(example.next_sentence_labels)),
    ];
    let by_name = features.into_iter().map(|(name, feature)| (name.to_owned(), feature)).collect();
    TfExample { features: Features { by_name } }.encode_to_vec()
}
