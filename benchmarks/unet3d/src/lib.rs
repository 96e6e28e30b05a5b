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
use trainmark_nn::{Activation, Layout, Loss, Nesterov, Optimiser, Params};

use crate::config::UnetConfig;
use crate::data::{Dataset, Loader, Scan};
use crate::model::{INPUT_CHANNELS, Model};
use crate::plan::{Blueprint, Source};

/// The 3D U-Net benchmark: the network with its weights and its Nesterov SGD optimiser.
pub struct Unet3d {
    config: UnetConfig,
    steps_per_epoch: u64,
    model: Model,
    params: Params,
    optimiser: Nesterov,
}

impl Unet3d {
    /// Turns the voxels of one or more patches into `[sample, depth, height, width, channel]`.
    fn input(&self, voxels: Vec<f32>) -> trainmark_nn::Result<Activation> {
        let [depth, height, width] = self.config.patch_sides();
        let samples = voxels.len() / (depth * height * width);
        self.params.input(voxels, (samples, depth, height, width, INPUT_CHANNELS))
    }

    /// Runs a micro-batch forward and backward, and adds its gradients to those in `params`. The
    /// gradients and the returned loss are weighted by its share of the global batch.
    fn forward_backward(&mut self, micro_batch: &[Scan]) -> Result<Loss, Failure> {
        let images: Vec<&[f32]> = micro_batch.iter().map(|scan| &scan.image.values[..]).collect();
        let labels: Vec<&[u8]> = micro_batch.iter().map(|scan| &scan.labels.values[..]).collect();
        let logits = self.model.logits(&self.params, self.input(images.concat())?)?;
        let mean_loss = dice_and_cross_entropy(&self.params, &logits, labels.concat())?;
        let share = micro_batch.len() as f64 / f64::from(self.config.batch_size);
        Ok(self.params.backward(mean_loss.times(share)?)?)
    }

    /// The Dice score of one whole case, as a mean over the foreground classes.
    fn score_case(&self, scan: &Scan, clock: &Running) -> Result<f64, Failure> {
        let run_model = |voxels| {
            clock.check()?;
            let logits = self.model.inference_logits(&self.params, self.input(voxels)?)?;
            Ok(logits.to_vec()?)
        };
        let classes = self.config.classes as usize;
        let prediction =
            window::predict(&scan.image, self.config.patch_sides(), classes, run_model)?;
        let labels = scan.labels.select(&prediction.kept);
        let scores = dice::scores(&prediction.logits, &labels.values);
        Ok(scores.iter().sum::<f64>() / scores.len() as f64)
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
    type Batch = Vec<Scan>;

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

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        let Source { config, folder } = source;
        let dataset = match folder {
            Some(folder) => Dataset::open(&folder, config.classes)?,
            None => Dataset::default(),
        };
        Loader::new(config, dataset, context.seed.named("patches"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Vec<Scan>, Failure> {
        data.next_training_batch()
    }

    /// Norms and Dice are taken for each patch, so splitting the batch changes only its memory.
    fn train(&mut self, batch: Vec<Scan>, step: u64) -> Result<Update, Failure> {
        let mut loss = Loss::default();
        for micro_batch in batch.chunks(self.config.micro_batch_size as usize) {
            loss += self.forward_backward(micro_batch)?;
        }
        let epoch = 1 + step / self.steps_per_epoch;
        self.optimiser.update(&mut self.params, 1.0, self.config.learning_rate_at(epoch))?;
        Ok(Update { loss, samples: batch.len() as u64 })
    }

    /// The mean Dice score, in which every case has the same weight.
    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let mut scores = Vec::new();
        for scan in data.evaluation_cases()? {
            scores.push(self.score_case(&scan?, clock)?);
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
