//! The steps from a sound file to stacked, normalised log-mel features.

mod error;
mod features;
mod file;
mod mel;
mod resample;
mod riff;
mod signal;

pub use error::SoundError;
pub use features::{Features, MAX_FREQUENCY_MASK, MAX_TIME_MASK_SHARE, SpecAugment};
pub use file::{Format, Sound};
pub use mel::{FRAMES_PER_SECOND, LogMel};
pub use resample::resample;
pub use signal::{dither, without_silence};

/// LibriSpeech's sample rate in hertz. Sound at any other rate is resampled to it.
pub const SAMPLE_RATE: u32 = 16_000;
