//! Everything that can be known to go wrong is refused here, before the clock starts.

mod briefing;
mod choices;
mod cluster;
mod data;
mod device;
mod fit;
mod preview;
mod resources;
mod standing;

use std::path::PathBuf;

use rayon::ThreadPool;
use trainmark_clock::Task;
use trainmark_nn::Seed;

pub use self::briefing::Briefing;
use self::choices::Choices;
use self::cluster::Placement;
use self::data::DataChoice;
pub(crate) use self::fit::Fitted;
pub use self::preview::Preview;
pub(crate) use self::preview::preview;
pub(crate) use self::standing::{Remarks, expected_samples};
use crate::benchmark::{Benchmark, Plan, presets_for};
use crate::config::{Common, Preset, Resolved};
use crate::context::Context;
use crate::files::{check_new_file, file_name};
use crate::refusal::Refusal;
use crate::request::{Purpose, Request};
use crate::workload::Workload;

/// A run that has passed preflight.
pub(crate) struct CheckedRun<B: Benchmark> {
    pub briefing: Briefing,
    pub plan: Plan<B>,
    pub config: B::Config,
    pub common: Common,
    pub context: Context,
    pub task: Task,
    /// Generated inputs are never evaluated, and so never yield a score.
    pub has_generated_inputs: bool,
    /// For a probe that was fitted to the machine.
    pub fitted: Option<Fitted>,
    pub ranks_on_node: usize,
    pub remarks: Remarks,
    /// The file that states the settings: that of `--config`, or else the preset's.
    pub config_name: String,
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
    let presets = presets_for::<B>(request)?;
    let Choices { preset, mut resolved, mut standing, cluster, data } =
        choices::make::<B>(&presets, request, purpose)?;
    if let Some(cluster) = cluster {
        cluster.require_launch(placement.nodes, request.ranks.count())?;
    }

    // Where, and on what?
    let seed = cluster::common_seed(request)?;
    let mut warnings = Vec::from_iter(request.ranks.warning().map(str::to_owned));
    warnings.extend(placement.unused_cores());
    let backend = device::open(request, &placement, &mut warnings)?;
    let context = Context { backend, seed: Seed::new(seed), ranks: request.ranks.clone() };
    let pool = resources::thread_pool(request.threads, &placement)?;
    check_save_path(request)?;
    let mut data = DataChoice::new(preset, data, purpose)?;
    let has_generated_inputs = matches!(data, DataChoice::Generated);
    // Planning has collectives, which only ranks that agree make in the same order.
    let facts = shared_settings(request, preset, &resolved, &context, has_generated_inputs);
    cluster::require_agreement(&request.ranks, &facts)?;
    let mut fitted = None;
    if let (Purpose::Probe, Some(fit)) = (purpose, &request.fit) {
        let (smaller, relation) =
            pool.install(|| fit::fit::<B>(fit, preset, request, &context, &placement))?;
        resolved = smaller;
        data = DataChoice::Folder(relation.folder.clone());
        fitted = Some(relation);
    }
    let plan = pool.install(|| data.plan::<B>(&resolved.config, &context))?;
    let workload = &plan.workload;

    // Can it work?
    resources::check_memory(request, &context, workload, &placement)?;
    cluster::require_agreement(&request.ranks, &shared_sizes(workload))?;
    device::connect_gpus(&context)?;

    // What should the user know?
    standing.assess(workload, &data, request.seed, purpose);
    warnings.append(&mut standing.warnings);
    if let Some(gpu) = context.backend.gpu() {
        standing.notes.push(format!("the GPU runs on: {}", gpu.libraries().join(", ")));
    }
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
        expected_steps: standing.expected_steps(&workload.schedule),
        is_irregular: !standing.remarks.irregularities.is_empty(),
        parameters: workload.parameters,
        memory_bytes: workload.memory_bytes,
        settings: resolved.settings.to_string(),
        notes: standing.notes,
        warnings,
    };
    let config_name = match &request.config_file {
        Some(path) => file_name(path),
        None => format!("{}.toml", preset.name),
    };
    let run = CheckedRun {
        briefing,
        plan,
        config: resolved.config,
        common: resolved.common,
        context,
        task: standing.task,
        has_generated_inputs,
        fitted,
        ranks_on_node: placement.ranks_on_node,
        remarks: standing.remarks,
        config_name,
        max_steps: request.max_steps,
        save: request.save.clone(),
    };
    Ok((run, pool))
}

/// Only the first rank writes the weights.
fn check_save_path(request: &Request) -> Result<(), Refusal> {
    match &request.save {
        Some(path) if request.ranks.is_first() => check_new_file(path),
        _ => Ok(()),
    }
}

/// The settings that must be the same on all ranks, each as `name = value`.
fn shared_settings<C>(
    request: &Request,
    preset: &Preset,
    resolved: &Resolved<C>,
    context: &Context,
    has_generated_inputs: bool,
) -> Vec<String> {
    let processor = if context.backend.gpu().is_some() { "cuda" } else { "cpu" };
    let device = format!("{processor} in {}", context.backend.precision());
    let mut facts = vec![
        format!("preset = {}", preset.name),
        format!("ruleset = {}", preset.ruleset),
        format!("device = {device}"),
        format!("trainmark = {}", env!("CARGO_PKG_VERSION")),
        format!("benchmark = {}", preset.benchmark),
    ];
    for (key, value) in &resolved.settings {
        facts.push(format!("{key} = {value}"));
    }
    facts.extend([
        format!("target = {:?}", resolved.common.target),
        format!("generated inputs = {has_generated_inputs}"),
        format!("max_steps = {:?}", request.max_steps),
        format!("save = {}", request.save.is_some()),
    ]);
    facts.extend_from_slice(&request.shared_choices);
    facts
}

/// The sizes that must be the same on all ranks, each as `name = value`.
fn shared_sizes(workload: &Workload) -> [String; 2] {
    [
        format!("samples = {:?}", [workload.train_samples, workload.eval_samples]),
        format!("parameters = {}", workload.parameters),
    ]
}
