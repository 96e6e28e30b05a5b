//! TensorFlow's tensor bundle: an index in LevelDB's table format, and files of raw values.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::encoding::decode_varint;
use trainmark_harness::Failure;
use trainmark_nn::{DType, Device, Tensor};

use crate::data::masked_crc;

const FOOTER_BYTES: usize = 48;
const TABLE_MAGIC: u64 = 0xdb47_7524_8b80_fb57;
const MAX_INDEX_BYTES: u64 = 1 << 26;
const MAX_NAME_BYTES: usize = 4096;
const DAMAGED: &str = "the index is damaged or cut short";

#[derive(Message)]
struct Header {
    #[prost(uint32, tag = 1)]
    shards: u32,
    #[prost(bool, tag = 2)]
    is_big_endian: bool,
}

#[derive(Message)]
struct Entry {
    #[prost(int32, tag = 1)]
    dtype: i32,
    #[prost(message, required, tag = 2)]
    shape: Shape,
    #[prost(uint32, tag = 3)]
    shard: u32,
    #[prost(uint64, tag = 4)]
    offset: u64,
    #[prost(uint64, tag = 5)]
    size: u64,
    #[prost(fixed32, tag = 6)]
    checksum: u32,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = 2)]
    sides: Vec<Side>,
}

#[derive(Message)]
struct Side {
    #[prost(uint64, tag = 1)]
    size: u64,
}

pub struct Bundle {
    entries: HashMap<String, Entry>,
    shards: Vec<File>,
    /// Of the data files.
    pub bytes: u64,
}

/// The index of the bundle that this is the stem or a part of, if there is one.
pub fn index_of(path: &Path) -> Option<PathBuf> {
    let stems = [path.to_owned(), path.with_extension("")];
    stems.into_iter().map(|stem| PathBuf::from(format!("{}.index", stem.display()))).find(|index| {
        index.is_file() && !path.extension().is_some_and(|end| end == "pt" || end == "safetensors")
    })
}

impl Entry {
    fn shape(&self) -> Vec<usize> {
        self.shape.sides.iter().map(|side| side.size as usize).collect()
    }
}

impl Bundle {
    pub fn open(index: &Path) -> Result<Self, Failure> {
        if index.metadata()?.len() > MAX_INDEX_BYTES {
            return Err("the index is larger than 64 MiB".into());
        }
        let table = fs::read(index)?;
        let mut footer = &table
            .last_chunk::<FOOTER_BYTES>()
            .filter(|footer| footer.ends_with(&TABLE_MAGIC.to_le_bytes()))
            .ok_or(DAMAGED)?[..];
        // The first handle leads to metadata, of which bundles have none.
        block(&table, &mut footer)?;
        let mut rows = HashMap::new();
        for (_, mut handle) in block(&table, &mut footer)? {
            rows.extend(block(&table, &mut handle)?);
        }
        let header = Header::decode(rows.remove("").ok_or(DAMAGED)?)?;
        if header.is_big_endian {
            return Err("big-endian bundles are not supported".into());
        }
        let (mut shards, mut bytes) = (Vec::new(), 0);
        for shard in 0..header.shards {
            let path = index.with_extension(format!("data-{shard:05}-of-{:05}", header.shards));
            let file = File::open(&path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            bytes += file.metadata()?.len();
            shards.push(file);
        }
        let entries = rows
            .into_iter()
            .map(|(name, entry)| Ok((name, Entry::decode(entry)?)))
            .collect::<Result<_, Failure>>()?;
        Ok(Self { entries, shards, bytes })
    }

    pub fn shapes(&self) -> HashMap<String, Vec<usize>> {
        self.entries.iter().map(|(name, entry)| (name.clone(), entry.shape())).collect()
    }

    pub fn read(&self, name: &str) -> Result<Tensor, Failure> {
        let entry = self.entries.get(name).ok_or("it is missing")?;
        let dtype = match entry.dtype {
            1 => DType::F32,
            2 => DType::F64,
            14 => DType::BF16,
            19 => DType::F16,
            other => {
                return Err(
                    format!("it has TensorFlow's type {other}, which is not a float").into()
                );
            }
        };
        let mut bytes = vec![0; entry.shape().iter().product::<usize>() * dtype.size_in_bytes()];
        let shard = self
            .shards
            .get(entry.shard as usize)
            .filter(|_| entry.size == bytes.len() as u64)
            .ok_or("it is stored in slices, which is not supported")?;
        shard
            .read_exact_at(&mut bytes, entry.offset)
            .map_err(|error| format!("the data file is cut short or unreadable: {error}"))?;
        if masked_crc(&bytes) != entry.checksum {
            return Err("it fails its checksum".into());
        }
        Ok(Tensor::from_raw_buffer(&bytes, dtype, &entry.shape(), &Device::Cpu)?)
    }
}

fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8], Failure> {
    Ok(bytes.split_off(..count as usize).ok_or(DAMAGED)?)
}

/// The keys and values of the block that the next handle, an offset and a size, leads to.
fn block<'a>(mut table: &'a [u8], handle: &mut &[u8]) -> Result<Vec<(String, &'a [u8])>, Failure> {
    take(&mut table, decode_varint(handle)?)?;
    let checked = take(&mut table, decode_varint(handle)?.saturating_add(1))?;
    if masked_crc(checked).to_le_bytes() != take(&mut table, 4)? {
        return Err(DAMAGED.into());
    }
    let [contents @ .., 0] = checked else {
        return Err("compressed indexes are not supported".into());
    };
    let (contents, restarts) = contents.split_last_chunk::<4>().ok_or(DAMAGED)?;
    let mut rest = &contents[..contents
        .len()
        .checked_sub(4 * u32::from_le_bytes(*restarts) as usize)
        .ok_or(DAMAGED)?];
    let (mut key, mut rows) = (Vec::new(), Vec::new());
    while !rest.is_empty() {
        let [shared, fresh, value] = [(); 3].map(|()| decode_varint(&mut rest));
        key.truncate((shared? as usize).min(MAX_NAME_BYTES));
        key.extend(take(&mut rest, fresh?)?);
        rows.push((String::from_utf8_lossy(&key).into_owned(), take(&mut rest, value?)?));
    }
    Ok(rows)
}
