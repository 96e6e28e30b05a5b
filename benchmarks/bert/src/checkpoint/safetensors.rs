//! A safetensors file, read a tensor at a time.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use safetensors::tensor::Metadata;
use trainmark_harness::Failure;
use trainmark_nn::{Device, Tensor};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

pub struct Safetensors {
    file: File,
    metadata: Metadata,
    data_start: u64,
}

impl Safetensors {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let (file, mut length) = (File::open(path)?, [0; 8]);
        file.read_exact_at(&mut length, 0)?;
        let length = Some(u64::from_le_bytes(length))
            .filter(|&length| length <= MAX_HEADER_BYTES)
            .ok_or("its header is larger than 100 MB")?;
        let mut header = vec![0; length as usize];
        file.read_exact_at(&mut header, 8).map_err(|_| "it is cut short in its header")?;
        let (metadata, data_start): (Metadata, _) = (serde_json::from_slice(&header)?, 8 + length);
        let (promised, found) =
            (data_start.saturating_add(metadata.data_len() as u64), file.metadata()?.len());
        if found < promised {
            return Err(format!("it is cut short, at {found} of {promised} bytes").into());
        }
        Ok(Self { file, metadata, data_start })
    }

    pub fn shapes(&self) -> HashMap<String, Vec<usize>> {
        self.metadata.tensors().into_iter().map(|(name, info)| (name, info.shape.clone())).collect()
    }

    pub fn read(&self, name: &str) -> Result<Tensor, Failure> {
        let info = self.metadata.info(name).ok_or("it is missing")?;
        let mut bytes = vec![0; info.data_offsets.1 - info.data_offsets.0];
        self.file.read_exact_at(&mut bytes, self.data_start + info.data_offsets.0 as u64)?;
        Ok(Tensor::from_raw_buffer(&bytes, info.dtype.try_into()?, &info.shape, &Device::Cpu)?)
    }
}
