//! Gives each rank its part of every batch, and loads it ahead of the trainer.

use std::sync::OnceLock;

use trainmark_harness::{Failure, Prefetch, Refusal};
use trainmark_nn::{Draws, Ranks, Seed};

use super::augment::augment;
use super::case::Case;
use super::crop::{ClassBoxes, choose_region, foreground_boxes};
use super::{Dataset, Scan};
use crate::config::UnetConfig;
use crate::volume::Volume;

/// The number of loaded batches that may wait for the trainer.
pub const BATCHES_AHEAD: usize = 2;
/// The number of whole cases that may wait in evaluation, beside the one that the loader holds.
/// A case can be large, so there are none.
const CASES_AHEAD: usize = 0;
/// The bound of generated intensities, which is about the range of normalised real ones.
const GENERATED_BOUND: f64 = 2.0;

/// This rank's supply of training patches and evaluation cases.
pub struct Loader {
    training: Prefetch<Vec<Scan>>,
    own_eval_cases: Vec<Case>,
}

impl Loader {
    /// Starts loading training batches. If the data set has no cases, patches are generated.
    pub fn new(
        config: UnetConfig,
        dataset: Dataset,
        seed: Seed,
        ranks: &Ranks,
    ) -> Result<Self, Failure> {
        let own_eval_cases = dataset.eval[ranks.share(dataset.eval.len())].to_vec();

        // A patch follows from its number in the whole run, so it is the same on any number of
        // ranks.
        let batch_size = u64::from(config.batch_size);
        let own_positions = ranks.share(config.batch_size as usize);
        let patch_numbers = (0..).map(move |step| {
            own_positions.clone().map(|position| step * batch_size + position as u64).collect()
        });
        let cases = dataset.train.into_iter().map(TrainingCase::new).collect();
        let sampler = PatchSampler { config, cases };
        let load = move |patch_number| sampler.patch(seed.at(patch_number));
        let training = Prefetch::batches(BATCHES_AHEAD, patch_numbers, load)?;
        Ok(Self { training, own_eval_cases })
    }

    /// This rank's patches for the next update.
    pub fn next_training_batch(&mut self) -> Result<Vec<Scan>, Failure> {
        self.training.take()
    }

    /// Starts loading this rank's evaluation cases, each whole.
    pub fn evaluation_cases(
        &self,
    ) -> Result<impl Iterator<Item = Result<Scan, Failure>> + use<>, Failure> {
        let scans = self.own_eval_cases.clone().into_iter().map(|case| Ok(case.read_whole()?));
        let mut prefetch = Prefetch::new(CASES_AHEAD, scans)?;
        Ok((0..self.own_eval_cases.len()).map(move |_| prefetch.take()))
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
}

impl PatchSampler {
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
