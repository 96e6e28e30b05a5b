//! What a series of update times says: their middle, how sure that is, and whether they drifted.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// Neighbouring updates are disturbed together, so they count in at most so many blocks.
const BLOCKS: usize = 8;

/// The series must not be empty.
pub(super) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

/// The factor by which the typical time may lie above or below the median, with 95% confidence.
///
/// It is the method of batch means: Student's interval, on the logarithms of the blocks' medians.
pub(super) fn uncertainty_factor(times: &[f64]) -> Option<f64> {
    let blocks = times.chunks(times.len().div_ceil(BLOCKS));
    let logs: Vec<f64> = blocks.map(|block| median(block).ln()).collect();
    let count = logs.len() as f64;
    let student = StudentsT::new(0.0, 1.0, count - 1.0).ok()?;
    Some((student.inverse_cdf(0.975) * logs.std_dev() / count.sqrt()).exp())
}

/// The time of the last third of the updates, over that of the first. It needs two in each.
pub(super) fn drift(times: &[f64]) -> Option<f64> {
    let third = times.len() / 3;
    (third >= 2).then(|| median(&times[times.len() - third..]) / median(&times[..third]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_students_and_one_update_gives_none() {
        // The logarithms are -0.1, 0 and 0.1, and the quantile for two degrees of freedom is 4.303.
        let factor = uncertainty_factor(&[-0.1, 0.0, 0.1].map(f64::exp)).unwrap();
        assert!((factor.ln() - 4.303 * 0.1 / 3_f64.sqrt()).abs() < 1e-4, "{factor}");
        assert_eq!(uncertainty_factor(&[1.0]), None);
    }

    #[test]
    fn a_single_stall_is_neither_uncertainty_nor_drift_but_a_lasting_change_is_both() {
        let mut times = vec![1.0; 48];
        times[45] = 9.0;
        assert_eq!((uncertainty_factor(&times), drift(&times)), (Some(1.0), Some(1.0)));
        times[24..].fill(1.3);
        assert!(uncertainty_factor(&times).unwrap() > 1.1);
        assert_eq!(drift(&times), Some(1.3));
    }
}
