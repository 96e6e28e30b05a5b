//! Plans a run before the clock starts: its data, its checkpoint, its schedule and its memory.

use std::path::Path;

use trainmark_harness::{Context, Plan, ProgressUnit, Refusal, Schedule, Value, Workload, locate};
use trainmark_nn::{Layout, Precision};

use crate::checkpoint::Checkpoint;
use crate::config::LlamaConfig;
use crate::data::{Source, Survey};
use crate::model::Model;
use crate::{Llama, memory};

/// What is needed to build the model.
pub struct Blueprint {
    pub(crate) config: LlamaConfig,
    /// The starting weights, or `None` for random ones.
    pub(crate) checkpoint: Option<Checkpoint>,
    /// Its order follows from the documents' lengths alone, which the rules allow off the clock.
    pub(crate) source: Source,
}

/// Checks the data and the checkpoint against the model, and describes the run to the harness.
pub fn plan(
    config: &LlamaConfig,
    data: Option<&Path>,
    context: &Context,
) -> Result<Plan<Llama>, Refusal> {
    // Making the model declares its parameters in the layout, and allocates none of them.
    let mut layout = Layout::sharded_among(&context.ranks);
    Model::new(&mut layout, config, &context.backend);
    let mut checkpoint = None;
    if !config.checkpoint.is_empty() {
        let path = locate(&config.checkpoint, data.unwrap_or(Path::new(".")));
        checkpoint = Some(Checkpoint::open(&path, config, &layout)?);
    }

    let mut is_first_of_node = false;
    let mut survey = None;
    if let Some(folder) = data {
        survey = Some(context.once_per_node(folder, || {
            is_first_of_node = true;
            Survey::of(folder, &config.train_files, &config.eval_files)
        })?);
    }
    let source = Source::new(config, survey.as_ref(), context.seed)?;

    let schedule = schedule(config, source.train_samples());
    let mut workload = Workload::new(schedule, source.train_samples(), source.eval_samples());
    workload.accumulation_steps =
        context.accumulation_steps(config.batch_size, config.micro_batch_size);
    workload.hyperparameters = config.hyperparameters();
    workload.hyperparameters.extend(implementation(config, context));
    workload.irregularities = source.irregularities();
    if let Some(survey) = survey {
        if is_first_of_node {
            workload.files = survey.files();
        }
        workload.data_faults = survey.faults;
        workload.notes = survey.notes;
    }
    workload.parameters = layout.parameter_count();
    workload.memory_bytes = memory::model_bytes(config, &layout, context);
    if context.backend.gpu().is_some() {
        workload.host_bytes = source.bytes(&context.ranks);
    } else {
        workload.memory_bytes += source.bytes(&context.ranks);
    }

    let blueprint = Blueprint { config: config.clone(), checkpoint, source: source.clone() };
    Ok(Plan { blueprint, source, workload })
}

/// When the run evaluates, and when it gives up.
fn schedule(config: &LlamaConfig, train_samples: u64) -> Schedule {
    let batch_size = u64::from(config.batch_size);
    let interval = config.steps_between_evaluations() * batch_size;
    Schedule {
        unit: ProgressUnit::Samples,
        batch_size,
        steps_per_epoch: train_samples.div_ceil(batch_size),
        total_steps: config.training_steps.into(),
        first_evaluation: interval,
        evaluation_interval: interval,
    }
}

/// How the model is split and in which precision it computes, as logs of round 6.1 must say.
fn implementation(config: &LlamaConfig, context: &Context) -> Vec<(&'static str, Value)> {
    let precision = context.backend.precision();
    let in_products = match precision {
        Precision::F32 => "fp32",
        Precision::Tf32 => "tf32",
        Precision::Bf16 => "bfloat16",
    };
    // Gradients travel in f32, and weights in the precision in which they are stored.
    let stores_bf16 = precision == Precision::Bf16 && context.backend.gpu().is_some();
    let sends_bf16 = stores_bf16 && context.ranks.count() > 1;
    let in_messages = if sends_bf16 { "bfloat16" } else { "fp32" };
    let unsplit = Value::from(1_u32);
    vec![
        ("tensor_parallelism", unsplit.clone()),
        ("pipeline_parallelism", unsplit.clone()),
        ("context_parallelism", unsplit.clone()),
        ("expert_parallelism", unsplit),
        ("micro_batch_size", memory::micro_batch_size(config, context).into()),
        ("lowest_numerical_precision_in_linear", in_products.into()),
        ("lowest_numerical_precision_in_attn", in_products.into()),
        ("lowest_numerical_precision_in_comm", in_messages.into()),
    ]
}
