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
    /// Where each axis points, if the file says.
    directions: Option<[[f32; 3]; 3]>,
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
        let header = NiftiHeader::from_reader(&mut data).map_err(
            |_| "its NIfTI-1 header is missing, cut short or damaged; NIfTI-2 is not read",
        )?;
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
        Ok(Self {
            sides: checked_sides(&shape)?,
            spacing,
            directions: directions(&header),
            scalar,
            scaling,
            data,
        })
    }

    /// Whether voxels of the same index have the same size and orientation.
    pub fn is_aligned_with(&self, other: &Self) -> bool {
        let agree = |(a, b): ([f32; 3], [f32; 3])| (0..3).map(|i| a[i] * b[i]).sum::<f32>() > 0.99;
        (0..3).all(|axis| (self.spacing[axis] / other.spacing[axis] - 1.0).abs() < 0.01)
            && self
                .directions
                .zip(other.directions)
                .is_none_or(|(a, b)| a.into_iter().zip(b).all(agree))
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
        if io::copy(&mut data.take(1 << 20), &mut io::sink())? > 0 {
            return Err("it holds more data than its header accounts for".into());
        }
        Ok(Volume { sides: [width, height, depth], values })
    }
}

/// From the affine transform, or else from the quaternion.
fn directions(header: &NiftiHeader) -> Option<[[f32; 3]; 3]> {
    let axes = if header.sform_code > 0 {
        [0, 1, 2].map(|axis| [header.srow_x[axis], header.srow_y[axis], header.srow_z[axis]])
    } else {
        let vector = [header.quatern_b, header.quatern_c, header.quatern_d];
        let [b, c, d] = Some(vector).filter(|_| header.qform_code > 0)?;
        let (a, handedness) =
            ((1.0 - b * b - c * c - d * d).max(0.0).sqrt(), header.pixdim[0].signum());
        [
            [0.5 - c * c - d * d, b * c + a * d, b * d - a * c],
            [b * c - a * d, 0.5 - b * b - d * d, c * d + a * b],
            [b * d + a * c, c * d - a * b, 0.5 - b * b - c * c].map(|part| handedness * part),
        ]
    };
    let units = axes.map(|[x, y, z]| [x, y, z].map(|part| part / x.hypot(y).hypot(z)));
    units.as_flattened().iter().all(|part| part.is_finite()).then_some(units)
}
