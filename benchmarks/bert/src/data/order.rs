//! Which example of which file stands at each position of each global batch.
//!
//! In the reference, every host reads eight shuffled files by turns, and its largest convergence
//! runs read 128 in all. A shard is ten maskings of one text, so a job that read few files would see
//! the same text again and again. Here 128 files are read at a time, whatever the number of ranks.
//!
//! Consecutive positions of a batch come from consecutive open files. A rank has consecutive
//! positions, and so reads only its own part of the files. The order follows from the seed and the
//! files' sizes alone, so each rank works it out without reading anything.

use trainmark_nn::Seed;

/// The number of files that the whole job reads at a time, if it has so many.
pub const OPEN_FILES: usize = 128;

/// One reading of one shard, from its start to its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pass {
    pub epoch: u64,
    /// The shard's place in the list of training shards.
    pub shard: usize,
}

/// One example of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pick {
    pub pass: Pass,
    /// How many examples were taken in this pass before.
    pub index: u64,
}

/// The endless order of training. Each epoch has every example once.
pub struct Order {
    /// The number of examples in each shard. No shard is empty.
    sizes: Vec<u64>,
    batch_size: usize,
    seed: Seed,
    epochs_begun: u64,
    /// The passes of this epoch that have not begun.
    waiting: Vec<Pass>,
    /// The next example of each open file.
    open: Vec<Pick>,
    /// Where in its part of the open files a position reads, for each step of a cycle. In one
    /// cycle, every open file gives the same number of examples.
    offsets: Vec<usize>,
    step: usize,
}

impl Order {
    pub fn new(sizes: Vec<u64>, batch_size: usize, seed: Seed) -> Self {
        let mut offsets: Vec<usize> = (0..sizes.len().min(OPEN_FILES)).collect();
        // If a position has several files, it then moves on to the next one at every step.
        offsets.sort_by_key(|offset| offset % batch_size);
        Self {
            sizes,
            batch_size,
            seed,
            epochs_begun: 0,
            waiting: Vec::new(),
            open: Vec::new(),
            offsets,
            step: 0,
        }
    }

    /// The examples of the next global batch.
    pub fn next_batch(&mut self) -> Vec<Pick> {
        let cycle = self.offsets.len();
        let offset = self.offsets[self.step % cycle];
        self.step += 1;

        let mut batch = Vec::with_capacity(self.batch_size);
        for position in 0..self.batch_size {
            if self.open.is_empty() {
                self.begin_epoch();
            }
            // The reads of a whole cycle of batches are spread evenly over the open shards.
            let read = position * cycle + offset;
            let slot = read * self.open.len() / (self.batch_size * cycle);
            batch.push(self.take_from(slot));
        }
        batch
    }

    /// Whether a later batch can still have an example from this pass.
    pub fn is_open(&self, pass: Pass) -> bool {
        self.open.iter().any(|next| next.pass == pass)
    }

    fn begin_epoch(&mut self) {
        let epoch = self.epochs_begun;
        self.epochs_begun += 1;
        self.waiting = (0..self.sizes.len()).map(|shard| Pass { epoch, shard }).collect();
        self.seed.at(epoch).shuffle(&mut self.waiting);
        let first_passes = self.waiting.drain(..self.offsets.len());
        self.open = first_passes.map(|pass| Pick { pass, index: 0 }).collect();
    }

    /// Takes the next example of an open file. A file that has ended gives its slot to the next.
    fn take_from(&mut self, slot: usize) -> Pick {
        let pick = self.open[slot];
        if pick.index + 1 < self.sizes[pick.pass.shard] {
            self.open[slot].index += 1;
        } else if let Some(pass) = self.waiting.pop() {
            self.open[slot] = Pick { pass, index: 0 };
        } else {
            self.open.remove(slot);
        }
        pick
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet, HashSet};

    use super::*;

    // A hundredth of the official size: 500 shards of 313,000 examples, and a run of 3 million.
    const SHARDS: usize = 500;
    const SHARD_EXAMPLES: u64 = 3130;
    const RUN_EXAMPLES: usize = 30_000;
    /// How often each text of a shard is in it, with other masks.
    const MASKINGS: u64 = 10;

    fn official_run(batch_size: usize) -> Vec<Vec<Pick>> {
        let mut order = Order::new(vec![SHARD_EXAMPLES; SHARDS], batch_size, Seed::new(1));
        (0..RUN_EXAMPLES.div_ceil(batch_size)).map(|_| order.next_batch()).collect()
    }

    fn shards_of<'a>(picks: impl Iterator<Item = &'a Pick>) -> BTreeSet<usize> {
        picks.map(|pick| pick.pass.shard).collect()
    }

    #[test]
    fn a_run_reads_128_files_evenly_and_sees_less_than_one_pass_over_their_text() {
        for batch_size in [8, 256, 448, 3072, 12288] {
            let picks = official_run(batch_size).concat();
            assert_eq!(picks.iter().collect::<HashSet<_>>().len(), picks.len(), "no repeats");
            assert_eq!(shards_of(picks[..batch_size.max(128)].iter()).len(), 128);

            let mut examples_by_shard = BTreeMap::<usize, u64>::new();
            for pick in &picks {
                *examples_by_shard.entry(pick.pass.shard).or_default() += 1;
            }
            assert_eq!(examples_by_shard.len(), 128);
            let most = examples_by_shard.into_values().max().unwrap();
            assert!(most < SHARD_EXAMPLES / MASKINGS, "{most} at batch size {batch_size}");
        }
    }

    #[test]
    fn ranks_read_disjoint_files_and_fewer_as_ranks_are_added() {
        for (batch_size, ranks) in [(32, 2), (448, 8), (3072, 64), (12288, 128)] {
            let run = official_run(batch_size);
            let per_rank = batch_size / ranks;
            let mut all_shards = BTreeSet::new();
            for rank in 0..ranks {
                let own = run.iter().flat_map(|batch| &batch[rank * per_rank..][..per_rank]);
                let own_shards = shards_of(own);
                assert_eq!(own_shards.len(), 128 / ranks);
                all_shards.extend(own_shards);
            }
            assert_eq!(all_shards.len(), 128);
        }
    }

    #[test]
    fn another_seed_reads_other_files() {
        let shards = |seed| {
            let mut order = Order::new(vec![SHARD_EXAMPLES; SHARDS], 256, Seed::new(seed));
            shards_of(order.next_batch().iter())
        };
        // Two draws of 128 from 500 share 33 on average.
        assert!((15..55).contains(&shards(1).intersection(&shards(2)).count()));
    }

    #[test]
    fn every_epoch_has_every_example_once_whatever_the_files_sizes() {
        for shards in [1, 3, 130, 300] {
            let sizes: Vec<u64> = (0..shards).map(|shard| 1 + shard * 37 % 50).collect();
            let total = sizes.iter().sum::<u64>() as usize;
            let mut order = Order::new(sizes.clone(), 7, Seed::new(shards));
            let picks: Vec<Pick> = (0..total).flat_map(|_| order.next_batch()).collect();
            for (epoch, picks) in picks.chunks(total).enumerate() {
                assert_eq!(picks.iter().collect::<HashSet<_>>().len(), total);
                assert!(picks.iter().all(|pick| pick.pass.epoch == epoch as u64));
                assert!(picks.iter().all(|pick| pick.index < sizes[pick.pass.shard]));
            }
        }
    }
}
