//! Times single updates, and says what they show about the machine.

mod profile;
mod projection;
mod report;
mod statistics;
mod timing;

use trainmark_speed::Probe;

use crate::benchmark::Benchmark;
use crate::context::Interrupt;
use crate::preflight::CheckedRun;
use crate::refusal::Failure;

/// How many updates a probe times, after one that it does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ProbeLength {
    /// So many, and at least one.
    Steps(u64),
    /// As many as take about this long, and at least three.
    Seconds(f64),
}

/// What a probe measures.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ProbeOptions {
    /// How long it goes on.
    pub length: ProbeLength,
    /// Whether it splits an update by op. On a GPU that makes the updates a little slower.
    pub profile: bool,
}

impl ProbeOptions {
    /// A probe without a profile.
    pub fn new(length: ProbeLength) -> Self {
        Self { length, profile: false }
    }
}

/// The speed and the memory of single updates.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ProbeReport {
    /// The median time of an update, without the wait for its data.
    pub step_seconds: f64,
    /// The mean samples of an update, over that time.
    pub samples_per_second: f64,
    /// The peak resident size of this process, where the system tells it.
    pub peak_memory_bytes: Option<u64>,
    /// The most that was reserved for arrays on the GPU, if there is one.
    pub peak_gpu_memory_bytes: Option<u64>,
}

impl ProbeReport {
    pub(crate) fn of(probe: &Probe) -> Self {
        let Probe {
            step_seconds,
            samples_per_second,
            peak_memory_bytes,
            peak_gpu_memory_bytes,
            ..
        } = *probe;
        Self { step_seconds, samples_per_second, peak_memory_bytes, peak_gpu_memory_bytes }
    }
}

/// Afterwards the memory is free for another probe in this process.
pub(crate) fn measure<B: Benchmark>(
    run: CheckedRun<B>,
    options: ProbeOptions,
    interrupt: Interrupt,
) -> Result<Probe, Failure> {
    let CheckedRun { plan, context, briefing, fitted, ranks_on_node, .. } = run;
    let evaluates = fitted.is_some();
    let timings = timing::time(plan, &context, options, evaluates, interrupt)?;
    context.backend.release_freed_memory()?;
    crate::memory::reset_peak();
    let subject = report::Subject { briefing, fitted, context, ranks_on_node };
    report::describe(&timings, &subject, options)
}
