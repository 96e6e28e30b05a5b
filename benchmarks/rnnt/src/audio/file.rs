//! FLAC and WAV files, which are told by their first bytes.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;

use claxon::FlacReader;
use hound::{SampleFormat, WavReader};
use trainmark_harness::{Failure, without_panics};

const MAX_SECONDS: f64 = 600.0;
const RATES: std::ops::RangeInclusive<u32> = 1000..=384_000;

#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub rate: u32,
    pub channels: u32,
    pub bits: u32,
    /// In each channel.
    pub samples: u64,
}

impl Format {
    pub fn seconds(self) -> f64 {
        self.samples as f64 / f64::from(self.rate)
    }
}

enum Decoder {
    Flac(Box<FlacReader<BufReader<File>>>),
    Wav(WavReader<BufReader<File>>),
}

pub struct Sound {
    pub format: Format,
    decoder: Decoder,
}

impl Sound {
    /// Reads only the header.
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let sound = without_panics(|| Self::read_header(path))?;
        match sound.format {
            Format { rate, .. } if !RATES.contains(&rate) => {
                Err(format!("its sample rate is {rate} Hz, outside {RATES:?}").into())
            }
            Format { samples: 0, .. } => Err("it is empty, or does not state its length".into()),
            format if format.seconds() > MAX_SECONDS => {
                Err(format!("it lasts {:.0} s, where the limit is {MAX_SECONDS}", format.seconds())
                    .into())
            }
            _ => Ok(sound),
        }
    }

    fn read_header(path: &Path) -> Result<Self, Failure> {
        let mut file = BufReader::new(File::open(path)?);
        if let [b'I', b'D', b'3', _, _, _, size @ ..] = file.fill_buf()? {
            // Some taggers put ID3v2 in front. Its size has seven bits a byte.
            let size = size.iter().take(4).fold(0, |size, &byte| size << 7 | i64::from(byte));
            file.seek_relative(10 + size)?;
        }
        if file.fill_buf()?.starts_with(b"fLaC") {
            let reader = FlacReader::new(file)?;
            let info = reader.streaminfo();
            let format = Format {
                rate: info.sample_rate,
                channels: info.channels,
                bits: info.bits_per_sample,
                samples: info.samples.unwrap_or(0),
            };
            return Ok(Self { format, decoder: Decoder::Flac(reader.into()) });
        }
        if !file.fill_buf()?.starts_with(b"RIFF") {
            return Err("it is neither FLAC nor WAV".into());
        }
        let (start, size) = (file.stream_position()?, file.get_ref().metadata()?.len());
        let reader = WavReader::new(file)?;
        let (spec, samples) = (reader.spec(), reader.duration().into());
        if size < start + u64::from(reader.len()) * u64::from(spec.bits_per_sample / 8) {
            return Err("it is cut short".into());
        }
        Ok(Self {
            format: Format {
                rate: spec.sample_rate,
                channels: spec.channels.into(),
                bits: spec.bits_per_sample.into(),
                samples,
            },
            decoder: Decoder::Wav(reader),
        })
    }

    /// The mean of the channels, from -1 to 1.
    pub fn decode(self) -> Result<Vec<f32>, Failure> {
        let Format { channels, bits, samples, .. } = self.format;
        let (count, scale) = (samples as usize * channels as usize, 0.5_f32.powi(bits as i32 - 1));
        let interleaved: Vec<f32> = without_panics(|| match self.decoder {
            Decoder::Flac(mut reader) => {
                reader.samples().take(count + 1).map(|sample| Ok(sample? as f32 * scale)).collect()
            }
            Decoder::Wav(reader) if reader.spec().sample_format == SampleFormat::Float => {
                reader.into_samples().map(|sample| Ok(sample?)).collect()
            }
            Decoder::Wav(reader) => {
                reader.into_samples::<i32>().map(|sample| Ok(sample? as f32 * scale)).collect()
            }
        })?;
        if interleaved.len() > count {
            return Err("it is longer than its header says".into());
        }
        if interleaved.len() < count {
            return Err(
                format!("it is cut short, at {} of {count} samples", interleaved.len()).into()
            );
        }
        if !interleaved.iter().all(|sample| sample.is_finite()) {
            return Err("it holds a sample that is not finite".into());
        }
        Ok(interleaved
            .chunks_exact(channels as usize)
            .map(|frame| frame.iter().sum::<f32>() / channels as f32)
            .collect())
    }
}
