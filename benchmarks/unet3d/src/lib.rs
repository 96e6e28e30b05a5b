//! 3D U-Net, the image segmentation benchmark of MLPerf Training v1.0: kidneys and their tumours in
//! KiTS19, to a mean Dice score of 0.908.

#![deny(missing_docs)]

mod config;
mod data;
mod dice;
mod fitting;
#[cfg(test)]
mod golden;
mod memory;
mod model;
mod nvidia;
mod plan;
mod volume;
mod window;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, Fitting, Forecast, NvidiaVariables, Plan,
    Preparation, Refusal, Running, Update,
};
use trainmark_nn::ops::dice_and_cross_entropy;
use trainmark_nn::{Layout, Loss, Nesterov, Optimiser, Params};

use crate::config::UnetConfig;
use crate::data::{Dataset, EvaluationCase, Loader, MicroBatch, Scan};
use crate::model::Model;
use crate::plan::{Blueprint, Source};
use crate::volume::Volume;

/// The 3D U-Net benchmark: the network with its weights and its Nesterov SGD optimiser.
pub struct Unet3d {
    config: UnetConfig,
    steps_per_epoch: u64,
    model: Model,
    params: Params,
    optimiser: Nesterov,
}

impl Unet3d {
    /// Adds up the gradients of the micro-batches, each weighted by its share of the global batch.
    fn backward(&mut self, batch: Vec<MicroBatch>) -> trainmark_nn::Result<Loss> {
        self.params.backward_each(batch, |params, MicroBatch { images, labels, patches }| {
            let logits = self.model.logits(params, params.staged_input(images)?)?;
            let mean_loss = dice_and_cross_entropy(params, &logits, labels)?;
            mean_loss.times(patches as f64 / f64::from(self.config.batch_size))
        })
    }

    /// The Dice score of one whole case, as a mean over the foreground classes.
    fn score_case(&self, case: EvaluationCase, clock: &Running) -> Result<f64, Failure> {
        let run_model = |window| {
            clock.check()?;
            Ok(self.model.inference_logits(&self.params, window)?)
        };
        let classes = self.config.classes as usize;
        let windows = case.tiling.predict(&self.params, case.image, classes, run_model)?;
        Ok(dice::mean_score(&windows.overlaps(&case.labels)?))
    }

    /// So many empty patches.
    fn blank_patches(&self, count: usize, context: &Context) -> Result<MicroBatch, Failure> {
        let sides = self.config.patch_sides();
        let blank = |_| Scan {
            image: Volume::from_fn(sides, |_| 0.0),
            labels: Volume::from_fn(sides, |_| 0),
        };
        MicroBatch::new((0..count).map(blank).collect(), &context.backend)
    }
}

impl Benchmark for Unet3d {
    const NAME: &str = "unet3d";
    const RESULT_FIELDS: &str = "image_segmentation,{seed},{seconds},{user},{start}";
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!(
        "mini",
        "probe",
        "reference",
        "reference-2",
        "reference-32",
        "reference-56",
        "reference-80"
    );
    const TUNABLE: &[&str] = config::TUNABLE;
    const MINI_DATA: Embedded = data::MINI;
    const FITTING: Option<&dyn Fitting<UnetConfig>> = Some(&fitting::UnetFitting);

    type Config = UnetConfig;
    type Blueprint = Blueprint;
    type Source = Source;
    type Data = Loader;
    type Batch = Vec<MicroBatch>;

    fn plan(
        config: &UnetConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        plan::plan(config, data, context)
    }

    fn build(blueprint: Blueprint, context: &Context) -> Result<Self, Failure> {
        let Blueprint { config, steps_per_epoch } = blueprint;
        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, &config);
        let params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        let optimiser = Nesterov::new(&params, config.momentum, config.weight_decay)?;
        Ok(Self { config, steps_per_epoch, model, params, optimiser })
    }

    /// cuDNN times its algorithms for each size of micro-batch, and for a single window.
    fn warm_up(&mut self, config: &UnetConfig, context: &Context) -> Result<(), Failure> {
        let own_patches = context.ranks.share(config.batch_size as usize).len();
        let micro_batch_size = config.micro_batch_size as usize;
        let mut sizes = vec![own_patches.min(micro_batch_size), own_patches % micro_batch_size];
        sizes.dedup();
        let mut batch = Vec::new();
        for size in sizes.into_iter().filter(|&size| size > 0) {
            batch.push(self.blank_patches(size, context)?);
        }
        self.backward(batch)?;
        let window = self.params.staged_input(self.blank_patches(1, context)?.images)?;
        self.model.inference_logits(&self.params, window)?;
        Ok(self.params.discard_gradients()?)
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        let Source { config, folder } = source;
        let dataset = match folder {
            Some(folder) => Dataset::open(&folder, config.classes)?,
            None => Dataset::default(),
        };
        Loader::new(config, dataset, context)
    }

    fn next_batch(data: &mut Loader) -> Result<Vec<MicroBatch>, Failure> {
        data.next_training_batch()
    }

    /// Norms and Dice are taken for each patch, so splitting the batch changes only its memory.
    fn train(&mut self, batch: Vec<MicroBatch>, step: u64) -> Result<Update, Failure> {
        let samples = batch.iter().map(|micro_batch| micro_batch.patches as u64).sum();
        let loss = self.backward(batch)?;
        let epoch = 1 + step / self.steps_per_epoch;
        self.optimiser.update(&mut self.params, 1.0, self.config.learning_rate_at(epoch))?;
        Ok(Update { loss, samples })
    }

    /// The mean Dice score, in which every case has the same weight.
    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let mut scores = Vec::new();
        for case in data.evaluation_cases()? {
            scores.push(self.score_case(case?, clock)?);
        }
        let own_totals = [scores.iter().sum(), scores.len() as f64];
        let [sum, cases] = self.params.ranks().all_reduce(own_totals)?;
        Ok(sum / cases)
    }

    fn params(&self) -> &Params {
        &self.params
    }

    fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
        nvidia::read_variables(variables)
    }

    fn forecast_preparation(request: &Preparation) -> Result<Option<Forecast>, Refusal> {
        Ok(Some(data::forecast(request)?))
    }

    fn prepare_data(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
        data::prepare(request, progress)
    }

    fn verify_data(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
        data::verify(folder, progress)
    }
}
