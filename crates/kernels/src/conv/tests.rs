use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::bf16;

/// The output and both gradients.
struct Results {
    y: Vec<f32>,
    dx: Vec<f32>,
    d_weights: Vec<f32>,
}

impl Results {
    fn zeros(shape: Convolution) -> Self {
        Self {
            y: vec![0.0; shape.output().elements()],
            dx: vec![0.0; shape.input.elements()],
            d_weights: vec![0.0; shape.outputs * shape.input.channels * shape.taps()],
        }
    }
}

/// The input voxel that an output voxel's window has at a tap, unless that lies in the padding.
fn voxel_at(shape: Convolution, output_voxel: usize, tap: usize) -> Option<usize> {
    let output = shape.output();
    let mut voxel = output_voxel / output.voxels_per_sample();
    for axis in 0..3 {
        let voxels_per_step: usize = output.sides[axis + 1..].iter().product();
        let window_start = output_voxel / voxels_per_step % output.sides[axis] * shape.stride;
        let in_window = tap / shape.kernel.pow(2 - axis as u32) % shape.kernel;
        let place = (window_start + in_window).checked_sub(shape.border())?;
        if place >= shape.input.sides[axis] {
            return None;
        }
        voxel = voxel * shape.input.sides[axis] + place;
    }
    Some(voxel)
}

/// The slow and obvious convolution.
fn naive(shape: Convolution, x: &[f32], weights: &[f32], dy: &[f32]) -> Results {
    let inputs = shape.input.channels;
    let mut results = Results::zeros(shape);
    for output_voxel in 0..shape.output().voxels() {
        for tap in 0..shape.taps() {
            let Some(voxel) = voxel_at(shape, output_voxel, tap) else { continue };
            for output in 0..shape.outputs {
                for input in 0..inputs {
                    let in_x = voxel * inputs + input;
                    let in_y = output_voxel * shape.outputs + output;
                    let in_weights = (output * inputs + input) * shape.taps() + tap;
                    results.y[in_y] += x[in_x] * weights[in_weights];
                    results.dx[in_x] += dy[in_y] * weights[in_weights];
                    results.d_weights[in_weights] += dy[in_y] * x[in_x];
                }
            }
        }
    }
    results
}

/// Small integers, and in bf16 values that round to them.
fn operand(rng: &mut SmallRng, len: usize, arithmetic: Arithmetic) -> Vec<f32> {
    let factor = if arithmetic == Arithmetic::Bf16 { 1.001 } else { 1.0 };
    (0..len).map(|_| factor * rng.random_range(-3..=3) as f32).collect()
}

fn assert_matches_naive(shape: Convolution, arithmetic: Arithmetic, tolerance: f32) {
    let rng = &mut SmallRng::seed_from_u64(3);
    let mut found = Results::zeros(shape);
    let x = operand(rng, found.dx.len(), arithmetic);
    let weights = operand(rng, found.d_weights.len(), arithmetic);
    let dy = operand(rng, found.y.len(), arithmetic);

    let bordered = with_border(shape.input, &[&x]);
    let input = if shape.border() > 0 { &bordered[..] } else { &x };
    let passes = shape.using(arithmetic);
    passes.forward(input, &weights, &mut found.y);
    passes.input_gradient(&dy, &weights, &mut [&mut found.dx]);
    passes.add_weight_gradient(input, &dy, &mut found.d_weights);

    let rounded =
        |values: &[f32]| -> Vec<f32> { values.iter().copied().map(bf16::round).collect() };
    let expected = naive(shape, &rounded(&x), &rounded(&weights), &rounded(&dy));
    let assert_close = |name: &str, found: &[f32], expected: &[f32]| {
        for (found, expected) in found.iter().zip(expected) {
            assert!(
                (found - expected).abs() <= tolerance,
                "{name}: {found}, not {expected}: {shape:?}"
            );
        }
    };
    assert_close("y", &found.y, &expected.y);
    assert_close("dx", &found.dx, &expected.dx);
    assert_close("d_weights", &found.d_weights, &expected.d_weights);
}

#[test]
fn the_direct_passes_are_exact_in_both_arithmetics() {
    for (kernel, stride, sides) in [
        (1, 1, [3, 2, 5]),
        (2, 2, [4, 2, 6]),
        (3, 1, [3, 4, 5]),
        (3, 2, [5, 4, 7]),
        (3, 2, [1, 2, 1]),
    ] {
        for (channels, outputs) in [(1, 8), (3, 1), (17, 37)] {
            let input = Grid { samples: 2, sides, channels };
            let shape = Convolution { input, outputs, kernel, stride };
            assert_matches_naive(shape, Arithmetic::F32, 0.0);
            assert_matches_naive(shape, Arithmetic::Bf16, 0.0);
        }
    }
}

#[test]
fn winograd_is_close_along_every_axis_and_is_not_used_in_bf16() {
    for sides in [[5, 8, 7], [8, 5, 7], [7, 8, 5]] {
        let input = Grid { samples: 2, sides, channels: 16 };
        let shape = Convolution { input, outputs: 32, kernel: 3, stride: 1 };
        assert!(Winograd::new(input, shape.outputs).is_some());
        assert_matches_naive(shape, Arithmetic::F32, 0.01);
        assert_matches_naive(shape, Arithmetic::Bf16, 0.0);
    }
}
