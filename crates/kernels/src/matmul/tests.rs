use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use super::*;
use crate::arithmetic::{Fma, MultiplyAdd, TileKernel};
use crate::bf16::{self, Emulated};

/// Small integers, which make every sum exact in any order.
fn integers(rng: &mut SmallRng, len: usize) -> Vec<f32> {
    (0..len).map(|_| rng.random_range(-4..=4) as f32).collect()
}

/// Values that bf16 rounds to small integers, so that a product that forgets to round shows.
fn near_integers(rng: &mut SmallRng, len: usize) -> Vec<f32> {
    integers(rng, len).iter().map(|value| value * 1.001).collect()
}

/// The slow and obvious product of the operands, rounded to bf16.
fn naive(a: Matrix, b: Matrix) -> Vec<f32> {
    let element = |matrix: Matrix, row: usize, column: usize| {
        bf16::round(matrix.values[row * matrix.row_stride + column * matrix.column_stride])
    };
    let mut result = Vec::new();
    for row in 0..a.rows {
        for column in 0..b.columns {
            result.push((0..a.columns).map(|k| element(a, row, k) * element(b, k, column)).sum());
        }
    }
    result
}

fn side(rng: &mut SmallRng) -> usize {
    if rng.random() { rng.random_range(1..20) } else { rng.random_range(20..600) }
}

fn in_either_layout<'a>(rng: &mut SmallRng, values: &'a [f32], columns: usize) -> Matrix<'a> {
    if rng.random() {
        Matrix::new(values, columns)
    } else {
        Matrix::new(values, values.len() / columns).transposed()
    }
}

fn assert_matches_naive(arithmetic: Arithmetic, operands: fn(&mut SmallRng, usize) -> Vec<f32>) {
    let rng = &mut SmallRng::seed_from_u64(1);
    for case in 0..80 {
        let rows = side(rng);
        let depth = side(rng);
        let columns = side(rng);
        let a = operands(rng, rows * depth);
        let a = in_either_layout(rng, &a, depth);
        let b = operands(rng, depth * columns);
        let b = in_either_layout(rng, &b, columns);
        let start = integers(rng, rows * columns);

        let add_index = |row, column, values: &mut [f32]| {
            for (value, index) in values.iter_mut().zip(row * columns + column..) {
                *value += index as f32;
            }
        };
        let mut stored = start.clone();
        let mut added = start.clone();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1 + case % 7).build().unwrap();
        pool.install(|| {
            let product = Product::new(a, b).using(arithmetic);
            product.then(&add_index).store(MatrixMut::new(&mut stored, columns));
            product.add_to(MatrixMut::new(&mut added, columns));
        });
        for (index, expected) in naive(a, b).into_iter().enumerate() {
            assert_eq!(stored[index], expected + index as f32, "{rows}x{depth}x{columns}");
            assert_eq!(added[index], expected + start[index], "{rows}x{depth}x{columns}");
        }
    }
}

#[test]
fn f32_matches_the_naive_product_for_odd_shapes_and_any_thread_count() {
    assert_matches_naive(Arithmetic::F32, integers);
}

#[test]
fn bf16_matches_the_naive_product_of_rounded_operands() {
    assert_matches_naive(Arithmetic::Bf16, near_integers);
}

/// The product as one task, with a multiply-add that need not be this CPU's.
fn product_with(unit: impl MultiplyAdd, tile_vectors: usize, a: Matrix, b: Matrix) -> Vec<f32> {
    let mut result = vec![0.0; a.rows * b.columns];
    let task = Task {
        product: Product::new(a, b),
        packed_a: None,
        result: MatrixMut::new(&mut result, b.columns).share(),
        rows: 0..a.rows,
        columns: 0..b.columns,
        write: Write::Store,
        tile_vectors,
    };
    task.run(unit);
    result
}

#[test]
fn every_vector_width_gives_the_same_product() {
    let values = integers(&mut SmallRng::seed_from_u64(2), 75 * 601);
    let a = Matrix::new(&values, 601);
    for b in [a.transposed(), Matrix::new(&values, 75)] {
        let expected = naive(a, b);
        assert_eq!(product_with(Fma(pulp::Scalar), NARROW_VECTORS, a, b), expected);
        assert_eq!(product_with(Fma(pulp::Scalar128b), NARROW_VECTORS, a, b), expected);
        for tile_vectors in [NARROW_VECTORS, WIDE_VECTORS] {
            assert_eq!(product_with(Fma(pulp::Scalar512b), tile_vectors, a, b), expected);
            assert_eq!(product_with(Emulated(pulp::Scalar512b), tile_vectors, a, b), expected);
        }
    }
}
