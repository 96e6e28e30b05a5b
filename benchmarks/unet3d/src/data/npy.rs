//! A volume in a `.npy` file, of which only the wanted part is read.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use npyz::{
    AutoSerialize, DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder,
};
use trainmark_harness::{Failure, Refusal, without_panics};

use super::checked_sides;
use super::scalar::{Kind, Scalar};
use crate::volume::{Region, Volume};

/// NumPy writes about a hundred. The limit also bounds how deeply the header can nest.
const MAX_HEADER_BYTES: u64 = 1024;

#[derive(Clone, Debug)]
pub struct Npy {
    pub path: PathBuf,
    pub sides: [usize; 3],
    scalar: Scalar,
    is_column_major: bool,
    data_start: u64,
}

impl Npy {
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let file = File::open(path).map_err(Refusal::reading(path))?;
        without_panics(|| Self::read_header(path, file)).map_err(Refusal::damaged(path))
    }

    fn read_header(path: &Path, file: File) -> Result<Self, Failure> {
        let (size, mut file) = (file.metadata()?.len(), BufReader::new(file));
        let header = NpyHeader::from_reader(file.by_ref().take(MAX_HEADER_BYTES))
            .map_err(|error| format!("it has no sound .npy header: {error}"))?;
        let DType::Plain(stored) = header.dtype() else {
            return Err("it holds records, not numbers".into());
        };
        let kind = match stored.type_char() {
            TypeChar::Bool | TypeChar::Uint => Kind::Unsigned,
            TypeChar::Int => Kind::Signed,
            TypeChar::Float => Kind::Float,
            _ => return Err(format!("it holds `{stored}`, not real numbers").into()),
        };
        let scalar = Scalar {
            kind,
            bytes: stored.size_field() as usize,
            is_big_endian: stored.endianness() == Endianness::Big,
        };
        scalar.decode(&[], [1.0, 0.0], &mut Vec::new())?;
        let shape = Vec::from_iter(header.shape().iter().map(|&side| side as usize));
        let (sides, data_start) = (
            checked_sides(
                shape.strip_prefix(&[1]).filter(|rest| rest.len() == 3).unwrap_or(&shape),
            )?,
            file.stream_position()?,
        );
        let promised = data_start + (sides.iter().product::<usize>() * scalar.bytes) as u64;
        if size < promised {
            return Err(format!("it is cut short, at {size} of {promised} bytes").into());
        }
        if size > promised {
            return Err(
                format!("it has {size} bytes, but its header accounts for {promised}").into()
            );
        }
        Ok(Self {
            path: path.to_owned(),
            sides,
            scalar,
            is_column_major: header.order() == Order::Fortran,
            data_start,
        })
    }

    pub fn whole(&self) -> Region {
        self.sides.map(|side| 0..side)
    }

    pub fn read<T>(
        &self,
        region: Region,
        check: impl FnOnce(Volume<f32>) -> Result<T, String>,
    ) -> Result<T, Refusal> {
        check(self.read_region(region).map_err(Refusal::reading(&self.path))?)
            .map_err(Refusal::damaged(&self.path))
    }

    fn read_region(&self, mut region: Region) -> Result<Volume<f32>, Failure> {
        let mut stored = self.sides;
        if self.is_column_major {
            stored.reverse();
            region.reverse();
        }
        let (sides, [planes, lines, columns], bytes) =
            (region.clone().map(|range| range.len()), region, self.scalar.bytes);
        let (file, mut values, mut buffer) = (
            File::open(&self.path)?,
            Vec::with_capacity(sides.iter().product()),
            vec![0; lines.len() * stored[2] * bytes],
        );
        for plane in planes {
            file.read_exact_at(
                &mut buffer,
                self.data_start + ((plane * stored[1] + lines.start) * stored[2] * bytes) as u64,
            )?;
            for line in buffer.chunks_exact(stored[2] * bytes) {
                self.scalar.decode(
                    &line[columns.start * bytes..columns.end * bytes],
                    [1.0, 0.0],
                    &mut values,
                )?;
            }
        }
        let volume = Volume { sides, values };
        Ok(if self.is_column_major { volume.transposed() } else { volume })
    }
}

/// As `[1, depth, height, width]`, like the reference.
pub fn write<T: AutoSerialize + Copy>(file: &mut dyn Write, volume: &Volume<T>) -> io::Result<()> {
    let [depth, height, width] = volume.sides.map(|side| side as u64);
    let mut writer = WriteOptions::new()
        .default_dtype()
        .shape(&[1, depth, height, width])
        .writer(file)
        .begin_nd()?;
    writer.extend(volume.values.iter().copied())?;
    writer.finish()
}
