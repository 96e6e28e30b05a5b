//! The front end: from a sound file to stacked, normalised log-mel features.

mod features;
mod file;
mod mel;
mod signal;

pub use features::{Features, MAX_FREQUENCY_MASK, MAX_TIME_MASK_SHARE};
pub use file::{Format, Sound};
pub use mel::{FRAMES_PER_SECOND, LogMel};
pub use signal::{dither, resample, without_silence};

pub const SAMPLE_RATE: u32 = 16_000;
