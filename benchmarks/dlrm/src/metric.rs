//! The exact area under the ROC curve (AUC).

use rayon::prelude::*;
use trainmark_harness::{Failure, Ranks};

/// The scores that the model gave this rank's samples, grouped by the samples' labels.
#[derive(Default)]
pub struct Scores {
    positives: Vec<f32>,
    negatives: Vec<f32>,
}

impl Scores {
    /// Adds the scores of a batch. Any scores beyond the last label are ignored.
    pub fn add(&mut self, scores: &[f32], labels: &[f32]) {
        for (&score, &label) in scores.iter().zip(labels) {
            if label == 0.0 {
                self.negatives.push(score);
            } else {
                self.positives.push(score);
            }
        }
    }

    /// The AUC over all ranks: the share of (positive, negative) pairs in which the positive has
    /// the higher score. A tie counts half. If any score is NaN, so is the result.
    ///
    /// Positives are rare, so every rank gets all of them and compares them with its own negatives.
    pub fn area_under_curve(self, ranks: &Ranks) -> Result<f64, Failure> {
        let mut positives = ranks.all_gather(&self.positives)?.concat();
        let mut negatives = self.negatives;
        let has_nan = positives.iter().chain(&negatives).any(|score| score.is_nan());
        let [global_negatives, ranks_with_nan] =
            ranks.all_reduce([negatives.len() as f64, has_nan.into()])?;
        if positives.is_empty() || global_negatives == 0.0 {
            return Err("the evaluation set has only one label, so it has no AUC".into());
        }
        if ranks_with_nan > 0.0 {
            return Ok(f64::NAN);
        }

        positives.par_sort_unstable_by(f32::total_cmp);
        negatives.par_sort_unstable_by(f32::total_cmp);
        let points = pair_points(&positives, &negatives);
        // The points are summed as integers, since they can be too many for an `f64` to be exact.
        let global_points: u128 = ranks.all_gather(&[points])?.concat().into_iter().sum();
        let possible_points = 2.0 * positives.len() as f64 * global_negatives;
        Ok(global_points as f64 / possible_points)
    }
}

/// Gives each (positive, negative) pair 2 points if the positive has the higher score and 1 for a
/// tie, and returns the sum. Both lists must be sorted.
fn pair_points(positives: &[f32], negatives: &[f32]) -> u128 {
    // How many negatives are below the current positive, and how many are below or equal to it.
    let mut below = 0;
    let mut not_above = 0;
    let mut points = 0;
    for &score in positives {
        below += negatives[below..].iter().take_while(|&&other| other < score).count();
        not_above += negatives[not_above..].iter().take_while(|&&other| other <= score).count();
        points += (below + not_above) as u128;
    }
    points
}

#[cfg(test)]
mod tests {
    use rand::Rng;
    use trainmark_nn::Seed;

    use super::*;

    fn area(scores: &[f32], labels: &[f32]) -> Result<f64, Failure> {
        let mut all = Scores::default();
        all.add(scores, labels);
        all.area_under_curve(&Ranks::default())
    }

    /// The AUC by its definition, from every pair of samples.
    fn naive_area(scores: &[f32], labels: &[f32]) -> f64 {
        let mut pairs = 0.0;
        let mut credit = 0.0;
        for (score, &label) in scores.iter().zip(labels) {
            for (other_score, &other_label) in scores.iter().zip(labels) {
                if label == 1.0 && other_label == 0.0 {
                    pairs += 1.0;
                    if score > other_score {
                        credit += 1.0;
                    } else if score == other_score {
                        credit += 0.5;
                    }
                }
            }
        }
        credit / pairs
    }

    #[test]
    fn equals_the_count_of_pairs_with_many_ties() {
        let mut rng = Seed::new(1).rng();
        let labels: Vec<f32> = (0..500).map(|_| rng.random_range(0..2) as f32).collect();
        let scores: Vec<f32> =
            labels.iter().map(|label| label + rng.random_range(-3..4) as f32).collect();
        assert_eq!(area(&scores, &labels).unwrap(), naive_area(&scores, &labels));
    }

    #[test]
    fn degenerate_scores() {
        assert_eq!(area(&[0.0, -0.0], &[1.0, 0.0]).unwrap(), 0.5);
        assert!(area(&[f32::NAN, 1.0], &[1.0, 0.0]).unwrap().is_nan());
        assert!(area(&[1.0, 2.0], &[1.0, 1.0]).is_err());
    }
}
