//! Is a point inside a ring? A whole benchmark, as an example to copy.
//!
//! | File | Holds |
//! |---|---|
//! | `definition.toml` | The name, the target and the number of runs |
//! | `presets/`, `src/config.rs` | The settings |
//! | `src/data.rs` | The data and its batches |
//! | `src/model.rs` | The model, from primitives and one op of its own |
//! | `src/lib.rs` | The [`Benchmark`] that the harness drives |
//! | `examples/toy.rs` | The program |

#![deny(missing_docs)]

mod config;
mod data;
mod model;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, Embedded, Failure, Plan, ProgressUnit, Refusal, Running, Schedule, Update,
    Workload,
};
use trainmark_nn::ops::binary_cross_entropy;
use trainmark_nn::{AdamW, AdamWSettings, Layout, Optimiser, Params};

use crate::config::ToyConfig;
pub use crate::data::Loader;
use crate::data::{EVAL_POINTS, Point, Source, TRAIN_POINTS};
use crate::model::Model;

/// The model in training.
pub struct Toy {
    config: ToyConfig,
    model: Model,
    params: Params,
    optimiser: AdamW,
}

/// The model before its memory is allocated.
pub struct Blueprint {
    config: ToyConfig,
    model: Model,
    layout: Layout,
}

impl Benchmark for Toy {
    const NAME: &str = "toy";
    const DEFINITION: Option<&str> = Some(include_str!("../definition.toml"));
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!("mini", "probe", "reference");
    const MINI_DATA: Embedded = data::MINI;

    type Config = ToyConfig;
    type Blueprint = Blueprint;
    type Source = Source;
    type Data = Loader;
    type Batch = Vec<Point>;

    fn plan(
        config: &ToyConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let batch_size = config.batch_size as usize;
        if batch_size < context.ranks.count() {
            let cause = "there are more ranks than samples in a batch";
            return Err(Refusal::bad_setting(cause, "raise `batch_size`"));
        }
        let source = Source { file: data.map(data::find).transpose()?, batch_size };

        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, config.width as usize);

        let mut workload = Workload::new(schedule(config), TRAIN_POINTS as u64, EVAL_POINTS as u64);
        workload.hyperparameters.push(("opt_base_learning_rate", config.learning_rate.into()));
        workload.files.extend(source.file.clone());
        workload.parameters = layout.parameter_count();
        // AdamW keeps two numbers for each weight. The custom op keeps about ten for each hidden unit.
        let weight_bytes = layout.bytes(&context.backend, 2);
        let hidden_units = f64::from(config.width) * batch_size.max(EVAL_POINTS) as f64;
        let activation_bytes = 10.0 * hidden_units * context.backend.activation_bytes();
        workload.memory_bytes = weight_bytes + activation_bytes;

        let blueprint = Blueprint { config: config.clone(), model, layout };
        Ok(Plan { blueprint, source, workload })
    }

    fn build(blueprint: Blueprint, context: &Context) -> Result<Self, Failure> {
        let Blueprint { config, model, layout } = blueprint;
        let params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        let optimiser = AdamW::new(&params, AdamWSettings::default())?;
        Ok(Self { config, model, params, optimiser })
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        Loader::open(&source, context)
    }

    fn next_batch(loader: &mut Loader) -> Result<Vec<Point>, Failure> {
        Ok(loader.next_batch())
    }

    fn train(&mut self, batch: Vec<Point>, _step: u64) -> Result<Update, Failure> {
        let logits = self.model.logits(&self.params, &batch)?;
        let labels = batch.iter().map(|point| f32::from(point.is_inside)).collect();
        let objective = binary_cross_entropy(&self.params, &logits, labels)?;
        let loss = self.params.backward(objective)?;

        // This rank's fraction of the batch, which is 1 in a single process.
        let share = batch.len() as f64 / f64::from(self.config.batch_size);
        self.optimiser.update(&mut self.params, share, self.config.learning_rate)?;
        Ok(Update { loss: loss * share, samples: batch.len() as u64 })
    }

    fn evaluate(&mut self, loader: &mut Loader, _: &Running) -> Result<f64, Failure> {
        let ranks = self.params.ranks();
        let points = &loader.held_out[ranks.share(EVAL_POINTS)];
        let logits: Vec<f32> = self.model.logits(&self.params, points)?.to_vec()?;
        let mut correct = 0.0;
        for (point, logit) in points.iter().zip(logits) {
            if (logit > 0.0) == point.is_inside {
                correct += 1.0;
            }
        }
        let [correct] = ranks.all_reduce([correct])?;
        Ok(correct / EVAL_POINTS as f64)
    }

    fn params(&self) -> &Params {
        &self.params
    }
}

/// An evaluation follows every epoch.
fn schedule(config: &ToyConfig) -> Schedule {
    let batch_size = u64::from(config.batch_size);
    let steps_per_epoch = (TRAIN_POINTS as u64).div_ceil(batch_size);
    Schedule {
        unit: ProgressUnit::Epochs,
        batch_size,
        steps_per_epoch,
        total_steps: steps_per_epoch * u64::from(config.epochs),
        first_evaluation: steps_per_epoch * batch_size,
        evaluation_interval: steps_per_epoch * batch_size,
    }
}
