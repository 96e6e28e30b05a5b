//! Gives each distinct value of a categorical column a row of that column's embedding table.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, BufReader, Read};

use rustc_hash::FxHashMap;

use super::spool::Spool;

/// The size of a value in the spool.
const VALUE_BYTES: usize = size_of::<i32>();

/// Numbers the values of a column in order of first appearance.
pub struct Dictionary {
    rows_by_value: FxHashMap<i32, i32>,
    /// The values in the order of their rows, from which the dictionary can be rebuilt.
    pub spool: Spool,
}

impl Dictionary {
    /// Rebuilds a dictionary from the values in its spool.
    pub fn resume(spool: Spool) -> io::Result<Self> {
        let mut file = BufReader::new(File::open(&spool.path)?);
        let mut rows_by_value = FxHashMap::default();
        for row in 0..spool.length() / VALUE_BYTES as u64 {
            let mut value = [0; VALUE_BYTES];
            file.read_exact(&mut value)?;
            rows_by_value.insert(i32::from_le_bytes(value), row as i32);
        }
        Ok(Self { rows_by_value, spool })
    }

    /// The number of distinct values so far.
    pub fn rows(&self) -> usize {
        self.rows_by_value.len()
    }

    /// The row of a value. A value that has not been seen before gets the next free row.
    pub fn row_of(&mut self, value: i32) -> io::Result<i32> {
        let next_row = self.rows() as i32;
        match self.rows_by_value.entry(value) {
            Entry::Occupied(entry) => Ok(*entry.get()),
            Entry::Vacant(entry) => {
                self.spool.push(&value.to_le_bytes())?;
                entry.insert(next_row);
                Ok(next_row)
            }
        }
    }
}
