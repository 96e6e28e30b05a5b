//! The order of an epoch: micro-batches of utterances of about one length.

use trainmark_nn::Seed;

/// Takes `count` utterances that are sorted by length, and gives as many micro-batches as make whole updates.
pub fn epoch(
    count: usize,
    buckets: usize,
    [micro_batch, batch]: [usize; 2],
    seed: Seed,
) -> Vec<Vec<usize>> {
    let (mut order, mut dropped, buckets) = (
        Vec::from_iter(0..count),
        Vec::from_iter((0..count).map(|index| index < count % micro_batch)),
        buckets.min(count),
    );
    for bucket in 0..buckets {
        seed.at(bucket as u64)
            .shuffle(&mut order[bucket * count / buckets..(bucket + 1) * count / buckets]);
    }
    seed.named("dropped").shuffle(&mut dropped);
    order.retain(|&index| !dropped[index]);
    let mut groups = Vec::from_iter(order.chunks(micro_batch).map(<[usize]>::to_vec));
    seed.named("groups").shuffle(&mut groups);
    groups.truncate(count / batch * (batch / micro_batch));
    groups
}

#[test]
fn groups_are_distinct_and_span_at_most_two_buckets() {
    let groups = epoch(603, 6, [4, 16], Seed::new(1));
    assert_eq!(std::collections::BTreeSet::from_iter(groups.concat()).len(), 592);
    let spreads = Vec::from_iter(
        groups.iter().map(|group| group.iter().max().unwrap() - group.iter().min().unwrap()),
    );
    assert!(
        spreads.iter().filter(|&&spread| spread > 100).count() <= 5
            && spreads.iter().all(|&spread| spread <= 201)
    );
    assert_ne!(groups, epoch(603, 6, [4, 16], Seed::new(2)));
}
