//! RNN-T, the speech recognition benchmark of MLPerf Training v1.0: LibriSpeech, to a word error
//! rate of 0.058.

mod audio;
mod config;
mod data;
mod decode;
#[cfg(test)]
mod golden;
mod model;

use std::path::Path;

use trainmark_harness::{
    Benchmark, Context, DataProgress, Embedded, Failure, NvidiaVariables, Plan, Preparation,
    ProgressUnit, Refusal, Running, Schedule, Update, Workload,
};
use trainmark_nn::{Lamb, Layout, Loss, Params, Seed};

use crate::config::RnntConfig;
use crate::data::{Corpus, Loader, MicroBatch};
use crate::decode::{Limits, greedy, word_errors};
use crate::model::Model;

pub struct Rnnt {
    config: RnntConfig,
    steps_per_epoch: u64,
    model: Model,
    trained: Params,
    /// The moving average that is evaluated and saved.
    average: Params,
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
    const MINI_DATA: Embedded = data::MINI;

    type Config = RnntConfig;
    /// With the steps of an epoch.
    type Blueprint = (RnntConfig, u64);
    /// No corpus for generated inputs.
    type Source = (RnntConfig, Option<Corpus>);
    type Data = Loader;
    type Batch = Vec<MicroBatch>;

    fn plan(
        config: &RnntConfig,
        data: Option<&Path>,
        context: &Context,
    ) -> Result<Plan<Self>, Refusal> {
        let backend = &context.backend;
        let corpus = data.map(|folder| Corpus::open(config, folder)).transpose()?;
        let mut layout = Layout::among(&context.ranks);
        Model::new(&mut layout, config);
        let batch_size = u64::from(config.batch_size);
        let [train_samples, eval_samples] = corpus.as_ref().map_or([batch_size, 1], Corpus::counts);
        let steps_per_epoch = train_samples / batch_size;
        let schedule = Schedule {
            unit: ProgressUnit::Epochs,
            batch_size,
            steps_per_epoch,
            total_steps: steps_per_epoch * u64::from(config.epochs),
            first_evaluation: steps_per_epoch * batch_size,
            evaluation_interval: steps_per_epoch * batch_size,
        };
        let mut workload = Workload::new(schedule, steps_per_epoch * batch_size, eval_samples);
        workload.accumulation_steps =
            context.accumulation_steps(config.batch_size, config.micro_batch_size);
        workload.hyperparameters = config.hyperparameters();
        workload.initialised = model::TENSORS;
        workload.files = corpus.as_ref().map(Corpus::files).unwrap_or_default();
        workload.irregularities =
            corpus.as_ref().map(|corpus| corpus.irregularities(config)).unwrap_or_default();
        workload.parameters = layout.parameter_count();
        let longest = config.generated_lengths.iter().copied().max().unwrap_or(0);
        let generated = [longest, longest / data::FRAMES_PER_LABEL].map(f64::from);
        let [in_training, in_evaluation] =
            corpus.as_ref().map_or([generated; 2], |corpus| corpus.largest(config));
        let bytes =
            |count: u64, size| count as f64 * model::bytes_per_utterance(config, size, backend);
        let utterances = context.ranks.share(batch_size as usize).len();
        workload.memory_bytes = layout.bytes(backend, 3 + usize::from(workload.accumulation_steps > 1 || context.ranks.count() > 1))
            + bytes(config.micro_batch().min(utterances) as u64, in_training).max(bytes(eval_samples.min(config.eval_batch_size.into()), in_evaluation))
            // The batches that wait.
            + 16.0 * utterances as f64 * in_training[0] * config.input_width() as f64;
        Ok(Plan {
            blueprint: (config.clone(), steps_per_epoch),
            source: (config.clone(), corpus),
            workload,
        })
    }

    fn build(
        (config, steps_per_epoch): Self::Blueprint,
        context: &Context,
    ) -> Result<Self, Failure> {
        let mut layout = Layout::among(&context.ranks);
        let model = Model::new(&mut layout, &config);
        let fresh = || Params::new(layout.clone(), &context.backend, context.seed.named("weights"));
        let (trained, average) = (fresh()?, fresh()?);
        let optimiser = Lamb::new(&trained, config.lamb())?;
        Ok(Self {
            config,
            steps_per_epoch,
            model,
            trained,
            average,
            optimiser,
            dropout_seed: context.own_seed("dropout"),
        })
    }

    fn open(
        (config, corpus): Self::Source,
        context: &Context,
        _: &Running,
    ) -> Result<Loader, Failure> {
        Loader::new(config, corpus, context.seed.named("data"), &context.ranks)
    }

    fn next_batch(data: &mut Loader) -> Result<Vec<MicroBatch>, Failure> {
        data.next_training_batch()
    }

    fn train(&mut self, batch: Vec<MicroBatch>, step: u64) -> Result<Update, Failure> {
        let (mut share, mut loss) = (0.0, Loss::default());
        for (index, part) in batch.iter().enumerate() {
            share = part.labels.len() as f64 / f64::from(self.config.batch_size);
            let of_part = self.model.loss(
                &self.trained,
                part,
                model::dropouts(&self.config, self.dropout_seed.at(step).at(index as u64)),
            )?;
            loss += self.trained.backward(of_part)? * share;
            if index + 1 < batch.len() {
                self.optimiser.accumulate(&mut self.trained, share)?;
            }
        }
        self.optimiser.step(
            &mut self.trained,
            share,
            self.config.rate(step, self.steps_per_epoch),
        )?;
        self.average.update_ema(&self.trained, self.config.ema_factor)?;
        Ok(Update { loss, samples: batch.iter().map(|part| part.labels.len() as u64).sum() })
    }

    fn evaluate(&mut self, data: &mut Loader, clock: &Running) -> Result<f64, Failure> {
        let (mut errors, mut words) = (0, 0);
        let (batches, pieces) = data.evaluation_batches()?;
        for batch in batches {
            clock.check()?;
            let batch = batch?;
            for (found, reference) in
                greedy(&self.model, &self.average, &batch.features, Limits::REFERENCE)?
                    .iter()
                    .zip(&batch.labels)
            {
                let counts = word_errors(&pieces.decode(found), &pieces.decode(reference));
                (errors, words) = (errors + counts[0], words + counts[1]);
            }
        }
        let [errors, words] = self.trained.ranks().all_reduce([errors as f64, words as f64])?;
        Ok(errors / words)
    }

    fn params(&self) -> &Params {
        &self.average
    }

    fn read_nvidia_variables(variables: &mut NvidiaVariables) -> Result<(), Refusal> {
        config::read_nvidia_variables(variables)
    }

    fn prepare_data(request: &Preparation, progress: DataProgress) -> Result<String, Refusal> {
        request.allow_only(&["--eval", "--vocab", "--word-pieces"])?;
        data::prepare(request, progress)
    }

    fn verify_data(folder: &Path, progress: DataProgress) -> Result<String, Refusal> {
        data::verify(folder, progress)
    }
}
