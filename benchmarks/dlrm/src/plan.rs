//! Plans a run before the clock starts: its data, its schedule and its memory.

use std::path::Path;

use trainmark_harness::{Context, Plan, ProgressUnit, Refusal, Schedule, Workload};
use trainmark_nn::Layout;

use crate::Dlrm;
use crate::config::DlrmConfig;
use crate::data::{BATCHES_AHEAD, Source, Stager};
use crate::model::{Model, bytes_per_sample};
use crate::rate::RateSchedule;

/// The tensors that the optimiser keeps for each parameter. Plain SGD has no state.
const SGD_STATE_TENSORS: usize = 0;

/// The memory for one evaluation score: an `f32`, in a vector that may be half empty.
const BYTES_PER_SCORE: u64 = 8;

/// The memory for one batch in the shuffled order of an epoch, which is a list of `u64`.
const BYTES_PER_BATCH_INDEX: u64 = 8;

/// A sample as it is read, decoded, sorted and pinned.
const HOST_BYTES_PER_SAMPLE: f64 = 1024.0;

/// What is needed to build the model.
pub struct Blueprint {
    pub(crate) model: Model,
    /// The names and shapes of the model's parameters.
    pub(crate) layout: Layout,
    pub(crate) rates: RateSchedule,
}

/// What is needed to load batches.
pub struct Supply {
    pub(crate) source: Source,
    pub(crate) stager: Stager,
}

/// Checks the data against the model, and describes the run to the harness.
pub fn plan(
    config: &DlrmConfig,
    data: Option<&Path>,
    context: &Context,
) -> Result<Plan<Dlrm>, Refusal> {
    let source = Source::new(config, data)?;
    let mut layout = Layout::among(&context.ranks);
    let model = Model::new(&mut layout, config, &source.table_rows);

    let schedule = schedule(config, source.train_samples());
    let mut workload = Workload::new(schedule, source.train_samples(), source.eval_samples());
    workload.hyperparameters = config.hyperparameters();
    if let Some(folder) = data {
        workload.data_faults = context.once_per_node(folder, || {
            workload.files = source.files();
            source.faults()
        })?;
    }
    workload.irregularities = source.irregularities();
    workload.parameters = layout.parameter_count();
    workload.memory_bytes = memory_bytes(config, &source, &layout, context);

    if context.backend.gpu().is_some() {
        workload.host_bytes = host_bytes(config, &source, context);
    }
    let source = Supply { source, stager: model.stager(&context.backend) };
    let blueprint = Blueprint { model, layout, rates: config.rates() };
    Ok(Plan { blueprint, source, workload })
}

/// When the run evaluates, and when it gives up.
fn schedule(config: &DlrmConfig, train_samples: u64) -> Schedule {
    let batch_size = u64::from(config.batch_size);
    let steps_per_epoch = train_samples.div_ceil(batch_size);
    let steps_between_evaluations =
        (config.eval_every_epochs * train_samples as f64 / batch_size as f64).ceil() as u64;
    let interval = steps_between_evaluations * batch_size;
    Schedule {
        unit: ProgressUnit::OnePlusEpochs,
        batch_size,
        steps_per_epoch,
        total_steps: steps_per_epoch * u64::from(config.epochs),
        first_evaluation: interval,
        evaluation_interval: interval,
    }
}

/// An estimate of one rank's peak memory: parameters, activations, scores and the batch order.
fn memory_bytes(config: &DlrmConfig, source: &Source, layout: &Layout, context: &Context) -> f64 {
    let backend = &context.backend;
    let parameters = layout.bytes(backend, SGD_STATE_TENSORS);

    let train_batch = source.train_samples().min(config.batch_size.into());
    let eval_batch = source.eval_samples().min(config.eval_batch_size.into());
    let local_samples = context.ranks.share(train_batch.max(eval_batch) as usize).len();
    let tables = source.table_rows.len();
    let activations = local_samples as f64 * bytes_per_sample(config, tables, backend);

    let scores = BYTES_PER_SCORE * (source.eval_samples() / context.ranks.count() as u64);
    let batches_per_epoch = source.train_samples().div_ceil(config.batch_size.into());
    let batch_order = BYTES_PER_BATCH_INDEX * batches_per_epoch;

    parameters + activations + (scores + batch_order) as f64
}

/// What a rank with a GPU keeps on the host: the scores, and the batches that are on their way.
fn host_bytes(config: &DlrmConfig, source: &Source, context: &Context) -> f64 {
    let scores = BYTES_PER_SCORE * (source.eval_samples() / context.ranks.count() as u64);
    let own_samples = context.ranks.share(config.batch_size.max(config.eval_batch_size) as usize);
    scores as f64 + ((BATCHES_AHEAD + 2) * own_samples.len()) as f64 * HOST_BYTES_PER_SAMPLE
}
