//! Reads FLAC and WAV files with symphonia. A file's format is told by its content, not its name.

use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_FLAC, CODEC_ID_PCM_ALAW, CODEC_ID_PCM_F32LE, CODEC_ID_PCM_F64LE, CODEC_ID_PCM_MULAW,
    CODEC_ID_PCM_S16LE, CODEC_ID_PCM_S24LE, CODEC_ID_PCM_S32LE, CODEC_ID_PCM_U8,
};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoderOptions};
use symphonia::core::formats::probe::{Hint, Probe, ProbeOptions};
use symphonia::core::formats::{FormatOptions, FormatReader, TrackType};
use symphonia::core::meta::MetadataOptions;
use symphonia::core::packet::Packet;
use trainmark_harness::{format_of, without_panics};

use super::SoundError;
use super::riff::{self, PLACEHOLDER_BYTES};

/// The length of the longest sound that is read. An utterance is always held in memory whole.
pub(super) const MAX_SECONDS: f64 = 600.0;
/// The sample rates that are read, in hertz. The range bounds the cost of resampling.
pub(super) const SAMPLE_RATES: RangeInclusive<u32> = 1000..=384_000;

/// How many bytes symphonia may scan for the start of a format's marker.
///
/// It matches markers by their first two bytes, so this finds one only at the start of the file or
/// right after an ID3 tag. By default it searches a megabyte, and would take the `fLaC` inside an
/// Ogg file for the start of a damaged FLAC file.
const PROBE_DEPTH: u32 = 2;

/// Recognises FLAC and WAV, and skips the ID3v2 tag that some taggers put in front.
static PROBE: LazyLock<Probe> = LazyLock::new(|| {
    let options = ProbeOptions { max_probe_depth: PROBE_DEPTH, ..ProbeOptions::default() };
    let mut probe = Probe::new_with_options(&options);
    symphonia::default::register_enabled_formats(&mut probe);
    probe
});

/// What the header of a sound file says.
///
/// `data prepare` hashes its `Debug` text, so a renamed field would keep folders from resuming.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The sample rate, in hertz.
    pub rate: u32,
    /// The number of channels.
    pub channels: u32,
    /// The number of bits in a sample.
    pub bits: u32,
    /// The number of samples in each channel.
    pub samples: u64,
}

impl Format {
    /// How long the sound lasts.
    pub fn seconds(self) -> f64 {
        self.samples as f64 / f64::from(self.rate)
    }
}

/// How the end of the samples is known.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Length {
    /// The header states their number, and the decoder stops there.
    Stated,
    /// The header of an RF64 file states it, but the decoder goes on into whatever follows.
    StatedAside,
    /// The file was written to a pipe, so its writer could not go back to fill the number in.
    ToEndOfFile,
}

/// An open sound file whose header has been read and checked.
pub struct Sound {
    /// What the header says.
    pub format: Format,
    length: Length,
    reader: Box<dyn FormatReader>,
    codec: AudioCodecParameters,
    /// `[sample, channel]`, if the file had to be decoded to find its length.
    decoded: Option<Vec<f32>>,
}

impl Sound {
    /// Opens a file. It reads only the header, unless that does not state the length.
    pub fn open(path: &Path) -> Result<Self, SoundError> {
        let mut sound =
            catching_panics(|| Self::read_header(path)).map_err(|error| match format_of(path) {
                Some(ending)
                    if !matches!(ending, "flac" | "wav")
                        && matches!(error, SoundError::UnknownFormat) =>
                {
                    SoundError::ForeignFormat(ending)
                }
                _ => error,
            })?;
        if !SAMPLE_RATES.contains(&sound.format.rate) {
            return Err(SoundError::SampleRate(sound.format.rate));
        }
        if sound.length == Length::ToEndOfFile {
            let samples = catching_panics(|| sound.decode_interleaved())?;
            sound.format.samples = samples.len() as u64 / u64::from(sound.format.channels);
            sound.decoded = Some(samples);
        }
        if sound.format.samples == 0 {
            return Err(SoundError::Empty);
        }
        if sound.format.seconds() > MAX_SECONDS {
            return Err(SoundError::TooLong);
        }
        Ok(sound)
    }

    fn read_header(path: &Path) -> Result<Self, SoundError> {
        // Opening a pipe would wait for ever.
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(SoundError::UnknownFormat);
        }
        let riff::Opened { stream, rf64_sample_bytes } = riff::open(File::open(path)?)?;
        let reader = PROBE.probe(
            &Hint::new(),
            stream,
            FormatOptions::default(),
            MetadataOptions::default(),
        )?;

        let track = reader.first_track(TrackType::Audio).ok_or(SoundError::UnknownFormat)?;
        let Some(codec) = track.codec_params.as_ref().and_then(|codec| codec.audio()).cloned()
        else {
            return Err(SoundError::UnsupportedEncoding);
        };
        let channels = codec.channels.as_ref().map_or(1, |channels| channels.count().max(1) as u32);
        let stored_bits = stored_bits(&codec)?;
        let frame_bytes = u64::from(channels * stored_bits / u8::BITS);
        let (samples, mut length) = match (track.num_frames, rf64_sample_bytes) {
            (Some(samples), _) => (samples, Length::Stated),
            (None, Some(bytes)) => (bytes / frame_bytes, Length::StatedAside),
            (None, None) => (0, Length::ToEndOfFile),
        };

        // The size of an uncompressed file shows that it is cut short, without decoding it.
        let sample_bytes = samples.saturating_mul(frame_bytes);
        if codec.codec != CODEC_ID_FLAC && metadata.len() < sample_bytes {
            if sample_bytes < PLACEHOLDER_BYTES {
                return Err(SoundError::CutShort);
            }
            length = Length::ToEndOfFile;
        }
        // A header may say that fewer of the bits are used.
        let bits = codec.bits_per_sample.filter(|&bits| bits > 0).unwrap_or(stored_bits);
        let format = Format { rate: codec.sample_rate.unwrap_or(0), channels, bits, samples };
        Ok(Self { format, length, reader, codec, decoded: None })
    }

    /// Decodes the whole file to mono: the mean of the channels, from -1 to 1.
    pub fn decode(mut self) -> Result<Vec<f32>, SoundError> {
        let interleaved = match self.decoded.take() {
            Some(samples) => samples,
            None => catching_panics(|| self.decode_interleaved())?,
        };
        if !interleaved.iter().fold(true, |all, sample| all & sample.is_finite()) {
            return Err(SoundError::NotFinite);
        }
        let channels = self.format.channels as usize;
        if channels == 1 {
            return Ok(interleaved);
        }
        let mean = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
        Ok(interleaved.chunks_exact(channels).map(mean).collect())
    }

    /// Decodes to `[sample, channel]`, and insists on as many samples as the header promises.
    fn decode_interleaved(&mut self) -> Result<Vec<f32>, SoundError> {
        let mut decoder = symphonia::default::get_codecs()
            .make_audio_decoder(&self.codec, &AudioDecoderOptions::default())?;
        let channels = self.format.channels as usize;
        let most = match self.length {
            Length::Stated | Length::StatedAside => self.format.samples as usize * channels,
            Length::ToEndOfFile => MAX_SECONDS as usize * self.format.rate as usize * channels,
        };
        let mut samples = Vec::new();
        let mut packet_samples: Vec<f32> = Vec::new();
        while samples.len() <= most
            && let Some(packet) = self.next_packet()?
        {
            // symphonia silently skips a FLAC frame whose checksum is wrong. That shows only as a
            // jump in the timestamps, which count the samples of one channel.
            if packet.pts.get() != (samples.len() / channels) as i64 {
                return Err(SoundError::Damaged);
            }
            decoder.decode(&packet)?.copy_to_vec_interleaved(&mut packet_samples);
            samples.extend_from_slice(&packet_samples);
        }

        let found = samples.len();
        match self.length {
            Length::ToEndOfFile if found > most => Err(SoundError::TooLong),
            Length::Stated if found > most => Err(SoundError::ExtraSamples),
            Length::Stated | Length::StatedAside if found < most => {
                Err(SoundError::MissingSamples { found, promised: most })
            }
            _ => {
                samples.truncate(most);
                Ok(samples)
            }
        }
    }

    /// The next packet, or `None` at the end of the file, even if that comes too early.
    fn next_packet(&mut self) -> Result<Option<Packet>, SoundError> {
        match self.reader.next_packet().map_err(SoundError::from) {
            Err(SoundError::CutShort) => Ok(None),
            result => result,
        }
    }
}

/// The most bits that a sample takes. It is an error if the encoding is not one that is read.
fn stored_bits(codec: &AudioCodecParameters) -> Result<u32, SoundError> {
    match codec.codec {
        CODEC_ID_PCM_U8 | CODEC_ID_PCM_ALAW | CODEC_ID_PCM_MULAW => Ok(8),
        CODEC_ID_PCM_S16LE => Ok(16),
        CODEC_ID_PCM_S24LE => Ok(24),
        CODEC_ID_PCM_S32LE | CODEC_ID_PCM_F32LE | CODEC_ID_FLAC => Ok(32),
        CODEC_ID_PCM_F64LE => Ok(64),
        _ => Err(SoundError::UnsupportedEncoding),
    }
}

/// Calls the decoder, and reports a panic inside it as damage to the file.
fn catching_panics<T>(read: impl FnOnce() -> Result<T, SoundError>) -> Result<T, SoundError> {
    match without_panics(|| Ok(read())) {
        Ok(result) => result,
        Err(_) => Err(SoundError::Damaged),
    }
}
