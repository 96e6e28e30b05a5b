//! Cuts and augments patches ahead of the trainer.

use std::sync::OnceLock;

use trainmark_harness::{Failure, Prefetch};
use trainmark_nn::{Ranks, Seed};

use super::dataset::{Case, Dataset};
use super::{Scan, patch};
use crate::config::UnetConfig;
use crate::volume::{Region, Volume};

const BATCHES_AHEAD: usize = 2;

pub struct Loader {
    eval: Vec<Case>,
    training: Prefetch<Vec<Scan>>,
}

struct Sampler {
    config: UnetConfig,
    /// A case's boxes are found, on the clock, when it first needs them.
    cases: Vec<(Case, OnceLock<Vec<Vec<Region>>>)>,
}

impl Loader {
    pub fn new(
        config: UnetConfig,
        Dataset { train, eval }: Dataset,
        seed: Seed,
        ranks: &Ranks,
    ) -> Result<Self, Failure> {
        let (batch_size, own) =
            (u64::from(config.batch_size), ranks.share(config.batch_size as usize));
        let sampler = Sampler {
            config,
            cases: train.into_iter().map(|case| (case, OnceLock::new())).collect(),
        };
        let patch = move |index| sampler.patch(seed.at(index));
        Ok(Self {
            eval: eval[ranks.share(eval.len())].to_vec(),
            training: Prefetch::batches(
                BATCHES_AHEAD,
                (0..).map(move |step| {
                    own.clone().map(|place| step * batch_size + place as u64).collect()
                }),
                patch,
            )?,
        })
    }

    pub fn next_training_batch(&mut self) -> Result<Vec<Scan>, Failure> {
        self.training.take()
    }

    pub fn evaluation_cases(
        &self,
    ) -> Result<impl Iterator<Item = Result<Scan, Failure>> + use<>, Failure> {
        let mut scans =
            Prefetch::new(0, self.eval.clone().into_iter().map(|case| Ok(case.read_whole()?)))?;
        Ok((0..self.eval.len()).map(move |_| scans.take()))
    }
}

impl Sampler {
    /// Cases are drawn with replacement, as the reference did in v1.0.
    fn patch(&self, seed: Seed) -> Result<Scan, Failure> {
        let (mut draws, size) = (seed.draws(), self.config.patch());
        let Some((case, boxes)) = self.cases.get(draws.below(self.cases.len())) else {
            let image = Volume::from_fn(size, |_| draws.between(-2.0, 2.0) as f32);
            return Ok(Scan {
                image,
                labels: Volume::from_fn(size, |_| draws.below(self.config.classes as usize) as u8),
            });
        };
        let boxes = match (draws.chance(self.config.oversampling), boxes.get()) {
            (false, _) => &[][..],
            (true, Some(found)) => found,
            (true, None) => case
                .all_labels()
                .map(|labels| boxes.get_or_init(|| patch::foreground_boxes(labels)))?,
        };
        let Scan { image, labels } =
            case.read(patch::choose_region(case.sides(), size, boxes, &mut draws))?;
        Ok(patch::augment(
            Scan { image: image.padded_to(size), labels: labels.padded_to(size) },
            &mut draws,
        ))
    }
}

/// The memory of the batches that wait, and of the largest case while it is evaluated.
pub fn waiting_bytes(config: &UnetConfig, patches: usize, dataset: &Dataset) -> f64 {
    let voxels = |sides: [usize; 3]| sides.iter().product::<usize>() as f64;
    let largest = dataset.eval.iter().map(|case| voxels(case.sides())).fold(0.0, f64::max);
    5.0 * voxels(config.patch()) * patches as f64 * (BATCHES_AHEAD + 2) as f64
        + largest * f64::from(26 + 8 * config.classes)
}
