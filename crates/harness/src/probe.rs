//! Times single updates.

use std::time::Instant;

use crate::benchmark::Benchmark;
use crate::context::{Interrupt, Running};
use crate::memory;
use crate::preflight::CheckedRun;
use crate::refusal::Failure;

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

pub(crate) fn measure<B: Benchmark>(
    run: CheckedRun<B>,
    steps: u64,
    interrupt: Interrupt,
) -> Result<ProbeReport, Failure> {
    let CheckedRun { plan, context, .. } = run;
    let running = Running { interrupt };
    let mut model = B::build(plan.blueprint, &context)?;
    let mut data = B::open(plan.source, &context, &running)?;

    let mut seconds = Vec::new();
    let mut samples = 0;
    for step in 0..=steps.max(1) {
        running.check()?;
        let batch = B::next_batch(&mut data)?;
        let began = Instant::now();
        let update = model.train(batch, step)?.all_reduce(&context.ranks)?;
        context.backend.synchronise()?;
        if !update.loss.is_finite() {
            return Err(format!("the loss is {} after {} steps", update.loss, step + 1).into());
        }
        // The first update faults in the memory that the others reuse, so it is not counted.
        if step > 0 {
            seconds.push(began.elapsed().as_secs_f64());
            samples += update.samples;
        }
    }

    let samples_per_step = samples as f64 / seconds.len() as f64;
    let step_seconds = median(seconds);
    let peak_gpu_memory_bytes = match context.backend.gpu() {
        Some(gpu) => Some(gpu.peak_bytes()?),
        None => None,
    };
    Ok(ProbeReport {
        step_seconds,
        samples_per_second: samples_per_step / step_seconds,
        peak_memory_bytes: memory::peak_bytes(),
        peak_gpu_memory_bytes,
    })
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
