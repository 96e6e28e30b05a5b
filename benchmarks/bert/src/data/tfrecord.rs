//! TFRecord files of `tf.train.Example` messages.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use prost::Message;
use trainmark_harness::Failure;

use super::example::Padded;

const HEADER_BYTES: u64 = 12;
const CHECKSUM_BYTES: u64 = 4;
const MAX_RECORD_BYTES: u64 = 1 << 24;

#[derive(Message)]
struct TfExample {
    #[prost(message, required, tag = 1)]
    features: Features,
}

#[derive(Clone, PartialEq, Message)]
struct Features {
    #[prost(btree_map = "string, message", tag = 1)]
    by_name: BTreeMap<String, Feature>,
}

#[derive(Clone, PartialEq, Message)]
struct Feature {
    #[prost(message, optional, tag = 2)]
    floats: Option<Floats>,
    #[prost(message, optional, tag = 3)]
    integers: Option<Integers>,
}

#[derive(Clone, PartialEq, Message)]
struct Floats {
    #[prost(float, repeated, tag = 1)]
    values: Vec<f32>,
}

#[derive(Clone, PartialEq, Message)]
struct Integers {
    #[prost(int64, repeated, tag = 1)]
    values: Vec<i64>,
}

/// TensorFlow's stored form of a CRC-32C.
pub fn masked_crc(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}

pub struct Reader {
    file: BufReader<File>,
    pub bytes_left: u64,
}

impl Reader {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self {
            bytes_left: file.metadata()?.len(),
            file: BufReader::with_capacity(1 << 16, file),
        })
    }

    /// Reads a header, and returns the size of what follows it. `None` at the end.
    fn header(&mut self) -> Result<Option<u64>, Failure> {
        if self.bytes_left == 0 {
            return Ok(None);
        }
        let truncated = "the file ends in the middle of it";
        let (mut length, mut checksum) = ([0; 8], [0; 4]);
        self.bytes_left = self.bytes_left.checked_sub(HEADER_BYTES).ok_or(truncated)?;
        self.file.read_exact(&mut length)?;
        self.file.read_exact(&mut checksum)?;
        if masked_crc(&length).to_le_bytes() != checksum {
            return Err("its header fails the checksum, so this is a damaged file or not an uncompressed TFRecord".into());
        }
        let size = Some(u64::from_le_bytes(length))
            .filter(|&size| size <= MAX_RECORD_BYTES)
            .ok_or("it is larger than 16 MiB")?
            + CHECKSUM_BYTES;
        self.bytes_left = self.bytes_left.checked_sub(size).ok_or(truncated)?;
        Ok(Some(size))
    }

    /// Whether there was a record.
    pub fn skip(&mut self) -> Result<bool, Failure> {
        Ok(self.header()?.map(|size| self.file.seek_relative(size as i64)).transpose()?.is_some())
    }

    pub fn read(&mut self) -> Result<Option<Padded>, Failure> {
        let Some(size) = self.header()? else { return Ok(None) };
        let mut record = vec![0; size as usize];
        self.file.read_exact(&mut record)?;
        let (payload, checksum) = record.split_at((size - CHECKSUM_BYTES) as usize);
        if masked_crc(payload).to_le_bytes() != checksum {
            return Err("it fails its checksum".into());
        }
        let mut features = TfExample::decode(payload)?.features.by_name;
        let masked_lm_weights =
            features.remove("masked_lm_weights").and_then(|feature| Some(feature.floats?.values));
        let mut integers = |name: &str| {
            features
                .remove(name)
                .and_then(|feature| Some(feature.integers?.values))
                .ok_or_else(|| format!("it has no list of integers `{name}`"))
        };
        Ok(Some(Padded {
            input_ids: integers("input_ids")?,
            input_mask: integers("input_mask")?,
            segment_ids: integers("segment_ids")?,
            masked_lm_positions: integers("masked_lm_positions")?,
            masked_lm_ids: integers("masked_lm_ids")?,
            masked_lm_weights,
            next_sentence_labels: integers("next_sentence_labels")?,
        }))
    }
}

pub fn write(file: &mut dyn Write, example: Padded) -> io::Result<()> {
    let integers = |values| Feature { floats: None, integers: Some(Integers { values }) };
    let features = [
        ("input_ids", integers(example.input_ids)),
        ("input_mask", integers(example.input_mask)),
        ("segment_ids", integers(example.segment_ids)),
        ("masked_lm_positions", integers(example.masked_lm_positions)),
        ("masked_lm_ids", integers(example.masked_lm_ids)),
        (
            "masked_lm_weights",
            Feature {
                floats: example.masked_lm_weights.map(|values| Floats { values }),
                integers: None,
            },
        ),
        ("next_sentence_labels", integers(example.next_sentence_labels)),
    ];
    let by_name = features.into_iter().map(|(name, feature)| (name.to_owned(), feature)).collect();
    let payload = TfExample { features: Features { by_name } }.encode_to_vec();
    for part in [&(payload.len() as u64).to_le_bytes()[..], &payload] {
        file.write_all(part)?;
        file.write_all(&masked_crc(part).to_le_bytes())?;
    }
    Ok(())
}
