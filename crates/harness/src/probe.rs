//! Times single updates.

use std::time::Instant;

use crate::preflight::{Cleared, memory};
use crate::{Benchmark, Failure, Interrupt, Running};

#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ProbeReport {
    /// The median.
    pub step_seconds: f64,
    pub samples_per_second: f64,
    pub peak_memory_bytes: Option<u64>,
    pub peak_gpu_memory_bytes: Option<u64>,
}

/// One more update comes first and is not timed, since it faults in the memory that the others reuse.
pub(crate) fn probe<B: Benchmark>(
    run: Cleared<B>,
    steps: u64,
    interrupt: Interrupt,
) -> Result<ProbeReport, Failure> {
    let clock = Running { interrupt };
    let mut model = B::build(run.plan.blueprint, &run.context)?;
    let mut data = B::open(run.plan.source, &run.context, &clock)?;
    let (mut seconds, mut samples) = (Vec::new(), 0);
    for step in 0..=steps.max(1) {
        clock.check()?;
        let batch = B::next_batch(&mut data)?;
        let start = Instant::now();
        let (loss, in_update) = model.train(batch, step)?.over(&run.context.ranks)?;
        run.context.backend.synchronise()?;
        if !loss.is_finite() {
            return Err(format!("the loss is {loss} after {} steps", step + 1).into());
        }
        if step > 0 {
            seconds.push(start.elapsed().as_secs_f64());
            samples += in_update;
        }
    }
    seconds.sort_by(f64::total_cmp);
    let step_seconds = (seconds[(seconds.len() - 1) / 2] + seconds[seconds.len() / 2]) / 2.0;
    let samples_per_second = samples as f64 / seconds.len() as f64 / step_seconds;
    let peak_gpu_memory_bytes =
        run.context.backend.gpu().map(|gpu| gpu.peak_bytes()).transpose()?;
    Ok(ProbeReport {
        step_seconds,
        samples_per_second,
        peak_memory_bytes: memory::peak_bytes(),
        peak_gpu_memory_bytes,
    })
}
