//! One run, from the first record to the saved weights, on the clock of `trainmark-clock`.

mod outcome;
mod records;
mod training;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::time::Duration;

use trainmark_clock::{Entry, Initialising};
use trainmark_nn::{Gpu, Ranks};

pub(crate) use self::outcome::Observer;
use self::outcome::from_clock;
pub use self::outcome::{Abort, Outcome, Progress};
use self::training::{Course, Training};
use crate::benchmark::{Benchmark, Plan};
use crate::context::{Context, Interrupt, Running};
use crate::files::folder_of;
use crate::preflight::CheckedRun;
use crate::refusal::Failure;
use crate::workload::Workload;

pub(crate) fn execute<B: Benchmark>(
    run: CheckedRun<B>,
    sink: &mut (dyn Write + Send),
    observer: Observer,
    interrupt: Interrupt,
) -> Outcome {
    run_on_clock(run, sink, observer, interrupt).unwrap_or_else(|abort| Outcome {
        result: Err(abort),
        time_to_train: Duration::ZERO,
        save_error: None,
        warnings: Vec::new(),
    })
}

/// Returns an error only if the clock itself failed. Any other abort is in the log and the outcome.
fn run_on_clock<B: Benchmark, W: Write>(
    run: CheckedRun<B>,
    sink: W,
    observer: Observer,
    interrupt: Interrupt,
) -> Result<Outcome, Abort> {
    let mut setup = begin_log(&run, sink)?;
    let CheckedRun { plan, config, context, task, max_steps, has_generated_inputs, save, .. } = run;
    let Plan { blueprint, source, workload } = plan;
    let built = catching_panics(|| Ok(build_and_warm_up::<B>(blueprint, &config, &context)?));
    tell_other_ranks(&built, &context.ranks);
    for warning in gpu_warnings(&context) {
        setup.record(Entry::new("trainmark_gpu_warning", warning)).map_err(from_clock)?;
    }

    // Even a model that could not be built gets a start and an aborted stop, so the log says why.
    let clock = start_clock(setup, &context)?;
    let course = Course { task, schedule: workload.schedule, max_steps, has_generated_inputs };
    let mut training = Training::new(clock, Running { interrupt }, course, &context, observer);
    let mut trained_model = None;
    let ending = built.and_then(|model| {
        let model = trained_model.insert(model);
        catching_panics(|| training.train_to_goal(model, source))
    });
    tell_other_ranks(&ending, &context.ranks);
    let mut outcome = stop_clock(training, ending, &workload, &context)?;

    let are_weights_spoilt = outcome.result.as_ref().is_err_and(Abort::spoils_weights);
    if let (Some(model), Some(path)) = (trained_model, save)
        && !are_weights_spoilt
        && let Err(error) = save_weights(&model, &path, &context.ranks)
    {
        outcome.save_error = Some(format!("cannot write {}: {error}", path.display()));
    }
    if let Some(gpu) = context.backend.gpu() {
        gpu.disconnect();
    }
    Ok(outcome)
}

fn build_and_warm_up<B: Benchmark>(
    blueprint: B::Blueprint,
    config: &B::Config,
    context: &Context,
) -> Result<B, Failure> {
    let mut model = B::build(blueprint, context)?;
    if let Some(gpu) = context.backend.gpu() {
        model.warm_up(config, context)?;
        gpu.synchronise()?;
    }
    Ok(model)
}

/// What has made the GPU slower than it should be.
pub(crate) fn gpu_warnings(context: &Context) -> Vec<String> {
    context.backend.gpu().map(Gpu::warnings).unwrap_or_default()
}

fn begin_log<B: Benchmark, W: Write>(
    run: &CheckedRun<B>,
    sink: W,
) -> Result<Initialising<W>, Abort> {
    let workload = &run.plan.workload;
    let mut entries = vec![records::clear_cache(&workload.files, &run.context.ranks)];
    entries.extend(records::identity(&run.briefing, &run.common));
    entries.extend(records::gpu(&run.context.backend));
    entries.extend(records::config_filename(&run.briefing, &run.config_name));
    entries.extend(records::settings(workload, &run.remarks));

    let mut setup = Initialising::begin(sink, run.task.clone()).map_err(from_clock)?;
    for entry in entries {
        setup.record(entry).map_err(from_clock)?;
    }
    Ok(setup)
}

/// Starts the clock once every rank's model is built, and before any rank opens its data.
fn start_clock<W: Write>(
    setup: Initialising<W>,
    context: &Context,
) -> Result<trainmark_clock::Running<W>, Abort> {
    let Context { backend, ranks, .. } = context.clone();
    let mut is_starting = true;
    let synchronise = move || -> Result<(), Failure> {
        backend.synchronise()?;
        if is_starting {
            is_starting = false;
            // A barrier fails if another rank has. The first update will then say why, in the log.
            let _ = ranks.barrier();
        }
        Ok(())
    };
    let clock = setup.synchronising_with(synchronise).start().map_err(from_clock)?;
    let _ = context.ranks.barrier();
    Ok(clock)
}

fn stop_clock<W: Write>(
    mut training: Training<W>,
    ending: Result<(), Abort>,
    workload: &Workload,
    context: &Context,
) -> Result<Outcome, Abort> {
    training.stop_block()?;
    let mut stopped = training.clock.freeze();
    let time_to_train = stopped.time();
    let samples = training.progress.samples;
    for entry in records::statistics(workload, &context.backend, samples, time_to_train) {
        stopped.record(entry).map_err(from_clock)?;
    }
    let result = match ending {
        Ok(()) => Ok(stopped.finish().map_err(from_clock)?.quality),
        Err(abort) => {
            // An interrupt also makes evaluations and other ranks fail. It is the true cause.
            let abort = if training.running.is_interrupted() { Abort::Interrupted } else { abort };
            stopped.abort(&abort.to_string()).map_err(from_clock)?;
            Err(abort)
        }
    };
    Ok(Outcome { result, time_to_train, save_error: None, warnings: gpu_warnings(context) })
}

/// Without this, the other ranks would wait for ever in their next collective.
fn tell_other_ranks<T>(result: &Result<T, Abort>, ranks: &Ranks) {
    if let Err(abort) = result
        && abort.is_local()
    {
        ranks.fail(&abort.to_string());
    }
}

/// A bug in a benchmark must end in `aborted` too.
fn catching_panics<T>(work: impl FnOnce() -> Result<T, Abort>) -> Result<T, Abort> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result,
        Err(_) => Err(Abort::Failed("the trainer panicked".into())),
    }
}

/// The file appears whole or not at all, and never replaces another.
fn save_weights(model: &impl Benchmark, path: &Path, ranks: &Ranks) -> Result<(), Failure> {
    if !ranks.is_first() {
        // This rank only hands over its part.
        return model.save(path);
    }
    let staging = tempfile::NamedTempFile::new_in(folder_of(path))?.into_temp_path();
    model.save(&staging)?;
    // Temporary files are private, but weights are made to be shared.
    fs::set_permissions(&staging, Permissions::from_mode(0o644))?;
    Ok(staging.persist_noclobber(path)?)
}
