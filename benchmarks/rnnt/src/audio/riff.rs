//! Shows symphonia the kinds of WAV file that it would refuse for their first eight bytes alone.

use std::fs::File;
use std::io::{self, Cursor, Read};

use symphonia::core::io::{MediaSourceStream, MediaSourceStreamOptions, ReadOnlySource};

/// A writer that cannot go back to fill in the length states a huge one. That of sox is the least.
pub const PLACEHOLDER_BYTES: u64 = 0x7fff_0000;

/// The marker of a WAV file, and the length that stands for "unknown".
const UNKNOWN_LENGTH_HEADER: &[u8; 8] = b"RIFF\xff\xff\xff\xff";

/// Where the `ds64` chunk of an RF64 file, which always comes first, states the size of the samples.
const RF64_SIZE_OFFSET: usize = 28;

/// A file as a stream for symphonia.
pub struct Opened {
    pub stream: MediaSourceStream<'static>,
    /// The size of the samples, if this is an RF64 file that states it.
    pub rf64_sample_bytes: Option<u64>,
}

/// Replaces a WAV file's overall length by "unknown", since some writers get it wrong. The length of
/// the samples is stated separately. RF64 and BW64 are WAV with that length in a chunk of its own.
pub fn open(mut file: File) -> io::Result<Opened> {
    let mut head = Vec::new();
    file.by_ref().take((RF64_SIZE_OFFSET + size_of::<u64>()) as u64).read_to_end(&mut head)?;
    let is_rf64 = head.starts_with(b"RF64") || head.starts_with(b"BW64");
    let size = head.get(RF64_SIZE_OFFSET..).and_then(|rest| rest.first_chunk().copied());
    let rf64_sample_bytes = size.map(u64::from_le_bytes).filter(|&bytes| is_rf64 && bytes > 0);
    if (is_rf64 || head.starts_with(b"RIFF"))
        && let Some(header) = head.first_chunk_mut()
    {
        *header = *UNKNOWN_LENGTH_HEADER;
    }
    let source = ReadOnlySource::new(Cursor::new(head).chain(file));
    let stream = MediaSourceStream::new(Box::new(source), MediaSourceStreamOptions::default());
    Ok(Opened { stream, rf64_sample_bytes })
}
