//! Gives each rank its part of every batch, and loads it ahead of the trainer.

use std::sync::Arc;

use rayon::prelude::*;
use trainmark_harness::{Context, Failure, Prefetch};
use trainmark_nn::{Backend, Ranks, Seed};

use super::front_end::{Drawn, FrontEnd};
use super::pieces::Pieces;
use super::sampler::BucketSampler;
use super::{Corpus, StagedBatch, generated};
use crate::config::RnntConfig;

/// The number of loaded batches that may wait for the trainer.
pub const BATCHES_AHEAD: usize = 2;

/// This rank's supply of batches, for training and for evaluation.
pub struct Loader {
    training: Prefetch<Vec<StagedBatch>>,
    /// `None` if inputs are generated.
    evaluation: Option<Evaluation>,
}

/// What is needed to load this rank's part of the evaluation set.
struct Evaluation {
    front_end: Arc<FrontEnd>,
    /// The indices of the utterances in each of this rank's batches.
    batches: Vec<Vec<usize>>,
    seed: Seed,
    backend: Backend,
    input_width: usize,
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
        context: &Context,
    ) -> Result<Self, Failure> {
        let Context { backend, ranks, .. } = context.clone();
        let input_width = config.input_width();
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
            batches: round_robin_share(eval_batches.map(<[usize]>::to_vec), &ranks),
            seed: seed.named("evaluation"),
            backend: backend.clone(),
            input_width,
        };

        let planner = Arc::clone(&front_end);
        let batches =
            (0..).flat_map(move |epoch| epoch_batches(&planner, sampler, seed.at(epoch), &ranks));
        let load_one = move |pending: &Pending| -> Result<StagedBatch, Failure> {
            let batch = front_end.training_batch(&pending.utterances, pending.epoch_seed)?;
            Ok(batch.staged(&backend, input_width)?)
        };
        let load = move |batch: Vec<Pending>| batch.par_iter().map(&load_one).collect();
        let training = Prefetch::in_parallel(BATCHES_AHEAD, batches, load)?;
        Ok(Self { training, evaluation: Some(evaluation) })
    }

    /// Starts generating training batches of random utterances.
    pub fn generated(config: RnntConfig, seed: Seed, context: &Context) -> Result<Self, Failure> {
        let own_positions = round_robin_share(0..config.batch_size as usize, &context.ranks);
        let backend = context.backend.clone();
        let generate = move |step: u64| {
            let mut batch = Vec::new();
            for positions in own_positions.chunks(config.utterances_per_pass()) {
                let seed = seed.at(step).at(positions[0] as u64);
                let micro_batch = generated::micro_batch(&config, positions, seed);
                batch.push(micro_batch.staged(&backend, config.input_width())?);
            }
            Ok(batch)
        };
        let training = Prefetch::new(BATCHES_AHEAD, (0..).map(generate))?;
        Ok(Self { training, evaluation: None })
    }

    /// This rank's micro-batches for the next update.
    pub(crate) fn next_training_batch(&mut self) -> Result<Vec<StagedBatch>, Failure> {
        self.training.take()
    }

    /// Starts loading this rank's batches of the evaluation set.
    pub(crate) fn evaluation_batches(
        &self,
    ) -> Result<impl Iterator<Item = Result<StagedBatch, Failure>> + use<>, Failure> {
        let evaluation = self.evaluation()?;
        let front_end = Arc::clone(&evaluation.front_end);
        let Evaluation { seed, input_width, .. } = *evaluation;
        let backend = evaluation.backend.clone();
        let load = move |indices: Vec<usize>| {
            Ok(front_end.evaluation_batch(&indices, seed)?.staged(&backend, input_width)?)
        };
        let batches = evaluation.batches.clone().into_iter();
        let mut prefetch = Prefetch::in_parallel(BATCHES_AHEAD, batches, load)?;
        Ok((0..evaluation.batches.len()).map(move |_| prefetch.take()))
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
