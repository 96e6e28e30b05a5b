//! Reads NIfTI-1 files, plain or gzipped. As in the reference, the axes are kept as they are
//! stored, whichever way they point.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use nifti::{InMemNiftiVolume, NiftiError, NiftiHeader, NiftiType, StreamedNiftiVolume, Unit};
use trainmark_harness::{Failure, Refusal, format_of};

use super::orientation::Orientation;
use crate::data::checks::checked_sides;
use crate::volume::{AXES, Volume};

/// The size of a NIfTI-1 header.
const HEADER_BYTES: u64 = 348;
/// The earliest offset of the voxels. The standard says to use it if the header gives less.
const MIN_DATA_START: u64 = 352;
/// The magic number of a file that holds both the header and the voxels.
const SINGLE_FILE_MAGIC: [u8; 4] = *b"n+1\0";

/// The size of the buffer through which the voxels are read.
const BUFFER_BYTES: usize = 1 << 16;
/// The most bytes that are read past the last voxel, in looking for the end of the file.
const MAX_TRAILING_BYTES: u64 = 1 << 20;
/// The relative difference below which two sizes of a voxel count as the same.
const SPACING_TOLERANCE: f64 = 0.01;

/// Converts a line of voxels to f32 with a scaling, and appends them to a list.
type AppendLine = fn(InMemNiftiVolume, Scaling, &mut Vec<f32>) -> nifti::Result<()>;

/// An open NIfTI file whose header has been read and checked.
pub struct Nifti {
    /// The number of voxels along each axis. The first axis changes fastest in the file.
    pub sides: [usize; 3],
    /// The size of a voxel along each axis, in millimetres.
    pub spacing: [f64; 3],
    path: PathBuf,
    header: NiftiHeader,
    /// The conversion for the file's type of voxel.
    append_line: AppendLine,
    /// The rest of the file, uncompressed, from its first voxel on.
    data: Box<dyn Read>,
}

impl Nifti {
    /// Opens a file and reads only its header.
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        Self::read_header(path).map_err(|error| {
            foreign_format(path).unwrap_or_else(|| Refusal::malformed(path)(error))
        })
    }

    fn read_header(path: &Path) -> Result<Self, Failure> {
        let mut data = open_uncompressed(path)?;
        let Ok(header) = NiftiHeader::from_reader(&mut data) else {
            return Err("its NIfTI-1 header is missing, cut short or damaged".into());
        };
        if header.magic != SINGLE_FILE_MAGIC {
            return Err("its data is in a separate file, which is not supported".into());
        }
        let shape = shape(&header)?;
        let append_line = conversion_for(header.data_type()?)?;
        let spacing = spacing_in_millimetres(&header)?;

        // Extensions may lie between the header and the voxels.
        let data_start = (header.vox_offset as u64).max(MIN_DATA_START);
        skip(&mut data, data_start - HEADER_BYTES)?;
        let sides = checked_sides(&shape)?;
        Ok(Self { sides, spacing, path: path.to_owned(), header, append_line, data })
    }

    /// Whether the voxels of both files have the same size and orientation. A file that states no
    /// orientation agrees with any.
    pub fn is_aligned_with(&self, other: &Self) -> bool {
        let has_same_spacing = AXES.iter().all(|&axis| {
            (self.spacing[axis] / other.spacing[axis] - 1.0).abs() < SPACING_TOLERANCE
        });
        let has_same_orientation =
            match (Orientation::of(&self.header), Orientation::of(&other.header)) {
                (Some(own), Some(others)) => own.agrees_with(&others),
                _ => true,
            };
        has_same_spacing && has_same_orientation
    }

    /// Reads all voxels, in the order of the file. That makes a row-major volume whose axes are in
    /// the opposite order to `sides`.
    pub fn read_reversed(mut self) -> Result<Volume<f32>, Refusal> {
        let values = self.read_voxels().map_err(Refusal::malformed(&self.path))?;
        let [fastest, middle, slowest] = self.sides;
        Ok(Volume { sides: [slowest, middle, fastest], values })
    }

    /// Reads a line at a time, so that the stored voxels are never all in memory beside their f32.
    fn read_voxels(&mut self) -> Result<Vec<f32>, Failure> {
        const AXES_OF_A_LINE: u16 = 1;
        let scaling = Scaling::of(&self.header);
        let mut data = BufReader::with_capacity(BUFFER_BYTES, &mut self.data);
        let mut values = Vec::new();
        for line in StreamedNiftiVolume::from_reader_rank(&mut data, &self.header, AXES_OF_A_LINE)?
        {
            match line {
                Ok(line) => (self.append_line)(line, scaling, &mut values)?,
                Err(NiftiError::Io(error)) => {
                    return Err(format!("it is cut short or damaged ({error})").into());
                }
                Err(error) => return Err(error.into()),
            }
        }
        // Reading on to the end also makes gzip test its checksum.
        if skip(&mut data, MAX_TRAILING_BYTES)? > 0 {
            return Err("it holds more data than its header accounts for".into());
        }
        Ok(values)
    }
}

/// The refusal for a file that may be sound, but is not NIfTI-1.
fn foreign_format(path: &Path) -> Option<Refusal> {
    /// The magic number of NIfTI-2, which follows the four bytes of the header's size.
    const NIFTI_2_MAGIC: &[u8] = b"n+2\0";
    let name = path.display();
    let mut head = [0; 8];
    if open_uncompressed(path).ok()?.read_exact(&mut head).is_ok() && head.ends_with(NIFTI_2_MAGIC)
    {
        return Some(Refusal::bad_data(
            format!("{name} is NIfTI-2, which is not read"),
            "convert it with nibabel's `nib-convert --image-type Nifti1Image IN OUT`",
        ));
    }
    let ending = format_of(path).filter(|&ending| ending != "gz")?;
    Some(Refusal::bad_data(
        format!("{name} is a .{ending} file, which is not read"),
        "convert it to NIfTI-1",
    ))
}

/// Opens a file, through a gzip decoder if it begins with a gzip header.
///
/// The `nifti` crate's own opener goes by the file's name, and stops after one gzip member.
fn open_uncompressed(path: &Path) -> io::Result<Box<dyn Read>> {
    let decoder = MultiGzDecoder::new(BufReader::new(File::open(path)?));
    if decoder.header().is_some() {
        return Ok(Box::new(decoder));
    }
    let mut file = decoder.into_inner();
    file.rewind()?;
    Ok(Box::new(file))
}

/// Reads and discards up to this many bytes, and returns how many there were.
fn skip(reader: &mut impl Read, bytes: u64) -> io::Result<u64> {
    io::copy(&mut reader.take(bytes), &mut io::sink())
}

/// The shape of the array, without any axes of length 1 after the third, such as one for time.
fn shape(header: &NiftiHeader) -> nifti::Result<Vec<usize>> {
    let mut shape: Vec<usize> = header.dim()?.iter().map(|&side| usize::from(side)).collect();
    while shape.len() > AXES.len() && shape.last() == Some(&1) {
        shape.pop();
    }
    Ok(shape)
}

/// The size of a voxel. A file that states no unit is taken to be in millimetres.
fn spacing_in_millimetres(header: &NiftiHeader) -> Result<[f64; 3], Failure> {
    let millimetres_per_unit = match header.xyzt_to_space() {
        Ok(Unit::Meter) => 1e3,
        Ok(Unit::Micron) => 1e-3,
        _ => 1.0,
    };
    // The sizes start at `pixdim[1]`.
    let spacing = AXES.map(|axis| millimetres_per_unit * f64::from(header.pixdim[axis + 1].abs()));
    if !spacing.iter().all(|size| size.is_normal()) {
        return Err(format!("its voxels measure {spacing:?}").into());
    }
    Ok(spacing)
}

/// The linear map from a stored number to the value that it stands for.
#[derive(Clone, Copy)]
struct Scaling {
    slope: f64,
    intercept: f64,
}

impl Scaling {
    fn of(header: &NiftiHeader) -> Self {
        // The standard says that a slope of 0 means no scaling, and nibabel writes NaN for that.
        if !header.scl_slope.is_normal() {
            return Self { slope: 1.0, intercept: 0.0 };
        }
        let intercept = if header.scl_inter.is_finite() { header.scl_inter } else { 0.0 };
        Self { slope: f64::from(header.scl_slope), intercept: f64::from(intercept) }
    }

    fn apply(self, stored: f64) -> f32 {
        (self.slope * stored + self.intercept) as f32
    }
}

/// The conversion for a type of voxel. Complex numbers and colours are refused.
fn conversion_for(data_type: NiftiType) -> Result<AppendLine, Failure> {
    macro_rules! append_line_of {
        ($type:ty) => {
            Ok(|line, scaling, values| {
                let stored = line.into_nifti_typed_data::<$type>()?;
                values.extend(stored.into_iter().map(|number| scaling.apply(number as f64)));
                Ok(())
            })
        };
    }
    match data_type {
        NiftiType::Uint8 => append_line_of!(u8),
        NiftiType::Uint16 => append_line_of!(u16),
        NiftiType::Uint32 => append_line_of!(u32),
        NiftiType::Uint64 => append_line_of!(u64),
        NiftiType::Int8 => append_line_of!(i8),
        NiftiType::Int16 => append_line_of!(i16),
        NiftiType::Int32 => append_line_of!(i32),
        NiftiType::Int64 => append_line_of!(i64),
        NiftiType::Float32 => append_line_of!(f32),
        NiftiType::Float64 => append_line_of!(f64),
        other => Err(format!("it holds {other:?} values, which are not supported").into()),
    }
}
