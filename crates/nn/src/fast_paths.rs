//! Compares a GPU's fast kernels with the simple ones, on the device itself.
//!
//! The fast ones rely on where a tensor core keeps each element, which only the hardware can confirm.

use trainmark_cuda::{FastPath, Gpu, Precision};

use crate::ops::{self, Attention, DotInteraction, Dropout, Packing};
use crate::{Activation, Backend, Init, Layout, Params, Result, Seed};

/// Rounding to bf16 alone puts a tensor about 1% off, and a wrong layout about 100%.
const TOLERANCE: f64 = 0.05;

/// The lengths of two sequences. The first needs two blocks of queries, and neither fills its last.
const LENGTHS: [usize; 2] = [131, 21];
const TABLES: usize = 26;

/// The fast paths that are on, and whose outputs or gradients differ from those of the simple ones.
pub fn disagreeing_fast_paths(gpu: &Gpu) -> Result<Vec<FastPath>> {
    type Trial = fn(&Gpu) -> Result<Vec<Vec<f64>>>;
    let trials: [(FastPath, Trial); 3] = [
        (FastPath::Attention, |gpu| attend(gpu, 64, Attention::new(2))),
        (FastPath::Attention, |gpu| attend(gpu, 128, Attention::new(2).causal())),
        (FastPath::Interaction, interact),
    ];
    let mut disagreeing = Vec::new();
    for (path, trial) in trials {
        if gpu.precision() != Precision::Bf16 || !gpu.takes(path) || disagreeing.contains(&path) {
            continue;
        }
        let simple = trial(&gpu.without(path))?;
        if !trial(gpu)?.iter().zip(&simple).all(|(fast, simple)| are_close(fast, simple)) {
            disagreeing.push(path);
        }
    }
    Ok(disagreeing)
}

/// False if either holds a NaN.
fn are_close(found: &[f64], expected: &[f64]) -> bool {
    let error: f64 = found.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    let size: f64 = expected.iter().map(|value| value.powi(2)).sum();
    error.sqrt() <= TOLERANCE * size.sqrt()
}

fn attend(gpu: &Gpu, head_width: usize, attention: Attention) -> Result<Vec<Vec<f64>>> {
    let mut layout = Layout::default();
    let shape = [LENGTHS.iter().sum(), 2 * head_width];
    let inputs = ["query", "key", "value"].map(|name| layout.add(name, &shape, Init::Normal(1.0)));
    let params = Params::new(layout, &Backend::Cuda(gpu.clone()), Seed::new(1))?;
    let [query, key, value] = inputs.map(|input| ops::parameter(&params, input));
    let dropout = Dropout::new(0.1, Seed::new(2));
    let packing = Packing::new(LENGTHS);
    let output = attention.forward(&params, [&query?, &key?, &value?], &packing, dropout)?;
    output_and_gradients(params, &output)
}

fn interact(gpu: &Gpu) -> Result<Vec<Vec<f64>>> {
    let [samples, width, table_rows] = [9, 128, 3];
    let mut layout = Layout::default();
    let dense = layout.add("dense", &[samples, width], Init::Normal(0.2));
    let tables = (0..TABLES).map(|index| (format!("table{index}"), table_rows, Init::Normal(0.2)));
    let layer = DotInteraction::new(&mut layout, width, tables);
    let params = Params::new(layout, &Backend::Cuda(gpu.clone()), Seed::new(1))?;
    let mut draws = Seed::new(2).draws();
    let rows: Vec<_> = (0..samples * TABLES).map(|_| draws.below(table_rows) as u32).collect();
    let output = layer.forward(&params, &ops::parameter(&params, dense)?, &rows)?;
    output_and_gradients(params, &output)
}

/// The output, and the gradient of each parameter under a loss with random labels.
fn output_and_gradients(mut params: Params, output: &Activation) -> Result<Vec<Vec<f64>>> {
    let mut results = vec![output.to_vec()?];
    let mut draws = Seed::new(3).draws();
    let labels = (0..output.shape().elem_count()).map(|_| draws.below(2) as f32).collect();
    params.backward(ops::binary_cross_entropy(&params, output, labels)?)?;
    for name in params.names() {
        let gradient = crate::plain::to_f32_vec(&params.gradient(name)?)?;
        results.push(gradient.into_iter().map(f64::from).collect());
    }
    Ok(results)
}
