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
    /// The file is in another format, such as Ogg, MP3 or NIST SPHERE.
    UnknownFormat,
    /// A WAV file holds samples in an encoding such as μ-law, ADPCM or 64-bit floats.
    UnsupportedEncoding,
    /// The file uses this part of its format, which symphonia does not implement.
    UnsupportedFeature(&'static str),
    /// symphonia rejected the file for some other reason.
    Undecodable(SymphoniaError),
    /// Part of the file fails its checksum, or makes the decoder panic.
    Damaged,
    /// The sample rate, in hertz, is outside [`SAMPLE_RATES`].
    SampleRate(u32),
    /// The header gives no length, or a length of zero.
    NoLength,
    /// The sound lasts this many seconds, which is more than [`MAX_SECONDS`].
    TooLong(f64),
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
            Self::UnknownFormat | Self::UnsupportedEncoding | Self::UnsupportedFeature(_)
        )
    }
}

impl Display for SoundError {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => write!(out, "{error}"),
            Self::UnknownFormat => write!(out, "it is neither FLAC nor WAV"),
            Self::UnsupportedEncoding => {
                write!(out, "its encoding is not supported; only integers and 32-bit floats are")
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
            Self::NoLength => write!(out, "it is empty, or does not state its length"),
            Self::TooLong(seconds) => {
                write!(out, "it lasts {seconds:.0} s, where the limit is {MAX_SECONDS}")
            }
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
