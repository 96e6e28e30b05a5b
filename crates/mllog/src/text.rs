//! Opens a text file however it was saved: compressed, as UTF-16, or with a byte-order mark.

use std::fmt::{self, Display, Formatter};
use std::io::{self, Cursor, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

/// The outermost thing that stands between a file and its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    /// One gzip member, or several.
    Gzip,
    /// One zstd frame, or several.
    Zstd,
    /// In either byte order.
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

/// How much of a stream tells its format.
const HEAD_BYTES: u64 = 16;
/// Fewer bytes than this could alternate with zeros by chance.
const MIN_UTF16_BYTES: usize = 8;

/// Unwraps `source` by its first bytes, not its name.
///
/// The result has no byte-order mark. UTF-16 becomes UTF-8, and all other bytes stay as they are.
pub fn open_text<'a>(source: impl Read + Send + 'a) -> io::Result<(Stream<'a>, Option<Wrapping>)> {
    let (source, compression) = decompress(Box::new(source))?;
    let (head, source) = peek(source)?;
    let utf16 = utf16_encoding(&head);
    let text = DecodeReaderBytesBuilder::new()
        .encoding(utf16)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    Ok((Box::new(text), compression.or(utf16.map(|_| Wrapping::Utf16))))
}

fn decompress(source: Stream) -> io::Result<(Stream, Option<Wrapping>)> {
    let (head, source) = peek(source)?;
    Ok(match head[..] {
        [0x1f, 0x8b, ..] => (Box::new(MultiGzDecoder::new(source)), Some(Wrapping::Gzip)),
        // The second is a skippable frame, with which `pzstd` begins its files.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            (Box::new(zstd::Decoder::new(source)?), Some(Wrapping::Zstd))
        }
        _ => (source, None),
    })
}

/// UTF-16 without a byte-order mark shows in ASCII text, where every other byte is zero.
fn utf16_encoding(head: &[u8]) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(head) {
        return if encoding == UTF_8 { None } else { Some(encoding) };
    }
    let (units, _) = head.as_chunks::<2>();
    if head.len() < MIN_UTF16_BYTES {
        None
    } else if units.iter().all(|unit| matches!(unit, [1..=255, 0])) {
        Some(UTF_16LE)
    } else if units.iter().all(|unit| matches!(unit, [0, 1..=255])) {
        Some(UTF_16BE)
    } else {
        None
    }
}

/// The first bytes of a stream, and the whole stream.
fn peek(mut source: Stream) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    source.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}
