//! NIfTI-1 files, plain or gzipped. Axes are kept as they are stored, like the reference does.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::bufread::MultiGzDecoder;
use nifti::{Endianness, NiftiHeader, NiftiType, Unit};
use trainmark_harness::Failure;

use crate::data::checked_sides;
use crate::data::scalar::{Kind, Scalar};
use crate::volume::Volume;

const HEADER_BYTES: u64 = 348;
const MIN_DATA_START: u64 = 352;

pub struct Nifti {
    pub sides: [usize; 3],
    /// In millimetres.
    pub spacing: [f64; 3],
    scalar: Scalar,
    scaling: [f64; 2],
    data: Box<dyn Read>,
}

impl Nifti {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let mut file = BufReader::new(File::open(path)?);
        let mut data: Box<dyn Read> = if file.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let header = NiftiHeader::from_reader(&mut data)
            .map_err(|error| format!("it has no sound NIfTI-1 header ({error})"))?;
        if header.magic != *b"n+1\0" {
            return Err("its data is in a separate file, which is not supported".into());
        }
        let mut shape = Vec::from_iter(header.dim()?.iter().map(|&side| usize::from(side)));
        while shape.len() > 3 && shape.pop_if(|side| *side == 1).is_some() {}
        use NiftiType::*;
        let stored = header.data_type()?;
        let kind = match stored {
            Uint8 | Uint16 | Uint32 | Uint64 => Kind::Unsigned,
            Int8 | Int16 | Int32 | Int64 => Kind::Signed,
            Float32 | Float64 => Kind::Float,
            other => {
                return Err(format!("it holds {other:?} values, which are not supported").into());
            }
        };
        let unit = match header.xyzt_to_space() {
            Ok(Unit::Meter) => 1e3,
            Ok(Unit::Micron) => 1e-3,
            _ => 1.0,
        };
        let spacing = [1, 2, 3].map(|axis| unit * f64::from(header.pixdim[axis].abs()));
        if !spacing.iter().all(|size| size.is_normal()) {
            return Err(format!("its voxels measure {spacing:?}").into());
        }
        // The standard says that a slope of 0 means no scaling; nibabel writes NaN for that.
        let intercept = if header.scl_inter.is_finite() { header.scl_inter } else { 0.0 };
        let scaling = if header.scl_slope.is_normal() {
            [header.scl_slope, intercept].map(f64::from)
        } else {
            [1.0, 0.0]
        };
        io::copy(
            &mut data.by_ref().take((header.vox_offset as u64).max(MIN_DATA_START) - HEADER_BYTES),
            &mut io::sink(),
        )?;
        let scalar = Scalar {
            kind,
            bytes: stored.size_of(),
            is_big_endian: header.endianness == Endianness::Big,
        };
        Ok(Self { sides: checked_sides(&shape)?, spacing, scalar, scaling, data })
    }

    /// With the axes in the opposite order to `sides`, as the first is stored fastest.
    pub fn read_reversed(mut self) -> Result<Volume<f32>, Failure> {
        let ([depth, height, width], mut values) = (self.sides, Vec::new());
        let mut line = vec![0; depth * self.scalar.bytes];
        let mut data = BufReader::with_capacity(1 << 16, &mut self.data);
        for _ in 0..height * width {
            data.read_exact(&mut line)
                .map_err(|error| format!("it is cut short or damaged ({error})"))?;
            self.scalar.decode(&line, self.scaling, &mut values)?;
        }
        // gzip's checksum is only tested at the end.
        io::copy(&mut data.take(1 << 20), &mut io::sink())?;
        Ok(Volume { sides: [width, height, depth], values })
    }
}
