//! Plans a run before the clock starts: checks the data and describes the workload.

use std::path::{Path, PathBuf};

use trainmark_harness::{Context, Plan, ProgressUnit, Refusal, Schedule, Workload};
use trainmark_nn::Layout;

use crate::config::UnetConfig;
use crate::data::{Dataset, Survey};
use crate::model::Model;
use crate::{Unet3d, memory};

/// What is needed to build the model and its optimiser.
pub struct Blueprint {
    pub(crate) config: UnetConfig,
    /// The length of an epoch, since the learning rate's schedule is given in epochs.
    pub(crate) steps_per_epoch: u64,
}

/// What is needed to open the data.
pub struct Source {
    pub(crate) config: UnetConfig,
    /// The data folder, or `None` if inputs are generated.
    pub(crate) folder: Option<PathBuf>,
}

/// Plans a run on the data in a folder, or on generated inputs if there is no folder.
pub fn plan(
    config: &UnetConfig,
    folder: Option<&Path>,
    context: &Context,
) -> Result<Plan<Unet3d>, Refusal> {
    let mut files = Vec::new();
    let survey = match folder {
        Some(folder) => context.once_per_node(folder, || {
            let dataset = Dataset::open(folder, config.classes)?;
            files = dataset.files();
            Survey::of(&dataset)
        })?,
        None => Survey::default(),
    };
    let mut workload = workload(config, survey, context);
    workload.files = files;
    let steps_per_epoch = workload.schedule.steps_per_epoch;
    Ok(Plan {
        blueprint: Blueprint { config: config.clone(), steps_per_epoch },
        source: Source { config: config.clone(), folder: folder.map(Path::to_owned) },
        workload,
    })
}

/// Describes the run to the harness.
fn workload(config: &UnetConfig, survey: Survey, context: &Context) -> Workload {
    // Generated inputs count as one case in each set.
    let train_samples = survey.train_count.max(1);
    let eval_samples = survey.eval_count.max(1);
    let schedule = schedule(config, train_samples);
    let samples_per_epoch = schedule.steps_per_epoch * schedule.batch_size;

    let mut layout = Layout::among(&context.ranks);
    Model::new(&mut layout, config);

    let mut workload = Workload::new(schedule, train_samples, eval_samples);
    workload.accumulation_steps =
        context.accumulation_steps(config.batch_size, config.micro_batch_size);
    workload.hyperparameters = config.hyperparameters(samples_per_epoch);
    workload.has_convolutions = true;
    workload.parameters = layout.parameter_count();
    workload.memory_bytes = memory::peak_bytes(config, &survey, &layout, context);
    if context.backend.gpu().is_some() {
        workload.host_bytes = memory::host_bytes(config, &survey, context);
    }
    workload.irregularities = survey.irregularities;
    workload.data_faults = survey.faults;
    workload
}

/// Pads an epoch to whole batches, and rounds the configured counts of samples up to whole epochs.
fn schedule(config: &UnetConfig, train_samples: u64) -> Schedule {
    let batch_size = u64::from(config.batch_size);
    let steps_per_epoch = train_samples.div_ceil(batch_size);
    let samples_per_epoch = steps_per_epoch * batch_size;
    let round_up = |samples: u32| u64::from(samples).next_multiple_of(samples_per_epoch);
    Schedule {
        unit: ProgressUnit::Epochs,
        batch_size,
        steps_per_epoch,
        total_steps: round_up(config.max_samples) / batch_size,
        first_evaluation: round_up(config.first_eval_samples),
        evaluation_interval: round_up(config.eval_every_samples),
    }
}
