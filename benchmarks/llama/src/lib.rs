//! Llama 3.1 8B, the small language model of MLPerf Training 5.1 to 6.1: pre-training on C4, from
//! random weights, to a log perplexity of 3.3.

#![deny(missing_docs)]

mod checkpoint;
mod config;
mod data;
mod fitting;
#[cfg(test)]
mod golden;
mod memory;
mod model;
mod nvidia;
mod plan;
mod rate;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, Fitting, Forecast, NvidiaVariables, Plan,
    Preparation, Refusal, Running, Update,
};
use trainmark_nn::{AdamW, Layout, Optimiser, Params};

use crate::config::LlamaConfig;
use crate::data::{Loader, MicroBatch, Source};
use crate::model::{Model, Pass};
use crate::plan::Blueprint;
use crate::rate::RateSchedule;

/// The Llama benchmark: the model, its weights and the state of its AdamW optimiser.
pub struct Llama {
    model: Model,
    params: Params,
    optimiser: AdamW,
    rates: RateSchedule,
    /// The targets of one update, over all ranks.
    batch_tokens: f64,
}

impl Benchmark for Llama {
    const NAME: &str = "llama31_8b";
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!(
        "mini",
        "probe",
        "reference",
        "reference-16",
        "reference-32",
        "reference-64",
        "reference-96",
        "reference-128"
    );
    const OTHER_ROUNDS: &[&str] = &["5.1", "6.0"];
    const TUNABLE: &[&str] = config::TUNABLE;
    const INPUT_KEYS: &[&str] = &["train_files", "eval_files"];
    const MINI_DATA: Embedded = data::MINI;
    const FITTING: Option<&dyn Fitting<LlamaConfig>> = Some(&fitting::LlamaFitting);

    type Config = LlamaConfig;
    type Blueprint = Blueprint;
    type Source = Source;
    type Data = Loader;
    type Batch = Vec<MicroBatch>;

    fn plan(
        config: &LlamaConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        plan::plan(config, data, context)
    }

    fn build(blueprint: Blueprint, context: &Context) -> Result<Self, Failure> {
        let Blueprint { config, checkpoint, source } = blueprint;
        source.shuffle();

        let mut layout = Layout::sharded_among(&context.ranks);
        let model = Model::new(&mut layout, &config, &context.backend);
        let mut params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        if let Some(checkpoint) = checkpoint {
            checkpoint.load(&mut params)?;
        }
        let optimiser = AdamW::new(&params, config::ADAMW)?;
        let batch_tokens = f64::from(config.batch_size) * f64::from(config.sequence_length);
        Ok(Self { model, params, optimiser, rates: config.rates(), batch_tokens })
    }

    fn warm_up(&mut self, config: &LlamaConfig, context: &Context) -> Result<(), Failure> {
        let length = config.sequence_length as usize;
        let own_sequences = context.ranks.share(config.batch_size as usize).len();
        let mut micro_batch = MicroBatch::new(length);
        for _ in 0..own_sequences.clamp(1, config.micro_batch_size as usize) {
            micro_batch.push(&vec![0; length + 1]);
        }
        let objective = self.model.loss(&self.params, &micro_batch, 1.0, Pass::Training)?;
        self.params.last_backward(objective)?;
        Ok(self.params.discard_gradients()?)
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        Loader::new(source, &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Self::Batch, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: Self::Batch, step: u64) -> Result<Update, Failure> {
        // Each loss is divided by the targets of the whole batch. So the gradients of micro-batches
        // simply add up where they are, and their sum needs no memory of its own.
        let samples = batch.iter().map(|micro_batch| micro_batch.sequences() as u64).sum();
        let loss = self.params.backward_each(&batch, |params, micro_batch| {
            self.model.loss(params, micro_batch, self.batch_tokens, Pass::Training)
        })?;
        self.optimiser.update(&mut self.params, 1.0, self.rates.at(step))?;
        Ok(Update { loss, samples })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let mut total = 0.0;
        let mut targets = 0;
        for micro_batch in data.evaluation_batches() {
            clock.check()?;
            let micro_batch = micro_batch?;
            let objective = self.model.loss(&self.params, &micro_batch, 1.0, Pass::Evaluation)?;
            total += self.params.loss(objective)?.value()?;
            targets += micro_batch.targets.len();
        }
        let [total, targets] = self.params.ranks().all_reduce([total, targets as f64])?;
        Ok(total / targets)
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
