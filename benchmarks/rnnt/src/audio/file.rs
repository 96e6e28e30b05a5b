//! Reads FLAC and WAV files with symphonia. A file's format is told by its content, not its name.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::LazyLock;

use symphonia::core::codecs::audio::well_known::{
    CODEC_ID_FLAC, CODEC_ID_PCM_F32LE, CODEC_ID_PCM_S16LE, CODEC_ID_PCM_S24LE, CODEC_ID_PCM_S32LE,
    CODEC_ID_PCM_U8,
};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoderOptions};
use symphonia::core::formats::probe::{Hint, Probe, ProbeOptions};
use symphonia::core::formats::{FormatOptions, FormatReader, TrackType};
use symphonia::core::io::{MediaSourceStream, MediaSourceStreamOptions, ReadOnlySource};
use symphonia::core::meta::MetadataOptions;
use symphonia::core::packet::Packet;
use trainmark_harness::without_panics;

use super::SoundError;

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

    /// The number of samples in all channels together.
    fn interleaved_samples(self) -> u64 {
        self.samples * u64::from(self.channels)
    }

    /// Refuses a sample rate or a length that is outside the limits.
    fn check_limits(self) -> Result<(), SoundError> {
        if !SAMPLE_RATES.contains(&self.rate) {
            return Err(SoundError::SampleRate(self.rate));
        }
        if self.samples == 0 {
            return Err(SoundError::NoLength);
        }
        if self.seconds() > MAX_SECONDS {
            return Err(SoundError::TooLong(self.seconds()));
        }
        Ok(())
    }
}

/// An open sound file whose header has been read and checked.
pub struct Sound {
    /// What the header says.
    pub format: Format,
    reader: Box<dyn FormatReader>,
    codec: AudioCodecParameters,
}

impl Sound {
    /// Opens a file and reads only its header.
    pub fn open(path: &Path) -> Result<Self, SoundError> {
        let sound = catching_panics(|| Self::read_header(path))?;
        sound.format.check_limits()?;
        Ok(sound)
    }

    fn read_header(path: &Path) -> Result<Self, SoundError> {
        let file = File::open(path)?;
        let file_bytes = file.metadata()?.len();
        let stream = without_riff_length(file)?;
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
        let format = Format {
            rate: codec.sample_rate.unwrap_or(0),
            channels: codec.channels.as_ref().map_or(0, |channels| channels.count() as u32),
            bits: bits_per_sample(&codec)?,
            samples: track.num_frames.unwrap_or(0),
        };

        // The size of an uncompressed file shows that it is cut short, without decoding it.
        let is_compressed = codec.codec == CODEC_ID_FLAC;
        let sample_bytes = format.interleaved_samples() * u64::from(format.bits / u8::BITS);
        if !is_compressed && file_bytes < sample_bytes {
            return Err(SoundError::CutShort);
        }
        Ok(Self { format, reader, codec })
    }

    /// Decodes the whole file to mono: the mean of the channels, from -1 to 1.
    pub fn decode(mut self) -> Result<Vec<f32>, SoundError> {
        let interleaved = catching_panics(|| self.decode_interleaved())?;
        if !interleaved.iter().all(|sample| sample.is_finite()) {
            return Err(SoundError::NotFinite);
        }
        let channels = self.format.channels as usize;
        let mean = |frame: &[f32]| frame.iter().sum::<f32>() / channels as f32;
        Ok(interleaved.chunks_exact(channels).map(mean).collect())
    }

    /// Decodes to `[sample, channel]`, and insists on as many samples as the header promises.
    fn decode_interleaved(&mut self) -> Result<Vec<f32>, SoundError> {
        let mut decoder = symphonia::default::get_codecs()
            .make_audio_decoder(&self.codec, &AudioDecoderOptions::default())?;
        let channels = self.format.channels as usize;
        let promised = self.format.interleaved_samples() as usize;
        let mut samples = Vec::new();
        let mut packet_samples: Vec<f32> = Vec::new();
        let mut has_gap = false;
        while let Some(packet) = self.next_packet()? {
            // symphonia silently skips a FLAC frame whose checksum is wrong. That shows only as a
            // jump in the timestamps, which count the samples of one channel.
            if packet.pts.get() != (samples.len() / channels) as i64 {
                has_gap = true;
            }
            decoder.decode(&packet)?.copy_to_vec_interleaved(&mut packet_samples);
            samples.extend_from_slice(&packet_samples);
            if samples.len() > promised {
                return Err(SoundError::ExtraSamples);
            }
        }
        if samples.len() == promised {
            Ok(samples)
        } else if has_gap {
            Err(SoundError::Damaged)
        } else {
            Err(SoundError::MissingSamples { found: samples.len(), promised })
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

/// The file as a stream, in which a WAV file's overall length is replaced by "unknown".
///
/// Some writers get that length wrong, and symphonia would refuse their files. The length of the
/// samples is stated separately, and is still checked.
fn without_riff_length(mut file: File) -> io::Result<MediaSourceStream<'static>> {
    const RIFF_MARKER: &[u8] = b"RIFF";
    const RIFF_HEADER_BYTES: u64 = 8;
    let mut head = Vec::new();
    file.by_ref().take(RIFF_HEADER_BYTES).read_to_end(&mut head)?;
    if head.starts_with(RIFF_MARKER) {
        head[RIFF_MARKER.len()..].fill(u8::MAX);
    }
    let source = ReadOnlySource::new(Cursor::new(head).chain(file));
    Ok(MediaSourceStream::new(Box::new(source), MediaSourceStreamOptions::default()))
}

/// The number of bits in a sample. It is an error if the encoding is not one that is read.
fn bits_per_sample(codec: &AudioCodecParameters) -> Result<u32, SoundError> {
    let most_bits = match codec.codec {
        CODEC_ID_PCM_U8 => 8,
        CODEC_ID_PCM_S16LE => 16,
        CODEC_ID_PCM_S24LE => 24,
        CODEC_ID_PCM_S32LE | CODEC_ID_PCM_F32LE | CODEC_ID_FLAC => 32,
        _ => return Err(SoundError::UnsupportedEncoding),
    };
    // A header may say that fewer of the bits are used.
    match codec.bits_per_sample {
        None | Some(0) => Ok(most_bits),
        Some(bits) => Ok(bits),
    }
}

/// Calls the decoder, and reports a panic inside it as damage to the file.
fn catching_panics<T>(read: impl FnOnce() -> Result<T, SoundError>) -> Result<T, SoundError> {
    match without_panics(|| Ok(read())) {
        Ok(result) => result,
        Err(_) => Err(SoundError::Damaged),
    }
}
