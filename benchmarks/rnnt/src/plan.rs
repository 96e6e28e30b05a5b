//! Plans a run before the clock starts: checks the data and describes the workload.

use std::path::{Path, PathBuf};

use trainmark_harness::{Context, Plan, ProgressUnit, Refusal, Schedule, Workload};
use trainmark_nn::Layout;

use crate::config::RnntConfig;
use crate::data::Survey;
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
    /// The data folder, or `None` if inputs are generated.
    pub(crate) folder: Option<PathBuf>,
    /// How many utterances preflight found to train on, which the schedule counts on.
    pub(crate) train_count: u64,
}

/// Plans a run on the data in a folder, or on generated inputs if there is no folder.
pub fn plan(
    config: &RnntConfig,
    folder: Option<&Path>,
    context: &Context,
) -> Result<Plan<Rnnt>, Refusal> {
    let mut files = Vec::new();
    let survey = match folder {
        Some(folder) => Some(context.once_per_node(folder, || {
            let survey;
            (survey, files) = Survey::of(config, folder)?;
            Ok(survey)
        })?),
        None => None,
    };
    let train_count = survey.as_ref().map_or(0, |survey| survey.train_count);
    let mut workload = workload(config, survey, context);
    workload.files = files;
    let steps_per_epoch = workload.schedule.steps_per_epoch;
    Ok(Plan {
        blueprint: Blueprint { config: config.clone(), steps_per_epoch },
        source: Source { config: config.clone(), folder: folder.map(Path::to_owned), train_count },
        workload,
    })
}

/// Describes the run to the harness.
fn workload(config: &RnntConfig, survey: Option<Survey>, context: &Context) -> Workload {
    // Generated inputs count as one batch to train on and one utterance to evaluate.
    let train_samples =
        survey.as_ref().map_or(config.batch_size.into(), |survey| survey.train_count);
    let eval_samples = survey.as_ref().map_or(1, |survey| survey.eval_count);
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
    workload.memory_bytes =
        memory::peak_bytes(config, survey.as_ref(), &layout, &workload, context);
    if context.backend.gpu().is_some() {
        workload.host_bytes =
            memory::HOST_COPIES * memory::batch_bytes(config, survey.as_ref(), context);
    }
    if let Some(survey) = survey {
        workload.irregularities = survey.irregularities;
        workload.data_faults = survey.faults;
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
