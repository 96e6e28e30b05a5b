//! Is a point inside a ring? The least that a benchmark needs, as an example to copy.

mod config;
mod data;

use std::ops::Range;
use std::path::{Path, PathBuf};

use trainmark_harness::{
    Benchmark, Context, Embedded, Failure, Plan, ProgressUnit, Refusal, Running, Schedule, Update,
    Workload,
};
use trainmark_nn::ops::{LastActivation, Linear, Mlp, binary_cross_entropy};
use trainmark_nn::{Activation, Draws, Init, Layout, Params, sgd_step};

use crate::config::ToyConfig;
use crate::data::{EVAL_POINTS, Point, TRAIN_POINTS};

pub struct Toy {
    config: ToyConfig,
    model: Mlp,
    params: Params,
}

pub struct Loader {
    points: Vec<Point>,
    draws: Draws,
    batch_size: usize,
    /// This rank's part of a batch.
    own: Range<usize>,
}

impl Toy {
    fn logits(&self, points: &[Point]) -> trainmark_nn::Result<Activation> {
        let values = points.iter().copied().flat_map(data::coordinates).collect();
        self.model.forward(&self.params, &self.params.input(values, (points.len(), 2))?)
    }
}

impl Benchmark for Toy {
    const NAME: &str = "toy";
    const RESULT_FIELDS: &str = "toy,{seed},{seconds},{user},{start}";
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!("mini", "probe", "reference");
    const TUNABLE: &[&str] = &["batch_size", "learning_rate"];
    const MINI_DATA: Embedded = data::MINI;

    type Config = ToyConfig;
    type Blueprint = (ToyConfig, Mlp, Layout);
    /// With the size of a batch.
    type Source = (Option<PathBuf>, usize);
    type Data = Loader;
    type Batch = Vec<Point>;

    fn plan(
        config: &ToyConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let (file, width, batch_size) =
            (data.map(data::find).transpose()?, config.width as usize, config.batch_size.into());
        if batch_size < context.ranks.count() as u64 {
            return Err(Refusal::new(
                "there are more ranks than samples in a batch",
                "raise `batch_size`",
            ));
        }
        let mut layout = Layout::among(&context.ranks);
        let layers = [("hidden", [2, width]), ("output", [width, 1])].map(|(name, sizes)| {
            Linear::new(
                &mut layout,
                name,
                sizes,
                [Init::Uniform((sizes[0] as f64).sqrt().recip()); 2],
            )
        });
        let steps_per_epoch = (TRAIN_POINTS as u64).div_ceil(batch_size);
        let schedule = Schedule {
            unit: ProgressUnit::Epochs,
            batch_size,
            steps_per_epoch,
            total_steps: steps_per_epoch * u64::from(config.epochs),
            first_evaluation: steps_per_epoch * batch_size,
            evaluation_interval: steps_per_epoch * batch_size,
        };
        let mut workload = Workload::new(schedule, TRAIN_POINTS as u64, EVAL_POINTS as u64);
        workload.files.extend(file.clone());
        workload.parameters = layout.parameter_count();
        workload.memory_bytes = layout.bytes(&context.backend, 0)
            + 16.0 * (width + 2) as f64 * (batch_size + EVAL_POINTS as u64) as f64;
        let blueprint = (config.clone(), Mlp::new(layers.to_vec(), LastActivation::None), layout);
        Ok(Plan { blueprint, source: (file, batch_size as usize), workload })
    }

    fn build((config, model, layout): Self::Blueprint, context: &Context) -> Result<Self, Failure> {
        Ok(Self {
            config,
            model,
            params: Params::new(layout, &context.backend, context.seed.named("weights"))?,
        })
    }

    fn open(
        (file, batch_size): Self::Source,
        context: &Context,
        _: &Running,
    ) -> Result<Loader, Failure> {
        let (draws, own) = (context.seed.named("order").draws(), context.ranks.share(batch_size));
        Ok(Loader { points: data::read(file.as_deref())?, draws, batch_size, own })
    }

    fn next_batch(
        Loader { points, draws, batch_size, own }: &mut Loader,
    ) -> Result<Vec<Point>, Failure> {
        let whole = Vec::from_iter(
            (0..*batch_size).map(|_| points[EVAL_POINTS + draws.below(TRAIN_POINTS)]),
        );
        Ok(whole[own.clone()].to_vec())
    }

    fn train(&mut self, batch: Vec<Point>, _: u64) -> Result<Update, Failure> {
        let labels = batch.iter().map(|&[.., label]| label.into()).collect();
        let mean = binary_cross_entropy(&self.params, &self.logits(&batch)?, labels)?;
        let loss = self
            .params
            .backward(mean.times(batch.len() as f64 / f64::from(self.config.batch_size))?)?;
        sgd_step(&mut self.params, self.config.learning_rate)?;
        Ok(Update { loss, samples: batch.len() as u64 })
    }

    fn evaluate(&mut self, data: &mut Loader, _: &Running) -> Result<f64, Failure> {
        let points = &data.points[..EVAL_POINTS][self.params.ranks().share(EVAL_POINTS)];
        let logits: Vec<f32> = self.logits(points)?.to_vec()?;
        let correct = logits
            .iter()
            .zip(points)
            .filter(|&(&logit, &[.., label])| (logit > 0.0) == (label == 1));
        Ok(self.params.ranks().all_reduce([correct.count() as f64])?[0] / EVAL_POINTS as f64)
    }

    fn params(&self) -> &Params {
        &self.params
    }
}
