//! Reads lines that end in LF, CRLF or CR, with a bound on their length.

use std::io::{self, BufRead, BufReader, Read};

/// A bound on a line, so that a file without line endings cannot exhaust the memory.
/// A real line has under 400 bytes.
pub const MAX_LINE_BYTES: usize = 4096;

const BUFFER_BYTES: usize = 1 << 20;

/// Reads the lines of a text in order.
pub struct LineReader {
    text: BufReader<Box<dyn Read + Send>>,
    /// Whether the last line ended in CR. If an LF comes next, it is part of that ending.
    after_carriage_return: bool,
}

impl LineReader {
    pub fn new(text: Box<dyn Read + Send>) -> Self {
        Self { text: BufReader::with_capacity(BUFFER_BYTES, text), after_carriage_return: false }
    }

    /// Appends the next line to `out`, without its ending. Returns `false` at the end of the text.
    /// A line longer than [`MAX_LINE_BYTES`] is an error.
    pub fn append_line(&mut self, out: &mut Vec<u8>) -> io::Result<bool> {
        self.skip_line_feed_of_crlf()?;
        let start = out.len();
        loop {
            let buffer = self.text.fill_buf()?;
            if buffer.is_empty() {
                // The last line need not have an ending.
                return Ok(out.len() > start);
            }

            let ending = memchr::memchr2(b'\n', b'\r', buffer);
            let length = ending.unwrap_or(buffer.len());
            out.extend_from_slice(&buffer[..length]);
            if out.len() - start > MAX_LINE_BYTES {
                let cause = format!("the line is longer than {MAX_LINE_BYTES} bytes");
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }

            if let Some(ending) = ending {
                self.after_carriage_return = buffer[ending] == b'\r';
                self.text.consume(ending + 1);
                return Ok(true);
            }
            self.text.consume(length);
        }
    }

    fn skip_line_feed_of_crlf(&mut self) -> io::Result<()> {
        if self.after_carriage_return && self.text.fill_buf()?.starts_with(b"\n") {
            self.text.consume(1);
        }
        self.after_carriage_return = false;
        Ok(())
    }
}
