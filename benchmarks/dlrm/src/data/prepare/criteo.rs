//! Reads a Criteo day file: a label, 13 integers and 26 hexadecimal hashes on each line.
//!
//! A CSV reader does not fit: it would neither bound the length of a line nor count lines that end
//! in CR, and it would split the fields on one thread.

use std::fs::File;
use std::io::Seek;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_harness::{Failure, Refusal, open_text};

use super::lines::LineReader;
use crate::data::record::{DENSE, FIELDS, LABEL, Record};

/// The number modulo which the reference reduces hashes. It bounds the rows of a table.
const HASH_MODULUS: u32 = 40_000_000;

/// The number of lines that are read before they are parsed in parallel.
const CHUNK_LINES: usize = 1 << 14;

/// The separators of fields. A line uses the first of these that it contains.
/// Criteo separates by tabs, but its samples also circulate as CSV.
const SEPARATORS: [char; 3] = ['\t', ';', ','];

/// An open day file, which may be compressed.
pub struct DayFile {
    path: PathBuf,
    /// A second handle to the file. It shares its position with the handle that is read.
    file: File,
    lines: LineReader,
    lines_read: u64,
    /// Whether all lines so far were blank, so that the next may be a header.
    is_at_start: bool,
}

/// Lines that have been read, but not yet parsed.
#[derive(Default)]
struct Chunk {
    /// The bytes of all the lines.
    text: Vec<u8>,
    lines: Vec<Line>,
}

/// One line of a [`Chunk`].
struct Line {
    /// The line's number in the file, counted from 1.
    number: u64,
    /// The line's place in the text of the chunk.
    range: Range<usize>,
}

impl DayFile {
    /// Opens a day file at its start.
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let file = File::open(path).map_err(Refusal::unreadable(path))?;
        let (text, _) = file.try_clone().and_then(open_text).map_err(Refusal::unreadable(path))?;
        Ok(Self {
            path: path.to_owned(),
            file,
            lines: LineReader::new(text),
            lines_read: 0,
            is_at_start: true,
        })
    }

    /// How much of the file has been read, in bytes as they are stored.
    pub fn bytes_read(&mut self) -> u64 {
        self.file.stream_position().unwrap_or_default()
    }

    /// Reads the next records, whose hashes are reduced but not yet renumbered.
    /// Returns none at the end of the file.
    pub fn read_chunk(&mut self) -> Result<Vec<Record>, Refusal> {
        let Chunk { text, lines } = self.read_lines()?;
        let results: Vec<Result<Record, Failure>> =
            lines.par_iter().map(|line| parse_line(&text[line.range.clone()])).collect();

        // The results are gone through in order, so that it is the first bad line that is named.
        let mut records = Vec::with_capacity(lines.len());
        for (line, result) in lines.iter().zip(results) {
            records.push(result.map_err(|error| self.bad_line(line.number, error))?);
        }
        Ok(records)
    }

    /// Reads the next lines that hold samples, passing over blank lines and a header.
    fn read_lines(&mut self) -> Result<Chunk, Refusal> {
        let mut chunk = Chunk::default();
        while chunk.lines.len() < CHUNK_LINES {
            let number = self.lines_read + 1;
            let start = chunk.text.len();
            let result = self.lines.append_line(&mut chunk.text);
            let has_line = result.map_err(|error| self.bad_line(number, error.into()))?;
            if !has_line {
                break;
            }
            self.lines_read = number;

            if self.holds_sample(&chunk.text[start..]) {
                chunk.lines.push(Line { number, range: start..chunk.text.len() });
            } else {
                chunk.text.truncate(start);
            }
        }
        Ok(chunk)
    }

    /// Whether the line that was just read is neither blank nor the header.
    fn holds_sample(&mut self, line: &[u8]) -> bool {
        if is_blank(line) {
            return false;
        }
        let is_header = self.is_at_start && starts_with_label(line);
        self.is_at_start = false;
        !is_header
    }

    /// The refusal for a line that cannot be read or parsed.
    fn bad_line(&self, number: u64, error: Failure) -> Refusal {
        let cause = format!("{}:{number}: {error}", self.path.display());
        let remedy = "each line needs a label, 13 integers and 26 hashes; \
                      download the file again if it is damaged";
        Refusal::bad_data(cause, remedy).with_source(error)
    }
}

/// Whether a line has nothing but spaces and separators.
fn is_blank(line: &[u8]) -> bool {
    line.iter().all(|&byte| byte == b' ' || SEPARATORS.contains(&char::from(byte)))
}

/// Whether a line starts with the word `label`, in any case and with or without quotes.
fn starts_with_label(line: &[u8]) -> bool {
    String::from_utf8_lossy(line).trim_start_matches('"').to_lowercase().starts_with("label")
}

/// Parses the fields of a line, which may have spaces and quotes around them.
fn parse_line(line: &[u8]) -> Result<Record, Failure> {
    let line = str::from_utf8(line).map_err(|_| "the line is not text")?;
    let separator =
        SEPARATORS.into_iter().find(|&separator| line.contains(separator)).unwrap_or('\t');
    let mut fields = line.split(separator).map(|field| field.trim().trim_matches('"'));

    let mut record = [0; FIELDS];
    for (index, value) in record.iter_mut().enumerate() {
        let Some(field) = fields.next() else {
            return Err(format!("expected {FIELDS} fields, found {index}").into());
        };
        *value = parse_field(index, field).ok_or_else(|| bad_field(index, field))?;
    }

    // Empty fields after the last one are harmless.
    let extra_fields = fields.filter(|field| !field.is_empty()).count();
    if extra_fields > 0 {
        return Err(format!("expected {FIELDS} fields, found {}", FIELDS + extra_fields).into());
    }
    Ok(record)
}

/// Parses the field at this index. As in the reference, empty features and negative counts are 0.
fn parse_field(index: usize, field: &str) -> Option<i32> {
    if index == LABEL {
        parse_integer(field).filter(|label| matches!(label, 0 | 1))
    } else if field.is_empty() {
        Some(0)
    } else if DENSE.contains(&index) {
        parse_integer(field).map(|count| count.max(0))
    } else {
        let hash = u32::from_str_radix(field, 16).ok()?;
        Some((hash % HASH_MODULUS) as i32)
    }
}

/// Parses an integer, which may end in `.0`: pandas writes a column that has gaps in that way.
fn parse_integer(field: &str) -> Option<i32> {
    field.strip_suffix(".0").unwrap_or(field).parse().ok()
}

/// The error for a field that [`parse_field`] does not accept.
fn bad_field(index: usize, field: &str) -> Failure {
    let expected = if index == LABEL {
        "a label of 0 or 1"
    } else if DENSE.contains(&index) {
        "a 32-bit integer"
    } else {
        "a 32-bit hexadecimal hash"
    };
    format!("field {}: expected {expected}, found {field:?}", index + 1).into()
}
