//! Measures the most FLOP/s that a device gives, against which a model's are judged.

use std::time::{Duration, Instant};

use trainmark_cuda::{Gpu, Real};

use crate::{Backend, Result, Seed};

/// The best of so many bursts counts.
const BURSTS: usize = 8;

/// A GPU's product grows from the first side to the second, or until it takes this long.
const FIRST_SIDE: usize = 64;
const LAST_SIDE: usize = 8192;
const LONG_ENOUGH: Duration = Duration::from_millis(10);

impl Backend {
    /// Measures the device's peak, in a fraction of a second.
    ///
    /// For a CPU it is the rate of multiply-adds in registers, on all threads of the current pool.
    /// For a GPU it is that of a large matrix product in the GPU's precision.
    pub fn measure_peak_flops_per_second(&self) -> Result<f64> {
        let Some(gpu) = self.gpu() else {
            let bursts = (0..BURSTS).map(|_| self.arithmetic().burst_flops_per_second());
            return Ok(bursts.fold(0.0, f64::max));
        };
        let mut side = FIRST_SIDE;
        loop {
            let time = fastest_product(gpu, side)?;
            if side == LAST_SIDE || time >= LONG_ENOUGH {
                return Ok(2.0 * (side as f64).powi(3) / time.as_secs_f64());
            }
            side *= 2;
        }
    }
}

fn fastest_product(gpu: &Gpu, side: usize) -> Result<Duration> {
    // Zeros would draw less power than real numbers do, and so run at a higher clock.
    let mut draws = Seed::new(0).draws();
    let row: Vec<f32> = (0..side + 1).map(|_| draws.between(-1.0, 1.0) as f32).collect();
    let values: Vec<f32> = row.iter().copied().cycle().take(side * side).collect();
    let factor: trainmark_cuda::Array<Real> = gpu.upload(&values)?.to_real()?;

    let mut fastest = Duration::MAX;
    for _ in 0..BURSTS {
        gpu.synchronise()?;
        let start = Instant::now();
        factor.matrix(side).times(factor.matrix(side).transposed())?;
        gpu.synchronise()?;
        fastest = fastest.min(start.elapsed());
    }
    Ok(fastest)
}
