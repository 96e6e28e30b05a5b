//! Everything that can be known to go wrong is refused here, before the clock starts.

mod briefing;
mod cluster;
mod data;
mod device;
mod resources;
mod standing;

use std::path::PathBuf;

use rayon::ThreadPool;
use trainmark_clock::Task;
use trainmark_nn::Seed;
use trainmark_rules::PresetKind;

pub use self::briefing::Briefing;
use self::cluster::Placement;
use self::data::DataChoice;
use self::standing::Standing;
use crate::benchmark::{Benchmark, Plan, presets_of};
use crate::config::{Common, Preset, Presets, Resolved, resolve};
use crate::context::Context;
use crate::files::check_new_file;
use crate::nvidia::{NvidiaVariables, TakenSettings};
use crate::refusal::Refusal;
use crate::request::{Purpose, Request};
use crate::workload::Workload;

/// A run that has passed preflight.
pub(crate) struct CheckedRun<B: Benchmark> {
    pub briefing: Briefing,
    pub plan: Plan<B>,
    pub common: Common,
    pub context: Context,
    pub task: Task,
    /// Generated inputs are never evaluated, and so never yield a score.
    pub has_generated_inputs: bool,
    /// Why a closed run could not be submitted.
    pub irregularities: Vec<String>,
    pub max_steps: Option<u64>,
    pub save: Option<PathBuf>,
}

/// Returns the run and the threads that it will use. Every rank must call it.
pub(crate) fn check<B: Benchmark>(
    request: &Request,
    purpose: Purpose,
) -> Result<(CheckedRun<B>, ThreadPool), Refusal> {
    // What is to be trained?
    let placement = Placement::find(&request.ranks)?;
    let presets = presets_of::<B>()?;
    let preset = choose_preset(&presets, request, purpose)?;
    let nvidia = read_nvidia_variables::<B>(request, &placement)?;
    let resolved = resolve::<B::Config>(preset, nvidia.assignments, request)?;
    let mut standing = Standing::new(&presets, preset, &resolved, B::TUNABLE)?;

    // Where, and on what?
    let seed = cluster::common_seed(request)?;
    let backend = device::open(request, &placement)?;
    let context = Context { backend, seed: Seed::new(seed), ranks: request.ranks.clone() };
    let pool = resources::thread_pool(request.threads, &placement)?;
    check_save_path(request)?;
    let data = DataChoice::new(preset, request.data.clone().or(nvidia.data), purpose)?;
    let plan = pool.install(|| data.plan::<B>(&resolved.config, &context))?;
    let workload = &plan.workload;

    // Can it work?
    resources::check_memory(request, &context, workload, &placement)?;
    let facts = shared_facts(request, preset, &resolved, &context, workload);
    cluster::require_agreement(&request.ranks, &facts)?;
    device::connect_gpus(&context)?;

    // What should the user know?
    standing.assess(workload, request.seed, purpose);
    let briefing = Briefing {
        benchmark: B::NAME,
        preset: preset.name.to_owned(),
        kind: preset.kind,
        ruleset: standing.ruleset,
        division: standing.division,
        seed,
        ranks: request.ranks.count(),
        threads: pool.current_num_threads(),
        kernels: device::describe(&context.backend)?,
        target: standing.task.goal().threshold(),
        batch_size: workload.schedule.batch_size,
        total_steps: workload.schedule.total_steps,
        parameters: workload.parameters,
        memory_bytes: workload.memory_bytes,
        settings: resolved.settings.to_string(),
        notes: [nvidia.notes, standing.notes].concat(),
        warnings: standing.warnings,
    };
    let run = CheckedRun {
        briefing,
        plan,
        common: resolved.common,
        context,
        task: standing.task,
        has_generated_inputs: matches!(data, DataChoice::Generated),
        irregularities: standing.irregularities,
        max_steps: request.max_steps,
        save: request.save.clone(),
    };
    Ok((run, pool))
}

fn choose_preset<'a>(
    presets: &'a Presets,
    request: &Request,
    purpose: Purpose,
) -> Result<&'a Preset, Refusal> {
    if let Some(name) = &request.preset {
        return presets.named(name);
    }
    if request.nvidia_variables.is_some() {
        return Ok(presets.default_of(PresetKind::Reference));
    }
    Ok(presets.default_of(match purpose {
        Purpose::Run => PresetKind::Mini,
        Purpose::Probe => PresetKind::Probe,
    }))
}

fn read_nvidia_variables<B: Benchmark>(
    request: &Request,
    placement: &Placement,
) -> Result<TakenSettings, Refusal> {
    let Some(values) = &request.nvidia_variables else { return Ok(TakenSettings::default()) };
    let mut variables = NvidiaVariables::new(values, placement.nodes, request.ranks.count())?;
    B::read_nvidia_variables(&mut variables)?;
    Ok(variables.taken)
}

/// Only the first rank writes the weights.
fn check_save_path(request: &Request) -> Result<(), Refusal> {
    match &request.save {
        Some(path) if request.ranks.is_first() => check_new_file(path),
        _ => Ok(()),
    }
}

/// What must be the same on all ranks, each as `name = value`.
fn shared_facts<C>(
    request: &Request,
    preset: &Preset,
    resolved: &Resolved<C>,
    context: &Context,
    workload: &Workload,
) -> Vec<String> {
    let device = match context.backend.gpu() {
        Some(gpu) => format!("cuda in {}", gpu.precision()),
        None => "cpu".to_owned(),
    };
    let mut facts = vec![
        format!("preset = {}", preset.name),
        format!("device = {device}"),
        format!("trainmark = {}", env!("CARGO_PKG_VERSION")),
        format!("benchmark = {}", preset.benchmark),
    ];
    for (key, value) in &resolved.settings {
        facts.push(format!("{key} = {value}"));
    }
    facts.extend([
        format!("target = {:?}", resolved.common.target),
        format!("samples = {:?}", [workload.train_samples, workload.eval_samples]),
        format!("parameters = {}", workload.parameters),
        format!("max_steps = {:?}", request.max_steps),
        format!("save = {}", request.save.is_some()),
    ]);
    facts.extend_from_slice(&request.shared_choices);
    facts
}
