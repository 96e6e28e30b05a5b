//! Reads a Criteo day file: a label, 13 integers and 26 hexadecimal hashes on each line.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use trainmark_harness::{Refusal, open_text};

use crate::data::record::{FIELDS, FIRST_CATEGORICAL, Record};

const HASH_MODULUS: u32 = 40_000_000;
/// A real line has under 400 bytes.
const MAX_LINE_BYTES: usize = 4096;
const CHUNK_LINES: usize = 1 << 14;

pub struct DayFile {
    path: PathBuf,
    /// Shares its position with the reader, and so tells how far that has come.
    stored: File,
    text: BufReader<Box<dyn Read + Send>>,
    lines_read: u64,
    /// Whether the last line ended in CR, so that an LF now would belong to it.
    after_return: bool,
    seen_content: bool,
}

impl DayFile {
    pub fn open(path: &Path) -> Result<Self, Refusal> {
        let open = || {
            let stored = File::open(path)?;
            let text = BufReader::with_capacity(1 << 20, open_text(stored.try_clone()?)?.0);
            io::Result::Ok(Self {
                path: path.to_owned(),
                stored,
                text,
                lines_read: 0,
                after_return: false,
                seen_content: false,
            })
        };
        open().map_err(Refusal::reading(path))
    }

    pub fn bytes_read(&mut self) -> u64 {
        self.stored.stream_position().unwrap_or_default()
    }

    /// Appends the next line without its ending, stopping once it is over-long. False at the end.
    fn read_line(&mut self, text: &mut Vec<u8>) -> io::Result<bool> {
        let start = text.len();
        while text.len() - start <= MAX_LINE_BYTES {
            let buffer = self.text.fill_buf()?;
            if std::mem::take(&mut self.after_return) && buffer.first() == Some(&b'\n') {
                self.text.consume(1);
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', buffer) else {
                let length = buffer.len();
                if length == 0 {
                    return Ok(text.len() > start);
                }
                text.extend_from_slice(buffer);
                self.text.consume(length);
                continue;
            };
            text.extend_from_slice(&buffer[..end]);
            self.after_return = buffer[end] == b'\r';
            self.text.consume(end + 1);
            break;
        }
        Ok(true)
    }

    /// The next records, with their hashes reduced but not yet renumbered. Empty at the end.
    pub fn read_chunk(&mut self) -> Result<Vec<Record>, Refusal> {
        let (mut text, mut lines) = (Vec::new(), Vec::new());
        while lines.len() < CHUNK_LINES {
            let start = text.len();
            let more = self
                .read_line(&mut text)
                .map_err(|error| self.fault(self.lines_read + 1, &error.to_string()))?;
            if !more {
                break;
            }
            self.lines_read += 1;
            let line = &text[start..];
            if line.len() > MAX_LINE_BYTES {
                return Err(self.fault(
                    self.lines_read,
                    &format!("the line is longer than {MAX_LINE_BYTES} bytes"),
                ));
            }
            let is_blank = line.iter().all(|byte| b" \t,;".contains(byte));
            let is_header = !self.seen_content
                && String::from_utf8_lossy(line)
                    .trim_start_matches('"')
                    .to_lowercase()
                    .starts_with("label");
            self.seen_content |= !is_blank;
            if is_blank || is_header {
                text.truncate(start);
            } else {
                lines.push((self.lines_read, start..text.len()));
            }
        }
        let parsed: Vec<_> =
            lines.par_iter().map(|(_, range)| parse(&text[range.clone()])).collect();
        parsed
            .into_iter()
            .zip(lines)
            .map(|(record, (line, _))| record.map_err(|cause| self.fault(line, &cause)))
            .collect()
    }

    fn fault(&self, line: u64, cause: &str) -> Refusal {
        let remedy = "each line needs a label, 13 integers and 26 hashes; download the file again if it is damaged";
        Refusal::new(format!("{}:{line}: {cause}", self.path.display()), remedy)
    }
}

/// Criteo separates by tabs, but its samples also circulate as CSV.
fn parse(line: &[u8]) -> Result<Record, String> {
    let line = str::from_utf8(line).map_err(|_| "the line is not text")?;
    let separator =
        ['\t', ';', ','].into_iter().find(|&separator| line.contains(separator)).unwrap_or('\t');
    let (mut record, mut fields) =
        ([0; FIELDS], line.split(separator).map(|field| field.trim().trim_matches('"')));
    for (index, slot) in record.iter_mut().enumerate() {
        let field =
            fields.next().ok_or_else(|| format!("expected {FIELDS} fields, found {index}"))?;
        let (value, expected) = match index {
            0 => (parse_count(field).filter(|label| (0..=1).contains(label)), "a label of 0 or 1"),
            _ if field.is_empty() => continue,
            1..FIRST_CATEGORICAL => {
                (parse_count(field).map(|count| count.max(0)), "a 32-bit integer")
            }
            _ => (
                u32::from_str_radix(field, 16).ok().map(|hash| (hash % HASH_MODULUS) as i32),
                "a 32-bit hexadecimal hash",
            ),
        };
        *slot = value
            .ok_or_else(|| format!("field {}: expected {expected}, found {field:?}", index + 1))?;
    }
    match fields.filter(|field| !field.is_empty()).count() {
        0 => Ok(record),
        extra => Err(format!("expected {FIELDS} fields, found {}", FIELDS + extra)),
    }
}

/// pandas writes a column that has gaps as `3.0`.
fn parse_count(field: &str) -> Option<i32> {
    field.strip_suffix(".0").unwrap_or(field).parse().ok()
}
