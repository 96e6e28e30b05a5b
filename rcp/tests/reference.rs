use trainmark_rcp::*;

const FIVE_RUNS: Sampling = Sampling { runs: 5, trim: 1, allowance: 0.0 };

fn reference(means: &[(u64, f64)], pruning: Pruning) -> Reference {
    let point = |&(batch_size, mean): &(u64, f64)| Point {
        batch_size,
        values: vec![mean - 1.0, mean, mean, mean + 1.0],
    };
    Reference::new(&means.iter().map(point).collect::<Vec<_>>(), FIVE_RUNS, pruning)
}

#[test]
fn slow_points_are_pruned_and_the_rest_interpolated() {
    let means = [(8, 30.0), (16, 20.0), (32, 50.0), (48, 40.0)];
    let pruned = reference(&means, Pruning::Pruned);
    let flags: Vec<_> = pruned.points().iter().map(|point| point.pruned).collect();
    assert_eq!(flags, [true, false, true, false]);
    let between = pruned.at(32.0).unwrap();
    assert_eq!((between.basis, between.mean), (Basis::Interpolated { low: 16, high: 48 }, 30.0));
    assert_eq!(pruned.at(8.0).unwrap().basis, Basis::Smallest(16));
    assert_eq!(pruned.at(49.0), None);
    assert_eq!(reference(&means, Pruning::Full).at(32.0).unwrap().mean, 50.0);
}

#[test]
fn a_fast_submission_is_normalised_or_refused() {
    let comparison = reference(&[(16, 20.0)], Pruning::Pruned).at(16.0).unwrap();
    assert!(comparison.accepts(19.0) && !comparison.accepts(18.0));
    assert_eq!((comparison.norm_factor(16.0), comparison.norm_factor(25.0)), (1.25, 1.0));
}

#[test]
fn the_published_points_are_embedded() {
    let sizes: Vec<_> = official("1.0.0", "dlrm").iter().map(|point| point.batch_size).collect();
    assert_eq!(sizes, [32768, 55296, 71680]);
}

#[test]
fn a_custom_file_is_validated() {
    let file = |values| format!(r#"{{"a": {{"BS": 8, "Epochs to converge": {values}}}}}"#);
    assert_eq!(parse_custom(&file("[1, 2, 3, 4]"), 1).unwrap()[0].values, [1.0, 2.0, 3.0, 4.0]);
    assert!(matches!(parse_custom(&file("[1]"), 1), Err(FileError::Unusable { .. })));
    assert!(matches!(parse_custom("{}", 1), Err(FileError::Empty)));
}
