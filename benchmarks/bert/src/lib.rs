//! BERT, the language benchmark of MLPerf Training v1.0: pre-training on Wikipedia, from a
//! checkpoint, to a masked-LM accuracy of 0.720.

mod checkpoint;
mod config;
mod constructed;
mod data;
#[cfg(test)]
mod golden;
mod model;
mod rate;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, NvidiaVariables, Plan, Preparation,
    ProgressUnit, Refusal, Running, Schedule, Update, Workload,
};
use trainmark_nn::ops::Dropout;
use trainmark_nn::{Lamb, Layout, Loss, Params};
use trainmark_rules::Facts;

use crate::checkpoint::Checkpoint;
use crate::config::BertConfig;
use crate::data::{Loader, MicroBatch, Source};
use crate::model::{Model, bytes_per_example};
use crate::rate::RateSchedule;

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
    const MINI_DATA: Embedded = data::MINI;

    type Config = BertConfig;
    type Blueprint = (BertConfig, Option<Checkpoint>);
    type Source = Source;
    type Data = Loader;
    type Batch = Vec<MicroBatch>;

    fn plan(
        config: &BertConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let backend = &context.backend;
        let source = Source::new(config, data)?;
        let mut layout = Layout::among(&context.ranks);
        Model::new(&mut layout, config);
        let checkpoint = data
            .or((!config.checkpoint.is_empty()).then_some(Path::new(".")))
            .map(|folder| Checkpoint::find(&config.checkpoint, folder, &layout))
            .transpose()?
            .flatten();
        let (batch_size, [train_samples, eval_samples]) =
            (u64::from(config.batch_size), source.counts());
        let interval = match Facts::of(Self::NAME).and_then(|facts| facts.cadence) {
            Some(cadence) if config.eval_every_samples == 0 => {
                cadence.interval(batch_size as f64) as u64
            }
            _ => config.eval_every_samples.into(),
        };
        let schedule = Schedule {
            unit: ProgressUnit::Samples,
            batch_size,
            steps_per_epoch: train_samples.div_ceil(batch_size),
            total_steps: config.training_steps.into(),
            first_evaluation: interval,
            evaluation_interval: interval,
        };
        let mut workload = Workload::new(schedule, train_samples, eval_samples);
        workload.accumulation_steps =
            context.accumulation_steps(config.batch_size, config.micro_batch_size);
        workload.hyperparameters = config.hyperparameters();
        workload.files = source.files();
        workload.irregularities = source.irregularities();
        workload.irregularities.extend(match &checkpoint {
            Some(checkpoint) => checkpoint.irregularity(),
            None => data.map(|_| "training does not start from a checkpoint".to_owned()),
        });
        workload.parameters = layout.parameter_count();
        let bytes = |examples: u64, layers| {
            examples as f64 * bytes_per_example(config, source.length(), layers, backend)
        };
        workload.memory_bytes = layout.bytes(backend, 2 + usize::from(workload.accumulation_steps > 1 || context.ranks.count() > 1))
            + bytes(batch_size.min(config.micro_batch_size.into()), config.layers).max(bytes(eval_samples.min(config.eval_batch_size.into()), 0))
            // The batches that wait.
            + 64.0 * context.ranks.share(batch_size as usize).len() as f64 * source.length();
        Ok(Plan { blueprint: (config.clone(), checkpoint), source, workload })
    }

    fn build((config, checkpoint): Self::Blueprint, context: &Context) -> Result<Self, Failure> {
        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, &config);
        let mut params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        checkpoint.map(|checkpoint| checkpoint.load(&mut params)).transpose()?;
        if config.checkpoint == constructed::NAME {
            constructed::apply(&mut params, &config)?;
        }
        let (optimiser, dropout) = (
            Lamb::new(&params, config.lamb())?,
            Dropout::new(config.dropout, context.own_seed("dropout")),
        );
        Ok(Self { model, params, optimiser, rates: config.rates(), dropout })
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        Loader::new(source, context.seed.named("order"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Self::Batch, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: Self::Batch, step: u64) -> Result<Update, Failure> {
        let samples = batch.iter().map(MicroBatch::examples).sum::<usize>();
        let ([in_all], mut loss, mut share) =
            (self.params.ranks().all_reduce([samples as f64])?, Loss::default(), 0.0);
        for (index, part) in batch.iter().enumerate() {
            share = part.examples() as f64 / in_all;
            let of_part =
                self.model.loss(&self.params, part, self.dropout.at(step as usize).at(index))?;
            loss += self.params.backward(of_part)? * share;
            if index + 1 < batch.len() {
                self.optimiser.accumulate(&mut self.params, share)?;
            }
        }
        self.optimiser.step(&mut self.params, share, self.rates.at(step))?;
        Ok(Update { loss, samples: samples as u64 })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let (mut correct, mut total) = (0, 0);
        for batch in data.evaluation_batches()? {
            clock.check()?;
            let batch = batch?;
            let predictions = self.model.predict(&self.params, &batch)?;
            correct += predictions
                .iter()
                .zip(&batch.masked_words)
                .filter(|(found, word)| found == word)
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
        config::read_nvidia_variables(variables)
    }

    fn prepare_data(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
        request.allow_only(&["--eval", "--vocab", "--sequence-length"])?;
        data::prepare(request, progress)
    }

    fn verify_data(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
        data::verify(folder, progress)
    }
}
