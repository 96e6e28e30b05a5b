//! Tells the formats of checkpoints apart, and reads tensors from any of them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use candle_core::pickle::PthTensors;
use trainmark_harness::{Failure, Safetensors, file_name};
use trainmark_nn::Tensor;
use zip::ZipArchive;

use super::bundle::Bundle;

/// Where the JSON header of a safetensors file starts, after its length.
const SAFETENSORS_HEADER: usize = size_of::<u64>();

/// The first bytes of a zip archive, which is what PyTorch writes from version 1.6 on.
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// The first bytes of an earlier PyTorch file: pickle protocol 2, and a long integer.
const LEGACY_TORCH_MAGIC: &[u8] = b"\x80\x02\x8a";

/// The pickle protocol that `torch.save` uses by default. candle reads none of the later ones' instructions.
const TORCH_PROTOCOL: u8 = 2;

/// The keys under which training scripts nest the weights in a PyTorch archive.
const STATE_KEYS: [&str; 2] = ["model", "state_dict"];

/// An open checkpoint file.
pub enum Format {
    Bundle(Bundle),
    Torch(PthTensors),
    Safetensors(Safetensors),
}

impl Format {
    /// Opens a checkpoint. A bundle is recognised by its name, and the others by their first bytes.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let mut head = [0; SAFETENSORS_HEADER + 1];
        File::open(path)?
            .read_exact(&mut head)
            .map_err(|_| "it is too short to be a checkpoint")?;

        if file_name(path).ends_with(".index") {
            Ok(Self::Bundle(Bundle::open(path)?))
        } else if head.starts_with(ZIP_MAGIC) {
            Ok(Self::Torch(open_torch(path)?))
        } else if head[SAFETENSORS_HEADER] == b'{' {
            Ok(Self::Safetensors(Safetensors::open(path)?))
        } else if head.starts_with(LEGACY_TORCH_MAGIC) {
            let cause =
                "it is in the format of PyTorch before 1.6; load and save it once with a later one";
            Err(cause.into())
        } else {
            Err("it is not a TensorFlow bundle, a PyTorch archive or safetensors".into())
        }
    }

    /// The shape of every tensor, by its name in the file.
    pub fn shapes(&self) -> HashMap<String, Vec<usize>> {
        match self {
            Self::Bundle(bundle) => bundle.shapes(),
            Self::Torch(archive) => archive
                .tensor_infos()
                .iter()
                .map(|(name, info)| (name.clone(), info.layout.dims().to_vec()))
                .collect(),
            Self::Safetensors(file) => file.shapes(),
        }
    }

    /// Reads a tensor by its name in the file.
    pub fn read(&self, name: &str) -> Result<Tensor, Failure> {
        match self {
            Self::Bundle(bundle) => bundle.read(name),
            Self::Torch(archive) => Ok(archive.get(name)?.ok_or("it is missing")?),
            Self::Safetensors(file) => file.read(name),
        }
    }
}

/// Opens a PyTorch archive, whose weights may be nested or at the top level.
fn open_torch(path: &Path) -> Result<PthTensors, Failure> {
    for key in STATE_KEYS {
        if let Ok(nested) = PthTensors::new(path, Some(key)) {
            return Ok(nested);
        }
    }
    PthTensors::new(path, None).map_err(|error| match pickle_protocol(path) {
        Some(protocol) if protocol > TORCH_PROTOCOL => format!(
            "it was saved with pickle protocol {protocol}, which is not read; \
             load it and save it again with torch.save's default, {TORCH_PROTOCOL}"
        )
        .into(),
        _ => error.into(),
    })
}

/// The protocol that the pickle in a PyTorch archive states in its first instruction.
fn pickle_protocol(path: &Path) -> Option<u8> {
    const STATE_PROTOCOL: u8 = 0x80;
    let mut archive = ZipArchive::new(BufReader::new(File::open(path).ok()?)).ok()?;
    let name = archive.file_names().flatten().find(|name| name.ends_with("data.pkl"))?.into_owned();
    let mut head = [0; 2];
    archive.by_name(&name).ok()?.read_exact(&mut head).ok()?;
    let [STATE_PROTOCOL, protocol] = head else { return None };
    Some(protocol)
}

/// Reads every entry of a zip archive to its end, which is where its checksum is tested.
/// candle stops just short of that, and so would not notice damage. Other files pass.
pub fn verify_container(path: &Path) -> Result<(), Failure> {
    let mut head = Vec::new();
    File::open(path)?.take(ZIP_MAGIC.len() as u64).read_to_end(&mut head)?;
    if head != ZIP_MAGIC {
        return Ok(());
    }
    let mut archive = ZipArchive::new(BufReader::new(File::open(path)?))?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // PyTorch can be told to write no checksums.
        let has_checksum = entry.crc32() != 0;
        if has_checksum {
            io::copy(&mut entry, &mut io::sink())
                .map_err(|error| format!("entry {index} of the archive is damaged ({error})"))?;
        }
    }
    Ok(())
}
