//! The Dice score, which is the benchmark's measure of quality.

use trainmark_nn::ops::Overlap;

/// The mean Dice score of all classes but the first, which is the background.
pub fn mean_score(overlaps: &[Overlap]) -> f64 {
    let foreground = &overlaps[1..];
    foreground.iter().map(|overlap| overlap.dice()).sum::<f64>() / foreground.len() as f64
}
