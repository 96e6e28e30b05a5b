//! Why a sound file cannot be used.

use std::error::Error;
use std::fmt::{self, Display, Formatter};
use std::io;

use symphonia::core::errors::Error as SymphoniaError;

use super::file::{MAX_SECONDS, SAMPLE_RATES};

/// How symphonia's message begins when none of its readers recognises a file. It has no variant
/// for that.
const NO_READER_FOUND: &str = "core (probe)";

/// Why a sound file cannot be used. Its text is meant to follow the file's name.
#[derive(Debug)]
pub enum SoundError {
    /// The system could not read the file.
    Io(io::Error),
    /// The file is in the format that has this usual ending, such as `ogg` or `mp3`.
    ForeignFormat(&'static str),
    /// The file is in some format that is not known, such as NIST SPHERE.
    UnknownFormat,
    /// A WAV file holds samples in a compressed encoding such as ADPCM.
    UnsupportedEncoding,
    /// The file uses this part of its format, which symphonia does not implement.
    UnsupportedFeature(&'static str),
    /// symphonia rejected the file for some other reason.
    Undecodable(SymphoniaError),
    /// Part of the file fails its checksum, or makes the decoder panic.
    Damaged,
    /// The sample rate, in hertz, is outside [`SAMPLE_RATES`].
    SampleRate(u32),
    /// The file holds no samples.
    Empty,
    /// The sound lasts more than [`MAX_SECONDS`].
    TooLong,
    /// The file is too small for its header, or for the samples that the header promises.
    CutShort,
    /// Decoding gave fewer samples than the header promises.
    MissingSamples { found: usize, promised: usize },
    /// Decoding gave more samples than the header promises.
    ExtraSamples,
    /// A sample is infinite or NaN.
    NotFinite,
}

impl SoundError {
    /// Whether the file may well be intact, and is only in a format that is not read.
    pub fn is_unsupported_format(&self) -> bool {
        matches!(
            self,
            Self::ForeignFormat(_)
                | Self::UnknownFormat
                | Self::UnsupportedEncoding
                | Self::UnsupportedFeature(_)
        )
    }
}

impl Display for SoundError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => write!(out, "{error}"),
            Self::ForeignFormat(ending) => {
                write!(out, "it is a .{ending} file, neither FLAC nor WAV")
            }
            Self::UnknownFormat => write!(out, "it is neither FLAC nor WAV"),
            Self::UnsupportedEncoding => {
                write!(
                    out,
                    "its encoding is not supported; only integers, floats, A-law and μ-law are"
                )
            }
            Self::UnsupportedFeature(feature) => {
                write!(out, "its format is not supported ({feature})")
            }
            Self::Undecodable(SymphoniaError::DecodeError(reason)) => {
                write!(out, "it cannot be decoded ({reason})")
            }
            Self::Undecodable(error) => write!(out, "it cannot be decoded ({error})"),
            Self::Damaged => write!(out, "it is damaged"),
            Self::SampleRate(rate) => {
                write!(out, "its sample rate is {rate} Hz, outside {SAMPLE_RATES:?}")
            }
            Self::Empty => write!(out, "it is empty"),
            Self::TooLong => write!(out, "it lasts longer than the limit of {MAX_SECONDS} s"),
            Self::CutShort => write!(out, "it is cut short"),
            Self::MissingSamples { found, promised } => {
                write!(out, "it is cut short, at {found} of {promised} samples")
            }
            Self::ExtraSamples => write!(out, "it is longer than its header says"),
            Self::NotFinite => write!(out, "it holds a sample that is not finite"),
        }
    }
}

impl Error for SoundError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Io(error) => Some(error),
            Self::Undecodable(error) => Some(error),
            _ => None,
        }
    }
}

impl From<io::Error> for SoundError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CutShort,
            _ => Self::Io(error),
        }
    }
}

impl From<SymphoniaError> for SoundError {
    fn from(error: SymphoniaError) -> Self {
        match error {
            SymphoniaError::IoError(error) => Self::from(error),
            SymphoniaError::Unsupported(feature) => {
                if feature.starts_with(NO_READER_FOUND) {
                    Self::UnknownFormat
                } else {
                    Self::UnsupportedFeature(feature)
                }
            }
            other => Self::Undecodable(other),
        }
    }
}
