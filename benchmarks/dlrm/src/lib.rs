//! DLRM, the recommendation benchmark of MLPerf Training v1.0: click prediction on the Criteo
//! Terabyte logs, to an AUC of 0.8025.

mod config;
mod data;
#[cfg(test)]
mod golden;
mod metric;
mod model;
mod rate;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, NvidiaVariables, Plan, Preparation,
    ProgressUnit, Refusal, Running, Schedule, Update, Workload,
};
use trainmark_nn::{Layout, Params, sgd_step};

use crate::config::DlrmConfig;
use crate::data::{Batch, Loader, Source};
use crate::metric::Scores;
use crate::model::Model;
use crate::rate::RateSchedule;

pub struct Dlrm {
    model: Model,
    params: Params,
    rates: RateSchedule,
}

impl Benchmark for Dlrm {
    const NAME: &str = "dlrm";
    const RESULT_FIELDS: &str = "DLRM,{seconds},{user}";
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!(
        "mini",
        "probe",
        "reference",
        "reference-32768",
        "reference-55296",
        "reference-71680"
    );
    const TUNABLE: &[&str] = config::TUNABLE;
    const MINI_DATA: Embedded = data::MINI;

    type Config = DlrmConfig;
    type Blueprint = (Model, Layout, RateSchedule);
    type Source = Source;
    type Data = Loader;
    type Batch = Batch;

    fn plan(
        config: &DlrmConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let backend = &context.backend;
        let source = Source::new(config, data)?;
        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, config, &source.table_rows);
        let (train_samples, eval_samples, batch_size) =
            (source.train_samples(), source.eval_samples(), config.batch_size.into());
        let steps_per_epoch = train_samples.div_ceil(batch_size);
        let eval_steps =
            (config.eval_every_epochs * train_samples as f64 / batch_size as f64).ceil() as u64;
        let schedule = Schedule {
            unit: ProgressUnit::OnePlusEpochs,
            batch_size,
            steps_per_epoch,
            total_steps: steps_per_epoch * u64::from(config.epochs),
            first_evaluation: eval_steps * batch_size,
            evaluation_interval: eval_steps * batch_size,
        };
        let largest_batch =
            batch_size.min(train_samples).max(eval_samples.min(config.eval_batch_size.into()));
        let mut workload = Workload::new(schedule, train_samples, eval_samples);
        workload.hyperparameters = config.hyperparameters();
        workload.files = source.files();
        workload.irregularities = source.irregularities();
        workload.parameters = layout.parameter_count();
        workload.memory_bytes = layout.bytes(backend, 0)
            + context.ranks.share(largest_batch as usize).len() as f64 * model::bytes_per_sample(config, source.table_rows.len(), backend)
            // The scores of an evaluation, and the order of an epoch's batches.
            + 8.0 * (eval_samples / context.ranks.count() as u64 + steps_per_epoch) as f64;
        Ok(Plan { blueprint: (model, layout, config.rates()), source, workload })
    }

    fn build((model, layout, rates): Self::Blueprint, context: &Context) -> Result<Self, Failure> {
        Ok(Self {
            model,
            params: Params::new(layout, &context.backend, context.seed.named("weights"))?,
            rates,
        })
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        Loader::new(source, context.seed.named("order"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Batch, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: Batch, step: u64) -> Result<Update, Failure> {
        let samples = batch.labels.len() as u64;
        let [in_all] = self.params.ranks().all_reduce([samples as f64])?;
        let mean = self.model.loss(&self.params, batch.or_filler(self.model.tables))?;
        let loss = self.params.backward(mean.times(samples as f64 / in_all)?)?;
        sgd_step(&mut self.params, self.rates.at(step))?;
        Ok(Update { loss, samples })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let mut scores = Scores::default();
        for batch in data.evaluation_batches()? {
            clock.check()?;
            let batch = batch?;
            let (samples, Batch { dense, rows, labels }) =
                (batch.labels.len(), batch.or_filler(self.model.tables));
            // Logits rank as probabilities do, and do not saturate into ties.
            let logits = self.model.logits(&self.params, dense, &rows)?;
            scores.add(&logits.to_vec()?, &labels[..samples]);
        }
        scores.area_under_curve(self.params.ranks())
    }

    fn params(&self) -> &Params {
        &self.params
    }

    fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
        config::read_nvidia_variables(variables)
    }

    fn prepare_data(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
        request.allow_only(&[])?;
        data::prepare(request, progress)
    }

    fn verify_data(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
        data::verify(folder, progress)
    }
}
