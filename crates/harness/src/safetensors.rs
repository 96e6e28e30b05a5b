//! A safetensors file, read one tensor at a time.
//!
//! The `safetensors` crate parses and validates the header. Its reader is not used, because it
//! needs the whole file as a slice: either gigabytes of memory on every rank, or a memory map,
//! which crashes the process if the file is cut short during start-up.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use safetensors::tensor::Metadata;
use trainmark_nn::{Device, Tensor};

use crate::refusal::Failure;

/// The offset of the JSON header, which follows its own length as a little-endian `u64`.
const HEADER_START: usize = size_of::<u64>();

/// The format's own limit on the size of the header.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// An open safetensors file, such as a checkpoint. Its tensors are read one at a time.
pub struct Safetensors {
    file: File,
    metadata: Metadata,
    /// The end of the header, from which the offsets of the tensors are counted.
    data_start: u64,
}

impl Safetensors {
    /// Reads the header, and checks that the file is long enough for the tensors in it.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let file = File::open(path)?;
        let header = read_header(&file)?;
        let metadata: Metadata = serde_json::from_slice(&header)?;
        let data_start = (HEADER_START + header.len()) as u64;

        let promised = data_start.saturating_add(metadata.data_len() as u64);
        let found = file.metadata()?.len();
        if found < promised {
            return Err(format!("it is cut short, at {found} of {promised} bytes").into());
        }
        Ok(Self { file, metadata, data_start })
    }

    /// The shape of every tensor, by its name.
    pub fn shapes(&self) -> HashMap<String, Vec<usize>> {
        self.metadata.tensors().into_iter().map(|(name, info)| (name, info.shape.clone())).collect()
    }

    /// Reads one tensor.
    pub fn read(&self, name: &str) -> Result<Tensor, Failure> {
        let info = self.metadata.info(name).ok_or("it is missing")?;
        let (start, end) = info.data_offsets;
        let mut bytes = vec![0; end - start];
        self.file.read_exact_at(&mut bytes, self.data_start + start as u64)?;
        Ok(Tensor::from_raw_buffer(&bytes, info.dtype.try_into()?, &info.shape, &Device::Cpu)?)
    }
}

/// Reads the bytes of the JSON header.
fn read_header(file: &File) -> Result<Vec<u8>, Failure> {
    let mut length = [0; HEADER_START];
    file.read_exact_at(&mut length, 0)?;
    let length = u64::from_le_bytes(length);
    if length > MAX_HEADER_BYTES {
        return Err("its header is larger than 100 MB".into());
    }
    let mut header = vec![0; length as usize];
    file.read_exact_at(&mut header, HEADER_START as u64)
        .map_err(|_| "it is cut short in its header")?;
    Ok(header)
}
