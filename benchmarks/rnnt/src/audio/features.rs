//! Operations on a spectrogram: normalisation, SpecAugment and frame stacking.

use std::ops::Range;

use trainmark_nn::Draws;

/// The most bins that one frequency mask covers, as in the reference.
pub const MAX_FREQUENCY_MASK: usize = 20;
/// The largest share of an utterance's frames that one time mask covers, as in the reference.
pub const MAX_TIME_MASK_SHARE: f64 = 0.03;

/// The spectrogram of one utterance.
#[derive(Clone, Debug)]
pub struct Features {
    /// `[frame, bin]`.
    pub values: Vec<f32>,
    /// The number of bins in a frame.
    pub bins: usize,
}

/// How many masks of each kind SpecAugment applies.
#[derive(Clone, Copy, Debug)]
pub struct SpecAugment {
    /// The number of bands of bins that are zeroed in every frame.
    pub frequency_masks: u32,
    /// The number of runs of frames that are zeroed.
    pub time_masks: u32,
}

impl SpecAugment {
    /// No masks, for evaluation.
    pub const OFF: Self = Self { frequency_masks: 0, time_masks: 0 };
}

impl Features {
    /// The number of frames.
    pub fn frames(&self) -> usize {
        self.values.len() / self.bins
    }

    /// Brings each bin to mean 0 and standard deviation 1 over time. A constant bin becomes 0.
    pub fn normalise(&mut self) {
        let means = self.means_over_time(|_, value| value);
        let variances = self.means_over_time(|bin, value| (value - means[bin]).powi(2));
        let scale_of = |&variance: &f64| if variance > 0.0 { variance.sqrt().recip() } else { 0.0 };
        let scales: Vec<_> = variances.iter().map(scale_of).collect();
        for frame in self.values.chunks_exact_mut(self.bins) {
            for ((value, mean), scale) in frame.iter_mut().zip(&means).zip(&scales) {
                *value = ((f64::from(*value) - mean) * scale) as f32;
            }
        }
    }

    /// For each bin, the mean over all frames of a term that is given the bin and its value.
    fn means_over_time(&self, term: impl Fn(usize, f64) -> f64) -> Vec<f64> {
        let mut sums = vec![0.0; self.bins];
        for frame in self.values.chunks_exact(self.bins) {
            for (bin, (sum, &value)) in sums.iter_mut().zip(frame).enumerate() {
                *sum += term(bin, f64::from(value));
            }
        }
        sums.iter().map(|sum| sum / self.frames() as f64).collect()
    }

    /// Applies SpecAugment: sets random bands of bins and random runs of frames to zero.
    ///
    /// `batch_frames` is the length of the longest utterance in the batch. As in the reference, a
    /// time mask may start anywhere within that length, and so may miss a shorter utterance.
    pub fn mask(&mut self, masks: SpecAugment, batch_frames: usize, draws: &mut Draws) {
        for _ in 0..masks.frequency_masks {
            let band = random_span(MAX_FREQUENCY_MASK, self.bins, draws);
            let band = band.start..band.end.min(self.bins);
            for frame in self.values.chunks_exact_mut(self.bins) {
                frame[band.clone()].fill(0.0);
            }
        }
        let max_frames = (MAX_TIME_MASK_SHARE * self.frames() as f64).round_ties_even() as usize;
        for _ in 0..masks.time_masks {
            let run = random_span(max_frames, batch_frames, draws);
            for frame in self.values.chunks_exact_mut(self.bins).skip(run.start).take(run.len()) {
                frame.fill(0.0);
            }
        }
    }

    /// The values as `[step, frames_per_step * bins]`, with zeros to fill the last step.
    pub fn stacked(mut self, frames_per_step: usize) -> Vec<f32> {
        let padded_len = self.values.len().next_multiple_of(frames_per_step * self.bins);
        self.values.resize(padded_len, 0.0);
        self.values
    }
}

/// A span of up to `max_width` at a random place in `0..size`. One wider than `size` starts at 0.
fn random_span(max_width: usize, size: usize, draws: &mut Draws) -> Range<usize> {
    let width = draws.below(max_width + 1);
    let start = draws.below(size.saturating_sub(width));
    start..start + width
}

#[cfg(test)]
mod tests {
    use trainmark_nn::Seed;

    use super::{Features, SpecAugment};

    const BINS: usize = 80;
    const FRAMES: usize = 200;
    const TRIALS: u64 = 400;

    /// How many values the masks set to zero, on average.
    fn mean_masked_values(masks: SpecAugment) -> f64 {
        let mut zeros = 0;
        for seed in 0..TRIALS {
            let mut features = Features { values: vec![1.0; FRAMES * BINS], bins: BINS };
            features.mask(masks, FRAMES, &mut Seed::new(seed).draws());
            zeros += features.values.iter().filter(|&&value| value == 0.0).count();
        }
        zeros as f64 / TRIALS as f64
    }

    #[test]
    fn masks_cover_the_expected_share() {
        // On average a mask has half its largest width, which is 20 bins or 6 frames.
        let one_frequency_mask = SpecAugment { frequency_masks: 1, time_masks: 0 };
        let masked_bins = mean_masked_values(one_frequency_mask) / FRAMES as f64;
        assert!((masked_bins - 10.0).abs() < 1.0);

        let one_time_mask = SpecAugment { frequency_masks: 0, time_masks: 1 };
        let masked_frames = mean_masked_values(one_time_mask) / BINS as f64;
        assert!((masked_frames - 3.0).abs() < 0.3);
    }
}
