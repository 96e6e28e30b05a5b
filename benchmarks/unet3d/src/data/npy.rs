//! Volumes in NumPy's `.npy` files. A region can be read without reading the whole file.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use npyz::{AutoSerialize, NpyHeader, Order, WriteOptions, WriterBuilder};
use trainmark_harness::{Failure, Refusal, format_of, without_panics};

use super::checks::{VolumeError, checked_sides};
use super::scalar::Scalar;
use crate::volume::{Region, Volume, voxel_count};

/// The size of the largest header that is read. NumPy writes about a hundred bytes. The limit also
/// bounds how deeply the header can nest.
const MAX_HEADER_BYTES: u64 = 1024;

/// A `.npy` file of one volume, whose header has been read and checked against the file's size.
#[derive(Clone, Debug)]
pub struct Npy {
    /// The file. It is opened anew for each read.
    pub path: PathBuf,
    /// The depth, height and width of the volume.
    pub sides: [usize; 3],
    scalar: Scalar,
    /// Whether the first axis changes fastest in the file, which NumPy calls Fortran order.
    is_column_major: bool,
    /// The offset in bytes of the first number.
    data_start: u64,
}

impl Npy {
    /// Opens a file and reads only its header.
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let file = File::open(path).map_err(Refusal::unreadable(path))?;
        without_panics(|| Self::read_header(path, file)).map_err(|error| match format_of(path) {
            Some(ending) => Refusal::bad_data(
                format!("{} is a .{ending} file, which is not read", path.display()),
                "unpack it, or save its array with numpy.save",
            ),
            None => Refusal::malformed(path)(error),
        })
    }

    fn read_header(path: &Path, file: File) -> Result<Self, Failure> {
        let file_bytes = file.metadata()?.len();
        let mut reader = BufReader::new(file);
        let header = NpyHeader::from_reader(reader.by_ref().take(MAX_HEADER_BYTES))
            .map_err(|error| format!("it has no sound .npy header: {error}"))?;
        let scalar = Scalar::from_dtype(&header.dtype())?;
        let sides = volume_sides(header.shape())?;
        let data_start = reader.stream_position()?;
        check_file_size(file_bytes, data_start + (voxel_count(sides) * scalar.bytes) as u64)?;
        let is_column_major = header.order() == Order::Fortran;
        Ok(Self { path: path.to_owned(), sides, scalar, is_column_major, data_start })
    }

    /// Reads a region of the volume.
    pub fn read(&self, region: Region) -> Result<Volume<f32>, Refusal> {
        self.read_with(region, |stored, values| self.scalar.decode(stored, values))
    }

    /// Reads a region as it is stored. It is `None` unless the numbers are unsigned bytes.
    pub fn read_bytes(&self, region: Region) -> Result<Option<Volume<u8>>, Refusal> {
        if !self.scalar.is_byte() {
            return Ok(None);
        }
        self.read_with(region, |stored, values| values.extend_from_slice(stored)).map(Some)
    }

    /// `decode` appends the numbers of a part of a line.
    fn read_with<T: Copy>(
        &self,
        region: Region,
        decode: impl Fn(&[u8], &mut Vec<T>),
    ) -> Result<Volume<T>, Refusal> {
        let volume = if self.is_column_major {
            // Such a file is the same as a row-major file of the transposed volume.
            let transposed = self.read_row_major(reversed(self.sides), reversed(region), decode);
            transposed.map(|volume| volume.transposed())
        } else {
            self.read_row_major(self.sides, region, decode)
        };
        volume.map_err(Refusal::unreadable(&self.path))
    }

    /// Reads a region, taking the file to be a row-major array with these sides.
    ///
    /// The region's lines in one plane are next to each other in the file. So they are read in one
    /// call at their full width, and the region's columns are then picked out.
    fn read_row_major<T>(
        &self,
        sides: [usize; 3],
        region: Region,
        decode: impl Fn(&[u8], &mut Vec<T>),
    ) -> io::Result<Volume<T>> {
        let [_, height, width] = sides;
        let [planes, lines, columns] = region;
        let region_sides = [planes.len(), lines.len(), columns.len()];
        let line_bytes = width * self.scalar.bytes;
        let column_bytes = columns.start * self.scalar.bytes..columns.end * self.scalar.bytes;

        let file = File::open(&self.path)?;
        let mut buffer = vec![0; lines.len() * line_bytes];
        let mut values = Vec::with_capacity(voxel_count(region_sides));
        for plane in planes {
            let first_line = plane * height + lines.start;
            file.read_exact_at(&mut buffer, self.data_start + (first_line * line_bytes) as u64)?;
            for line in buffer.chunks_exact(line_bytes) {
                decode(&line[column_bytes.clone()], &mut values);
            }
        }
        Ok(Volume { sides: region_sides, values })
    }
}

fn reversed<T>(mut per_axis: [T; 3]) -> [T; 3] {
    per_axis.reverse();
    per_axis
}

/// The sides of the volume in an array. The reference puts an axis for one channel in front.
fn volume_sides(shape: &[u64]) -> Result<[usize; 3], VolumeError> {
    let shape: Vec<usize> = shape.iter().map(|&side| side as usize).collect();
    match shape[..] {
        [1, depth, height, width] => checked_sides(&[depth, height, width]),
        _ => checked_sides(&shape),
    }
}

/// Checks that a file has exactly the size that its header promises.
fn check_file_size(found: u64, promised: u64) -> Result<(), Failure> {
    if found < promised {
        return Err(format!("it is cut short, at {found} of {promised} bytes").into());
    }
    if found > promised {
        return Err(format!("it has {found} bytes, but its header accounts for {promised}").into());
    }
    Ok(())
}

/// Writes a volume with the shape `[1, depth, height, width]`, as the reference does.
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
