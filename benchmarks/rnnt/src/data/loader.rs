//! Runs the front end ahead of the trainer.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rayon::prelude::*;
use trainmark_harness::{Failure, Prefetch, Refusal};
use trainmark_nn::{Ranks, Seed};

use super::corpus::Corpus;
use super::listing::{Content, Utterance};
use super::pieces::Pieces;
use super::sampler;
use crate::audio::{Features, LogMel, SAMPLE_RATE, Sound, dither, resample, without_silence};
use crate::config::RnntConfig;

/// In a generated utterance.
pub const FRAMES_PER_LABEL: u32 = 5;
const BATCHES_AHEAD: usize = 2;

/// The utterances of one forward pass.
pub struct MicroBatch {
    pub(crate) features: Vec<Vec<f32>>,
    pub(crate) labels: Vec<Vec<u32>>,
}

/// An utterance as its file holds it.
pub(super) enum Recorded {
    Sound { samples: Vec<f32>, rate: u32 },
    Features(Features),
}

impl Recorded {
    pub fn read(Utterance { path, content, .. }: &Utterance) -> Result<Self, Refusal> {
        let read = || match content {
            Content::Sound(_) => Sound::open(path).and_then(|sound| {
                Ok(Self::Sound { rate: sound.format.rate, samples: sound.decode()? })
            }),
            Content::Features(stored) => {
                let mut bytes = vec![0; (stored.bytes().end - stored.bytes().start) as usize];
                File::open(path)?.read_exact_at(&mut bytes, stored.bytes().start)?;
                let values = Vec::from_iter(
                    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)),
                );
                if values.iter().all(|value| value.is_finite()) {
                    Ok(Self::Features(Features { values, bins: stored.bins.into() }))
                } else {
                    Err("it holds a value that is not finite".into())
                }
            }
        };
        read().map_err(Refusal::damaged(path))
    }
}

struct FrontEnd {
    config: RnntConfig,
    corpus: Corpus,
    log_mel: LogMel,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Set {
    Training,
    Evaluation,
}

impl FrontEnd {
    fn features(
        &self,
        utterance: &Utterance,
        perturbation: f64,
        seed: Seed,
    ) -> Result<Features, Failure> {
        let mut features = match Recorded::read(utterance)? {
            Recorded::Features(features) => features,
            Recorded::Sound { samples, rate } => {
                let stretch = 1.0 + seed.draws().between(-perturbation, perturbation);
                let mut samples =
                    resample(samples, stretch * f64::from(SAMPLE_RATE) / f64::from(rate))?;
                let loud = without_silence(&samples);
                dither(&mut samples[loud.clone()], seed.named("dither"));
                self.log_mel.of(&samples[loud])?
            }
        };
        features.normalise();
        Ok(features)
    }

    fn micro_batch(&self, set: Set, indices: &[usize], seed: Seed) -> Result<MicroBatch, Failure> {
        let (config, corpus) = (&self.config, &self.corpus);
        let (utterances, perturbation, masks) = match set {
            Set::Training => (
                &corpus.train,
                config.speed_perturbation,
                [config.frequency_masks, config.time_masks],
            ),
            Set::Evaluation => (&corpus.eval, 0.0, [0, 0]),
        };
        let load = |&index: &usize| {
            Ok((
                self.features(&utterances[index], perturbation, seed.at(index as u64))?,
                corpus.pieces.encode(&utterances[index].text)?,
            ))
        };
        let (features, labels): (Vec<_>, _) =
            indices.par_iter().map(load).collect::<Result<_, Failure>>()?;
        let longest = features.iter().map(Features::frames).max().unwrap_or(0);
        let finish = |(mut features, &index): (Features, &usize)| {
            features.mask(masks, longest, &mut seed.named("masks").at(index as u64).draws());
            features.stacked(config.stacked_frames as usize)
        };
        Ok(MicroBatch { features: features.into_iter().zip(indices).map(finish).collect(), labels })
    }
}

pub struct Loader {
    front_end: Option<Arc<FrontEnd>>,
    training: Prefetch<Vec<MicroBatch>>,
    seed: Seed,
    ranks: Ranks,
}

/// Items are dealt out in turn, which gives every rank a like mix of lengths.
fn dealt<T>(items: impl Iterator<Item = T>, ranks: &Ranks) -> Vec<T> {
    items.skip(ranks.index()).step_by(ranks.count()).collect()
}

impl Loader {
    pub fn new(
        config: RnntConfig,
        corpus: Option<Corpus>,
        seed: Seed,
        ranks: &Ranks,
    ) -> Result<Self, Failure> {
        let (sizes, buckets) =
            ([config.micro_batch(), config.batch_size as usize], config.buckets as usize);
        let Some(corpus) = corpus else {
            let own = dealt(0..sizes[1] as u64, ranks);
            let batch = move |step| {
                Ok(own
                    .chunks(sizes[0])
                    .map(|part| generate(&config, part, seed.at(step).at(part[0])))
                    .collect())
            };
            return Ok(Self {
                front_end: None,
                training: Prefetch::new(BATCHES_AHEAD, (0..).map(batch))?,
                seed,
                ranks: ranks.clone(),
            });
        };
        let (count, log_mel) = (corpus.train.len(), LogMel::new(config.feature_bins as usize));
        let front_end = Arc::new(FrontEnd { config, corpus, log_mel });
        let own_ranks = ranks.clone();
        let batches = (0..).map(move |epoch| seed.at(epoch)).flat_map(move |seed| {
            let order = sampler::epoch(count, buckets, sizes, seed.named("order")).concat();
            let own_parts = |batch: &[usize]| {
                Vec::from_iter(
                    dealt(batch.iter().copied(), &own_ranks)
                        .chunks(sizes[0])
                        .map(|part| (part.to_vec(), seed)),
                )
            };
            Vec::from_iter(order.chunks(sizes[1]).map(own_parts))
        });
        let shared = Arc::clone(&front_end);
        let training = Prefetch::batches(BATCHES_AHEAD, batches, move |(group, seed)| {
            shared.micro_batch(Set::Training, &group, seed)
        })?;
        Ok(Self { front_end: Some(front_end), training, seed, ranks: ranks.clone() })
    }

    pub fn next_training_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        self.training.take()
    }

    pub fn evaluation_batches(
        &self,
    ) -> Result<(impl Iterator<Item = Result<MicroBatch, Failure>> + use<>, &Pieces), Failure> {
        let front_end = self.front_end.as_ref().ok_or("generated inputs have no evaluation set")?;
        let (count, size, seed) = (
            front_end.corpus.eval.len(),
            front_end.config.eval_batch_size as usize,
            self.seed.named("evaluation"),
        );
        let (shared, starts) =
            (Arc::clone(front_end), dealt((0..count).step_by(size), &self.ranks).into_iter());
        let load = move |start: usize| {
            shared.micro_batch(
                Set::Evaluation,
                &Vec::from_iter(start..count.min(start + size)),
                seed,
            )
        };
        let mut batches =
            Prefetch::batches(BATCHES_AHEAD, starts.clone().map(|start| vec![start]), load)?;
        Ok((starts.map(move |_| Ok(batches.take()?.remove(0))), &front_end.corpus.pieces))
    }
}

fn generate(config: &RnntConfig, places_in_batch: &[u64], seed: Seed) -> MicroBatch {
    let (mut draws, lengths) = (seed.draws(), &config.generated_lengths);
    let utterance = |&place: &u64| {
        let frames = lengths[place as usize % lengths.len()];
        let features = (0..frames as usize * config.input_width())
            .map(|_| draws.between(-1.7, 1.7) as f32)
            .collect();
        let labels =
            (0..frames / FRAMES_PER_LABEL).map(|_| draws.below(config.classes as usize - 1) as u32);
        (features, labels.collect())
    };
    let (features, labels) = places_in_batch.iter().map(utterance).unzip();
    MicroBatch { features, labels }
}
