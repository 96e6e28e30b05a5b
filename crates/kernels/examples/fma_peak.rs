//! Prints the GFLOP/s of multiply-adds that never leave the registers, on `RAYON_NUM_THREADS` threads.

#![allow(clippy::print_stdout)]

use trainmark_kernels::Arithmetic;

fn main() {
    let best = (0..40).map(|_| Arithmetic::F32.burst_flops_per_second()).fold(0.0, f64::max);
    println!("{:.1}", best / 1e9);
}
