//! The log-mel spectrogram, with the conventions of DALI, which the reference uses.

use std::f64::consts::TAU;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};
use trainmark_harness::Failure;

use super::{Features, SAMPLE_RATE};

const PRE_EMPHASIS: f32 = 0.97;
const WINDOW: usize = 320;
const HOP: usize = 160;
const FFT: usize = 512;
const FLOOR: f32 = 1e-20;
pub const FRAMES_PER_SECOND: f64 = SAMPLE_RATE as f64 / HOP as f64;

pub struct LogMel {
    fft: Arc<dyn RealToComplex<f32>>,
    window: Vec<f32>,
    /// The first bin of each filter, and its weights from there.
    filters: Vec<(usize, Vec<f32>)>,
}

/// Slaney's scale is linear up to 1 kHz, which is 15 mel, and then gains 27 mel for each factor of 6.4.
fn hertz(mel: f64) -> f64 {
    if mel < 15.0 { mel * 1000.0 / 15.0 } else { 1000.0 * 6.4_f64.powf((mel - 15.0) / 27.0) }
}

impl LogMel {
    pub fn new(bins: usize) -> Self {
        let top = 15.0 + 27.0 * (f64::from(SAMPLE_RATE) / 2000.0).log(6.4);
        let filter = |index: usize| {
            let [low, peak, high] =
                [0, 1, 2].map(|edge| hertz(top * (index + edge) as f64 / (bins + 1) as f64));
            let spacing = f64::from(SAMPLE_RATE) / FFT as f64;
            let weight = |at: f64| {
                (((at - low) / (peak - low)).min((high - at) / (high - peak)) * 2.0 / (high - low))
                    as f32
            };
            let (first, last) = ((low / spacing).ceil() as usize, (high / spacing) as usize);
            (first, (first..=last).map(|bin| weight(bin as f64 * spacing)).collect())
        };
        Self {
            fft: RealFftPlanner::new().plan_fft_forward(FFT),
            window: (0..WINDOW)
                .map(|i| (0.5 - 0.5 * (TAU * (i as f64 + 0.5) / WINDOW as f64).cos()) as f32)
                .collect(),
            filters: (0..bins).map(filter).collect(),
        }
    }

    /// There must be a sample.
    pub fn of(&self, samples: &[f32]) -> Result<Features, Failure> {
        let (last, period) = (samples.len() - 1, (2 * samples.len() - 2).max(1));
        let mirrored = |index: usize| match index.abs_diff(WINDOW / 2) {
            inside if inside <= last => inside,
            outside => (outside % period).min(period - outside % period),
        };
        let padded = Vec::from_iter(
            (0..samples.len() + WINDOW)
                .map(mirrored)
                .map(|at| samples[at] - PRE_EMPHASIS * samples[at.saturating_sub(1)]),
        );
        let (mut frame, mut spectrum, mut scratch, mut values) = (
            self.fft.make_input_vec(),
            self.fft.make_output_vec(),
            self.fft.make_scratch_vec(),
            Vec::new(),
        );
        for samples in padded.windows(WINDOW).step_by(HOP) {
            frame.fill(0.0);
            frame
                .iter_mut()
                .zip(samples.iter().zip(&self.window))
                .for_each(|(value, (sample, weight))| *value = sample * weight);
            self.fft.process_with_scratch(&mut frame, &mut spectrum, &mut scratch)?;
            let energy = |(first, weights): &(usize, Vec<f32>)| {
                spectrum[*first..]
                    .iter()
                    .zip(weights)
                    .map(|(bin, weight)| bin.norm_sqr() * weight)
                    .sum::<f32>()
            };
            values.extend(self.filters.iter().map(|filter| energy(filter).max(FLOOR).ln()));
        }
        Ok(Features { values, bins: self.filters.len() })
    }
}
