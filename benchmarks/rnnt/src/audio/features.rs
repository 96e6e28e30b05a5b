//! What is done to the spectrogram.

use trainmark_nn::Draws;

pub const MAX_FREQUENCY_MASK: usize = 20;
pub const MAX_TIME_MASK_SHARE: f64 = 0.03;

#[derive(Clone, Debug)]
pub struct Features {
    /// `[frame, bin]`.
    pub values: Vec<f32>,
    pub bins: usize,
}

impl Features {
    pub fn frames(&self) -> usize {
        self.values.len() / self.bins
    }

    /// Each bin to mean 0 and deviation 1 over time. A constant one becomes 0.
    pub fn normalise(&mut self) {
        let (bins, frames) = (self.bins, self.frames() as f64);
        for bin in 0..bins {
            let column = || self.values[bin..].iter().step_by(bins).map(|&value| f64::from(value));
            let mean = column().sum::<f64>() / frames;
            let variance = column().map(|value| (value - mean).powi(2)).sum::<f64>() / frames;
            let scale = if variance > 0.0 { variance.sqrt().recip() } else { 0.0 };
            self.values[bin..]
                .iter_mut()
                .step_by(bins)
                .for_each(|value| *value = ((f64::from(*value) - mean) * scale) as f32);
        }
    }

    /// SpecAugment. As in the reference, a time mask may start anywhere in the longest utterance of the batch.
    pub fn mask(
        &mut self,
        [frequency_masks, time_masks]: [u32; 2],
        longest: usize,
        draws: &mut Draws,
    ) {
        let mut span = |widest: usize, size: usize| {
            let width = draws.below(widest + 1);
            (draws.below(size.saturating_sub(width)), width)
        };
        for _ in 0..frequency_masks {
            let (start, width) = span(MAX_FREQUENCY_MASK, self.bins);
            self.values.chunks_exact_mut(self.bins).for_each(|frame| {
                frame.iter_mut().skip(start).take(width).for_each(|value| *value = 0.0)
            });
        }
        for _ in 0..time_masks {
            let (start, width) = span(
                (MAX_TIME_MASK_SHARE * self.frames() as f64).round_ties_even() as usize,
                longest,
            );
            self.values
                .chunks_exact_mut(self.bins)
                .skip(start)
                .take(width)
                .for_each(|frame| frame.fill(0.0));
        }
    }

    /// So many frames to a row, with zeros past the end.
    pub fn stacked(mut self, frames: usize) -> Vec<f32> {
        self.values.resize(self.values.len().next_multiple_of(frames * self.bins), 0.0);
        self.values
    }
}

#[test]
fn masks_cover_the_expected_share() {
    let covered = |masks: [u32; 2]| {
        let zeros = (0..400).map(|seed| {
            let mut features = Features { values: vec![1.0; 80 * 200], bins: 80 };
            features.mask(masks, 200, &mut trainmark_nn::Seed::new(seed).draws());
            features.values.iter().filter(|&&value| value == 0.0).count()
        });
        zeros.sum::<usize>() as f64 / 400.0
    };
    assert!(
        (covered([1, 0]) / 200.0 - 10.0).abs() < 1.0 && (covered([0, 1]) / 80.0 - 3.0).abs() < 0.3
    );
}
