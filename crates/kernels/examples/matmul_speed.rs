//! Prints the speed of the three products of a dense layer, on `RAYON_NUM_THREADS` threads.

#![allow(clippy::print_stdout)]

use std::time::Instant;

use trainmark_kernels::{
    Arithmetic, Buffer, Matrix, MatrixMut, Product, has_bf16_instructions, instruction_set,
};

/// The batch, inputs and outputs of each layer.
const LAYERS: [(usize, usize, usize); 4] =
    [(2048, 1024, 1024), (2048, 479, 1024), (512, 1024, 4096), (256, 64, 128)];

/// The best of nine runs.
fn gigaflops(multiply_adds: usize, mut work: impl FnMut()) -> f64 {
    let mut seconds = f64::INFINITY;
    for _ in 0..9 {
        let start = Instant::now();
        work();
        seconds = seconds.min(start.elapsed().as_secs_f64());
    }
    2e-9 * multiply_adds as f64 / seconds
}

fn filled(len: usize) -> Buffer {
    Buffer::copy_of(&vec![1e-3; len])
}

fn time_layer(arithmetic: Arithmetic, batch: usize, inputs: usize, outputs: usize) {
    let x = filled(batch * inputs);
    let x = Matrix::new(&x, inputs);
    let weight = filled(outputs * inputs);
    let weight = Matrix::new(&weight, inputs);
    let dy = filled(batch * outputs);
    let dy = Matrix::new(&dy, outputs);
    let time = |product: Product, rows: usize, columns: usize| {
        let mut result = filled(rows * columns);
        let compute = || product.using(arithmetic).add_to(MatrixMut::new(&mut result, columns));
        gigaflops(batch * inputs * outputs, compute)
    };
    let forward = time(Product::new(x, weight.transposed()), batch, outputs);
    let of_input = time(Product::new(dy, weight), batch, inputs);
    let of_weight = time(Product::new(dy.transposed(), x), outputs, inputs);
    println!(
        "{batch:>5} x {inputs:>4} x {outputs:>4}: {forward:6.1} {of_input:6.1} {of_weight:6.1}"
    );
}

fn main() {
    let mut arithmetics = vec![Arithmetic::F32];
    if has_bf16_instructions() {
        arithmetics.push(Arithmetic::Bf16);
    }
    for arithmetic in arithmetics {
        let vectors = instruction_set();
        println!("{vectors}, {arithmetic:?}, GFLOP/s: forward, input gradient, weight gradient");
        for (batch, inputs, outputs) in LAYERS {
            rayon::scope(|_| time_layer(arithmetic, batch, inputs, outputs));
        }
    }
}
