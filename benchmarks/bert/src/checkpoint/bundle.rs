//! TensorFlow's tensor bundle: an index file that lists the tensors, and data files of raw values.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use prost::Message;
use trainmark_harness::Failure;
use trainmark_nn::{DType, Device, Tensor};

use super::table;
use crate::data::masked_crc;

/// A bound on the index, which is read whole. A real one has some tens of kilobytes.
const MAX_INDEX_BYTES: u64 = 64 << 20;

/// The key of the header in the index. All other keys are names of tensors.
const HEADER_KEY: &str = "";

// The floating-point types of TensorFlow's `DataType`.
const DT_FLOAT: i32 = 1;
const DT_DOUBLE: i32 = 2;
const DT_BFLOAT16: i32 = 14;
const DT_HALF: i32 = 19;

/// The fields of TensorFlow's `BundleHeaderProto` that are needed here.
#[derive(Message)]
struct Header {
    #[prost(uint32, tag = 1)]
    shards: u32,
    #[prost(bool, tag = 2)]
    is_big_endian: bool,
}

/// TensorFlow's `BundleEntryProto`: what a tensor is, and where its values are.
#[derive(Message)]
struct TensorEntry {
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

/// TensorFlow's `TensorShapeProto`.
#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = 2)]
    dimensions: Vec<Dimension>,
}

/// One dimension of a [`Shape`].
#[derive(Message)]
struct Dimension {
    #[prost(uint64, tag = 1)]
    size: u64,
}

impl TensorEntry {
    fn dimensions(&self) -> Vec<usize> {
        self.shape.dimensions.iter().map(|dimension| dimension.size as usize).collect()
    }

    fn float_type(&self) -> Result<DType, Failure> {
        match self.dtype {
            DT_FLOAT => Ok(DType::F32),
            DT_DOUBLE => Ok(DType::F64),
            DT_BFLOAT16 => Ok(DType::BF16),
            DT_HALF => Ok(DType::F16),
            other => Err(format!("it has TensorFlow's type {other}, which is not a float").into()),
        }
    }
}

/// An open bundle.
pub struct Bundle {
    entries: HashMap<String, TensorEntry>,
    /// The data files.
    shards: Vec<File>,
    /// The total size of the data files.
    pub data_bytes: u64,
}

/// Finds a bundle's index, given the bundle's stem or any of its files.
/// Returns `None` if the path belongs to no bundle.
pub fn index_of(path: &Path) -> Option<PathBuf> {
    // A checkpoint of another format may lie beside a bundle with the same stem.
    if path.extension().is_some_and(|ending| ending == "pt" || ending == "safetensors") {
        return None;
    }
    let stems = [path.to_owned(), path.with_extension("")];
    stems
        .into_iter()
        .map(|stem| PathBuf::from(format!("{}.index", stem.display())))
        .find(|index| index.is_file())
}

impl Bundle {
    /// Reads the index, and opens the data files beside it.
    pub fn open(index: &Path) -> Result<Self, Failure> {
        if index.metadata()?.len() > MAX_INDEX_BYTES {
            return Err("the index is larger than 64 MiB".into());
        }
        let index_bytes = fs::read(index)?;
        let mut messages = table::read(&index_bytes)?;

        let header = Header::decode(messages.remove(HEADER_KEY).ok_or(table::DAMAGED)?)?;
        if header.is_big_endian {
            return Err("big-endian bundles are not supported".into());
        }

        let mut shards = Vec::new();
        let mut data_bytes = 0;
        for shard in 0..header.shards {
            let path = index.with_extension(format!("data-{shard:05}-of-{:05}", header.shards));
            let file = File::open(&path)
                .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            data_bytes += file.metadata()?.len();
            shards.push(file);
        }

        let mut entries = HashMap::new();
        for (name, message) in messages {
            entries.insert(name, TensorEntry::decode(message)?);
        }
        Ok(Self { entries, shards, data_bytes })
    }

    /// The shape of every tensor, by its name.
    pub fn shapes(&self) -> HashMap<String, Vec<usize>> {
        self.entries.iter().map(|(name, entry)| (name.clone(), entry.dimensions())).collect()
    }

    /// Reads one tensor, and verifies its checksum.
    pub fn read(&self, name: &str) -> Result<Tensor, Failure> {
        let entry = self.entries.get(name).ok_or("it is missing")?;
        let dtype = entry.float_type()?;
        let dimensions = entry.dimensions();
        let size = dimensions.iter().product::<usize>() * dtype.size_in_bytes();

        let is_in_one_piece = entry.size == size as u64;
        let shard = entry.shard as usize;
        if !is_in_one_piece || shard >= self.shards.len() {
            return Err("it is stored in slices, which is not supported".into());
        }

        let mut bytes = vec![0; size];
        self.shards[shard]
            .read_exact_at(&mut bytes, entry.offset)
            .map_err(|error| format!("the data file is cut short or unreadable: {error}"))?;
        if masked_crc(&bytes) != entry.checksum {
            return Err("it fails its checksum".into());
        }
        Ok(Tensor::from_raw_buffer(&bytes, dtype, &dimensions, &Device::Cpu)?)
    }
}
