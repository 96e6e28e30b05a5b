//! The most arithmetic that the CPU can do: multiply-adds that never leave the registers.

use std::hint::black_box;
use std::time::Instant;

use pulp::{Arch, Simd, WithSimd};

/// About 10 ms of work.
const STEPS: usize = 5_000_000;
/// Enough independent sums to hide the latency of two units.
const CHAINS: usize = 12;

struct Chains;

impl WithSimd for Chains {
    /// The FLOPs that were done.
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let (factor, mut sums) = black_box((simd.splat_f32s(1e-3), [simd.splat_f32s(0.0); CHAINS]));
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(factor, factor, *sum);
            }
        }
        black_box(sums);
        2 * STEPS * CHAINS * S::F32_LANES
    }
}

/// The FLOP/s of one short burst on all threads of the current pool, with the widest vectors.
pub fn burst_flops_per_second() -> f64 {
    let start = Instant::now();
    let flops: usize = rayon::broadcast(|_| Arch::new().dispatch(Chains)).iter().sum();
    flops as f64 / start.elapsed().as_secs_f64()
}
