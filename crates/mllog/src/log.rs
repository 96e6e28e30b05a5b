//! A log that can be gone through more than once, without holding a large one in memory.

use std::fs::{File, FileType};
use std::io::{self, Read, Seek};
use std::path::Path;

use crate::{Dialect, Reader, Record, Wrapping, open_text};

/// Records are kept after the first reading if they take no more memory than about this.
const KEPT_BYTES: usize = 1 << 20;

/// An open log, in any of the forms that [`open_text`] reads.
pub struct Log {
    file: File,
    wrapping: Option<Wrapping>,
    kept: Option<Kept>,
}

/// All records of a small log, which spare a second parse.
struct Kept {
    dialect: Dialect,
    records: Vec<Record>,
}

impl Log {
    /// Opens a file or a named pipe.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let kind = file.metadata()?.file_type();
        if kind.is_file() {
            Self::from_file(file)
        } else if is_pipe(kind) {
            Self::from_stream(file)
        } else {
            // A device such as /dev/zero would never end.
            Err(io::Error::other("it is neither a file nor a pipe"))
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
        let (_, wrapping) = open_text(&file)?;
        Ok(Self { file, wrapping, kept: None })
    }

    /// How the file is compressed or encoded, if it is not plain text.
    pub fn wrapping(&self) -> Option<Wrapping> {
        self.wrapping
    }

    /// The start of the log's text, records or not.
    pub fn head(&mut self, max_bytes: u64) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.text()?.take(max_bytes).read_to_end(&mut head)?;
        Ok(head)
    }

    fn text(&mut self) -> io::Result<impl Read> {
        self.file.rewind()?;
        let (text, _) = open_text(&self.file)?;
        Ok(text)
    }

    /// Shows every record to `visit`, in file order.
    pub fn scan(&mut self, dialect: Dialect, mut visit: impl FnMut(&Record)) -> io::Result<()> {
        if let Some(kept) = &self.kept
            && kept.dialect == dialect
        {
            for record in &kept.records {
                visit(record);
            }
            return Ok(());
        }
        let mut records = Vec::new();
        let mut bytes = 0;
        for record in Reader::new(self.text()?, dialect) {
            let record = record?;
            visit(&record);
            bytes += record.text.len() + record.trailing.len() + size_of::<Record>() / 2;
            if bytes <= KEPT_BYTES {
                records.push(record);
            }
        }
        self.kept = (bytes <= KEPT_BYTES).then_some(Kept { dialect, records });
        Ok(())
    }
}

#[cfg(unix)]
fn is_pipe(kind: FileType) -> bool {
    use std::os::unix::fs::FileTypeExt;

    kind.is_fifo() || kind.is_socket()
}

#[cfg(not(unix))]
fn is_pipe(_: FileType) -> bool {
    false
}
