//! NVIDIA's HDF5 shards: six data sets with a row for each example.

use std::path::Path;

use hdf5_pure::{Dataset, File};
use trainmark_harness::Failure;

use super::example::Padded;

const NAMES: [&str; 6] = [
    "input_ids",
    "input_mask",
    "segment_ids",
    "masked_lm_positions",
    "masked_lm_ids",
    "next_sentence_labels",
];
const MAX_ROW_VALUES: u64 = 1 << 20;
/// About how many tokens are read at once.
const BLOCK_TOKENS: u64 = 1 << 19;

pub struct Reader {
    /// Each with the length of its rows.
    columns: Vec<(Dataset, u64)>,
    pub rows: u64,
    next_row: u64,
    block: std::vec::IntoIter<Padded>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let (file, mut columns, mut rows) = (File::open_streaming(path)?, Vec::new(), None);
        let (promised, found) = (file.superblock().eof_address, path.metadata()?.len());
        if found < promised {
            return Err(format!("it is cut short, at {found} of {promised} bytes").into());
        }
        for name in NAMES {
            let dataset = file.dataset(name).map_err(|error| format!("`{name}`: {error}"))?;
            let (count, width) = match dataset.shape()?[..] {
                [count] if Some(&name) == NAMES.last() => (count, 1),
                [count, width @ 1..=MAX_ROW_VALUES] => (count, width),
                ref shape => {
                    return Err(format!(
                        "`{name}` has the shape {shape:?}, not [examples, length]"
                    )
                    .into());
                }
            };
            if *rows.get_or_insert(count) != count {
                return Err(format!("`{name}` has {count} rows, unlike `{}`", NAMES[0]).into());
            }
            columns.push((dataset, width));
        }
        Ok(Self { columns, rows: rows.unwrap_or(0), next_row: 0, block: Vec::new().into_iter() })
    }

    pub fn read(&mut self) -> Result<Option<Padded>, Failure> {
        if self.block.len() == 0 && self.next_row < self.rows {
            self.block = self.read_block()?.into_iter();
        }
        Ok(self.block.next())
    }

    fn read_block(&mut self) -> Result<Vec<Padded>, Failure> {
        // Preflight reads the first row alone.
        let wanted = if self.next_row == 0 { 1 } else { BLOCK_TOKENS.div_ceil(self.columns[0].1) };
        let count = wanted.min(self.rows - self.next_row);
        let values = self
            .columns
            .iter()
            .map(|(dataset, _)| dataset.read_i64_rows(self.next_row, count))
            .collect::<Result<Vec<_>, _>>()?;
        self.next_row += count;
        let example = |row| {
            let field = |index: usize| {
                values[index]
                    .chunks(self.columns[index].1 as usize)
                    .nth(row)
                    .unwrap_or_default()
                    .to_vec()
            };
            let [
                input_ids,
                input_mask,
                segment_ids,
                masked_lm_positions,
                masked_lm_ids,
                next_sentence_labels,
            ] = std::array::from_fn(field);
            Padded {
                input_ids,
                input_mask,
                segment_ids,
                masked_lm_positions,
                masked_lm_ids,
                masked_lm_weights: None,
                next_sentence_labels,
            }
        };
        Ok((0..count as usize).map(example).collect())
    }
}
