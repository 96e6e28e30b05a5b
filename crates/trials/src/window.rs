//! Of more runs than the rules ask for, the consecutive ones with the median score count.

/// Of two in the middle, the slower, so that the choice never flatters. No score counts as slowest.
pub(crate) fn median(scores: &[Option<f64>]) -> usize {
    let score = |window: usize| scores[window].unwrap_or(f64::INFINITY);
    let mut order: Vec<_> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| score(a).total_cmp(&score(b)));
    order[scores.len() / 2]
}

/// Whether the median window has no score even if all those that are not yet known to be faulty get one.
pub(crate) fn is_hopeless(faults: &[Option<String>]) -> bool {
    let scores: Vec<_> = faults.iter().map(|fault| fault.is_none().then_some(0.0)).collect();
    scores[median(&scores)].is_none()
}

#[test]
fn the_median_counts_invalid_windows_as_slowest() {
    assert_eq!(median(&[Some(3.0), None, Some(1.0)]), 0);
    assert_eq!(median(&[Some(1.0), Some(2.0)]), 1);
}

#[test]
fn spare_runs_can_outlast_early_failures() {
    let windows = [Some(String::new()), None, None];
    assert_eq!([1, 2, 3].map(|count| is_hopeless(&windows[..count])), [true, true, false]);
}
