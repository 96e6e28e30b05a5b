//! Plans a run before the clock starts: its data, its checkpoint, its schedule and its memory.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use trainmark_harness::{Benchmark, Context, Plan, ProgressUnit, Refusal, Schedule, Workload};
use trainmark_nn::Layout;
use trainmark_rules::Facts;

use crate::Bert;
use crate::checkpoint::{self, Checkpoint};
use crate::config::BertConfig;
use crate::data::{Source, Survey};
use crate::model::{Model, bytes_per_example};

/// The tensors that LAMB always keeps for each parameter: its first and second moment.
const LAMB_MOMENTS: usize = 2;

/// An estimate of the memory for each token of a batch, in all the batches that the loader holds
/// ready. One copy of a token is three 32-bit numbers.
const PREFETCHED_BYTES_PER_TOKEN: f64 = 64.0;

/// What is needed to build the model.
pub struct Blueprint {
    pub(crate) config: BertConfig,
    /// The starting weights, or `None` if they do not come from a file.
    pub(crate) checkpoint: Option<Checkpoint>,
}

/// Checks the data and the checkpoint against the model, and describes the run to the harness.
pub fn plan(
    config: &BertConfig,
    data: Option<&Path>,
    context: &Context,
) -> Result<Plan<Bert>, Refusal> {
    // Making the model declares its parameters in the layout, and allocates none of them.
    let mut layout = Layout::sharded_among(&context.ranks);
    Model::new(&mut layout, config);

    let mut is_first_of_node = false;
    let folder = data.unwrap_or(Path::new("."));
    let inputs = context.once_per_node(folder, || {
        is_first_of_node = true;
        Inputs::check(config, data, &layout)
    })?;
    let source = Source::new(config, &inputs.survey);
    let checkpoint = match &inputs.checkpoint {
        Some(path) => Some(Checkpoint::open(path, &layout)?),
        None => None,
    };

    let schedule = schedule(config, source.train_examples());
    let mut workload = Workload::new(schedule, source.train_examples(), source.eval_examples());
    workload.accumulation_steps =
        context.accumulation_steps(config.batch_size, config.micro_batch_size);
    workload.hyperparameters = config.hyperparameters();
    if is_first_of_node {
        workload.files = source.files();
    }
    workload.data_faults = inputs.survey.faults;
    workload.notes = inputs.survey.notes;
    workload.irregularities = irregularities(&source, checkpoint.as_ref());
    workload.parameters = layout.parameter_count();
    workload.memory_bytes = memory_bytes(config, &source, &layout, context);

    let blueprint = Blueprint { config: config.clone(), checkpoint };
    Ok(Plan { blueprint, source, workload })
}

/// The files of a run, once they have been checked.
#[derive(Deserialize, Serialize)]
struct Inputs {
    survey: Survey,
    checkpoint: Option<PathBuf>,
}

impl Inputs {
    /// Without a data folder, only a checkpoint that the configuration names is used.
    fn check(config: &BertConfig, data: Option<&Path>, layout: &Layout) -> Result<Self, Refusal> {
        let mut survey = match data {
            Some(folder) => Survey::of(config, folder)?,
            None => Survey::default(),
        };
        let mut checkpoint = None;
        if data.is_some() || !config.checkpoint.is_empty() {
            let folder = data.unwrap_or(Path::new("."));
            checkpoint = checkpoint::find(&config.checkpoint, folder, &mut survey.notes)?;
        }
        if let Some(path) = &checkpoint {
            Checkpoint::verify(path, layout)?;
        }
        Ok(Self { survey, checkpoint })
    }
}

/// When the run evaluates, and when it gives up.
fn schedule(config: &BertConfig, train_examples: u64) -> Schedule {
    let batch_size = u64::from(config.batch_size);
    let interval = evaluation_interval(config);
    Schedule {
        unit: ProgressUnit::Samples,
        batch_size,
        steps_per_epoch: train_examples.div_ceil(batch_size),
        total_steps: config.training_steps.into(),
        first_evaluation: interval,
        evaluation_interval: interval,
    }
}

/// The examples between two evaluations: the preset's number, or else that of the rules.
pub fn evaluation_interval(config: &BertConfig) -> u64 {
    let cadence = Facts::of(Bert::NAME).and_then(|facts| facts.cadence);
    if config.eval_every_samples == 0
        && let Some(cadence) = cadence
    {
        return cadence.interval(f64::from(config.batch_size)) as u64;
    }
    config.eval_every_samples.into()
}

/// How the data and the checkpoint differ from the official ones.
fn irregularities(source: &Source, checkpoint: Option<&Checkpoint>) -> Vec<String> {
    let mut found = source.irregularities();
    if let Some(checkpoint) = checkpoint {
        found.extend(checkpoint.irregularity());
    } else if !source.is_generated() {
        found.push("training does not start from a checkpoint".to_owned());
    }
    found
}

/// An estimate of one rank's peak memory: parameters, activations and prefetched batches.
fn memory_bytes(config: &BertConfig, source: &Source, layout: &Layout, context: &Context) -> f64 {
    let backend = &context.backend;
    let length = source.sequence_length() as f64;

    // LAMB keeps a sum of gradients too, if an update has several micro-batches or ranks.
    let micro_batches = context.accumulation_steps(config.batch_size, config.micro_batch_size);
    let sums_gradients = micro_batches > 1 || context.ranks.count() > 1;
    let parameters = layout.bytes(backend, LAMB_MOMENTS + usize::from(sums_gradients));

    // Training saves every layer's activations for the backward pass. Evaluation saves none.
    let activations = |examples: u64, saved_layers: u32| {
        examples as f64 * bytes_per_example(config, length, saved_layers, backend)
    };
    let micro_batch_size = config.batch_size.min(config.micro_batch_size);
    let training = activations(micro_batch_size.into(), config.layers);
    let eval_batch_size = source.eval_examples().min(config.eval_batch_size.into());
    let evaluation = activations(eval_batch_size, 0);

    let local_batch_size = context.ranks.share(config.batch_size as usize).len();
    let prefetched = PREFETCHED_BYTES_PER_TOKEN * local_batch_size as f64 * length;

    parameters + training.max(evaluation) + prefetched + source.buffer_bytes(context.ranks.count())
}
