//! Plans a run before the clock starts: checks the data and describes the workload.

use std::path::Path;

use trainmark_harness::{Context, Plan, ProgressUnit, Refusal, Schedule, Workload};
use trainmark_nn::Layout;

use crate::config::RnntConfig;
use crate::data::Corpus;
use crate::model::{self, Model};
use crate::{Rnnt, memory};

/// What is needed to build the model and its optimiser.
pub struct Blueprint {
    pub(crate) config: RnntConfig,
    /// The length of an epoch, since the learning rate's schedule is given in epochs.
    pub(crate) steps_per_epoch: u64,
}

/// What is needed to open the data.
pub struct Source {
    pub(crate) config: RnntConfig,
    /// The utterances on disk, or `None` if inputs are generated.
    pub(crate) corpus: Option<Corpus>,
}

/// Plans a run on the data in a folder, or on generated inputs if there is no folder.
pub fn plan(
    config: &RnntConfig,
    folder: Option<&Path>,
    context: &Context,
) -> Result<Plan<Rnnt>, Refusal> {
    let corpus = match folder {
        Some(folder) => Some(Corpus::open(config, folder)?),
        None => None,
    };
    let workload = workload(config, corpus.as_ref(), context);
    let steps_per_epoch = workload.schedule.steps_per_epoch;
    Ok(Plan {
        blueprint: Blueprint { config: config.clone(), steps_per_epoch },
        source: Source { config: config.clone(), corpus },
        workload,
    })
}

/// Describes the run to the harness.
fn workload(config: &RnntConfig, corpus: Option<&Corpus>, context: &Context) -> Workload {
    // Generated inputs count as one batch to train on and one utterance to evaluate.
    let train_samples = corpus.map_or(u64::from(config.batch_size), Corpus::train_count);
    let eval_samples = corpus.map_or(1, Corpus::eval_count);
    let schedule = schedule(config, train_samples);
    let samples_per_epoch = schedule.steps_per_epoch * schedule.batch_size;

    let mut layout = Layout::among(&context.ranks);
    Model::new(&mut layout, config);

    let mut workload = Workload::new(schedule, samples_per_epoch, eval_samples);
    workload.accumulation_steps =
        context.accumulation_steps(config.batch_size, config.micro_batch_size);
    workload.hyperparameters = config.hyperparameters();
    workload.initialised = model::LOGGED_TENSORS;
    workload.parameters = layout.parameter_count();
    workload.memory_bytes = memory::peak_bytes(config, corpus, &layout, &workload, context);
    if let Some(corpus) = corpus {
        workload.files = corpus.files();
        workload.irregularities = corpus.irregularities(config);
    }
    workload
}

/// Evaluates after every epoch. An epoch leaves out the utterances that do not fill a batch.
fn schedule(config: &RnntConfig, train_samples: u64) -> Schedule {
    let batch_size = u64::from(config.batch_size);
    let steps_per_epoch = train_samples / batch_size;
    let samples_per_epoch = steps_per_epoch * batch_size;
    Schedule {
        unit: ProgressUnit::Epochs,
        batch_size,
        steps_per_epoch,
        total_steps: steps_per_epoch * u64::from(config.epochs),
        first_evaluation: samples_per_epoch,
        evaluation_interval: samples_per_epoch,
    }
}
