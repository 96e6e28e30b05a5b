//! Opens a text file however it was saved: compressed, as UTF-16, or with a byte-order mark.

use std::fmt::{self, Display, Formatter};
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// The outermost thing that stands between a file and its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    Gzip,
    Zstd,
    Utf16,
}

impl Display for Wrapping {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Gzip => "compressed with gzip",
            Self::Zstd => "compressed with zstd",
            Self::Utf16 => "encoded as UTF-16",
        })
    }
}

type Stream<'a> = Box<dyn Read + Send + 'a>;

const HEAD_BYTES: u64 = 16;

/// Unwraps `source` by its first bytes, not its name. The result has no byte-order mark.
pub fn open_text<'a>(source: impl Read + Send + 'a) -> io::Result<(Stream<'a>, Option<Wrapping>)> {
    let (head, source) = peek(Box::new(source))?;
    let (source, compression): (Stream, _) = match head[..] {
        [0x1f, 0x8b, ..] => (Box::new(MultiGzDecoder::new(source)), Some(Wrapping::Gzip)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let frames = ZstdFrames { source: BufReader::new(source), frame: FrameDecoder::new() };
            (Box::new(frames), Some(Wrapping::Zstd))
        }
        _ => (source, None),
    };
    let (head, mut source) = peek(source)?;
    let zero_at = |parity| {
        head.len() >= 8
            && head.iter().enumerate().all(|(i, &byte)| (byte == 0) == (i % 2 == parity))
    };
    let missing_mark: &[u8] = match head[..] {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => &[],
        _ if zero_at(1) => &[0xff, 0xfe],
        _ if zero_at(0) => &[0xfe, 0xff],
        _ => {
            if head.starts_with("\u{feff}".as_bytes()) {
                source.read_exact(&mut [0; 3])?;
            }
            return Ok((source, compression));
        }
    };
    let decoded = DecodeReaderBytesBuilder::new().build(missing_mark.chain(source));
    Ok((Box::new(decoded), compression.or(Some(Wrapping::Utf16))))
}

fn peek(mut source: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    (&mut source).take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

/// ruzstd's own reader stops after one frame, but appended and parallel output has several.
struct ZstdFrames<R> {
    source: BufReader<R>,
    frame: FrameDecoder,
}

impl<R: Read> Read for ZstdFrames<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.frame.can_collect() == 0 {
            if !self.frame.is_finished() {
                let one_block = BlockDecodingStrategy::UptoBlocks(1);
                self.frame.decode_blocks(&mut self.source, one_block).map_err(io::Error::other)?;
                continue;
            }
            let stored = self.frame.get_checksum_from_data();
            if stored.is_some() && stored != self.frame.get_calculated_checksum() {
                return Err(io::Error::other("the zstd checksum does not match"));
            }
            if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            }
            match self.frame.reset(&mut self.source) {
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink())?;
                }
                result => result.map_err(io::Error::other)?,
            }
        }
        self.frame.read(out)
    }
}
