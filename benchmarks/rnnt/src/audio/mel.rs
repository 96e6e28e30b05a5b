//! The log-mel spectrogram, with the conventions of DALI, which the reference uses.

use std::f64::consts::TAU;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use trainmark_harness::Failure;
use trainmark_kernels::rows::ln;
use trainmark_kernels::vectorized;

use super::{Features, SAMPLE_RATE};

/// The share of the previous sample that is subtracted from each, to lift high frequencies.
const PRE_EMPHASIS: f32 = 0.97;
/// The samples in a frame: 20 ms.
const WINDOW_SAMPLES: usize = 320;
/// The samples from the start of one frame to the next: 10 ms.
const HOP_SAMPLES: usize = 160;
/// The length to which a frame is padded with zeros for the Fourier transform.
const FFT_SIZE: usize = 512;
/// The floor of a bin's energy, which keeps its logarithm finite.
const MIN_ENERGY: f32 = 1e-20;
/// The frames that pass through the filter bank together, one in each lane of a vector.
const FRAME_GROUP: usize = 16;

/// The number of frames in a second of sound.
pub const FRAMES_PER_SECOND: f64 = SAMPLE_RATE as f64 / HOP_SAMPLES as f64;

/// Slaney's mel scale is linear up to this frequency, and logarithmic above it.
const KNEE_HERTZ: f64 = 1000.0;
/// [`KNEE_HERTZ`] in mel.
const KNEE_MEL: f64 = 15.0;
/// Above the knee, the scale gains [`LOG_STEP_MEL`] each time the frequency grows by this factor.
const LOG_STEP_FACTOR: f64 = 6.4;
/// What the scale gains for each [`LOG_STEP_FACTOR`].
const LOG_STEP_MEL: f64 = 27.0;

fn mel_to_hertz(mel: f64) -> f64 {
    if mel < KNEE_MEL {
        mel * KNEE_HERTZ / KNEE_MEL
    } else {
        KNEE_HERTZ * LOG_STEP_FACTOR.powf((mel - KNEE_MEL) / LOG_STEP_MEL)
    }
}

/// The highest frequency that the samples can hold, in mel.
fn nyquist_mel() -> f64 {
    let nyquist_hertz = f64::from(SAMPLE_RATE) / 2.0;
    KNEE_MEL + LOG_STEP_MEL * (nyquist_hertz / KNEE_HERTZ).log(LOG_STEP_FACTOR)
}

/// One triangular filter of the mel filter bank.
struct MelFilter {
    /// The first bin of the spectrum that the filter covers.
    first_bin: usize,
    /// The weights of that bin and the following ones.
    weights: Vec<f32>,
}

impl MelFilter {
    /// Filter number `index` of `count`, whose peaks are evenly spaced in mel.
    fn new(index: usize, count: usize) -> Self {
        let edge = |number: usize| mel_to_hertz(nyquist_mel() * number as f64 / (count + 1) as f64);
        let low = edge(index);
        let peak = edge(index + 1);
        let high = edge(index + 2);

        let hertz_per_bin = f64::from(SAMPLE_RATE) / FFT_SIZE as f64;
        let first_bin = (low / hertz_per_bin).ceil() as usize;
        let last_bin = (high / hertz_per_bin) as usize;
        let weight = |bin: usize| {
            let hertz = bin as f64 * hertz_per_bin;
            let rising = (hertz - low) / (peak - low);
            let falling = (high - hertz) / (high - peak);
            // The triangle is scaled to an area of 1.
            (rising.min(falling) * 2.0 / (high - low)) as f32
        };
        Self { first_bin, weights: (first_bin..=last_bin).map(weight).collect() }
    }

    /// The logarithm of the weighted sum of each frame's power spectrum, which is `[bin, frame]`.
    #[inline(always)]
    fn log_energies(&self, powers: &[[f32; FRAME_GROUP]]) -> [f32; FRAME_GROUP] {
        let mut energies = [0.0; FRAME_GROUP];
        for (powers, weight) in powers[self.first_bin..].iter().zip(&self.weights) {
            for (energy, power) in energies.iter_mut().zip(powers) {
                *energy += weight * power;
            }
        }
        for energy in &mut energies {
            *energy = ln(energy.max(MIN_ENERGY));
        }
        energies
    }
}

/// Computes log-mel spectrograms. It holds what is the same for every utterance.
pub struct LogMel {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    filters: Vec<MelFilter>,
}

impl LogMel {
    /// Prepares a filter bank with this many mel bins.
    pub fn new(bins: usize) -> Self {
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(FFT_SIZE),
            window: hann_window(),
            filters: (0..bins).map(|index| MelFilter::new(index, bins)).collect(),
        }
    }

    /// The log-mel spectrogram of sound at [`SAMPLE_RATE`]. There must be at least one sample.
    pub fn spectrogram(&self, samples: &[f32]) -> Result<Features, Failure> {
        let signal = pre_emphasise_and_pad(samples);
        let mut fft_input = self.fft.make_input_vec();
        let mut spectrum = self.fft.make_output_vec();
        let mut scratch = self.fft.make_scratch_vec();
        let mut powers = vec![[0.0; FRAME_GROUP]; spectrum.len()];
        let frames: Vec<_> = signal.windows(WINDOW_SAMPLES).step_by(HOP_SAMPLES).collect();
        let bins = self.filters.len();
        let mut values = vec![0.0; frames.len() * bins];
        for (frames, values) in
            frames.chunks(FRAME_GROUP).zip(values.chunks_mut(FRAME_GROUP * bins))
        {
            for (lane, frame) in frames.iter().enumerate() {
                for ((input, sample), weight) in fft_input.iter_mut().zip(*frame).zip(&self.window)
                {
                    *input = sample * weight;
                }
                // The transform overwrites its input, so the padding must be cleared each time.
                fft_input[WINDOW_SAMPLES..].fill(0.0);
                self.fft.process_with_scratch(&mut fft_input, &mut spectrum, &mut scratch)?;
                for (powers, bin) in powers.iter_mut().zip(&spectrum) {
                    powers[lane] = bin.norm_sqr();
                }
            }
            self.apply_filters(&powers, values);
        }
        Ok(Features { values, bins })
    }

    /// Sets the `[frame, mel bin]` values of one group of frames from their power spectra.
    fn apply_filters(&self, powers: &[[f32; FRAME_GROUP]], values: &mut [f32]) {
        vectorized(
            #[inline(always)]
            || {
                for (bin, filter) in self.filters.iter().enumerate() {
                    let frames = values.chunks_exact_mut(self.filters.len());
                    for (frame, energy) in frames.zip(filter.log_energies(powers)) {
                        frame[bin] = energy;
                    }
                }
            },
        );
    }
}

/// The Hann window, evaluated at the middle of each sample as DALI does.
fn hann_window() -> Vec<f32> {
    let weight = |index: usize| {
        let angle = TAU * (index as f64 + 0.5) / WINDOW_SAMPLES as f64;
        (0.5 - 0.5 * angle.cos()) as f32
    };
    (0..WINDOW_SAMPLES).map(weight).collect()
}

/// Applies pre-emphasis, and adds half a window of reflected samples at each end, so that every
/// frame is centred on its own time.
fn pre_emphasise_and_pad(samples: &[f32]) -> Vec<f32> {
    let value = |padded_index: usize| {
        let index = reflect(padded_index.abs_diff(WINDOW_SAMPLES / 2), samples.len() - 1);
        samples[index] - PRE_EMPHASIS * samples[index.saturating_sub(1)]
    };
    // Only the first sample and the padding need reflecting.
    let mut signal = Vec::with_capacity(samples.len() + WINDOW_SAMPLES);
    signal.extend((0..=WINDOW_SAMPLES / 2).map(value));
    signal.extend(samples[1..].iter().zip(samples).map(|(next, last)| next - PRE_EMPHASIS * last));
    signal.extend((signal.len()..samples.len() + WINDOW_SAMPLES).map(value));
    signal
}

/// Folds an index into `0..=last` by reflecting it at both ends, as often as it takes.
fn reflect(index: usize, last: usize) -> usize {
    if index <= last {
        return index;
    }
    let period = (2 * last).max(1);
    let phase = index % period;
    phase.min(period - phase)
}
