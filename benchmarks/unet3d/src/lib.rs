//! 3D U-Net, the image segmentation benchmark of MLPerf Training v1.0: kidneys and their tumours in
//! KiTS19, to a mean Dice score of 0.908.

mod config;
mod data;
#[cfg(test)]
mod golden;
mod model;
mod volume;
mod window;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, NvidiaVariables, Plan, Preparation,
    ProgressUnit, Refusal, Running, Schedule, Update, Workload,
};
use trainmark_nn::ops::dice_and_cross_entropy;
use trainmark_nn::{Activation, Layout, Loss, Nesterov, Params};

use crate::config::UnetConfig;
use crate::data::{Dataset, Loader, Scan};
use crate::model::Model;

pub struct Unet3d {
    config: UnetConfig,
    steps_per_epoch: u64,
    model: Model,
    params: Params,
    optimiser: Nesterov,
}

impl Unet3d {
    fn patches(&self, voxels: Vec<f32>) -> trainmark_nn::Result<Activation> {
        let [depth, height, width] = self.config.patch();
        let samples = voxels.len() / (depth * height * width);
        self.params.input(voxels, (samples, depth, height, width, 1))
    }

    /// The mean over the classes of one case.
    fn score(&self, Scan { image, labels }: Scan, clock: &Running) -> Result<f64, Failure> {
        let prediction =
            window::predict(&image, self.config.patch(), self.config.classes as usize, |voxels| {
                clock.check()?;
                // Detaching frees what each block saved for a backward pass.
                let logits =
                    self.model.logits(&self.params, self.patches(voxels)?, |_, x| x.detach())?;
                Ok(logits.to_vec()?)
            })?;
        let scores =
            window::dice_scores(&prediction.logits, &labels.select(&prediction.kept).values);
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

    type Config = UnetConfig;
    /// With the steps of an epoch.
    type Blueprint = (UnetConfig, u64);
    type Source = (UnetConfig, Dataset);
    type Data = Loader;
    type Batch = Vec<Scan>;

    fn plan(
        config: &UnetConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let backend = &context.backend;
        let dataset = data
            .map(|folder| Dataset::open(folder, config.classes))
            .transpose()?
            .unwrap_or_default();
        let mut layout = Layout::among(&context.ranks);
        Model::new(&mut layout, config);
        let (batch_size, [train_samples, eval_samples]) =
            (u64::from(config.batch_size), dataset.counts());
        let steps_per_epoch = train_samples.div_ceil(batch_size);
        let epoch_samples = steps_per_epoch * batch_size;
        let whole_epochs = |samples: u32| u64::from(samples).next_multiple_of(epoch_samples);
        let schedule = Schedule {
            unit: ProgressUnit::Epochs,
            batch_size,
            steps_per_epoch,
            total_steps: whole_epochs(config.max_samples) / batch_size,
            first_evaluation: whole_epochs(config.first_eval_samples),
            evaluation_interval: whole_epochs(config.eval_every_samples),
        };
        let mut workload = Workload::new(schedule, train_samples, eval_samples);
        workload.accumulation_steps =
            context.accumulation_steps(config.batch_size, config.micro_batch_size);
        workload.hyperparameters = config.hyperparameters(epoch_samples);
        workload.files = dataset.files();
        workload.irregularities = dataset.irregularities();
        workload.has_convolutions = true;
        workload.parameters = layout.parameter_count();
        let patches = context.ranks.share(batch_size as usize).len();
        workload.memory_bytes = layout.bytes(backend, 1)
            + patches.min(config.micro_batch_size as usize) as f64
                * model::bytes_per_patch(config, backend)
            + data::waiting_bytes(config, patches, &dataset);
        Ok(Plan {
            blueprint: (config.clone(), steps_per_epoch),
            source: (config.clone(), dataset),
            workload,
        })
    }

    fn build(
        (config, steps_per_epoch): Self::Blueprint,
        context: &Context,
    ) -> Result<Self, Failure> {
        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, &config);
        let params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        let optimiser = Nesterov::new(&params, config.momentum, config.weight_decay)?;
        Ok(Self { config, steps_per_epoch, model, params, optimiser })
    }

    fn open(
        (config, dataset): Self::Source,
        context: &Context,
        _: &Running,
    ) -> Result<Loader, Failure> {
        Loader::new(config, dataset, context.seed.named("patches"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Vec<Scan>, Failure> {
        data.next_training_batch()
    }

    /// Norms and Dice are taken per sample, so splitting the batch changes nothing.
    fn train(&mut self, batch: Vec<Scan>, step: u64) -> Result<Update, Failure> {
        let mut loss = Loss::default();
        for part in batch.chunks(self.config.micro_batch_size as usize) {
            let (images, labels): (Vec<_>, Vec<_>) =
                part.iter().map(|scan| (&scan.image.values[..], &scan.labels.values[..])).unzip();
            let logits =
                self.model.logits(&self.params, self.patches(images.concat())?, |_, x| x)?;
            let mean = dice_and_cross_entropy(&self.params, &logits, labels.concat())?;
            loss += self
                .params
                .backward(mean.times(part.len() as f64 / f64::from(self.config.batch_size))?)?;
        }
        self.optimiser.step(&mut self.params, self.config.rate(1 + step / self.steps_per_epoch))?;
        Ok(Update { loss, samples: batch.len() as u64 })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let scores = data
            .evaluation_cases()?
            .map(|scan| self.score(scan?, clock))
            .collect::<Result<Vec<_>, _>>()?;
        let [sum, cases] =
            self.params.ranks().all_reduce([scores.iter().sum(), scores.len() as f64])?;
        Ok(sum / cases)
    }

    fn params(&self) -> &Params {
        &self.params
    }

    fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
        config::read_nvidia_variables(variables)
    }

    fn prepare_data(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
        request.allow_only(&["--spacing"])?;
        data::prepare(request, progress)
    }

    fn verify_data(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
        data::verify(folder, progress)
    }
}
