//! A log that can be gone through more than once, without holding a large one in memory.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use crate::{Dialect, Reader, Record, Wrapping, open_text};

/// Records are kept after the first reading if their text comes to no more than this.
const KEPT_BYTES: usize = 1 << 20;

pub struct Log {
    file: File,
    wrapping: Option<Wrapping>,
    kept: Option<(Dialect, Vec<Record>)>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        match file.metadata()?.file_type() {
            kind if kind.is_file() => Self::from_file(file),
            kind if kind.is_fifo() || kind.is_socket() => Self::from_stream(file),
            // A device such as /dev/zero would never end.
            _ => Err(io::Error::other("it is neither a file nor a pipe")),
        }
    }

    /// Copies a stream that cannot be rewound, such as standard input, to a temporary file.
    pub fn from_stream(mut stream: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut stream, &mut file)?;
        file.rewind()?;
        Self::from_file(file)
    }

    fn from_file(file: File) -> io::Result<Self> {
        let wrapping = open_text(&file)?.1;
        Ok(Self { file, wrapping, kept: None })
    }

    pub fn wrapping(&self) -> Option<Wrapping> {
        self.wrapping
    }

    /// Shows every record to `visit`, in file order.
    pub fn scan(&mut self, dialect: Dialect, mut visit: impl FnMut(&Record)) -> io::Result<()> {
        if let Some((_, records)) = self.kept.as_ref().filter(|(kept, _)| *kept == dialect) {
            records.iter().for_each(visit);
            return Ok(());
        }
        self.file.rewind()?;
        let (mut records, mut bytes) = (Vec::new(), 0);
        for record in Reader::new(open_text(&self.file)?.0, dialect) {
            let record = record?;
            visit(&record);
            bytes += record.text.len() + record.trailing.len() + size_of::<Record>() / 2;
            if bytes <= KEPT_BYTES {
                records.push(record);
            }
        }
        self.kept = (bytes <= KEPT_BYTES).then_some((dialect, records));
        Ok(())
    }
}
