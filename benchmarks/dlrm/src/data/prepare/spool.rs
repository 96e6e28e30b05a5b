//! A file that only grows, and that can be cut back to its length at a checkpoint.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

/// The most that a spool holds in memory before it writes.
const BUFFER_BYTES: usize = 256 << 10;

/// A buffered, append-only file. It is open only while it is written, since there can be thousands.
pub struct Spool {
    pub path: PathBuf,
    /// The bytes that have been pushed, but not yet written.
    buffer: Vec<u8>,
    /// The length of the file, together with the buffer.
    length: u64,
    /// The length that is known to have reached the disk.
    synced_length: u64,
}

impl Spool {
    /// Opens or creates a file, and cuts it back to the length that it had at the last checkpoint.
    pub fn resume(path: PathBuf, length: u64) -> io::Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(&path)?;
        if file.metadata()?.len() < length {
            let cause = format!("{} is shorter than at the last checkpoint", path.display());
            return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
        }
        file.set_len(length)?;
        Ok(Self { path, buffer: Vec::new(), length, synced_length: length })
    }

    /// The number of bytes that have been pushed.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Appends bytes.
    pub fn push(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        if self.buffer.len() + bytes.len() < BUFFER_BYTES {
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        }
        let mut file = self.flush()?;
        file.write_all(bytes)
    }

    /// Waits until all that has been pushed is on the disk.
    pub fn sync(&mut self) -> io::Result<()> {
        if self.length > self.synced_length {
            self.flush()?.sync_data()?;
            self.synced_length = self.length;
        }
        Ok(())
    }

    /// Makes the next checkpoint record this file as empty, after which it can be deleted.
    pub fn abandon(&mut self) {
        self.length = 0;
        self.synced_length = 0;
    }

    /// Writes the buffer, and returns the file, which is still open.
    fn flush(&mut self) -> io::Result<File> {
        let mut file = OpenOptions::new().append(true).open(&self.path)?;
        file.write_all(&self.buffer)?;
        self.buffer.clear();
        Ok(file)
    }
}
