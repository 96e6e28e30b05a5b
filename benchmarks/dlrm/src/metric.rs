//! The exact area under the ROC curve.

use rayon::prelude::*;
use trainmark_harness::{Failure, Ranks};

#[derive(Default)]
pub struct Scores {
    positives: Vec<f32>,
    negatives: Vec<f32>,
}

impl Scores {
    pub fn add(&mut self, scores: &[f32], labels: &[f32]) {
        for (&score, &label) in scores.iter().zip(labels) {
            (if label == 0.0 { &mut self.negatives } else { &mut self.positives }).push(score);
        }
    }

    /// The share of (positive, negative) pairs that are ranked rightly, a tie counting half.
    /// Each rank sets its own negatives against all positives, which are few.
    pub fn area_under_curve(self, ranks: &Ranks) -> Result<f64, Failure> {
        let (mut positives, mut negatives) =
            (ranks.all_gather(&self.positives)?.concat(), self.negatives);
        let has_nan = positives.iter().chain(&negatives).any(|score| score.is_nan());
        let [all_negatives, with_nan] =
            ranks.all_reduce([negatives.len() as f64, has_nan.into()])?;
        if positives.is_empty() || all_negatives == 0.0 {
            return Err("the evaluation set has only one label, so it has no AUC".into());
        }
        if with_nan > 0.0 {
            return Ok(f64::NAN);
        }
        positives.par_sort_unstable_by(f32::total_cmp);
        negatives.par_sort_unstable_by(f32::total_cmp);
        let (mut below, mut not_above, mut half_pairs) = (0, 0, 0_u128);
        for &score in &positives {
            below += negatives[below..].iter().take_while(|&&other| other < score).count();
            not_above += negatives[not_above..].iter().take_while(|&&other| other <= score).count();
            half_pairs += (below + not_above) as u128;
        }
        let half_pairs: u128 = ranks.all_gather(&[half_pairs])?.concat().into_iter().sum();
        Ok(half_pairs as f64 / (2.0 * positives.len() as f64 * all_negatives))
    }
}

#[cfg(test)]
mod tests {
    use rand::Rng;

    use super::*;

    fn area(scores: &[f32], labels: &[f32]) -> Result<f64, Failure> {
        let mut all = Scores::default();
        all.add(scores, labels);
        all.area_under_curve(&Ranks::default())
    }

    #[test]
    fn equals_the_count_of_pairs_with_many_ties() {
        let mut rng = trainmark_nn::Seed::new(1).rng();
        let labels: Vec<f32> = (0..500).map(|_| rng.random_range(0..2) as f32).collect();
        let scores: Vec<f32> =
            labels.iter().map(|label| label + rng.random_range(-3..4) as f32).collect();
        let of_label = |wanted| {
            scores
                .iter()
                .zip(&labels)
                .filter(move |(_, label)| **label == wanted)
                .map(|(score, _)| score)
        };
        let credit = |p: &f32, n: &f32| if p == n { 0.5 } else { f64::from(p > n) };
        let pairs: Vec<f64> =
            of_label(1.0).flat_map(|p| of_label(0.0).map(move |n| credit(p, n))).collect();
        assert_eq!(area(&scores, &labels).unwrap(), pairs.iter().sum::<f64>() / pairs.len() as f64);
    }

    #[test]
    fn degenerate_scores() {
        assert_eq!(area(&[0.0, -0.0], &[1.0, 0.0]).unwrap(), 0.5);
        assert!(area(&[f32::NAN, 1.0], &[1.0, 0.0]).unwrap().is_nan());
        assert!(area(&[1.0, 2.0], &[1.0, 1.0]).is_err());
    }
}
