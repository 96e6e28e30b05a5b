//! Finds the records in a stream of bytes, in constant memory whatever the lines' length.

use std::io::{self, Read};

use memchr::memmem::Finder;

use crate::{Dialect, Record};

/// The longest record that is read. Other text may be of any length.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

const CHUNK_BYTES: u64 = 1 << 16;

/// An iterator over the records of a log.
pub struct Reader<R> {
    source: R,
    dialect: Dialect,
    marker: Finder<'static>,
    buffer: Vec<u8>,
    /// Bytes before this offset have been dealt with.
    position: usize,
    exhausted: bool,
    line: u64,
    /// The byte that lines are counted by, known once the first chunk has been seen.
    newline: Option<u8>,
}

impl<R: Read> Reader<R> {
    /// Reads the records of one line format from plain text.
    pub fn new(source: R, dialect: Dialect) -> Self {
        Self {
            source,
            dialect,
            marker: Finder::new(dialect.marker()),
            buffer: Vec::new(),
            position: 0,
            exhausted: false,
            line: 1,
            newline: None,
        }
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.position..]
    }

    fn refill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.position);
        self.position = 0;
        // Doubling keeps the searches through one long record linear.
        let wanted = CHUNK_BYTES.max(self.buffer.len() as u64);
        self.buffer.reserve(wanted as usize);
        let result = (&mut self.source).take(wanted).read_to_end(&mut self.buffer);
        self.exhausted = !matches!(result, Ok(1..));
        self.newline.get_or_insert_with(|| line_separator(&self.buffer));
        result?;
        Ok(())
    }

    fn skip(&mut self, bytes: usize) {
        let newline = self.newline.unwrap_or(b'\n');
        self.line += memchr::memchr_iter(newline, &self.unread()[..bytes]).count() as u64;
        self.position += bytes;
    }

    /// Moves to the next marker; false if there is none.
    fn seek_marker(&mut self) -> io::Result<bool> {
        loop {
            if let Some(offset) = self.marker.find(self.unread()) {
                self.skip(offset);
                return Ok(true);
            }
            if self.exhausted {
                return Ok(false);
            }
            self.skip(self.unread().len().saturating_sub(self.marker.needle().len()));
            self.refill()?;
        }
    }

    /// Finds the end of the record at the current position.
    fn measure_record(&mut self) -> io::Result<Extent> {
        let of_length = |length| Ok(Extent { length, ends_at_marker: false });
        let marker_bytes = self.marker.needle().len();
        loop {
            let body = &self.unread()[marker_bytes..];
            let next_marker = self.marker.find(body);
            let before_marker = &body[..next_marker.unwrap_or(body.len())];
            match (memchr::memchr2(b'\n', b'\r', before_marker), next_marker) {
                (Some(line_end), _) => return of_length(marker_bytes + line_end),
                (None, Some(next_marker)) => {
                    return Ok(Extent { length: marker_bytes + next_marker, ends_at_marker: true });
                }
                _ if self.exhausted => return of_length(self.unread().len()),
                // The record is too long. A marker's length stays unread, as the next may start there.
                _ if body.len() > MAX_RECORD_BYTES + marker_bytes => {
                    return of_length(body.len());
                }
                _ => self.refill()?,
            }
        }
    }

    fn next_record(&mut self) -> io::Result<Option<Record>> {
        if !self.seek_marker()? {
            return Ok(None);
        }
        let Extent { length, ends_at_marker } = self.measure_record()?;
        let record =
            Record::parse(&self.unread()[..length], self.dialect, self.line, ends_at_marker);
        self.position += length;
        Ok(Some(record))
    }
}

/// How far a record reaches.
struct Extent {
    length: usize,
    /// Whether the next record follows on the same line.
    ends_at_marker: bool,
}

/// The byte that lines are counted by.
///
/// A progress bar's CR starts no line in an editor, but a file without any LF has nothing else.
fn line_separator(first_chunk: &[u8]) -> u8 {
    let cr_ends_a_record = memchr::memmem::find(first_chunk, b"}\r").is_some();
    if cr_ends_a_record && !first_chunk.contains(&b'\n') { b'\r' } else { b'\n' }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = io::Result<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_record().transpose()
    }
}
