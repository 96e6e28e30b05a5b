//! Prints the speed of the three products of a dense layer, on `RAYON_NUM_THREADS` threads.

#![allow(clippy::print_stdout)]

use std::time::Instant;

use trainmark_kernels::{Matrix, MatrixMut, Product, instruction_set};

fn gigaflops(multiply_adds: usize, mut work: impl FnMut()) -> f64 {
    let seconds = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    2e-9 * multiply_adds as f64 / (0..9).map(seconds).fold(f64::INFINITY, f64::min)
}

fn main() {
    println!("{}, GFLOP/s: forward, input gradient, weight gradient", instruction_set());
    for (batch, inputs, outputs) in
        [(2048, 1024, 1024), (2048, 479, 1024), (512, 1024, 4096), (256, 64, 128)]
    {
        let [mut x, mut w, mut y] =
            [batch * inputs, outputs * inputs, batch * outputs].map(|len| vec![1e-3; len]);
        let work = batch * inputs * outputs;
        let forward = gigaflops(work, || {
            Product::new(Matrix::new(&x, inputs), Matrix::new(&w, inputs).transposed())
                .store(MatrixMut::new(&mut y, outputs));
        });
        let input = gigaflops(work, || {
            Product::new(Matrix::new(&y, outputs), Matrix::new(&w, inputs))
                .store(MatrixMut::new(&mut x, inputs));
        });
        let weight = gigaflops(work, || {
            Product::new(Matrix::new(&y, outputs).transposed(), Matrix::new(&x, inputs))
                .add_to(MatrixMut::new(&mut w, inputs));
        });
        println!("{batch:>5} x {inputs:>4} x {outputs:>4}: {forward:6.1} {input:6.1} {weight:6.1}");
    }
}
