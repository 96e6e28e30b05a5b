//! The loop of a probe.

use std::time::Instant;

use trainmark_clock::CpuTime;
use trainmark_nn::{OpTotal, Profiler};

use super::{ProbeLength, ProbeOptions};
use crate::benchmark::{Benchmark, Plan};
use crate::context::{Context, Interrupt, Running};
use crate::memory;
use crate::refusal::Failure;

/// Fewer updates would give no useful interval.
const FEWEST_STEPS_BY_TIME: usize = 3;

/// The ops of at most so many updates are kept, evenly spread, so that a long probe stays small.
const MAX_PROFILES: usize = 512;

/// What this rank measured.
pub(super) struct Timings {
    /// There is at least one.
    pub updates: Vec<TimedUpdate>,
    pub profiles: Vec<ProfiledUpdate>,
    /// The FLOP/s of all ranks' devices, before the updates and after them.
    pub peaks: [f64; 2],
    /// The length of all timed updates with their waits, and the CPU time during them.
    pub seconds: f64,
    pub cpu_time: Option<CpuTime>,
    pub evaluation_seconds: Option<f64>,
    pub peak_memory_bytes: Option<u64>,
    pub peak_gpu_memory_bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub(super) struct TimedUpdate {
    pub wait_seconds: f64,
    /// Without that wait.
    pub seconds: f64,
    /// Over all ranks.
    pub samples: u64,
    /// This rank's.
    pub flops: f64,
}

pub(super) struct ProfiledUpdate {
    pub seconds: f64,
    pub ops: Vec<OpTotal>,
}

pub(super) fn time<B: Benchmark>(
    plan: Plan<B>,
    context: &Context,
    options: ProbeOptions,
    evaluates: bool,
    interrupt: Interrupt,
) -> Result<Timings, Failure> {
    let running = Running { interrupt };
    let model = B::build(plan.blueprint, context)?;
    let data = B::open(plan.source, context, &running)?;
    let gpu_to_wait_for = if options.profile { context.backend.gpu().cloned() } else { None };
    let profiler = Profiler::start(gpu_to_wait_for);
    let mut trainer = Trainer { model, data, context, running, profiler, steps: 0 };

    // The first update faults in the memory that the others reuse, so it is not counted.
    trainer.update()?;
    let peak_before = measure_peak(context)?;
    let cpu_time_before = CpuTime::so_far();
    let began = Instant::now();
    let mut updates = Vec::new();
    let mut profiles = Profiles::default();
    while !is_over(options.length, &updates, began, context)? {
        let (update, ops) = trainer.update()?;
        profiles.offer(updates.len(), ProfiledUpdate { seconds: update.seconds, ops });
        updates.push(update);
    }
    let seconds = began.elapsed().as_secs_f64();
    let cpu_time = cpu_time_before.and_then(CpuTime::elapsed);
    let peak_after = measure_peak(context)?;

    let evaluation_seconds = if evaluates { Some(trainer.time_evaluation()?) } else { None };
    let peak_gpu_memory_bytes = match context.backend.gpu() {
        Some(gpu) => Some(gpu.peak_bytes()?),
        None => None,
    };
    Ok(Timings {
        updates,
        profiles: profiles.kept,
        peaks: [peak_before, peak_after],
        seconds,
        cpu_time,
        evaluation_seconds,
        peak_memory_bytes: memory::peak_bytes(),
        peak_gpu_memory_bytes,
    })
}

/// All ranks measure at once, since they may share cores or a power limit.
fn measure_peak(context: &Context) -> Result<f64, Failure> {
    context.ranks.barrier()?;
    let [peak] = context.ranks.all_reduce([context.backend.measure_peak_flops_per_second()?])?;
    Ok(peak)
}

fn is_over(
    length: ProbeLength,
    updates: &[TimedUpdate],
    began: Instant,
    context: &Context,
) -> Result<bool, Failure> {
    match length {
        ProbeLength::Steps(steps) => Ok(updates.len() as u64 >= steps.max(1)),
        ProbeLength::Seconds(_) if updates.len() < FEWEST_STEPS_BY_TIME => Ok(false),
        ProbeLength::Seconds(seconds) => {
            let elapsed = began.elapsed().as_secs_f64();
            let half_an_update = elapsed / updates.len() as f64 / 2.0;
            let own_vote = f64::from(elapsed + half_an_update >= seconds);
            let [votes] = context.ranks.all_reduce([own_vote])?;
            Ok(votes > 0.0)
        }
    }
}

struct Trainer<'a, B: Benchmark> {
    model: B,
    data: B::Data,
    context: &'a Context,
    running: Running,
    profiler: Profiler,
    steps: u64,
}

impl<B: Benchmark> Trainer<'_, B> {
    fn update(&mut self) -> Result<(TimedUpdate, Vec<OpTotal>), Failure> {
        self.running.check()?;
        let asked = Instant::now();
        let batch = B::next_batch(&mut self.data)?;
        let wait_seconds = asked.elapsed().as_secs_f64();

        // The collectives between two updates belong to neither.
        self.profiler.take();
        let began = Instant::now();
        let totals = self.model.train(batch, self.steps)?.all_reduce(&self.context.ranks)?;
        self.context.backend.synchronise()?;
        let seconds = began.elapsed().as_secs_f64();
        let ops = self.profiler.take();

        self.steps += 1;
        if !totals.loss.is_finite() {
            return Err(format!("the loss is {} after {} steps", totals.loss, self.steps).into());
        }
        let flops = ops.iter().map(|op| op.flops).sum();
        Ok((TimedUpdate { wait_seconds, seconds, samples: totals.samples, flops }, ops))
    }

    fn time_evaluation(&mut self) -> Result<f64, Failure> {
        if self.context.backend.gpu().is_some() {
            // The first evaluation has cuDNN search for its algorithms.
            self.profiler = Profiler::start(None);
            self.model.evaluate(&mut self.data, &self.running)?;
        }
        self.context.ranks.barrier()?;
        let began = Instant::now();
        self.model.evaluate(&mut self.data, &self.running)?;
        self.context.backend.synchronise()?;
        Ok(began.elapsed().as_secs_f64())
    }
}

/// The profiles of every update at first, and then of every second, every fourth and so on.
#[derive(Default)]
struct Profiles {
    kept: Vec<ProfiledUpdate>,
    halvings: u32,
}

impl Profiles {
    fn offer(&mut self, index: usize, update: ProfiledUpdate) {
        if self.kept.len() == MAX_PROFILES {
            self.kept = std::mem::take(&mut self.kept).into_iter().step_by(2).collect();
            self.halvings += 1;
        }
        if index.is_multiple_of(1 << self.halvings) {
            self.kept.push(update);
        }
    }
}
