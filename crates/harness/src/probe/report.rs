//! Puts a probe's timings into the form that is printed and saved.

use trainmark_speed::{Machine, PROBE_FORMAT_VERSION, Probe};

use super::timing::Timings;
use super::{ProbeOptions, profile, projection, statistics};
use crate::context::Context;
use crate::preflight::{Briefing, Fitted};
use crate::refusal::Failure;

const NOTE: &str = "a probe is not an MLPerf result";

/// The machine counts as busy if other work took this share of its cores.
const BUSY_SHARE: f64 = 0.1;
/// CPU time is counted in hundredths of a second, which says nothing of a shorter probe.
const SHORTEST_TELLING_SECONDS: f64 = 0.5;

/// The speed counts as having drifted if it changed by this factor.
const DRIFT_FACTOR: f64 = 1.1;

/// What was probed.
pub(super) struct Subject {
    pub briefing: Briefing,
    pub fitted: Option<Fitted>,
    pub context: Context,
    pub ranks_on_node: usize,
}

/// Every rank must call it.
pub(super) fn describe(
    timings: &Timings,
    subject: &Subject,
    options: ProbeOptions,
) -> Result<Probe, Failure> {
    let mut probe = identify(&subject.briefing)?;
    add_speed(&mut probe, timings, &subject.context)?;
    probe.peak_memory_bytes = timings.peak_memory_bytes;
    probe.peak_gpu_memory_bytes = timings.peak_gpu_memory_bytes;
    add_machine(&mut probe, timings, subject)?;
    probe.warnings.extend(drift_warning(timings));
    probe.warnings.extend(crate::run::gpu_warnings(&subject.context));

    if let (Some(fitted), Some(seconds)) = (&subject.fitted, timings.evaluation_seconds) {
        probe.reductions.clone_from(&fitted.reductions);
        projection::add_for_fitted(&mut probe, fitted, seconds);
    } else {
        projection::add_for_closed_run(&mut probe, &subject.briefing);
    }

    let rows = profile::rows(&timings.profiles, probe.data_wait_seconds);
    let are_times_true = options.profile || subject.context.backend.gpu().is_none();
    probe.bound = profile::bound(&probe, are_times_true.then_some(&rows));
    if options.profile {
        probe.profile = rows;
    }
    Ok(probe)
}

fn identify(briefing: &Briefing) -> Result<Probe, Failure> {
    let mut probe = Probe::default();
    probe.version = PROBE_FORMAT_VERSION;
    probe.benchmark = briefing.benchmark.to_owned();
    probe.preset.clone_from(&briefing.preset);
    probe.ranks = briefing.ranks;
    probe.threads = briefing.threads;
    probe.kernels.clone_from(&briefing.kernels);
    probe.parameters = briefing.parameters;
    probe.estimated_memory_bytes = briefing.memory_bytes;
    probe.settings = toml::from_str(&briefing.settings)?;
    probe.note = NOTE.to_owned();
    Ok(probe)
}

fn update_times(timings: &Timings) -> Vec<f64> {
    timings.updates.iter().map(|update| update.seconds).collect()
}

fn add_speed(probe: &mut Probe, timings: &Timings, context: &Context) -> Result<(), Failure> {
    let updates = &timings.updates;
    let count = updates.len() as f64;
    let times = update_times(timings);
    let samples: u64 = updates.iter().map(|update| update.samples).sum();
    let rate = samples as f64 / count / statistics::median(&times);

    probe.steps = updates.len() as u64;
    probe.step_seconds = statistics::median(&times);
    probe.samples_per_second = rate;
    probe.samples_per_second_interval =
        statistics::uncertainty_factor(&times).map(|factor| [rate / factor, rate * factor]);
    probe.data_wait_seconds = updates.iter().map(|update| update.wait_seconds).sum::<f64>() / count;

    let peak = timings.peaks[0].max(timings.peaks[1]);
    probe.peak_flops_per_second = Some(peak);
    let own_flops = updates.iter().map(|update| update.flops).sum();
    let [flops] = context.ranks.all_reduce([own_flops])?;
    // A model that uses none of the engine's products has no count.
    if flops > 0.0 {
        let flops_per_second = flops / count / probe.step_seconds;
        probe.flops_per_second = Some(flops_per_second);
        probe.peak_share = Some(flops_per_second / peak);
    }
    Ok(())
}

fn add_machine(probe: &mut Probe, timings: &Timings, subject: &Subject) -> Result<(), Failure> {
    let Context { backend, ranks, .. } = &subject.context;
    let detected = trainmark_clock::Machine::detect();
    let mut machine = Machine::default();
    machine.cpu = detected.cpu;
    machine.cores = detected.cores;
    machine.memory_bytes = detected.memory_bytes;
    machine.gpu = backend.gpu().map(|gpu| gpu.name()).transpose()?;

    // The job's other ranks on this node are taken to have used as much as the average rank.
    let [job_seconds] =
        ranks.all_reduce([timings.cpu_time.map_or(0.0, |it| it.process_seconds)])?;
    let on_this_node = job_seconds * subject.ranks_on_node as f64 / ranks.count() as f64;
    if let Some(cpu_time) = timings.cpu_time
        && timings.seconds >= SHORTEST_TELLING_SECONDS
    {
        let other_cores = (cpu_time.machine_seconds - on_this_node).max(0.0) / timings.seconds;
        machine.other_busy_cores = Some(other_cores);
        if other_cores >= BUSY_SHARE * cpu_time.machine_cores as f64 {
            probe.warnings.push(format!(
                "the machine was busy: other work took {other_cores:.1} of its {} cores",
                cpu_time.machine_cores
            ));
        }
    }
    probe.machine = Some(machine);
    Ok(())
}

fn drift_warning(timings: &Timings) -> Option<String> {
    let is_notable = |factor: &f64| factor.max(1.0 / factor) >= DRIFT_FACTOR;
    let describe = |factor: f64| {
        let side = if factor > 1.0 { "slower" } else { "faster" };
        format!("{:.0}% {side}", 100.0 * (factor.max(1.0 / factor) - 1.0))
    };
    if let Some(factor) = statistics::drift(&update_times(timings)).filter(is_notable) {
        let change = describe(factor);
        return Some(format!("the speed drifted: the last updates were {change} than the first"));
    }
    let [before, after] = timings.peaks;
    let change = describe(Some(before / after).filter(is_notable)?);
    Some(format!("the speed drifted: the peak was {change} after the updates than before them"))
}
