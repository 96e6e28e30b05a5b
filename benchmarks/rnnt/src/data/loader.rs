//! Gives each rank its part of every batch, and loads it ahead of the trainer.

use std::sync::Arc;

use trainmark_harness::{Failure, Prefetch};
use trainmark_nn::{Ranks, Seed};

use super::front_end::{Drawn, FrontEnd};
use super::pieces::Pieces;
use super::sampler::BucketSampler;
use super::{Corpus, MicroBatch, generated};
use crate::config::RnntConfig;

/// The number of loaded batches that may wait for the trainer.
pub const BATCHES_AHEAD: usize = 2;

/// This rank's supply of batches, for training and for evaluation.
pub struct Loader {
    training: Prefetch<Vec<MicroBatch>>,
    /// `None` if inputs are generated.
    evaluation: Option<Evaluation>,
}

/// What is needed to load this rank's part of the evaluation set.
struct Evaluation {
    front_end: Arc<FrontEnd>,
    /// The indices of the utterances in each of this rank's batches.
    batches: Vec<Vec<usize>>,
    seed: Seed,
}

/// A training micro-batch that is still to be loaded.
struct Pending {
    utterances: Vec<Drawn>,
    epoch_seed: Seed,
}

impl Loader {
    /// Starts loading training batches from a corpus, epoch after epoch.
    pub fn from_corpus(
        config: RnntConfig,
        corpus: Corpus,
        seed: Seed,
        ranks: &Ranks,
    ) -> Result<Self, Failure> {
        let sampler = BucketSampler {
            utterances: corpus.sets.train.len(),
            buckets: config.buckets as usize,
            micro_batch_size: config.utterances_per_pass(),
            batch_size: config.batch_size as usize,
        };
        let eval_indices: Vec<usize> = (0..corpus.sets.eval.len()).collect();
        let eval_batches = eval_indices.chunks(config.eval_batch_size as usize);
        let front_end = Arc::new(FrontEnd::new(&config, corpus));
        let evaluation = Evaluation {
            front_end: Arc::clone(&front_end),
            batches: round_robin_share(eval_batches.map(<[usize]>::to_vec), ranks),
            seed: seed.named("evaluation"),
        };

        let ranks = ranks.clone();
        let planner = Arc::clone(&front_end);
        let batches =
            (0..).flat_map(move |epoch| epoch_batches(&planner, sampler, seed.at(epoch), &ranks));
        let load = move |pending: Pending| {
            front_end.training_batch(&pending.utterances, pending.epoch_seed)
        };
        let training = Prefetch::batches(BATCHES_AHEAD, batches, load)?;
        Ok(Self { training, evaluation: Some(evaluation) })
    }

    /// Starts generating training batches of random utterances.
    pub fn generated(config: RnntConfig, seed: Seed, ranks: &Ranks) -> Result<Self, Failure> {
        let own_positions = round_robin_share(0..config.batch_size as usize, ranks);
        let generate = move |step: u64| {
            let mut batch = Vec::new();
            for positions in own_positions.chunks(config.utterances_per_pass()) {
                let seed = seed.at(step).at(positions[0] as u64);
                batch.push(generated::micro_batch(&config, positions, seed));
            }
            Ok(batch)
        };
        let training = Prefetch::new(BATCHES_AHEAD, (0..).map(generate))?;
        Ok(Self { training, evaluation: None })
    }

    /// This rank's micro-batches for the next update.
    pub(crate) fn next_training_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        self.training.take()
    }

    /// Starts loading this rank's batches of the evaluation set.
    pub(crate) fn evaluation_batches(
        &self,
    ) -> Result<impl Iterator<Item = Result<MicroBatch, Failure>> + use<>, Failure> {
        let evaluation = self.evaluation()?;
        let front_end = Arc::clone(&evaluation.front_end);
        let seed = evaluation.seed;
        let load = move |indices: Vec<usize>| front_end.evaluation_batch(&indices, seed);
        // `Prefetch::batches` has the thread pool that the front end needs. It loads lists of
        // items, so each batch is passed as a list of one.
        let lists = evaluation.batches.clone().into_iter().map(|indices| vec![indices]);
        let mut prefetch = Prefetch::batches(BATCHES_AHEAD, lists, load)?;
        Ok((0..evaluation.batches.len()).map(move |_| Ok(prefetch.take()?.remove(0))))
    }

    /// The word pieces, which turn labels back into text for evaluation.
    pub(crate) fn pieces(&self) -> Result<&Pieces, Failure> {
        Ok(&self.evaluation()?.front_end.corpus.pieces)
    }

    fn evaluation(&self) -> Result<&Evaluation, Failure> {
        Ok(self.evaluation.as_ref().ok_or("generated inputs have no evaluation set")?)
    }
}

/// This rank's micro-batches for each update of one epoch.
fn epoch_batches(
    front_end: &FrontEnd,
    sampler: BucketSampler,
    epoch_seed: Seed,
    ranks: &Ranks,
) -> Vec<Vec<Pending>> {
    let groups = sampler.epoch(epoch_seed.named("order"));
    let order: Vec<Drawn> =
        groups.iter().flat_map(|group| front_end.draw_group(group, epoch_seed)).collect();
    let mut batches = Vec::new();
    for global_batch in order.chunks(sampler.batch_size) {
        let own_utterances = round_robin_share(global_batch.iter().copied(), ranks);
        let micro_batches = own_utterances
            .chunks(sampler.micro_batch_size)
            .map(|chunk| Pending { utterances: chunk.to_vec(), epoch_seed })
            .collect();
        batches.push(micro_batches);
    }
    batches
}

/// This rank's items when they go to the ranks in turn, which gives all a like mix of lengths.
fn round_robin_share<T>(items: impl Iterator<Item = T>, ranks: &Ranks) -> Vec<T> {
    items.skip(ranks.index()).step_by(ranks.count()).collect()
}
