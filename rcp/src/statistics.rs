//! The arithmetic of the RCP test.

use statrs::distribution::{ContinuousCDF, StudentsT};

const SIGNIFICANCE: f64 = 0.05;
/// The official tool bisects to this width; doing the same gives the same digits.
const TOLERANCE: f64 = 1e-4;

/// Adds in NumPy's order. Where every run converges alike the limit is the mean itself,
/// and the last bit of a sum decides the verdict.
fn sum(values: &[f64]) -> f64 {
    if values.len() > 128 {
        let (front, back) = values.split_at(values.len() / 16 * 8);
        return sum(front) + sum(back);
    }
    let (blocks, rest) = values.as_chunks::<8>();
    let lane = |index: usize| blocks.iter().map(|block| block[index]).sum::<f64>();
    let pair = |index| lane(index) + lane(index + 1);
    rest.iter().fold((pair(0) + pair(2)) + (pair(4) + pair(6)), |total, value| total + value)
}

fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
}

/// The mean without the `trim` smallest and `trim` largest values, if any are left.
pub fn trimmed_mean(values: &[f64], trim: usize) -> Option<f64> {
    let kept = values.len().checked_sub(2 * trim).filter(|&kept| kept > 0)?;
    Some(sum(&sorted(values)[trim..trim + kept]) / kept as f64)
}

pub(crate) fn population_deviation(values: &[f64]) -> f64 {
    let count = values.len() as f64;
    let values = sorted(values);
    let mean = sum(&values) / count;
    let squares: Vec<_> = values.iter().map(|value| (value - mean) * (value - mean)).collect();
    (sum(&squares) / count).sqrt()
}

/// The lowest mean that a one-sided pooled t-test does not tell apart from `mean`,
/// for samples of the two given sizes that share one deviation.
pub(crate) fn lowest_acceptable_mean(mean: f64, deviation: f64, sizes: [usize; 2]) -> f64 {
    let [a, b] = sizes.map(|size| size as f64);
    let Some(student) = StudentsT::new(0.0, 1.0, a + b - 2.0).ok().filter(|_| deviation > 0.0)
    else {
        return mean;
    };
    let standard_error = deviation * (1.0 / a + 1.0 / b).sqrt();
    let mut low = 0.0;
    let mut high = mean;
    loop {
        let middle = (low + high) / 2.0;
        // Beyond 1e12 neighbouring floats are further apart than the tolerance.
        if !(high - low > TOLERANCE && low < middle && middle < high && standard_error.is_finite())
        {
            return middle;
        }
        if student.cdf((middle - mean) / standard_error) > SIGNIFICANCE {
            high = middle;
        } else {
            low = middle;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_follows_the_t_table() {
        // t(0.95; 24) = 1.710882.
        let expected = 100.0 - 1.710882 * 5.0 * (1.0 / 18.0 + 1.0 / 8.0_f64).sqrt();
        assert!((lowest_acceptable_mean(100.0, 5.0, [18, 8]) - expected).abs() < 1e-4);
    }

    #[test]
    fn degenerate_samples_end() {
        assert_eq!(lowest_acceptable_mean(3.0, 0.0, [8, 8]), 3.0);
        assert!(lowest_acceptable_mean(1e18, 1e16, [8, 8]) < 1e18);
        assert_eq!(trimmed_mean(&[1.0, 2.0], 1), None);
        assert_eq!(trimmed_mean(&[9.0, 1.0, 2.0, 4.0], 1), Some(3.0));
    }

    #[test]
    fn long_sums_lose_nothing() {
        let values: Vec<_> = (1..=1001).map(f64::from).collect();
        assert_eq!(sum(&values), 501_501.0);
    }
}
