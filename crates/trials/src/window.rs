//! Of more runs than the rules ask for, the consecutive ones with the median score count.

/// Of two in the middle, the slower, so that the choice never flatters. No score counts as slowest.
pub(crate) fn median(scores: &[Option<f64>]) -> usize {
    let score = |window: usize| scores[window].unwrap_or(f64::INFINITY);
    let mut order: Vec<_> = (0..scores.len()).collect();
    order.sort_by(|&a, &b| score(a).total_cmp(&score(b)));
    order[scores.len() / 2]
}

/// Whether the median window has no score even if every run still to come converges.
pub(crate) fn is_hopeless(
    failed: &[bool],
    planned: usize,
    required: usize,
    tolerated: usize,
) -> bool {
    let mut failed = failed.to_vec();
    failed.resize(planned, false);
    let has_score = |window: &[bool]| window.iter().filter(|&&failed| failed).count() <= tolerated;
    let scores: Vec<_> = failed
        .windows(required.min(planned))
        .map(|window| has_score(window).then_some(0.0))
        .collect();
    scores[median(&scores)].is_none()
}

#[test]
fn the_median_counts_invalid_windows_as_slowest() {
    assert_eq!(median(&[Some(3.0), None, Some(1.0)]), 0);
    assert_eq!(median(&[Some(1.0), Some(2.0)]), 1);
}

#[test]
fn spare_runs_can_outlast_early_failures() {
    assert!(!is_hopeless(&[true, false], 5, 5, 1));
    assert!(is_hopeless(&[true, true], 5, 5, 1));
    assert!(is_hopeless(&[true, true], 6, 5, 1));
    assert!(!is_hopeless(&[true, true], 7, 5, 1));
    assert!(is_hopeless(&[true, true, true], 7, 5, 1));
}
