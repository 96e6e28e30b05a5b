//! Prints the GFLOP/s of multiply-adds that never leave the registers, on `RAYON_NUM_THREADS` threads.

#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::time::Instant;

use pulp::{Arch, Simd, WithSimd};

const STEPS: usize = 10_000_000;
/// Enough independent sums to hide the latency of two units.
const CHAINS: usize = 12;

struct Chains;

impl WithSimd for Chains {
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

fn main() {
    let gigaflops = |_| {
        let start = Instant::now();
        let operations: usize = rayon::broadcast(|_| Arch::new().dispatch(Chains)).iter().sum();
        1e-9 * operations as f64 / start.elapsed().as_secs_f64()
    };
    println!("{:.1}", (0..20).map(gigaflops).fold(0.0, f64::max));
}
