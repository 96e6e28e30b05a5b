//! BERT, the language benchmark of MLPerf Training v1.0: pre-training on Wikipedia, from a
//! checkpoint, to a masked-LM accuracy of 0.720.

#![deny(missing_docs)]

mod checkpoint;
mod config;
mod constructed;
mod data;
mod fitting;
#[cfg(test)]
mod golden;
mod layers;
mod model;
mod nvidia;
mod plan;
mod rate;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, Fitting, Forecast, NvidiaVariables, Plan,
    Preparation, Refusal, Running, Update,
};
use trainmark_nn::ops::Dropout;
use trainmark_nn::{Lamb, Layout, Loss, Optimiser, Params};

use crate::config::BertConfig;
use crate::data::{Loader, MicroBatch, Source};
use crate::model::Model;
use crate::plan::Blueprint;
use crate::rate::RateSchedule;

/// The BERT benchmark: the model, its weights and the state of its LAMB optimiser.
pub struct Bert {
    model: Model,
    params: Params,
    optimiser: Lamb,
    rates: RateSchedule,
    dropout: Dropout,
}

impl Benchmark for Bert {
    const NAME: &str = "bert";
    const RESULT_FIELDS: &str = "bert,{seed},{seconds},{user},{start}";
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!(
        "mini",
        "probe",
        "reference",
        "reference-256",
        "reference-448",
        "reference-1536",
        "reference-3072",
        "reference-6144",
        "reference-6912",
        "reference-8192",
        "reference-12288"
    );
    const TUNABLE: &[&str] = config::TUNABLE;
    const INPUT_KEYS: &[&str] = &["train_files", "eval_files", "checkpoint"];
    const MINI_DATA: Embedded = data::MINI;
    const FITTING: Option<&dyn Fitting<BertConfig>> = Some(&fitting::BertFitting);

    type Config = BertConfig;
    type Blueprint = Blueprint;
    type Source = Source;
    type Data = Loader;
    type Batch = Vec<MicroBatch>;

    fn plan(
        config: &BertConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        plan::plan(config, data, context)
    }

    fn build(blueprint: Blueprint, context: &Context) -> Result<Self, Failure> {
        let Blueprint { config, checkpoint } = blueprint;
        let mut layout = Layout::sharded_among(&context.ranks);
        let model = Model::new(&mut layout, &config);

        let mut params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        if let Some(checkpoint) = checkpoint {
            checkpoint.load(&mut params)?;
        }
        if config.checkpoint == constructed::NAME {
            constructed::apply(&mut params, &config)?;
        }

        let optimiser = Lamb::new(&params, config.lamb())?;
        let dropout = Dropout::new(config.dropout, context.own_seed("dropout"));
        Ok(Self { model, params, optimiser, rates: config.rates(), dropout })
    }

    fn warm_up(&mut self, config: &BertConfig, context: &Context) -> Result<(), Failure> {
        let own_examples = context.ranks.share(config.batch_size as usize).len();
        let examples = own_examples.clamp(1, config.micro_batch_size as usize);
        let micro_batch = data::generated_batch(config, examples);
        self.params.backward(self.model.loss(&self.params, &micro_batch, self.dropout)?)?;
        Ok(self.params.discard_gradients()?)
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        Loader::new(source, context.seed.named("order"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Self::Batch, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: Self::Batch, step: u64) -> Result<Update, Failure> {
        // Each micro-batch is weighted by its share of the global batch.
        let samples: usize = batch.iter().map(MicroBatch::examples).sum();
        let [global_samples] = self.params.ranks().all_reduce([samples as f64])?;
        let share_of = |micro_batch: &MicroBatch| micro_batch.examples() as f64 / global_samples;

        let mut loss = Loss::default();
        for (index, micro_batch) in batch.iter().enumerate() {
            let share = share_of(micro_batch);
            let dropout = self.dropout.at(step as usize).at(index);
            let objective = self.model.loss(&self.params, micro_batch, dropout)?;
            loss += self.params.backward(objective)? * share;

            // The optimiser's step takes in the gradients of the last micro-batch itself.
            let is_last = index + 1 == batch.len();
            if !is_last {
                self.optimiser.accumulate(&mut self.params, share)?;
            }
        }

        // A rank without examples still steps, because the step sums the gradients of all ranks.
        let last_share = batch.last().map_or(0.0, share_of);
        self.optimiser.update(&mut self.params, last_share, self.rates.at(step))?;
        Ok(Update { loss, samples: samples as u64 })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let mut correct = 0;
        let mut total = 0;
        for batch in data.evaluation_batches()? {
            clock.check()?;
            let batch = batch?;
            let predictions = self.model.predict(&self.params, &batch)?;
            correct += predictions
                .iter()
                .zip(&batch.masked_words)
                .filter(|(predicted, actual)| predicted == actual)
                .count();
            total += predictions.len();
        }
        let [correct, total] = self.params.ranks().all_reduce([correct as f64, total as f64])?;
        Ok(correct / total)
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
