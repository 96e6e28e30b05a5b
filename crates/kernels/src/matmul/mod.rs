//! Matrix products.
//!
//! A task owns a rectangle of the result. It packs a block of B to stay in the L2 cache, and runs
//! each few rows of A, held in L1, across it with the register tile of `tile.rs`.

mod matrix;
mod pack;
mod tile;

use std::ops::Range;

use pulp::{Simd, WithSimd};
use rayon::prelude::*;

pub(crate) use self::matrix::Shared;
pub use self::matrix::{Matrix, MatrixMut};
use self::tile::{NARROW_VECTORS, TILE_ROWS, Tile, WIDE_LANES, WIDE_VECTORS};
use crate::buffer::with_scratch;
use crate::simd::{Vectors, lanes};

/// A block of B is at most this deep and this wide: half the L2 cache that is usual with such vectors.
const BLOCK_DEPTH: usize = 256;
const BLOCK_VECTORS: usize = 32;
/// Matrices up to this size are taken to be in the L2 cache, where a prefetch only costs time.
const CACHED_ELEMENTS: usize = 1 << 15;
/// Multiply-adds below which a task is not worth handing to another thread.
const MIN_TASK_WORK: usize = 1 << 19;

/// Called with a row, a column, and the finished elements from there on, while they are in cache.
type Finish<'a> = &'a (dyn Fn(usize, usize, &mut [f32]) + Sync);

/// The product A · B, yet to be computed.
///
/// ```
/// use trainmark_kernels::{Matrix, MatrixMut, Product};
///
/// let (a, mut c) = (Matrix::new(&[1.0, 2.0, 3.0, 4.0], 2), [0.0; 4]);
/// Product::new(a, a.transposed()).store(MatrixMut::new(&mut c, 2));
/// assert_eq!(c, [5.0, 11.0, 11.0, 25.0]);
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Product<'a> {
    a: Matrix<'a>,
    b: Matrix<'a>,
    finish: Option<Finish<'a>>,
    threaded: bool,
}

impl<'a> Product<'a> {
    pub fn new(a: Matrix<'a>, b: Matrix<'a>) -> Self {
        assert_eq!(a.columns, b.rows, "inner dimensions");
        Self { a, b, finish: None, threaded: true }
    }

    /// For a caller that is one of many parallel tasks already.
    pub fn on_this_thread(self) -> Self {
        Self { threaded: false, ..self }
    }

    /// Fuses a pass over the result, such as bias and activation.
    pub fn then(self, finish: Finish<'a>) -> Self {
        Self { finish: Some(finish), ..self }
    }

    pub fn store(self, result: MatrixMut) {
        assert!(self.a.columns > 0, "an empty product would leave the result stale");
        self.compute(result, false);
    }

    pub fn add_to(self, result: MatrixMut) {
        self.compute(result, true);
    }

    fn compute(self, result: MatrixMut, accumulate: bool) {
        let (rows, depth, columns) = (self.a.rows, self.a.columns, self.b.columns);
        assert_eq!((result.rows, result.columns), (rows, columns), "the result's shape");
        if rows * depth * columns == 0 {
            return;
        }
        let tasks = (rows * depth * columns / MIN_TASK_WORK)
            .clamp(1, if self.threaded { rayon::current_num_threads() } else { 1 });
        let packed_a = (!self.a.is_row_major() && !self.a.is_read_in_place())
            .then(|| pack::all_tiles(self.a, tasks > 1));
        let vectors = Vectors::for_columns(columns);
        let has_wide_tiles = suits_wide_tiles(columns);
        let (row_step, column_step) = split(rows, columns, tasks);
        let across = columns.div_ceil(column_step);
        let result = result.share();
        let run = |index: usize| {
            let (row, column) = (index / across * row_step, index % across * column_step);
            let (rows, columns) =
                (row..rows.min(row + row_step), column..columns.min(column + column_step));
            vectors.dispatch(Task {
                product: self,
                packed_a: packed_a.as_deref(),
                result,
                rows,
                columns,
                accumulate,
                has_wide_tiles,
            });
        };
        match rows.div_ceil(row_step) * across {
            count if tasks == 1 => (0..count).for_each(run),
            count => (0..count).into_par_iter().for_each(run),
        }
    }
}

/// Whether a result takes wide tiles. They must not add much padding to its last panel.
fn suits_wide_tiles(columns: usize) -> bool {
    let wide = columns.next_multiple_of(WIDE_VECTORS * WIDE_LANES);
    let narrow = columns.next_multiple_of(NARROW_VECTORS * WIDE_LANES);
    lanes() == WIDE_LANES && 10 * wide <= 11 * narrow
}

/// The size of a task's rectangle. Cutting rows repeats the packing of B, so columns go first.
fn split(rows: usize, columns: usize, threads: usize) -> (usize, usize) {
    let panel_vectors = if suits_wide_tiles(columns) { WIDE_VECTORS } else { NARROW_VECTORS };
    let panel = panel_vectors * lanes();

    let mut across = columns.div_ceil(BLOCK_VECTORS * lanes().max(8));
    if rows < columns {
        across = across.next_multiple_of(threads);
    }
    let column_step = columns.div_ceil(across).next_multiple_of(panel);
    let across = columns.div_ceil(column_step);
    let down = (1..=threads)
        .find(|down| (down * across).is_multiple_of(threads) || down * across >= 4 * threads);
    (rows.div_ceil(down.unwrap_or(threads)).next_multiple_of(TILE_ROWS), column_step)
}

struct Task<'a> {
    product: Product<'a>,
    packed_a: Option<&'a [f32]>,
    result: Shared<'a>,
    /// No other task has an element in both these rows and these columns.
    rows: Range<usize>,
    columns: Range<usize>,
    accumulate: bool,
    has_wide_tiles: bool,
}

impl WithSimd for Task<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let len = (TILE_ROWS + self.columns.len().next_multiple_of(WIDE_VECTORS * S::F32_LANES))
            * BLOCK_DEPTH;
        with_scratch(
            len,
            #[inline(always)]
            |scratch| {
                // The constant test keeps wide tiles out of the code for narrower vectors.
                if S::F32_LANES == WIDE_LANES && self.has_wide_tiles {
                    self.run::<S, WIDE_VECTORS>(simd, scratch);
                } else {
                    self.run::<S, NARROW_VECTORS>(simd, scratch);
                }
            },
        );
    }
}

impl Task<'_> {
    #[inline(always)]
    fn run<S: Simd, const VECTORS: usize>(self, simd: S, scratch: &mut [f32]) {
        let Product { a, b, finish, .. } = self.product;
        let panel_width = VECTORS * S::F32_LANES;
        let block_depth = a.columns.div_ceil(a.columns.div_ceil(BLOCK_DEPTH));
        let is_in_cache = a.rows * a.columns.max(b.columns) <= CACHED_ELEMENTS;
        let (a_rows, block) = scratch.split_at_mut(TILE_ROWS * BLOCK_DEPTH);
        for start in (0..a.columns).step_by(block_depth) {
            let depth = start..a.columns.min(start + block_depth);
            let block =
                pack::panels::<S, VECTORS>(block, b.block(depth.clone(), self.columns.clone()));
            for row in self.rows.clone().step_by(TILE_ROWS) {
                let height = TILE_ROWS.min(self.rows.end - row);
                let few_rows = a.block(row..row + height, depth.clone());
                let is_in_place = height == TILE_ROWS && a.is_read_in_place();
                if self.packed_a.is_none() && !is_in_place {
                    pack::copy_rows(a_rows, BLOCK_DEPTH, few_rows);
                }
                for (index, panel) in block.chunks_exact(depth.len() * panel_width).enumerate() {
                    let column = self.columns.start + index * panel_width;
                    // The tile's own place in the result, and a slice of the next rows of A.
                    let prefetched_rows = if is_in_cache { 0 } else { TILE_ROWS };
                    for row in row..row + prefetched_rows {
                        self.result.prefetch(row, column);
                        self.result.prefetch(row, column + panel_width - 1);
                        if a.is_row_major() {
                            a.prefetch(row + TILE_ROWS, start + index * panel_width);
                        }
                    }
                    let mut tile = Tile::<S, VECTORS>::zero(simd);
                    match self.packed_a {
                        Some(packed) => tile.add_product(
                            &packed[row * a.columns + start * TILE_ROWS..],
                            [1, TILE_ROWS],
                            panel,
                        ),
                        None if !is_in_place => tile.add_product(a_rows, [BLOCK_DEPTH, 1], panel),
                        None if a.is_row_major() => {
                            tile.add_product(few_rows.values, [a.row_stride, 1], panel)
                        }
                        None => tile.add_product(few_rows.values, [1, a.column_stride], panel),
                    }

                    let columns = column..self.columns.end.min(column + panel_width);
                    // SAFETY: the tile lies in this task's rectangle, which no other task touches.
                    unsafe {
                        tile.write(
                            self.result,
                            row..row + height,
                            columns,
                            self.accumulate || start > 0,
                        )
                    };
                }
                if let Some(finish) = finish.filter(|_| depth.end == a.columns) {
                    for row in row..row + height {
                        // SAFETY: as above; the slice is dropped before the next is made.
                        finish(row, self.columns.start, unsafe {
                            self.result.row(row, self.columns.clone())
                        });
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::SmallRng};

    use super::*;

    fn random(rng: &mut SmallRng, len: usize) -> Vec<f32> {
        // Small integers make every sum exact, in any order.
        (0..len).map(|_| rng.random_range(-4..=4) as f32).collect()
    }

    fn naive(a: Matrix, b: Matrix) -> Vec<f32> {
        let at = |m: Matrix, row: usize, column: usize| {
            m.values[row * m.row_stride + column * m.column_stride]
        };
        (0..a.rows * b.columns)
            .map(|i| {
                (0..a.columns).map(|k| at(a, i / b.columns, k) * at(b, k, i % b.columns)).sum()
            })
            .collect()
    }

    #[test]
    fn matches_the_naive_product_for_odd_shapes_and_any_thread_count() {
        let mut rng = SmallRng::seed_from_u64(1);
        for case in 0..60 {
            let [m, k, n] = [(); 3].map(|()| {
                if rng.random() { rng.random_range(1..20) } else { rng.random_range(20..600) }
            });
            let (a, b, start) =
                (random(&mut rng, m * k), random(&mut rng, k * n), random(&mut rng, m * n));
            let a =
                if case & 1 == 0 { Matrix::new(&a, k) } else { Matrix::new(&a, m).transposed() };
            let b =
                if case & 2 == 0 { Matrix::new(&b, n) } else { Matrix::new(&b, k).transposed() };
            let (mut stored, mut added) = (start.clone(), start.clone());
            let add_index = |row, column, values: &mut [f32]| {
                values
                    .iter_mut()
                    .zip(row * n + column..)
                    .for_each(|(value, index)| *value += index as f32);
            };
            rayon::ThreadPoolBuilder::new().num_threads(1 + case % 7).build().unwrap().install(
                || {
                    Product::new(a, b).then(&add_index).store(MatrixMut::new(&mut stored, n));
                    Product::new(a, b).add_to(MatrixMut::new(&mut added, n));
                },
            );
            for (i, expected) in naive(a, b).into_iter().enumerate() {
                assert_eq!(
                    (stored[i], added[i]),
                    (expected + i as f32, expected + start[i]),
                    "{m}x{k}x{n}"
                );
            }
        }
    }

    #[test]
    fn every_vector_width_gives_the_same_product() {
        fn product(simd: impl Simd, has_wide_tiles: bool, a: Matrix, b: Matrix) -> Vec<f32> {
            let mut c = vec![0.0; a.rows * b.columns];
            let result = MatrixMut::new(&mut c, b.columns).share();
            let (product, rows, columns) = (Product::new(a, b), 0..a.rows, 0..b.columns);
            Task {
                product,
                packed_a: None,
                result,
                rows,
                columns,
                accumulate: false,
                has_wide_tiles,
            }
            .with_simd(simd);
            c
        }
        let values = random(&mut SmallRng::seed_from_u64(2), 45 * 300);
        let a = Matrix::new(&values, 300);
        let expected = naive(a, a.transposed());
        assert_eq!(product(pulp::Scalar, false, a, a.transposed()), expected);
        assert_eq!(product(pulp::Scalar128b, false, a, a.transposed()), expected);
        assert_eq!(product(pulp::Scalar512b, false, a, a.transposed()), expected);
        assert_eq!(product(pulp::Scalar512b, true, a, a.transposed()), expected);
    }
}
