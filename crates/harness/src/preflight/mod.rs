//! Everything that can be known to go wrong is refused here, before the clock starts.

mod cluster;
mod device;
pub(crate) mod memory;
mod request;

use std::path::{Path, PathBuf};

use rayon::{ThreadPool, ThreadPoolBuilder};
use trainmark_nn::Seed;
use trainmark_rcp::{Basis, Pruning, Reference, Sampling};
use trainmark_rules::{Division, Facts, Ruleset};

use self::cluster::{Placement, from_another_rank, require_agreement};
pub use self::request::{Briefing, Kernels, Request, SeedChoice};
use crate::config::{Common, Resolved, resolve};
use crate::run::Goal;
use crate::{Benchmark, Context, NvidiaVariables, Output, Plan, Refusal};

/// The round that the reference presets follow, and the ruleset of the mini presets.
const ROUND: &str = "1.0.0";
const MINI_RULESET: &str = "mini-1";
const MAX_THREADS: usize = 1024;

/// A run that has passed preflight.
pub(crate) struct Cleared<B: Benchmark> {
    pub briefing: Briefing,
    pub plan: Plan<B>,
    pub common: Common,
    pub context: Context,
    /// `None` on generated inputs, which never yield a score.
    pub goal: Option<Goal>,
    /// Why a closed run could not be submitted.
    pub irregularities: Vec<String>,
    pub max_steps: Option<u64>,
    pub save: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Run,
    Probe,
}

pub(crate) fn clear<B: Benchmark>(
    request: &Request,
    purpose: Purpose,
) -> Result<(Cleared<B>, ThreadPool), Refusal> {
    let (ranks, placement) = (&request.ranks, Placement::find(&request.ranks)?);
    let preset = request.preset.as_deref().unwrap_or(match purpose {
        _ if request.nvidia_variables.is_some() => "reference",
        Purpose::Probe => "probe",
        Purpose::Run => "mini",
    });
    let (mut data, mut assignments, mut notes) = (request.data.clone(), Vec::new(), Vec::new());
    if let Some(values) = &request.nvidia_variables {
        let mut variables = NvidiaVariables::new(values, placement.nodes, ranks.count())?;
        B::read_nvidia_variables(&mut variables)?;
        (data, assignments, notes) =
            (data.or(variables.data), variables.assignments, variables.notes);
    }
    let Resolved { config, common, settings, mut departures } =
        resolve::<B>(preset, request, assignments)?;
    let seed = common_seed(request)?;
    let context = Context {
        backend: device::open(request, &placement)?,
        seed: Seed::new(seed),
        ranks: ranks.clone(),
    };
    let pool = thread_pool(request.threads, placement.on_these_cores)?;
    request.save.as_deref().filter(|_| ranks.is_first()).map(check_new_file).transpose()?;

    let generated =
        preset == "probe" || (purpose == Purpose::Probe && preset != "mini" && data.is_none());
    let plan = pool.install(|| match (&data, preset) {
        (Some(_), "probe") => {
            Err(Refusal::new("the probe preset generates its inputs", "leave out --data"))
        }
        _ if generated => B::plan(&config, None, &context),
        (Some(folder), _) => {
            Output::check_finished(folder).and_then(|()| B::plan(&config, Some(folder), &context))
        }
        (None, "mini") => plan_on_mini_data::<B>(&config, &context),
        (None, _) => Err(Refusal::new(
            format!("the {preset} preset needs data"),
            format!("give --data DIR; `trainmark data prepare {}` makes such a folder", B::NAME),
        )),
    })?;
    let (workload, gpu) = (&plan.workload, context.backend.gpu());
    // Saving puts what is sharded or on a GPU together in the first rank's memory.
    let is_gathering =
        request.save.is_some() && ranks.is_first() && (ranks.count() > 1 || gpu.is_some());
    let gathered = if is_gathering { 4.0 * workload.parameters as f64 } else { 0.0 };
    gpu.map(|gpu| device::check(gpu, workload)).transpose()?;
    check_memory(
        if gpu.is_some() { 0.0 } else { workload.memory_bytes } + gathered,
        placement.on_this_node as u64,
    )?;
    let facts = format!(
        "trainmark = {}\nbenchmark = {}\n{settings}target = {:?}\nsamples = {:?}\nparameters = {}\nmax_steps = {:?}\nsave = {}\n{}",
        env!("CARGO_PKG_VERSION"),
        B::NAME,
        common.target,
        [workload.train_samples, workload.eval_samples],
        workload.parameters,
        request.max_steps,
        request.save.is_some(),
        request.shared_choices.join("\n")
    );
    let device = gpu.map_or("cpu".to_owned(), |gpu| format!("cuda in {}", gpu.precision()));
    require_agreement(ranks, &format!("preset = {preset}\ndevice = {device}\n{facts}"))?;
    gpu.map(|gpu| device::connect(gpu, ranks)).transpose()?;

    // A benchmark that is not MLPerf's can still be probed.
    let (ruleset, official) = official_goal(B::NAME, preset)
        .or_else(|refusal| if generated { official_goal(B::NAME, "mini") } else { Err(refusal) })?;
    let goal = common.target.map_or(official, |target| official.moved_to(target));
    let (mut warnings, mut irregularities) = (Vec::new(), Vec::new());
    if goal != official {
        departures.push(format!(
            "`target` is {}, where the rules have {}",
            goal.threshold(),
            official.threshold()
        ));
    }
    let is_reference = preset.starts_with("reference");
    let division =
        if is_reference && departures.is_empty() { Division::Closed } else { Division::Open };
    if !is_reference {
        notes.push(format!("the {preset} preset is not an MLPerf result"));
        warnings.extend(departures.pop().filter(|_| goal != official));
    } else {
        warnings.extend(
            departures
                .iter()
                .map(|departure| format!("this run is in the open division: {departure}")),
        );
        irregularities.clone_from(&plan.workload.irregularities);
    }
    if division == Division::Closed && purpose == Purpose::Run {
        if let SeedChoice::Typed(seed) = request.seed {
            irregularities
                .push(format!("the seed {seed} was typed, and closed seeds must be random"));
        }
        let (covered, coverage) = rcp_coverage(B::NAME, plan.workload.schedule.batch_size);
        (if covered { &mut notes } else { &mut warnings }).push(coverage);
    }
    warnings.extend(
        irregularities.iter().map(|irregularity| format!("not fit for submission: {irregularity}")),
    );

    let briefing = Briefing {
        benchmark: B::NAME,
        preset: preset.to_owned(),
        ruleset,
        division,
        seed,
        ranks: ranks.count(),
        threads: pool.current_num_threads(),
        kernels: device::describe(&context.backend)?,
        target: goal.threshold(),
        batch_size: plan.workload.schedule.batch_size,
        total_steps: plan.workload.schedule.total_steps,
        parameters: plan.workload.parameters,
        memory_bytes: plan.workload.memory_bytes,
        settings: settings.to_string(),
        notes,
        warnings,
    };
    let goal = (!generated).then_some(goal);
    let (max_steps, save) = (request.max_steps, request.save.clone());
    Ok((Cleared { briefing, plan, common, context, goal, irregularities, max_steps, save }, pool))
}

/// The first rank's, so that all start from the same weights and see the same order.
fn common_seed(request: &Request) -> Result<u64, Refusal> {
    let own = match request.seed {
        SeedChoice::Typed(seed) | SeedChoice::Drawn(seed) => seed,
        SeedChoice::Random => getrandom::u32()
            .map_err(|error| Refusal::new(format!("cannot draw a seed: {error}"), "give --seed"))?
            .into(),
    };
    Ok(request.ranks.all_gather(&[own]).map_err(from_another_rank)?[0][0])
}

fn thread_pool(threads: Option<usize>, sharing_ranks: usize) -> Result<ThreadPool, Refusal> {
    let remedy = format!("give --threads from 1 to {MAX_THREADS}");
    if let Some(threads) = threads.filter(|threads| !(1..=MAX_THREADS).contains(threads)) {
        return Err(Refusal::new(format!("cannot run on {threads} threads"), remedy));
    }
    trainmark_nn::keep_freed_memory();
    let own_cores =
        std::thread::available_parallelism().map_or(1, |cores| cores.get() / sharing_ranks);
    // candle walks its graph by recursion.
    let pool = ThreadPoolBuilder::new()
        .num_threads(threads.unwrap_or(own_cores.max(1)))
        .stack_size(16 << 20)
        .build();
    pool.map_err(|error| Refusal::new(format!("cannot start threads: {error}"), remedy))
}

/// The cache is ours, so a damaged copy is replaced rather than refused.
fn plan_on_mini_data<B: Benchmark>(
    config: &B::Config,
    context: &Context,
) -> Result<Plan<B>, Refusal> {
    let folder = B::MINI_DATA.folder(B::NAME)?;
    if !folder.is_dir() {
        B::MINI_DATA.unpack_to(&folder)?;
    }
    B::plan(config, Some(&folder), context).or_else(|refusal| {
        if B::verify_data(&folder, &|_, _, _| {}).is_ok() {
            return Err(refusal);
        }
        std::fs::remove_dir_all(&folder).map_err(Refusal::writing(&folder))?;
        B::MINI_DATA.unpack_to(&folder)?;
        B::plan(config, Some(&folder), context)
    })
}

fn check_memory(needed: f64, sharing_ranks: u64) -> Result<(), Refusal> {
    let (limit, source) =
        memory::limit(Path::new("/"), sharing_ranks).unwrap_or((1 << 46, "addressable"));
    if needed <= limit as f64 {
        return Ok(());
    }
    let each = if sharing_ranks > 1 {
        format!(" for each of the {sharing_ranks} ranks on this node")
    } else {
        String::new()
    };
    let cause = format!(
        "the run needs about {:.1} GB of memory, but only {:.1} GB is {source}{each}",
        needed / 1e9,
        limit as f64 / 1e9
    );
    Err(Refusal::new(cause, "use a smaller model or batch, or a machine with more memory"))
}

/// Refuses a file that exists or could not be made, without making it.
pub fn check_new_file(path: &Path) -> Result<(), Refusal> {
    if path.symlink_metadata().is_ok() {
        return Err(Refusal::new(
            format!("{} exists already", path.display()),
            "name another file, or remove this one",
        ));
    }
    let folder =
        path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder).map(drop).map_err(Refusal::writing(path))
}

fn official_goal(benchmark: &str, preset: &str) -> Result<(&'static Ruleset, Goal), Refusal> {
    let (name, division) =
        if preset == "mini" { (MINI_RULESET, Division::Open) } else { (ROUND, Division::Closed) };
    let found = Ruleset::named(name).ok().and_then(|ruleset| {
        let target = ruleset.rules(Some(division), Some(benchmark), |_| None).target?;
        Some((ruleset, Goal::of(target.range)?))
    });
    found.ok_or_else(|| {
        Refusal::new(
            format!("ruleset {name} has no target for {benchmark}"),
            "add one to its file in trainmark-rules",
        )
    })
}

fn rcp_coverage(benchmark: &str, batch_size: u64) -> (bool, String) {
    let comparison = Facts::of(benchmark).and_then(|facts| {
        let sampling =
            Sampling { runs: facts.runs, trim: facts.dropped, allowance: facts.rcp_allowance };
        Reference::new(&trainmark_rcp::official(ROUND, benchmark), sampling, Pruning::Pruned)
            .at(batch_size as f64)
    });
    match comparison.map(|comparison| comparison.basis) {
        Some(Basis::Exact) => (true, format!("an RCP covers batch size {batch_size}")),
        Some(Basis::Interpolated { low, high }) => {
            (true, format!("the RCPs at {low} and {high} cover batch size {batch_size}"))
        }
        Some(Basis::Smallest(smallest)) => (
            false,
            format!(
                "no RCP covers batch size {batch_size}: the set must converge no faster than the one at {smallest}"
            ),
        ),
        None => (
            false,
            format!("no RCP covers batch size {batch_size}: a submission has to supply new ones"),
        ),
    }
}
