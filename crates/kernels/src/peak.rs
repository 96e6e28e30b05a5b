//! The most arithmetic that the CPU can do: multiply-adds that never leave the registers.

use std::hint::black_box;
use std::time::Instant;

use pulp::Simd;

use crate::Arithmetic;
use crate::arithmetic::{MultiplyAdd, TileKernel};
use crate::simd::Vectors;

/// About 10 ms of work.
const STEPS: usize = 5_000_000;
/// Enough independent sums to hide the latency of two units.
const CHAINS: usize = 12;

struct Chains;

impl TileKernel for Chains {
    #[inline(always)]
    fn run<M: MultiplyAdd>(self, unit: M) {
        let factor = black_box(unit.simd().splat_f32s(0.125));
        let mut sums = black_box([unit.simd().splat_f32s(0.0); CHAINS]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = unit.multiply_add(factor, factor, *sum);
            }
        }
        black_box(sums);
    }
}

impl Arithmetic {
    /// The FLOP/s of one short burst on all threads of the current pool.
    pub fn burst_flops_per_second(self) -> f64 {
        let vectors = Vectors::widest();
        let start = Instant::now();
        let threads = rayon::broadcast(|_| self.dispatch(vectors, Chains)).len();
        let multiply_adds = threads * STEPS * CHAINS * vectors.lanes() * self.terms();
        2.0 * multiply_adds as f64 / start.elapsed().as_secs_f64()
    }
}
