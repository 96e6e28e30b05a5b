//! Megatron's pair of files: the tokens end to end in `.bin`, and in `.idx` where each document lies.
//!
//! Megatron calls the unit that it shuffles a sequence. Here that is a document, because a sequence
//! is what the model reads. The index is little-endian, and has no padding:
//!
//! | Bytes | Field |
//! |---|---|
//! | 9 | `MMIDIDX\0\0` |
//! | 8 | the version, 1 |
//! | 1 | the type of a token |
//! | 8, 8 | n, the number of documents, and g, the entries of the last array |
//! | 4 n | each document's length in tokens |
//! | 8 n | each document's offset in `.bin`, in bytes |
//! | 8 g | a grouping of the documents, which training ignores |

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Failure, Refusal, format_of, require_file};

const MAGIC: &[u8; 9] = b"MMIDIDX\0\0";
const VERSION: u64 = 1;
const HEADER_BYTES: u64 = 34;

/// Megatron stores the tokens of a smaller vocabulary in 16 bits.
const SMALL_VOCABULARY: usize = 65_500;

/// The types in which Megatron stores whole numbers, with their codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenType {
    U8 = 1,
    I8 = 2,
    I16 = 3,
    I32 = 4,
    I64 = 5,
    U16 = 8,
}

impl TokenType {
    fn with_code(code: u8) -> Result<Self, Failure> {
        let all = [Self::U8, Self::I8, Self::I16, Self::I32, Self::I64, Self::U16];
        let found = all.into_iter().find(|&each| each as u8 == code);
        Ok(found
            .ok_or_else(|| format!("its type of token, {code}, is not one of whole numbers"))?)
    }

    pub fn for_vocabulary(size: usize) -> Self {
        if size < SMALL_VOCABULARY { Self::U16 } else { Self::I32 }
    }

    pub fn bytes(self) -> usize {
        match self {
            Self::U8 | Self::I8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 => 4,
            Self::I64 => 8,
        }
    }

    /// Appends the tokens that these bytes hold.
    pub fn decode(self, bytes: &[u8], tokens: &mut Vec<i64>) {
        fn each<const N: usize, T: Into<i64>>(
            bytes: &[u8],
            from_bytes: impl Fn([u8; N]) -> T,
        ) -> impl Iterator<Item = i64> {
            bytes.as_chunks().0.iter().map(move |&token| from_bytes(token).into())
        }
        match self {
            Self::U8 => tokens.extend(each(bytes, u8::from_le_bytes)),
            Self::I8 => tokens.extend(each(bytes, i8::from_le_bytes)),
            Self::I16 => tokens.extend(each(bytes, i16::from_le_bytes)),
            Self::I32 => tokens.extend(each(bytes, i32::from_le_bytes)),
            Self::I64 => tokens.extend(each(bytes, i64::from_le_bytes)),
            Self::U16 => tokens.extend(each(bytes, u16::from_le_bytes)),
        }
    }
}

/// The path of a pair of files, without `.bin` or `.idx`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Prefix(pub PathBuf);

impl Prefix {
    /// The prefix of a file that ends in `.bin` or `.idx`.
    pub fn of_file(path: &Path) -> Option<Self> {
        let ending = path.extension()?;
        if ending == "bin" || ending == "idx" { Some(Self(path.with_extension(""))) } else { None }
    }

    pub fn tokens_file(&self) -> PathBuf {
        self.with_ending(".bin")
    }

    pub fn index_file(&self) -> PathBuf {
        self.with_ending(".idx")
    }

    fn with_ending(&self, ending: &str) -> PathBuf {
        let mut path = self.0.clone().into_os_string();
        path.push(ending);
        path.into()
    }
}

/// Reads an index, and makes sure that its documents fill the file of tokens from end to end.
///
/// `add_document` is given the length of each. So the index is never in memory.
pub fn read(prefix: &Prefix, add_document: impl FnMut(u32)) -> Result<TokenType, Refusal> {
    let index_file = prefix.index_file();
    let tokens_file = prefix.tokens_file();
    require_file(&index_file)?;
    require_file(&tokens_file)?;
    let contents =
        read_index(&index_file, add_document).map_err(Refusal::malformed(&index_file))?;
    let found = tokens_file.metadata().map_err(Refusal::unreadable(&tokens_file))?.len();
    if found != contents.token_bytes {
        let promised = contents.token_bytes;
        let cause = format!("it has {found} bytes, but its index describes {promised}");
        return Err(Refusal::malformed(&tokens_file)(cause));
    }
    Ok(contents.token_type)
}

/// What an index says of its file of tokens.
struct Contents {
    token_type: TokenType,
    token_bytes: u64,
}

fn read_index(path: &Path, mut add_document: impl FnMut(u32)) -> Result<Contents, Failure> {
    let mut lengths = BufReader::new(File::open(path)?);
    let file_bytes = lengths.get_ref().metadata()?.len();
    if file_bytes < HEADER_BYTES || take(&mut lengths)? != *MAGIC {
        return Err(match format_of(path) {
            Some(format) => format!("it is a {format} file, and not an index of Megatron's").into(),
            None => "it does not begin as an index of Megatron's does".into(),
        });
    }
    let version = u64::from_le_bytes(take(&mut lengths)?);
    if version != VERSION {
        return Err(format!("it is an index of version {version}, and only 1 is read").into());
    }
    let token_type = TokenType::with_code(u8::from_le_bytes(take(&mut lengths)?))?;
    let documents = u64::from_le_bytes(take(&mut lengths)?);
    let groups = u64::from_le_bytes(take(&mut lengths)?);
    let promised = u128::from(HEADER_BYTES) + 12 * u128::from(documents) + 8 * u128::from(groups);
    if u128::from(file_bytes) != promised {
        return Err(format!("it has {file_bytes} bytes, but its header promises {promised}").into());
    }

    let mut offsets = BufReader::new(File::open(path)?);
    offsets.seek(SeekFrom::Start(HEADER_BYTES + 4 * documents))?;
    let mut end: u64 = 0;
    for document in 0..documents {
        let length = i32::from_le_bytes(take(&mut lengths)?);
        let offset = u64::from_le_bytes(take(&mut offsets)?);
        let Ok(length) = u32::try_from(length) else {
            return Err(format!("document {document} has the length {length}").into());
        };
        if offset != end {
            let cause = format!("document {document} starts at byte {offset}, and not at {end}");
            return Err(format!("{cause}, where the one before it ends").into());
        }
        end = end.saturating_add(u64::from(length) * token_type.bytes() as u64);
        add_document(length);
    }
    Ok(Contents { token_type, token_bytes: end })
}

fn take<const N: usize>(source: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    source.read_exact(&mut bytes)?;
    Ok(bytes)
}

/// Writes both files of a small set.
pub fn write_pair(
    prefix: &Prefix,
    documents: &[Vec<u32>],
    token_type: TokenType,
) -> io::Result<()> {
    let mut bytes = Vec::new();
    write_tokens(&mut bytes, documents, token_type)?;
    std::fs::write(prefix.tokens_file(), &bytes)?;
    bytes.clear();
    write_index(&mut bytes, documents, token_type)?;
    std::fs::write(prefix.index_file(), &bytes)
}

/// Writes a `.bin` file. Every token must fit the type.
pub fn write_tokens(
    file: &mut dyn Write,
    documents: &[Vec<u32>],
    token_type: TokenType,
) -> io::Result<()> {
    for &token in documents.iter().flatten() {
        file.write_all(&u64::from(token).to_le_bytes()[..token_type.bytes()])?;
    }
    Ok(())
}

/// Writes an `.idx` file, in which each document is a group of its own.
pub fn write_index(
    file: &mut dyn Write,
    documents: &[Vec<u32>],
    token_type: TokenType,
) -> io::Result<()> {
    let count = documents.len() as u64;
    file.write_all(MAGIC)?;
    file.write_all(&VERSION.to_le_bytes())?;
    file.write_all(&[token_type as u8])?;
    file.write_all(&count.to_le_bytes())?;
    file.write_all(&(count + 1).to_le_bytes())?;
    for document in documents {
        let length = i32::try_from(document.len()).map_err(io::Error::other)?;
        file.write_all(&length.to_le_bytes())?;
    }
    let mut offset: u64 = 0;
    for document in documents {
        file.write_all(&offset.to_le_bytes())?;
        offset += (document.len() * token_type.bytes()) as u64;
    }
    for first_document in 0..=count {
        file.write_all(&first_document.to_le_bytes())?;
    }
    Ok(())
}
