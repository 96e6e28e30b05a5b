//! The lines of a text that may be too large to read whole.

use std::io::{BufRead, BufReader, Read};

use trainmark_mllog::open_text;

use crate::refusal::Failure;

/// A bound on a line, so that a file without line endings cannot exhaust the memory.
const MAX_LINE_BYTES: usize = 16 << 20;

/// Reads lines that end in LF, CRLF or CR, however the text is compressed or encoded.
///
/// ```
/// let mut lines = trainmark_harness::TextLines::new(&b"a\r\n\rb"[..]).unwrap();
/// let read: Vec<_> = std::iter::from_fn(|| lines.read().unwrap()).collect();
/// assert_eq!(read, ["a", "", "b"]);
/// ```
pub struct TextLines<'a> {
    text: Box<dyn BufRead + 'a>,
    number: u64,
    /// Whether the last line ended in CR, to which an LF may belong.
    follows_carriage_return: bool,
}

impl<'a> TextLines<'a> {
    /// Starts to read a text.
    pub fn new(source: impl Read + Send + 'a) -> Result<Self, Failure> {
        let (text, _) = open_text(source)?;
        Ok(Self { text: Box::new(BufReader::new(text)), number: 0, follows_carriage_return: false })
    }

    /// The number of the line that was read last, counted from 1.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The next line without its ending, or `None` at the end of the text. An error names the line.
    pub fn read(&mut self) -> Result<Option<String>, Failure> {
        self.number += 1;
        self.read_line().map_err(|error| format!("line {}: {error}", self.number).into())
    }

    fn read_line(&mut self) -> Result<Option<String>, Failure> {
        if self.follows_carriage_return && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
        }
        let mut line = Vec::new();
        loop {
            let buffered = self.text.fill_buf()?;
            if buffered.is_empty() {
                if line.is_empty() {
                    return Ok(None);
                }
                break;
            }
            let ending = memchr::memchr2(b'\n', b'\r', buffered);
            let taken = ending.unwrap_or(buffered.len());
            line.extend_from_slice(&buffered[..taken]);
            if line.len() > MAX_LINE_BYTES {
                return Err("it is longer than 16 MiB".into());
            }
            if ending.is_some() {
                self.follows_carriage_return = buffered[taken] == b'\r';
                self.text.consume(taken + 1);
                break;
            }
            self.text.consume(taken);
        }
        Ok(Some(String::from_utf8(line).map_err(|_| "it is not UTF-8 text")?))
    }
}

#[test]
fn the_limit_is_on_one_line_whatever_the_ending() {
    let line = "x".repeat(MAX_LINE_BYTES / 2);
    let text = format!("{line}\r{line}\r{line}\r\n{line}{line}y");
    let mut lines = TextLines::new(text.as_bytes()).unwrap();
    for _ in 0..3 {
        assert_eq!(lines.read().unwrap().unwrap().len(), line.len());
    }
    assert_eq!(lines.read().unwrap_err().to_string(), "line 4: it is longer than 16 MiB");
}
