//! The order of an epoch, in which the utterances of a micro-batch have similar lengths.

use trainmark_nn::Seed;

/// Draws the order of each epoch, for a training set that is sorted by length.
#[derive(Clone, Copy)]
pub struct BucketSampler {
    /// The size of the training set.
    pub utterances: usize,
    /// The number of equal parts into which the set is cut. Each is shuffled by itself.
    pub buckets: usize,
    /// The utterances in a micro-batch. It divides `batch_size`.
    pub micro_batch_size: usize,
    /// The utterances in an update.
    pub batch_size: usize,
}

impl BucketSampler {
    /// The indices of the utterances in each micro-batch of an epoch. The micro-batches come in
    /// random order, and there are as many as make whole updates.
    pub fn epoch(&self, seed: Seed) -> Vec<Vec<usize>> {
        let mut order = self.shuffled_within_buckets(seed);
        let is_dropped = self.choose_dropped(seed.named("dropped"));
        order.retain(|&index| !is_dropped[index]);

        let mut micro_batches: Vec<Vec<usize>> =
            order.chunks(self.micro_batch_size).map(<[usize]>::to_vec).collect();
        seed.named("groups").shuffle(&mut micro_batches);

        let updates = self.utterances / self.batch_size;
        let micro_batches_per_update = self.batch_size / self.micro_batch_size;
        micro_batches.truncate(updates * micro_batches_per_update);
        micro_batches
    }

    /// Every index, bucket after bucket, in random order within each bucket.
    fn shuffled_within_buckets(&self, seed: Seed) -> Vec<usize> {
        let buckets = self.buckets.min(self.utterances);
        let mut order: Vec<usize> = (0..self.utterances).collect();
        for bucket in 0..buckets {
            let start = bucket * self.utterances / buckets;
            let end = (bucket + 1) * self.utterances / buckets;
            seed.at(bucket as u64).shuffle(&mut order[start..end]);
        }
        order
    }

    /// For each utterance, whether it is left out so that the rest fill whole micro-batches. The
    /// choice is random, since otherwise the longest utterances would always be the ones to go.
    fn choose_dropped(&self, seed: Seed) -> Vec<bool> {
        let mut is_dropped = vec![false; self.utterances];
        is_dropped[..self.utterances % self.micro_batch_size].fill(true);
        seed.shuffle(&mut is_dropped);
        is_dropped
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use trainmark_nn::Seed;

    use super::BucketSampler;

    #[test]
    fn groups_are_distinct_and_span_at_most_two_buckets() {
        let sampler =
            BucketSampler { utterances: 603, buckets: 6, micro_batch_size: 4, batch_size: 16 };
        let groups = sampler.epoch(Seed::new(1));
        let distinct: BTreeSet<usize> = groups.concat().into_iter().collect();
        assert_eq!(distinct.len(), 592);

        // A bucket holds 100 or 101 utterances, and there are five borders between buckets.
        let spreads: Vec<usize> = groups
            .iter()
            .map(|group| group.iter().max().unwrap() - group.iter().min().unwrap())
            .collect();
        assert!(spreads.iter().filter(|&&spread| spread > 100).count() <= 5);
        assert!(spreads.iter().all(|&spread| spread <= 201));

        assert_ne!(groups, sampler.epoch(Seed::new(2)));
    }
}
