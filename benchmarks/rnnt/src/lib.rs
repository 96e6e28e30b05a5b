//! RNN-T, the speech recognition benchmark of MLPerf Training v1.0: LibriSpeech, to a word error
//! rate of 0.058.

#![deny(missing_docs)]

mod audio;
mod config;
mod data;
mod decode;
mod fitting;
#[cfg(test)]
mod golden;
mod memory;
mod model;
mod nvidia;
mod plan;
mod wer;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, Fitting, Forecast, NvidiaVariables, Plan,
    Preparation, Refusal, Running, Update,
};
use trainmark_nn::{Lamb, Layout, Optimiser, Params, Seed};

use crate::config::RnntConfig;
use crate::data::{Corpus, Loader, StagedBatch};
use crate::decode::{Limits, greedy};
use crate::model::{Dropouts, Model};
use crate::plan::{Blueprint, Source};
use crate::wer::WordErrors;

/// The RNN-T benchmark: an LSTM transducer with its weights and its LAMB optimiser.
pub struct Rnnt {
    config: RnntConfig,
    steps_per_epoch: u64,
    model: Model,
    /// The weights that the optimiser updates.
    trained_params: Params,
    /// The exponential moving average of `trained_params`. This is what is evaluated and saved.
    ema_params: Params,
    optimiser: Lamb,
    dropout_seed: Seed,
}

impl Benchmark for Rnnt {
    const NAME: &str = "rnnt";
    const RESULT_FIELDS: &str = "RNN_SPEECH_RECOGNITION,{seed},{seconds},{user},{start}";
    const PRESETS: &[(&str, &str)] = trainmark_harness::presets!(
        "mini",
        "probe",
        "reference",
        "reference-1024",
        "reference-2048",
        "reference-3072"
    );
    const TUNABLE: &[&str] = config::TUNABLE;
    const INPUT_KEYS: &[&str] = &["train_files", "eval_files", "word_pieces"];
    const MINI_DATA: Embedded = data::MINI;
    const FITTING: Option<&dyn Fitting<RnntConfig>> = Some(&fitting::RnntFitting);

    type Config = RnntConfig;
    type Blueprint = Blueprint;
    type Source = Source;
    type Data = Loader;
    type Batch = Vec<StagedBatch>;

    fn plan(
        config: &RnntConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        plan::plan(config, data, context)
    }

    fn build(blueprint: Blueprint, context: &Context) -> Result<Self, Failure> {
        let Blueprint { config, steps_per_epoch } = blueprint;
        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, &config);
        // With the same seed, the moving average starts as a copy of the weights.
        let weights_seed = context.seed.named("weights");
        let trained_params = Params::new(layout.clone(), &context.backend, weights_seed)?;
        let ema_params = Params::new(layout, &context.backend, weights_seed)?;
        let optimiser = Lamb::new(&trained_params, config.lamb())?;
        let dropout_seed = context.own_seed("dropout");
        Ok(Self {
            config,
            steps_per_epoch,
            model,
            trained_params,
            ema_params,
            optimiser,
            dropout_seed,
        })
    }

    fn warm_up(&mut self, config: &RnntConfig, context: &Context) -> Result<(), Failure> {
        let own_utterances = context.ranks.share(config.batch_size as usize).len();
        let positions = Vec::from_iter(0..own_utterances.clamp(1, config.utterances_per_pass()));
        let batch = data::generated_batch(config, &positions, self.dropout_seed);
        let batch = batch.staged(&context.backend, config.input_width())?;
        let dropouts = Dropouts::new(config, self.dropout_seed);
        let objective = self.model.loss(&self.trained_params, batch, dropouts)?;
        self.trained_params.last_backward(objective)?;
        Ok(self.trained_params.discard_gradients()?)
    }

    fn open(source: Source, context: &Context, _: &Running) -> Result<Loader, Failure> {
        let seed = context.seed.named("data");
        let Source { config, folder, train_count } = source;
        let Some(folder) = folder else { return Loader::generated(config, seed, context) };
        let corpus = Corpus::open(&config, &folder, &context.ranks)?;
        if corpus.sets.train.len() as u64 != train_count {
            return Err(format!("{} has changed since preflight", folder.display()).into());
        }
        Loader::from_corpus(config, corpus, seed, context)
    }

    fn next_batch(data: &mut Loader) -> Result<Vec<StagedBatch>, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: Vec<StagedBatch>, step: u64) -> Result<Update, Failure> {
        let samples = batch.iter().map(|micro_batch| micro_batch.labels.len() as u64).sum();
        let objective_of = |params: &Params, (micro_batch, index): (StagedBatch, u64)| {
            let share = micro_batch.labels.len() as f64 / f64::from(self.config.batch_size);
            let dropouts = Dropouts::new(&self.config, self.dropout_seed.at(step).at(index));
            self.model.loss(params, micro_batch, dropouts)?.times(share)
        };
        let loss = self.trained_params.backward_each(batch.into_iter().zip(0..), objective_of)?;
        let learning_rate = self.config.learning_rate_at(step, self.steps_per_epoch);
        self.optimiser.update(&mut self.trained_params, 1.0, learning_rate)?;
        self.ema_params.update_ema(&self.trained_params, self.config.ema_factor)?;
        Ok(Update { loss, samples })
    }

    /// The word error rate of greedy decoding.
    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let pieces = data.pieces()?;
        let mut total = WordErrors::default();
        for batch in data.evaluation_batches()? {
            clock.check()?;
            let batch = batch?;
            let hypotheses =
                greedy(&self.model, &self.ema_params, batch.features, Limits::REFERENCE)?;
            for (hypothesis, reference) in hypotheses.iter().zip(&batch.labels) {
                total += WordErrors::between(&pieces.decode(hypothesis), &pieces.decode(reference));
            }
        }
        let own_counts = [total.errors as f64, total.words as f64];
        let [errors, words] = self.trained_params.ranks().all_reduce(own_counts)?;
        Ok(errors / words)
    }

    fn params(&self) -> &Params {
        &self.ema_params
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
