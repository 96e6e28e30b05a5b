//! LevelDB's table format, in which a TensorFlow bundle keeps its index.
//!
//! A table is a series of blocks of keys and values. A handle is the offset and the size of a
//! block. The footer holds the handle of an index block, whose values are the handles of the rest.

use std::collections::HashMap;

use prost::encoding::decode_varint;
use trainmark_harness::Failure;

use crate::data::masked_crc;

/// The error for a table whose structure does not hold together.
pub const DAMAGED: &str = "the index is damaged or cut short";

/// The size of the footer: two handles, padding and the magic number.
const FOOTER_BYTES: usize = 48;

/// The number that ends every table.
const MAGIC: u64 = 0xdb47_7524_8b80_fb57;

/// The value of the byte after a block that is not compressed.
const UNCOMPRESSED: u8 = 0;

/// The size of a checksum, of a restart point, and of the count of restart points.
const WORD_BYTES: usize = size_of::<u32>();

/// The most that a key takes over from the one before it. Without a bound, a small damaged file
/// could stand for a huge amount of keys.
const MAX_SHARED_KEY_BYTES: usize = 4096;

/// A key of a block with its value.
struct Row<'a> {
    key: String,
    value: &'a [u8],
}

/// All the values of a table, by their keys.
pub fn read(table: &[u8]) -> Result<HashMap<String, &[u8]>, Failure> {
    let footer = table.last_chunk::<FOOTER_BYTES>().ok_or(DAMAGED)?;
    if !footer.ends_with(&MAGIC.to_le_bytes()) {
        return Err(DAMAGED.into());
    }
    let mut handles = &footer[..];
    // The first handle leads to metadata, of which bundles have none.
    read_block(table, &mut handles)?;
    let index = read_block(table, &mut handles)?;

    let mut values = HashMap::new();
    for Row { value: mut handle, .. } in index {
        for row in read_block(table, &mut handle)? {
            values.insert(row.key, row.value);
        }
    }
    Ok(values)
}

/// Takes a handle from the front of `handles`, and reads the block that it leads to.
fn read_block<'a>(table: &'a [u8], handles: &mut &[u8]) -> Result<Vec<Row<'a>>, Failure> {
    let mut rest = table;
    let offset = decode_varint(handles)?;
    take(&mut rest, offset)?;

    // A byte for the type of compression follows the block, and the checksum covers both.
    let size = decode_varint(handles)?;
    let block_and_type = take(&mut rest, size.saturating_add(1))?;
    let checksum = take(&mut rest, WORD_BYTES as u64)?;
    if masked_crc(block_and_type).to_le_bytes() != checksum {
        return Err(DAMAGED.into());
    }
    let [block @ .., UNCOMPRESSED] = block_and_type else {
        return Err("compressed indexes are not supported".into());
    };
    decode_rows(without_restart_points(block)?)
}

/// The rows of a block. It ends with restart points and their count, which only a search needs.
fn without_restart_points(block: &[u8]) -> Result<&[u8], Failure> {
    let (block, count) = block.split_last_chunk::<WORD_BYTES>().ok_or(DAMAGED)?;
    let restart_bytes = WORD_BYTES * u32::from_le_bytes(*count) as usize;
    let row_bytes = block.len().checked_sub(restart_bytes).ok_or(DAMAGED)?;
    Ok(&block[..row_bytes])
}

/// Decodes rows. Each stores only the part of its key that differs from the key before it.
fn decode_rows(mut bytes: &[u8]) -> Result<Vec<Row<'_>>, Failure> {
    let mut rows = Vec::new();
    let mut key = Vec::new();
    while !bytes.is_empty() {
        let shared_key_bytes = decode_varint(&mut bytes)? as usize;
        let new_key_bytes = decode_varint(&mut bytes)?;
        let value_bytes = decode_varint(&mut bytes)?;
        key.truncate(shared_key_bytes.min(MAX_SHARED_KEY_BYTES));
        key.extend_from_slice(take(&mut bytes, new_key_bytes)?);
        let value = take(&mut bytes, value_bytes)?;
        rows.push(Row { key: String::from_utf8_lossy(&key).into_owned(), value });
    }
    Ok(rows)
}

/// Takes so many bytes from the front of a slice.
fn take<'a>(bytes: &mut &'a [u8], count: u64) -> Result<&'a [u8], Failure> {
    Ok(bytes.split_off(..count as usize).ok_or(DAMAGED)?)
}
