//! NVIDIA's HDF5 shards: a data set for each field, with a row for every example.
//!
//! The rows are padded to one length, or else have lengths of their own. Files of the second kind
//! have no `input_mask`, since they have no padding.

use std::ops::Range;
use std::path::Path;

use hdf5_reader::error::{Error, Result as Hdf5Result};
use hdf5_reader::{Dataset, Datatype, H5Type, Hdf5File, SliceInfo, SliceInfoElem};
use trainmark_harness::Failure;

use super::example::Padded;

/// The only field that has a single value for each example.
const LABELS: &str = "next_sentence_labels";

/// The data set that only files of packed sequences have.
const PACKED_LENGTHS: &str = "packed_input_len";

/// A bound on the length of a row, so that a damaged shape cannot exhaust the memory.
const MAX_ROW_VALUES: u64 = 1 << 20;

/// The most rows that are read at once. Reading rows one by one is slow.
pub const BLOCK_ROWS: u64 = 512;

/// The most tokens that are read at once, unless one row has more.
const BLOCK_TOKENS: u64 = 512 * BLOCK_ROWS;

/// An open shard whose size and shapes have been checked.
///
/// It keeps up to 128 MiB of what it has read, and a rank reads up to 128 files by turns. So it is
/// opened anew for each block of rows.
pub struct File {
    input_ids: Field,
    input_mask: Option<Field>,
    segment_ids: Field,
    masked_lm_positions: Field,
    masked_lm_ids: Field,
    next_sentence_labels: Field,
}

impl File {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let found = path.metadata()?.len();
        let file = Hdf5File::open(path).map_err(explain)?;
        let promised = file.superblock().eof_address;
        if found < promised {
            return Err(format!("it is cut short, at {found} of {promised} bytes").into());
        }
        if file.dataset(PACKED_LENGTHS).is_ok() {
            let cause = "it holds packed sequences, which are not read; \
                         use the shards that they were packed from";
            return Err(cause.into());
        }

        let input_ids = Field::open(&file, "input_ids")?;
        let rows = input_ids.rows;
        let open_with_same_rows = |name: &str| -> Result<Field, Failure> {
            let field = Field::open(&file, name)?;
            if field.rows != rows {
                return Err(format!("`{name}` has {} rows, unlike `input_ids`", field.rows).into());
            }
            Ok(field)
        };
        let input_mask = match input_ids.width {
            Some(_) => Some(open_with_same_rows("input_mask")?),
            None => None,
        };
        Ok(Self {
            input_ids,
            input_mask,
            segment_ids: open_with_same_rows("segment_ids")?,
            masked_lm_positions: open_with_same_rows("masked_lm_positions")?,
            masked_lm_ids: open_with_same_rows("masked_lm_ids")?,
            next_sentence_labels: open_with_same_rows(LABELS)?,
        })
    }

    /// The number of examples in the file.
    pub fn rows(&self) -> u64 {
        self.input_ids.rows
    }

    /// The length to which all examples are padded, if they are.
    pub fn padded_length(&self) -> Option<usize> {
        Some(self.input_ids.width? as usize)
    }

    /// Reads a block of at most `max_rows` examples. It is empty only at the end of the file.
    pub fn read_block(&self, start: u64, max_rows: u64) -> Result<Vec<Padded>, Failure> {
        let fitting_rows = BLOCK_TOKENS.div_ceil(self.input_ids.width.unwrap_or(1));
        let rows = start..self.rows().min(start + max_rows.min(fitting_rows));
        if rows.is_empty() {
            return Ok(Vec::new());
        }

        let read = |field: &Field| field.read(rows.clone()).map(Vec::into_iter);
        let mut input_mask = self.input_mask.as_ref().map(read).transpose()?;
        let mut segment_ids = read(&self.segment_ids)?;
        let mut masked_lm_positions = read(&self.masked_lm_positions)?;
        let mut masked_lm_ids = read(&self.masked_lm_ids)?;
        let mut next_sentence_labels = read(&self.next_sentence_labels)?;
        // A missing row is empty, which the check of its example reports.
        let example = |input_ids: Vec<i64>| Padded {
            input_mask: match &mut input_mask {
                Some(masks) => masks.next().unwrap_or_default(),
                None => vec![1; input_ids.len()],
            },
            input_ids,
            segment_ids: segment_ids.next().unwrap_or_default(),
            masked_lm_positions: masked_lm_positions.next().unwrap_or_default(),
            masked_lm_ids: masked_lm_ids.next().unwrap_or_default(),
            masked_lm_weights: None,
            next_sentence_labels: next_sentence_labels.next().unwrap_or_default(),
        };
        Ok(read(&self.input_ids)?.map(example).collect())
    }
}

/// Tells a part of HDF5 that the library lacks from damage.
fn explain(error: Error) -> Failure {
    let mut cause = &error;
    while let Error::Context { source, .. } = cause {
        cause = source;
    }
    if matches!(cause, Error::UnsupportedFilter(_) | Error::UnsupportedEncoding(_)) {
        let remedy = "copy it without compression, as with `h5repack -f NONE`";
        return format!("it uses a part of HDF5 that is not read ({cause}); {remedy}").into();
    }
    error.into()
}

/// The data set that holds one field of every example.
struct Field {
    dataset: Dataset,
    rows: u64,
    /// The number of values in a row, or `None` if each row has its own.
    width: Option<u64>,
}

impl Field {
    fn open(file: &Hdf5File, name: &str) -> Result<Self, Failure> {
        let dataset =
            file.dataset(name).map_err(|error| format!("`{name}`: {}", explain(error)))?;
        let has_ragged_rows = matches!(dataset.dtype(), Datatype::VarLen { .. });
        let (rows, width) = match *dataset.shape() {
            [rows] if has_ragged_rows => (rows, None),
            [rows] if name == LABELS => (rows, Some(1)),
            [rows, width @ 1..=MAX_ROW_VALUES] if !has_ragged_rows => (rows, Some(width)),
            ref shape => {
                let cause = format!("`{name}` has the shape {shape:?}, not [examples, length]");
                return Err(cause.into());
            }
        };
        Ok(Self { dataset, rows, width })
    }

    fn read(&self, rows: Range<u64>) -> Result<Vec<Vec<i64>>, Failure> {
        let mut selection = SliceInfo::all(self.dataset.ndim());
        selection.selections[0] =
            SliceInfoElem::Slice { start: rows.start, end: rows.end, step: 1 };
        let values = match self.dataset.dtype() {
            Datatype::VarLen { base, .. } => self.read_ragged(&selection, base),
            _ => self.read_padded(&selection),
        };
        values.map_err(explain)
    }

    fn read_padded(&self, selection: &SliceInfo) -> Hdf5Result<Vec<Vec<i64>>> {
        let block = self.dataset.read_slice::<Whole>(selection)?;
        Ok(block.outer_iter().map(|row| row.iter().map(|number| number.0).collect()).collect())
    }

    fn read_ragged(&self, selection: &SliceInfo, base: &Datatype) -> Hdf5Result<Vec<Vec<i64>>> {
        let size = Whole::element_size(base);
        let mut rows = Vec::new();
        for HeapReference(reference) in self.dataset.read_slice(selection)? {
            let bytes = self.dataset.resolve_vlen_reference_bytes(&reference, size)?;
            let numbers = bytes.chunks(size).map(|bytes| Ok(Whole::from_bytes(bytes, base)?.0));
            rows.push(numbers.collect::<Hdf5Result<_>>()?);
        }
        Ok(rows)
    }
}

/// A whole number, in whichever type it is stored. The library's own types must match exactly.
#[derive(Clone, Copy)]
struct Whole(i64);

impl H5Type for Whole {
    fn hdf5_type() -> Datatype {
        i64::hdf5_type()
    }

    fn from_bytes(bytes: &[u8], dtype: &Datatype) -> Hdf5Result<Self> {
        let number = match *dtype {
            Datatype::FixedPoint { size: 1, signed: true, .. } => {
                i8::from_bytes(bytes, dtype)?.into()
            }
            Datatype::FixedPoint { size: 2, signed: true, .. } => {
                i16::from_bytes(bytes, dtype)?.into()
            }
            Datatype::FixedPoint { size: 4, signed: true, .. } => {
                i32::from_bytes(bytes, dtype)?.into()
            }
            Datatype::FixedPoint { size: 1, .. } => u8::from_bytes(bytes, dtype)?.into(),
            Datatype::FixedPoint { size: 2, .. } => u16::from_bytes(bytes, dtype)?.into(),
            Datatype::FixedPoint { size: 4, .. } => u32::from_bytes(bytes, dtype)?.into(),
            // One that is too large becomes negative, which no field allows.
            Datatype::FixedPoint { signed: false, .. } => u64::from_bytes(bytes, dtype)? as i64,
            Datatype::FloatingPoint { size: 4, .. } => {
                whole(f32::from_bytes(bytes, dtype)?.into())?
            }
            Datatype::FloatingPoint { .. } => whole(f64::from_bytes(bytes, dtype)?)?,
            // h5py stores booleans as an enumeration.
            Datatype::Enum { ref base, .. } => Self::from_bytes(bytes, base)?.0,
            _ => i64::from_bytes(bytes, dtype)?,
        };
        Ok(Self(number))
    }

    fn element_size(dtype: &Datatype) -> usize {
        hdf5_reader::dtype_element_size(dtype).unwrap_or(1).max(1)
    }
}

fn whole(number: f64) -> Hdf5Result<i64> {
    if number.fract() != 0.0 {
        return Err(Error::InvalidData(format!("{number} is not a whole number")));
    }
    Ok(number as i64)
}

/// Where in the file a ragged row lies: its length, the address of a heap, and its number there.
#[derive(Clone, Copy)]
struct HeapReference([u8; 16]);

impl H5Type for HeapReference {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: size_of::<Self>() as u32, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> Hdf5Result<Self> {
        let short_addresses =
            |_| Error::UnsupportedEncoding("addresses of under 8 bytes".to_owned());
        Ok(Self(bytes.try_into().map_err(short_addresses)?))
    }

    fn element_size(_: &Datatype) -> usize {
        size_of::<Self>()
    }
}
