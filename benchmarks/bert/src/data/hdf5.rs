//! NVIDIA's HDF5 shards: six data sets, each with a row for every example.

use std::path::Path;

use hdf5_pure::{Dataset, File};
use trainmark_harness::Failure;

use super::example::Padded;

/// The only data set that may have one dimension, since it has one value for each example.
const LABELS: &str = "next_sentence_labels";

/// A bound on the length of a row, so that a damaged shape cannot exhaust the memory.
const MAX_ROW_VALUES: u64 = 1 << 20;

/// About how many tokens are read at once. Reading rows one by one is slow.
const BLOCK_TOKENS: u64 = 1 << 19;

/// Reads the examples of an HDF5 shard in order.
pub struct Reader {
    input_ids: Field,
    input_mask: Field,
    segment_ids: Field,
    masked_lm_positions: Field,
    masked_lm_ids: Field,
    next_sentence_labels: Field,
    /// The first row that has not been read from the file.
    next_row: u64,
    /// The examples that have been read from the file, but not yet returned.
    block: std::vec::IntoIter<Padded>,
}

impl Reader {
    /// Opens a shard, and checks its size and the shapes of its data sets.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let file = File::open_streaming(path)?;
        let promised = file.superblock().eof_address;
        let found = path.metadata()?.len();
        if found < promised {
            return Err(format!("it is cut short, at {found} of {promised} bytes").into());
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
        Ok(Self {
            input_ids,
            input_mask: open_with_same_rows("input_mask")?,
            segment_ids: open_with_same_rows("segment_ids")?,
            masked_lm_positions: open_with_same_rows("masked_lm_positions")?,
            masked_lm_ids: open_with_same_rows("masked_lm_ids")?,
            next_sentence_labels: open_with_same_rows(LABELS)?,
            next_row: 0,
            block: Vec::new().into_iter(),
        })
    }

    /// The number of examples in the file.
    pub fn rows(&self) -> u64 {
        self.input_ids.rows
    }

    /// The next example, or `None` at the end of the file.
    pub fn read(&mut self) -> Result<Option<Padded>, Failure> {
        if self.block.len() == 0 && self.next_row < self.rows() {
            self.block = self.read_block()?.into_iter();
        }
        Ok(self.block.next())
    }

    fn read_block(&mut self) -> Result<Vec<Padded>, Failure> {
        // The first block has one row, because that is all that preflight reads of each file.
        let start = self.next_row;
        let wanted = if start == 0 { 1 } else { BLOCK_TOKENS.div_ceil(self.input_ids.width) };
        let count = wanted.min(self.rows() - start);

        let input_ids = self.input_ids.read(start, count)?;
        let input_mask = self.input_mask.read(start, count)?;
        let segment_ids = self.segment_ids.read(start, count)?;
        let masked_lm_positions = self.masked_lm_positions.read(start, count)?;
        let masked_lm_ids = self.masked_lm_ids.read(start, count)?;
        let next_sentence_labels = self.next_sentence_labels.read(start, count)?;
        self.next_row += count;

        let example = |row| Padded {
            input_ids: input_ids.row(row),
            input_mask: input_mask.row(row),
            segment_ids: segment_ids.row(row),
            masked_lm_positions: masked_lm_positions.row(row),
            masked_lm_ids: masked_lm_ids.row(row),
            masked_lm_weights: None,
            next_sentence_labels: next_sentence_labels.row(row),
        };
        Ok((0..count as usize).map(example).collect())
    }
}

/// The data set that holds one field of every example.
struct Field {
    dataset: Dataset,
    rows: u64,
    /// The number of values in a row.
    width: u64,
}

impl Field {
    fn open(file: &File, name: &str) -> Result<Self, Failure> {
        let dataset = file.dataset(name).map_err(|error| format!("`{name}`: {error}"))?;
        let shape = dataset.shape()?;
        match shape[..] {
            [rows] if name == LABELS => Ok(Self { dataset, rows, width: 1 }),
            [rows, width @ 1..=MAX_ROW_VALUES] => Ok(Self { dataset, rows, width }),
            _ => Err(format!("`{name}` has the shape {shape:?}, not [examples, length]").into()),
        }
    }

    fn read(&self, start: u64, count: u64) -> Result<Rows, Failure> {
        let values = self.dataset.read_i64_rows(start, count)?;
        Ok(Rows { values, width: self.width as usize })
    }
}

/// Consecutive rows of a field.
struct Rows {
    values: Vec<i64>,
    width: usize,
}

impl Rows {
    /// A copy of one row. A missing row is empty, which the check of its example reports.
    fn row(&self, index: usize) -> Vec<i64> {
        self.values.chunks(self.width).nth(index).unwrap_or_default().to_vec()
    }
}
