//! DLRM, the recommendation benchmark of MLPerf Training v1.0: click prediction on the Criteo
//! Terabyte logs, to an AUC of 0.8025.

#![deny(missing_docs)]

mod config;
mod data;
mod fitting;
#[cfg(test)]
mod golden;
mod metric;
mod model;
mod nvidia;
mod plan;
mod rate;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, Fitting, Forecast, NvidiaVariables, Plan,
    Preparation, Refusal, Running, Update,
};
use trainmark_nn::{Optimiser, Params, Sgd};

use crate::config::DlrmConfig;
use crate::data::{Batch, Loader, StagedBatch};
use crate::metric::Scores;
use crate::model::Model;
use crate::plan::{Blueprint, Supply};
use crate::rate::RateSchedule;

/// The DLRM benchmark: the model and its weights, trained by plain SGD.
pub struct Dlrm {
    model: Model,
    params: Params,
    optimiser: Sgd,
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
    const INPUT_KEYS: &[&str] = &["table_rows"];
    const MINI_DATA: Embedded = data::MINI;
    const FITTING: Option<&dyn Fitting<DlrmConfig>> = Some(&fitting::DlrmFitting);

    type Config = DlrmConfig;
    type Blueprint = Blueprint;
    type Source = Supply;
    type Data = Loader;
    type Batch = StagedBatch;

    fn plan(
        config: &DlrmConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        plan::plan(config, data, context)
    }

    fn build(blueprint: Blueprint, context: &Context) -> Result<Self, Failure> {
        let Blueprint { model, layout, rates } = blueprint;
        let params = Params::new(layout, &context.backend, context.seed.named("weights"))?;
        Ok(Self { model, params, optimiser: Sgd::default(), rates })
    }

    fn warm_up(&mut self, config: &DlrmConfig, context: &Context) -> Result<(), Failure> {
        let samples = context.ranks.share(config.batch_size as usize).len();
        let stager = self.model.stager(&context.backend);
        let batch = stager.stage(Batch::zeros(samples, self.model.tables))?;
        self.params.last_backward(self.model.loss(&self.params, batch)?)?;
        Ok(self.params.discard_gradients()?)
    }

    fn open(supply: Supply, context: &Context, _: &Running) -> Result<Loader, Failure> {
        let Supply { source, stager } = supply;
        Loader::new(source, stager, context.seed.named("order"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<StagedBatch, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: StagedBatch, step: u64) -> Result<Update, Failure> {
        // The mean loss of this rank is weighted by its share of the global batch.
        let samples = batch.samples;
        let [global_samples] = self.params.ranks().all_reduce([samples as f64])?;
        let share = samples as f64 / global_samples;

        let mean_loss = self.model.loss(&self.params, batch)?;
        let loss = self.params.last_backward(mean_loss.times(share)?)?;
        // The objective has already been weighed by this rank's share of the batch.
        self.optimiser.update(&mut self.params, 1.0, self.rates.at(step))?;
        Ok(Update { loss, samples: samples as u64 })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let mut scores = Scores::default();
        for batch in data.evaluation_batches()? {
            clock.check()?;
            let StagedBatch { dense, rows, labels, samples } = batch?;
            // Logits have the same order as probabilities, and do not saturate into ties.
            let logits = self.model.logits(&self.params, dense, rows)?;
            scores.add(&logits.to_vec()?, &labels[..samples]);
        }
        scores.area_under_curve(self.params.ranks())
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
