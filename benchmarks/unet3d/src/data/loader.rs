//! Gives each rank its part of every batch, and loads it ahead of the trainer.

use std::sync::OnceLock;

use rayon::prelude::*;
use trainmark_harness::{Context, Failure, Prefetch, Refusal};
use trainmark_nn::{Backend, Draws, Seed, Staged};

use super::augment::augment;
use super::case::Case;
use super::crop::{ClassBoxes, choose_region, foreground_boxes};
use super::{Dataset, Scan};
use crate::config::UnetConfig;
use crate::model::INPUT_CHANNELS;
use crate::volume::Volume;
use crate::window::Tiling;

/// The number of batches that may be loaded ahead of the trainer, at the least.
const BATCHES_AHEAD: usize = 2;
/// The most patches that are loaded side by side for a GPU. That is far more than one takes.
const MAX_PATCHES_AT_ONCE: usize = 8;
/// The number of whole cases that may wait in evaluation, beside the one that the loader holds.
/// A case can be large, so there are none.
const CASES_AHEAD: usize = 0;
/// The bound of generated intensities, which is about the range of normalised real ones.
const GENERATED_BOUND: f64 = 2.0;

/// The patches of one forward pass.
pub struct MicroBatch {
    /// `[patch, depth, height, width, channel]`
    pub(crate) images: Staged,
    /// `[patch, voxel]`
    pub(crate) labels: Vec<u8>,
    pub(crate) patches: usize,
}

impl MicroBatch {
    /// Sends the images ahead to the device. There must be at least one patch.
    pub(crate) fn new(patches: Vec<Scan>, backend: &Backend) -> Result<Self, Failure> {
        let [depth, height, width] = patches[0].image.sides;
        let shape = (patches.len(), depth, height, width, INPUT_CHANNELS);
        let mut images = Vec::new();
        let mut labels = Vec::new();
        for patch in patches {
            images.push(patch.image.values);
            labels.extend(patch.labels.values);
        }
        Ok(Self { patches: images.len(), images: backend.stage(images, shape)?, labels })
    }
}

/// A whole case, cropped as its windows need.
pub struct EvaluationCase {
    pub(crate) tiling: Tiling,
    /// `[depth, height, width]`
    pub(crate) image: Staged,
    pub(crate) labels: Vec<u8>,
}

/// How many batches are loaded ahead. A patch has one thread, so for a GPU they are enough to
/// keep several threads at work.
pub fn batches_ahead(config: &UnetConfig, context: &Context) -> usize {
    if context.backend.gpu().is_none() {
        return BATCHES_AHEAD;
    }
    let own_patches = context.ranks.share(config.batch_size as usize).len();
    MAX_PATCHES_AT_ONCE.div_ceil(own_patches.max(1)).max(BATCHES_AHEAD)
}

/// This rank's supply of training patches and evaluation cases.
pub struct Loader {
    training: Prefetch<Vec<MicroBatch>>,
    own_eval_cases: Vec<Case>,
    window_sides: [usize; 3],
    backend: Backend,
}

impl Loader {
    /// Starts loading training batches. If the data set has no cases, patches are generated.
    pub fn new(config: UnetConfig, dataset: Dataset, context: &Context) -> Result<Self, Failure> {
        let own_eval_cases = dataset.eval[context.ranks.share(dataset.eval.len())].to_vec();
        let window_sides = config.patch_sides();
        let ahead = batches_ahead(&config, context);

        // A patch follows from its number in the whole run, so it is the same on any number of
        // ranks.
        let batch_size = u64::from(config.batch_size);
        let own_positions = context.ranks.share(config.batch_size as usize);
        let seed = context.seed.named("patches");
        let seeds = (0..).map(move |step| {
            let numbers = own_positions.clone().map(|position| step * batch_size + position as u64);
            numbers.map(|number| seed.at(number)).collect()
        });
        let cases = dataset.train.into_iter().map(TrainingCase::new).collect();
        let sampler = PatchSampler { config, cases, backend: context.backend.clone() };
        let load = move |seeds: Vec<Seed>| sampler.batch(&seeds);
        let training = Prefetch::in_parallel(ahead, seeds, load)?;
        Ok(Self { training, own_eval_cases, window_sides, backend: context.backend.clone() })
    }

    /// This rank's patches for the next update.
    pub fn next_training_batch(&mut self) -> Result<Vec<MicroBatch>, Failure> {
        self.training.take()
    }

    /// Starts loading this rank's evaluation cases.
    pub fn evaluation_cases(
        &self,
    ) -> Result<impl Iterator<Item = Result<EvaluationCase, Failure>> + use<>, Failure> {
        let window_sides = self.window_sides;
        let backend = self.backend.clone();
        let load = move |case: Case| {
            let tiling = Tiling::new(case.sides(), window_sides);
            let Scan { image, labels } = case.read(tiling.kept())?;
            let image = backend.stage(vec![image.values], &image.sides)?;
            Ok(EvaluationCase { tiling, image, labels: labels.values })
        };
        let mut cases =
            Prefetch::new(CASES_AHEAD, self.own_eval_cases.clone().into_iter().map(load))?;
        Ok((0..self.own_eval_cases.len()).map(move |_| cases.take()))
    }
}

/// A training case, with the boxes around its foreground once they have been needed.
struct TrainingCase {
    case: Case,
    boxes: OnceLock<Vec<ClassBoxes>>,
}

impl TrainingCase {
    fn new(case: Case) -> Self {
        Self { case, boxes: OnceLock::new() }
    }

    /// The boxes around the foreground. They are found on first use, so that the time it takes
    /// counts towards the run.
    fn foreground_boxes(&self) -> Result<&[ClassBoxes], Refusal> {
        if let Some(boxes) = self.boxes.get() {
            return Ok(boxes);
        }
        let labels = self.case.read_all_labels()?;
        Ok(self.boxes.get_or_init(|| foreground_boxes(labels)))
    }
}

/// Makes random training patches. One is shared by all of the loader's threads.
struct PatchSampler {
    config: UnetConfig,
    /// The training set. It is empty if inputs are generated.
    cases: Vec<TrainingCase>,
    backend: Backend,
}

impl PatchSampler {
    /// One patch for each seed, in micro-batches.
    fn batch(&self, seeds: &[Seed]) -> Result<Vec<MicroBatch>, Failure> {
        let micro_batch = |seeds: &[Seed]| {
            let patches: Result<_, _> = seeds.par_iter().map(|&seed| self.patch(seed)).collect();
            MicroBatch::new(patches?, &self.backend)
        };
        seeds.par_chunks(self.config.micro_batch_size as usize).map(micro_batch).collect()
    }

    /// One patch. Cases are drawn with replacement, as the reference did in v1.0.
    fn patch(&self, seed: Seed) -> Result<Scan, Failure> {
        let mut draws = seed.draws();
        let case_index = draws.below(self.cases.len());
        match self.cases.get(case_index) {
            Some(case) => Ok(self.cut_patch(case, &mut draws)?),
            None => Ok(self.generate_patch(&mut draws)),
        }
    }

    /// Cuts a patch from a case, pads it if the case is smaller than a patch, and augments it.
    fn cut_patch(&self, source: &TrainingCase, draws: &mut Draws) -> Result<Scan, Refusal> {
        let sides = self.config.patch_sides();
        let is_on_foreground = draws.chance(self.config.oversampling);
        let boxes = if is_on_foreground { source.foreground_boxes()? } else { &[] };
        let region = choose_region(source.case.sides(), sides, boxes, draws);
        let Scan { image, labels } = source.case.read(region)?;
        let padded = Scan { image: image.padded_to(sides), labels: labels.padded_to(sides) };
        Ok(augment(padded, draws))
    }

    /// A patch of random intensities and labels, for timing the model without any data.
    fn generate_patch(&self, draws: &mut Draws) -> Scan {
        let sides = self.config.patch_sides();
        let classes = self.config.classes as usize;
        let image =
            Volume::from_fn(sides, |_| draws.between(-GENERATED_BOUND, GENERATED_BOUND) as f32);
        let labels = Volume::from_fn(sides, |_| draws.below(classes) as u8);
        Scan { image, labels }
    }
}
